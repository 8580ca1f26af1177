"""`ctx run`, `ctx var` and `ctx return` for Python programs."""

import os
import signal
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Unpack

from configsvc.commands.run import launch
from configsvc.commands.shared.arguments import misuse
from configsvc.commands.shared.python_options import File, Options, read_arguments, read_data
from configsvc.formats.writing import WriteOptions
from configsvc.runner.process.supervisor import Interrupted
from configsvc.runner.tree import returns, variables
from configsvc.runner.tree.record import require_current
from configsvc.sdk.fetch import log_warnings


def run(
    command: Sequence[File],
    environment: str | None = None,
    *,
    kind: str = "env",
    prefix: str = "",
    upper: bool = False,
    mask: bool = True,
    each: File | None = None,
    ignore_columns: Sequence[str] = (),
    parallel: int = 1,
    keep_going: bool = False,
    max_stale: str | timedelta | None = None,
    **options: Unpack[Options],
) -> launch.Outcome:
    """Raises Refusal, with nothing started, on any problem. A job that fails is an Outcome with its status.

    INT, TERM or HUP goes to the job first. Once that has ended and its files are gone, the caller gets the signal too.
    """
    if isinstance(command, str):
        raise misuse("The command is a list of words, and no shell reads it.")
    words, rows = [os.fspath(word) for word in command], None if each is None else Path(each)
    ignored = [ignore_columns] if isinstance(ignore_columns, str) else list(ignore_columns)
    wish = launch.RunOptions(
        words, kind, WriteOptions(prefix, upper), mask, rows, parallel, keep_going, ignore_columns=ignored
    )
    try:
        outcome = launch.run(read_arguments(environment, options, max_stale), wish, log_warnings)
    except Interrupted as interruption:
        outcome = launch.Outcome(128 + interruption.number, [], 0, interruption.number)
    if outcome.interrupted:
        signal.raise_signal(outcome.interrupted)
    return outcome


def get_variable(name: str, *, scope: str = "job", environ: Mapping[str, str] = os.environ) -> Any:
    """A secret is given as it is."""
    return variables.get(require_current(environ), name, scope).value.reveal()


def set_variable(
    name: str, value: object, *, scope: str = "job", secret: bool = False, environ: Mapping[str, str] = os.environ
) -> None:
    variables.put(require_current(environ), [(name, read_data(value, name))], scope, secret)


def return_row(row: Mapping[str, object], *, environ: Mapping[str, str] = os.environ) -> None:
    returns.add(require_current(environ), [(name, read_data(value, name)) for name, value in row.items()])
