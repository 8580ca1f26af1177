"""Write files whole or not at all."""

import os
import tempfile
from pathlib import Path

from configsvc.model.problems import Problem, Refusal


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


def write_private(path: Path, content: bytes) -> None:
    """Replace a file atomically with one that only its owner can read. A link is followed, and stays a link."""
    try:
        if path.exists() and not path.is_file():
            message = f"{path} is not a regular file."
            raise Refusal(Problem("unwritable", message, "Name a file. For standard output, use --format instead."))
        target = Path(os.path.realpath(path))
        temporary = staged(target, content)
        try:
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as failure:
        raise unwritable(path, failure) from None


def unwritable(path: Path | str, failure: OSError) -> Refusal:
    message = f"{path} cannot be written: {failure.strerror}."
    return Refusal(Problem("unwritable", message, "Check that its folder exists and that you may write there."))
