"""Run a Python function as a job, in this process. It is recorded, and returns results and state, as a command does."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from configsvc.commands.run import launch
from configsvc.commands.run.start import PreparedStart
from configsvc.commands.shared.arguments import Arguments
from configsvc.model.problems import Problem, Refusal, errors

Result = TypeVar("Result")


def run_function(
    arguments: Arguments,
    function: Callable[[PreparedStart], Result],
    warn: launch.Report,
    harmless: tuple[type[BaseException], ...] = (),
) -> Result:
    """Return what the function returns, or raise what it raises. An exception fails the run, unless it is `harmless`.

    Raise Refusal if the context is refused, or if the function succeeds and its results or state cannot be saved.
    """
    results: list[Result] = []
    raised: list[BaseException] = []
    problems: list[Problem] = []

    def call(ready: PreparedStart) -> int:
        try:
            with _os_variables(ready.launch.environ):
                results.append(function(ready))
        except BaseException as failure:
            raised.append(failure)
            return 0 if isinstance(failure, harmless) else _exit_status(failure)
        return 0

    outcome = launch.run(arguments, launch.RunOptions((), qualify=arguments.qualify, call=call), problems.extend)
    warn([problem for problem in problems if problem.warning])
    if outcome.status == launch.REFUSED and errors(problems):
        raise Refusal(*errors(problems)) from next(iter(raised), None)
    if raised:
        raise raised[0]
    return results[0]


def _exit_status(failure: BaseException) -> int:
    """Return the exit status that stands for an exception. Only `sys.exit(0)` is a success."""
    if isinstance(failure, SystemExit) and isinstance(failure.code, int | None):
        return (failure.code % 256 or 1) if failure.code else 0
    return 1


@contextmanager
def _os_variables(added: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
        os.environ.update(before)
