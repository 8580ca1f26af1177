"""`configsvc.fetch`: what `ctx export` gives, from the same place, as Python values."""

import logging
from collections.abc import Iterable
from contextlib import closing
from datetime import timedelta
from typing import Unpack

from configsvc.model.problems import Problem
from configsvc.sdk import contexts
from configsvc.sdk.arguments import Options, read_arguments
from configsvc.sdk.mapping import Context

log = logging.getLogger("configsvc")


def fetch(
    environment: str | None = None, *, max_stale: str | timedelta | None = None, **options: Unpack[Options]
) -> Context:
    """The whole, valid context; or a Refusal with every problem. The environment defaults to CTX_ENV."""
    asked = read_arguments(environment, options, max_stale)
    with closing(asked.stores()) as stores:
        planner, run = asked.planner(stores), asked.run(stores)
        context = contexts.export(planner, asked.selection, run, contexts.Secrets.REVEAL, asked.qualify)
    log_warnings(context.warnings)
    return Context(context)


def log_warnings(warnings: Iterable[Problem]) -> None:
    for problem in warnings:
        place = ":".join(str(part) for part in (problem.file, problem.line, problem.variable) if part)
        log.warning("%s", " ".join(filter(None, (place and f"{place}:", problem.message, problem.hint))))
