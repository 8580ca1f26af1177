"""Read the file that CTX_RESULTS_FILE names once the job has ended, and treat it as one last `ctx return`."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from configsvc.model import limits
from configsvc.model.problems import BadValue, Problem, Refusal, errors
from configsvc.runner import RESULTS_VARIABLE
from configsvc.runner.tree import returns
from configsvc.runner.tree.record import RunRecord

_NAME = "results"
_NAMES = (_NAME, f"{_NAME}.txt", f"{_NAME}.properties")
"""Kettle's and Hop's output steps add an extension unless it is cleared."""


def path_in(folder: Path) -> Path:
    """Return the file's path in a run's folder. It does not exist until the job writes it."""
    return folder / _NAME


def collect(node: RunRecord, code_page: str | None, *, has_failed: bool) -> list[Problem]:
    """Add the file's values to what the job returned, or none of them if there is an error. Return the problems.

    A job that has failed may have left the file half-written, so its problems are only warnings.
    """
    problems: list[Problem] = []
    try:
        if path := _written(node.folder):
            _add(node, _read(path), code_page, problems.append)
    except BadValue as failure:
        problems.append(failure.problem)
    except Refusal as refusal:
        problems += refusal.problems
    except OSError as failure:
        message = f"It cannot be read: {failure.strerror}."
        problems.append(Problem("unreadable-file", message, "Write it as the user who runs ctx."))
    if errors(problems) and not has_failed:
        message = "The job ran and exited with 0, but this file is refused, so no state is saved."
        problems.append(Problem("bad-results", message, "The job's own work is not undone. Check it before a rerun."))
    return [problem._replace(file=RESULTS_VARIABLE, warning=problem.warning or has_failed) for problem in problems]


def _add(node: RunRecord, content: bytes, code_page: str | None, warn: Callable[[Problem], None]) -> None:
    from configsvc.formats import results
    from configsvc.formats.loading import text_of

    lines = results.parse(text_of(content, warn, code_page))
    try:
        if lines:
            returns.add(node, [(name, line.value) for name, line in lines.items()])
    except Refusal as refusal:
        numbers = {name: line.number for name, line in lines.items()}
        located = (p._replace(line=numbers.get((p.variable or "").partition(".")[2])) for p in refusal.problems)
        raise Refusal(*located) from None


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
