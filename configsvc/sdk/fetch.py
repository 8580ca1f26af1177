"""`configsvc.fetch`: the same context as `ctx export` gives, as a read-only mapping of Python values."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, Unpack

from configsvc.commands import export
from configsvc.commands.shared.arguments import Arguments
from configsvc.commands.shared.python_options import Options, read_arguments
from configsvc.model import values
from configsvc.model.definitions import MASK
from configsvc.model.problems import Problem

log = logging.getLogger("configsvc")


class Context(Mapping[str, Any]):
    """Typed values by name. Its repr and str mask secrets, but `context[name]` and `dict(context)` do not."""

    __slots__ = ("_context",)

    def __init__(self, context: values.Context) -> None:
        self._context = context

    @property
    def environment(self) -> str:
        return self._context.environment

    @property
    def revision(self) -> int | None:
        """Return the revision's number, or None if the context came from the files."""
        return self._context.revision

    @property
    def secrets(self) -> list[str]:
        """Return the names whose values are secret."""
        return self._context.secrets

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return self._context.warnings

    def __getitem__(self, name: str) -> Any:
        data = self._context.values[name].reveal()
        return deepcopy(data) if isinstance(data, list | dict) else data

    def __iter__(self) -> Iterator[str]:
        return iter(self._context.values)

    def __len__(self) -> int:
        return len(self._context.values)

    def __repr__(self) -> str:
        shown = (f"{name!r}: {MASK if v.secret else repr(v.reveal())}" for name, v in self._context.values.items())
        return f"Context({self.environment!r}, revision={self.revision}, {{{', '.join(shown)}}})"


def fetch(
    environment: str | None = None,
    *,
    max_stale: str | timedelta | None = None,
    now: str | datetime | None = None,
    skip_secrets: bool = False,
    **options: Unpack[Options],
) -> Context:
    """Return the whole, valid context, or raise Refusal with every problem. The environment defaults to CTX_ENV.

    `now` previews the context that a run would get at that time. `skip_secrets` leaves secrets out, and reads none.
    """
    return Context(resolve(read_arguments(environment, options, max_stale, now=now), skip_secrets))


def resolve(arguments: Arguments, skip_secrets: bool = False) -> values.Context:
    """Resolve the context that the arguments select, and log its warnings."""
    with closing(arguments.stores()) as stores:
        planner, run = arguments.planner(stores, prefetch=not skip_secrets), arguments.run(stores)
        secrets = export.Secrets.SKIP if skip_secrets else export.Secrets.REVEAL
        context = export.export(planner, arguments.selection, run, secrets, arguments.qualify)
    log_warnings(context.warnings)
    return context


def log_warnings(warnings: Iterable[Problem]) -> None:
    for problem in warnings:
        place = ":".join(str(part) for part in (problem.file, problem.line, problem.variable) if part)
        log.warning("%s", " ".join(filter(None, (place and f"{place}:", problem.message, problem.hint))))
