"""Recognize the files that hold the server's own keys and logins, which a wildcard in an allowance does not cover."""

import os
from collections.abc import Mapping
from pathlib import Path

from configsvc.model.vault_logins import CREDENTIAL_PATHS, POD_JWT

_VARIABLES = (
    *CREDENTIAL_PATHS,
    "CTX_AGE_KEY_FILE",
    "SOPS_AGE_KEY_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "AZURE_FEDERATED_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "PGPASSFILE",
)
_IN_HOME = (".vault-token", ".aws", ".azure", ".config/gcloud", ".config/sops", ".pgpass")


def is_own_credential(environ: Mapping[str, str], folder: Path, file: Path) -> bool:
    """Return whether a file is one of the server's credentials, or is in a folder of them, under any of its names."""
    named = [os.path.expanduser(text) for name in _VARIABLES if (text := environ.get(name, "").strip())]
    paths = [POD_JWT, *named, *(str(folder / n) for n in named), *(os.path.expanduser(f"~/{n}") for n in _IN_HOME)]
    try:
        real = (folder / file).resolve()
    except (OSError, RuntimeError, ValueError):
        return False  # The file cannot be read either.
    own = set(filter(None, map(_identity, paths)))
    return not own.isdisjoint(map(_identity, (real, *real.parents)))


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
