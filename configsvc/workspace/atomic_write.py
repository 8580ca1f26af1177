"""Write files whole or not at all."""

import os
import re
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS, is_document, walk
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import Workspace, find
from configsvc.workspace.windows_sharing import in_turn

# Not all that is below /dev: /dev/shm is a good place for a file of secrets.
_STREAM_FOLDER = re.compile(r"/dev(/fd)?|/proc/.+/fd")
_MOST_LINKS = 40
_TOP_FILES = ("ctx.yaml", "ctx.yml", "ctx.lock")


def staged(target: Path, content: bytes) -> Path:
    """A finished hidden file beside the target, readable by its owner alone, ready to be renamed over it."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".ctx-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def write_private(
    path: Path, content: bytes, hint: str = "Name a file of its own. For standard output, use `-o -`."
) -> None:
    """Replace a file atomically with one that only its owner can read. A link is followed, and stays a link."""
    try:
        if _is_stream(path):
            raise Refusal(Problem("unwritable", f"{path} is a device, or a file that is open as a stream.", hint))
        if path.exists() and not path.is_file():
            raise Refusal(Problem("unwritable", f"{path} is not a regular file.", hint))
        target = Path(os.path.realpath(path))
        with ExitStack() as stack:
            place = target
            if sys.platform == "win32":
                # A file has no mode there. It gets the access list of the folder that it is made in, and keeps it.
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctx-"))
                place = Path(folder, target.name)
            temporary = staged(place, content)
            stack.callback(temporary.unlink, missing_ok=True)
            in_turn(temporary.replace, target)
    except OSError as failure:
        raise unwritable(path, failure) from None


def refuse_document(path: Path, workspace: Workspace | None) -> None:
    """Refuse an output file that this workspace, or the one that it lies in, would read as its own."""
    spellings = [Path(os.path.abspath(path)), *_followed(path)]
    if any(map(_is_placed_as_document, spellings)) or (workspace and _is_linked_from(workspace, spellings[-1])):
        hint = "Write it outside schemas/ and environments/, under a name other than ctx.yaml and ctx.lock."
        raise Refusal(Problem("unwritable", f"{path} would be a document of the workspace.", hint))


def _is_placed_as_document(path: Path) -> bool:
    workspace = find(path.parent)
    if workspace is None:
        return False
    top, *below = (part.lower() for part in path.relative_to(workspace.root).parts or ("",))
    return top in TOP_FOLDERS and is_document(path.name) if below else top in _TOP_FILES


def _is_linked_from(workspace: Workspace, path: Path) -> bool:
    if not (is_document(path.name) and os.path.exists(path)):
        return False  # Spares most exports a walk of the whole estate.
    for document in walk(workspace):
        with suppress(OSError):
            if path.samefile(workspace.root / document):
                return True
    return False


def _is_stream(path: Path) -> bool:
    """Behind a stream is usually a log, which would be replaced with the secrets."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return any(_STREAM_FOLDER.fullmatch(step.parent.as_posix()) for step in _followed(path))


def _followed(path: Path) -> list[Path]:
    """The path and each that its links lead to, in their real folders."""
    steps: list[Path] = []
    with suppress(OSError, ValueError):  # The last one is no link. A file in OneDrive gives the second.
        while len(steps) < _MOST_LINKS:
            steps.append(Path(os.path.realpath(path.parent), path.name))
            path = steps[-1].parent / steps[-1].readlink()
    return steps


def unwritable(path: Path | str, failure: OSError) -> Refusal:
    message = f"{path} cannot be written: {failure.strerror}."
    return Refusal(Problem("unwritable", message, "Check that its folder exists and that you may write there."))
