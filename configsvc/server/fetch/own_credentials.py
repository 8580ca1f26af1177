"""Recognize the files that hold the server's own keys and logins, which a wildcard in an allowance does not cover."""

import os
from collections.abc import Mapping
from pathlib import Path

from configsvc.model.credentials import credential_paths


def is_own_credential(environ: Mapping[str, str], folder: Path, file: Path) -> bool:
    """Return whether a file is one of the server's credentials, or is in a folder of them, under any of its names."""
    named = [os.path.expanduser(path) for path in credential_paths(environ)]
    paths = [*named, *(str(folder / path) for path in named)]
    try:
        real = (folder / file).resolve()
    except (OSError, RuntimeError, ValueError):
        return False  # The file cannot be read either.
    own = set(filter(None, map(_identity, paths)))
    return not own.isdisjoint(map(_identity, (real, *real.parents)))


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
