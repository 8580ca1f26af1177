"""Write the file of `ctx run --returns`. It only ever replaces results, and never keeps those of an earlier run."""

import json
from collections.abc import Iterable
from pathlib import Path

from configsvc.model import limits
from configsvc.model.data import Data, as_json
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.atomic_write import refuse_document, unwritable, write_private
from configsvc.workspace.folder import Workspace

_HINT = "Use a separate file and read it after the run. Standard output belongs to the job."


def clear(file: Path, inputs: Iterable[Path], workspace: Workspace | None) -> None:
    """Check and empty the file. Call this before anything else can refuse the run."""
    if str(file) in ("-", "."):
        raise Refusal(Problem("unwritable", "--returns needs the name of a file.", _HINT))
    refuse_document(file, workspace)
    try:
        if file.is_file() and any(other.is_file() and file.samefile(other) for other in inputs):
            raise Refusal(Problem("unwritable", "--returns would replace the rows, or a loaded file.", _HINT))
        if file.is_file() and not _holds_results(file):
            message = f"{file} holds something other than results, which --returns would replace."
            raise Refusal(Problem("unwritable", message, _HINT))
    except OSError as failure:
        raise unwritable(file, failure) from None
    write(file, [])


def write(file: Path, rows: Iterable[dict[str, Data]]) -> None:
    write_private(file, "".join(f"{as_json(row)}\n" for row in rows).encode(), _HINT)


def _holds_results(file: Path) -> bool:
    with file.open("rb") as stream:
        lines = iter(lambda: stream.readline(64 * limits.MIB), b"")
        try:
            return all(isinstance(json.loads(line), dict) for line in lines if line.strip())
        except (ValueError, RecursionError):
            return False
