"""Read the file that CTX_RESULTS_FILE names once the job has ended, and treat it as one last `ctx return`."""

import os
import stat
from pathlib import Path

from configsvc.model import limits
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.runner import RESULTS_VARIABLE
from configsvc.runner.tree import returns
from configsvc.runner.tree.record import RunRecord

_NAME = "results"
_NAMES = (_NAME, f"{_NAME}.txt", f"{_NAME}.properties")
"""Kettle's and Hop's output steps add an extension unless it is cleared."""


def path_in(folder: Path) -> Path:
    """Return the file's path in a run's folder. It does not exist until the job writes it."""
    return folder / _NAME


def collect(node: RunRecord, code_page: str | None) -> list[Problem]:
    """Add the file's values to what the job returned, and return the warnings. After a Refusal, nothing was added."""
    try:
        if not (path := _written(node.folder)):
            return []
        content = _read(path)
        from configsvc.formats import results
        from configsvc.formats.loading import text_of

        warnings: list[Problem] = []
        lines = results.parse(text_of(content, warnings.append, code_page), RESULTS_VARIABLE)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=RESULTS_VARIABLE)) from None
    except OSError as failure:
        message = f"It cannot be read: {failure.strerror}."
        raise Refusal(
            Problem("unreadable-file", message, "Write it as the job's own user.", RESULTS_VARIABLE)
        ) from None
    if lines:
        try:
            returns.add(node, [(name, line.value) for name, line in lines.items()])
        except Refusal as refusal:
            numbers = {name: line.number for name, line in lines.items()}
            raise Refusal(*(_located(problem, numbers) for problem in refusal.problems)) from None
    return [warning._replace(file=RESULTS_VARIABLE) for warning in warnings]


def _located(problem: Problem, numbers: dict[str, int]) -> Problem:
    """Point a problem at the line of the file that has its value."""
    return problem._replace(file=RESULTS_VARIABLE, line=numbers.get((problem.variable or "").partition(".")[2]))


def _written(folder: Path) -> Path | None:
    similar = [name for name in os.listdir(folder) if name.startswith(_NAME)]
    names = [name for name in similar if name in _NAMES]
    if len(names) == 1 or not similar:
        return folder / names[0] if names else None
    message = "The job wrote several such files." if names else "The job added something to the file's name."
    hint = "Write to exactly that path, without an extension, a date or a number."
    raise BadValue("unreadable-file", message, hint)


def _read(path: Path) -> bytes:
    """Read no more than it takes to see that the file is too large, and never wait for a writer."""
    if stat.S_ISREG(path.lstat().st_mode):
        # A process that the job left running could still replace it with a pipe.
        flags = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)
        with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return file.read(limits.DOCUMENT_BYTES + 1)
    raise BadValue("unreadable-file", "It is not a regular file.", "Write to the path, not to a link or a pipe.")
