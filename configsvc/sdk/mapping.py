"""A context as Python programs get it: a read-only mapping that gives a secret to whoever asks for it by name."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from configsvc.model import values
from configsvc.model.definitions import MASK
from configsvc.model.problems import Problem


class Context(Mapping[str, Any]):
    """Typed values by name. Its repr and str mask secrets; `dict(context)` does not."""

    __slots__ = ("_context",)

    def __init__(self, context: values.Context) -> None:
        self._context = context

    @property
    def environment(self) -> str:
        return self._context.environment

    @property
    def revision(self) -> int | None:
        """None for the files."""
        return self._context.revision

    @property
    def secrets(self) -> list[str]:
        """The names whose values are secret."""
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
