"""Write output files atomically and privately, and refuse paths that are unsafe to replace."""

import os
import re
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS, is_document, walk
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import Workspace, find
from configsvc.workspace.windows_sharing import retry_if_locked

# This does not match everything under /dev, since /dev/shm is a good place for a file of secrets.
_STREAM_FOLDER = re.compile(r"/dev(/fd)?|/proc/.+/fd")
_MAX_LINKS = 40
_TOP_FILES = ("ctx.yaml", "ctx.yml", "ctx.lock")


def write_temporary(target: Path, content: bytes) -> Path:
    """Write a hidden temporary file beside the target, readable only by its owner, and return its path."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".ctx-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            if content:  # An empty file has no data to lose, and a transaction makes one for each backup.
                file.write(content)
                file.flush()
                os.fsync(descriptor)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def write_private(
    path: Path, content: bytes, hint: str = "Name a regular file. For standard output, use `-o -`."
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
                # Windows has no file modes. A file keeps the access list of the folder that it was created in.
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctx-"))
                place = Path(folder, target.name)
            temporary = write_temporary(place, content)
            stack.callback(temporary.unlink, missing_ok=True)
            retry_if_locked(temporary.replace, target)
    except OSError as failure:
        raise unwritable(path, failure) from None


def create_private(path: Path, content: bytes) -> None:
    """Create a file that only its owner can ever read. Refuse if anything exists at the path, even a dangling link."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        raise Refusal(Problem("exists", f"{path} already exists, and is not replaced.", "Name a new file.")) from None
    except OSError as failure:
        raise unwritable(path, failure) from None
    try:
        write_private(path, content)
    except BaseException:
        path.unlink()
        raise


def refuse_document(path: Path, workspace: Workspace | None) -> None:
    """Refuse an output file that this workspace, or the one that contains the file, would read as a document."""
    aliases = [Path(os.path.abspath(path)), *_link_chain(path)]
    if any(map(_is_document_path, aliases)) or (workspace and _is_linked_from(workspace, aliases[-1])):
        hint = "Write it outside schemas/ and environments/, under a name other than ctx.yaml and ctx.lock."
        raise Refusal(Problem("unwritable", f"{path} would be a document of the workspace.", hint))


def _is_document_path(path: Path) -> bool:
    workspace = find(path.parent)
    if workspace is None:
        return False
    top, *below = (part.lower() for part in path.relative_to(workspace.root).parts or ("",))
    return top in TOP_FOLDERS and is_document(path.name) if below else top in _TOP_FILES


def _is_linked_from(workspace: Workspace, path: Path) -> bool:
    if not (is_document(path.name) and os.path.exists(path)):
        return False  # This saves most exports from walking the whole workspace.
    for document in walk(workspace):
        with suppress(OSError):
            if path.samefile(workspace.root / document):
                return True
    return False


def _is_stream(path: Path) -> bool:
    """Return whether the path is a device or an open stream. That is usually a log, which secrets must not replace."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return any(_STREAM_FOLDER.fullmatch(step.parent.as_posix()) for step in _link_chain(path))


def _link_chain(path: Path) -> list[Path]:
    """Return the path and each target in its chain of links, with their parent folders resolved."""
    steps: list[Path] = []
    # Raised at the first path that is not a link. A file in OneDrive raises ValueError.
    with suppress(OSError, ValueError):
        while len(steps) < _MAX_LINKS:
            steps.append(Path(os.path.realpath(path.parent), path.name))
            path = steps[-1].parent / steps[-1].readlink()
    return steps


def unwritable(path: Path | str, failure: OSError) -> Refusal:
    message = f"{path} cannot be written: {failure.strerror}."
    return Refusal(Problem("unwritable", message, "Check that its folder exists and that you may write there."))
