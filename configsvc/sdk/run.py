"""`ctx run`, `ctx var` and `ctx return` for Python programs."""

import os
import signal
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Unpack

from configsvc.commands.run import launch
from configsvc.commands.shared.arguments import usage_error
from configsvc.commands.shared.python_options import File, Options, read_arguments, read_data
from configsvc.runner.process.supervisor import Interrupted
from configsvc.runner.tree import returns, variables
from configsvc.runner.tree.record import RunRecord, require_current
from configsvc.sdk.fetch import log_warnings


def run(
    command: Sequence[File],
    environment: str | None = None,
    *,
    like: str | None = None,
    kind: str | None = None,
    prefix: str | None = None,
    upper: bool | None = None,
    mount: Mapping[str, str] | None = None,
    mount_dir_var: str | None = None,
    mask: bool = True,
    each: File | None = None,
    ignore_columns: Sequence[str] = (),
    parallel: int = 1,
    keep_going: bool = False,
    max_stale: str | timedelta | None = None,
    **options: Unpack[Options],
) -> launch.Outcome:
    """Run a job with its context. On any problem, raise Refusal and start nothing.

    A job that fails does not raise: its exit status is in the Outcome. SIGINT, SIGTERM and SIGHUP go to the job first.
    After it has ended and its files are removed, the caller gets the signal too.

    `mount` maps the name of each private file to its format, as with `ctx run --mount`.

    `like` is the ID of a run to repeat, as with `ctx run --like`. `kind`, `prefix`, `upper`, `qualify`, `inherit`,
    `mount` and `mount_dir_var` then default to that run's.
    """
    if isinstance(command, str):
        raise usage_error("The command must be a list of arguments, since it is not run through a shell.")
    if not isinstance(like, str | None) or like == "":
        raise usage_error("`like` must be the ID of a run.")
    if not isinstance(mount, Mapping | None) or not isinstance(mount_dir_var, str | None):
        raise usage_error('`mount` must be a mapping such as {"app.json": "json"}, and `mount_dir_var` a name.')
    mounts = [f"{name}={format}" for name, format in (mount or {}).items()]
    words, rows = [os.fspath(word) for word in command], None if each is None else Path(each)
    ignored = [ignore_columns] if isinstance(ignore_columns, str) else list(ignore_columns)
    run_options = launch.RunOptions(
        words, kind, prefix, upper, options.get("qualify"), mask, rows, parallel, keep_going, None, ignored, like
    )._replace(mounts=mounts, mount_dir_var=mount_dir_var)
    try:
        arguments = read_arguments(environment, options, max_stale, needs_environment=like is None)
        outcome = launch.run(arguments, run_options, log_warnings)
    except Interrupted as interruption:
        outcome = launch.Outcome(128 + interruption.number, [], 0, interruption.number)
    if outcome.interrupted:
        signal.raise_signal(outcome.interrupted)
    return outcome


def get_variable(name: str, *, scope: str = "job", environ: Mapping[str, str] | None = None) -> Any:
    """Return a variable of the current run. A secret is returned in clear text."""
    return variables.get(_current_run(environ), name, scope).value.reveal()


def set_variable(
    name: str, value: object, *, scope: str = "job", secret: bool = False, environ: Mapping[str, str] | None = None
) -> None:
    """Set a variable for this job, its parent, its grandparent or the whole job tree."""
    variables.put(_current_run(environ), [(name, read_data(value, name))], scope, secret)


def return_row(row: Mapping[str, object], *, environ: Mapping[str, str] | None = None) -> None:
    """Report one row of results, which is checked against the job's `returns`."""
    returns.add(_current_run(environ), [(name, read_data(value, name)) for name, value in row.items()])


def _current_run(environ: Mapping[str, str] | None) -> RunRecord:
    # os.environ is not the parameters' default, because help() would then print every OS variable.
    return require_current(os.environ if environ is None else environ)
