"""List a process's own credentials. No wildcard in an allowance covers them, and a job inherits only some of them."""

import os
import sys
from collections.abc import Mapping
from functools import cache

from configsvc.model import vault_logins
from configsvc.model.kinds import kind_named, plugin_names
from configsvc.model.problems import BadValue, Refusal
from configsvc.model.references import AGE_KEY_FILE, AGE_KEY_VARIABLES

IDENTITY_FILE, IDENTITY_AUDIENCE, CACHE_KEY = "CTX_IDENTITY_TOKEN_FILE", "CTX_IDENTITY_AUDIENCE", "CTX_CACHE_KEY"
STORE_LOGIN = ("CTX_TOKEN", "CTX_TOKEN_FILE", IDENTITY_FILE, IDENTITY_AUDIENCE)
VAULT_ACCESS = ("VAULT_CLIENT_CERT", "VAULT_CLIENT_KEY", "VAULT_HEADERS", "VAULT_MFA", vault_logins.CACHE_FOLDER)
WITHHELD = frozenset(
    ("CTX_DATABASE_URL", CACHE_KEY, *STORE_LOGIN, *vault_logins.LOGIN, *VAULT_ACCESS, *AGE_KEY_VARIABLES)
)
"""The OS variables that no job inherits, apart from the plug-ins'."""

_INHERITED = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD", "IDENTITY_HEADER", "MSI_SECRET"),
    *("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("PGPASSFILE", *vault_logins.GITHUB),
)
"""The OS variables that a job may need for its own work."""
_PREFIXES = ("CTX_", "VAULT_", "PG")
_PATH_ENDINGS = ("FILE", "_PATH", "_CREDENTIALS", "_CLIENT_KEY", "_CACHE")
_PATHS = (vault_logins.POD_JWT, "~/.vault-token", "~/.aws", "~/.azure", "~/.config/gcloud", "~/.pgpass")


def withheld_variables(environ: Mapping[str, str]) -> set[str]:
    """Return the OS variables that a job does not inherit. GitHub's stay with it unless they are a login of ctx."""
    uses_github = vault_logins.uses_github(environ) or store_uses_github(environ)
    return {*WITHHELD, *_of_plugins(), *(vault_logins.GITHUB if uses_github else ())}


def store_uses_github(environ: Mapping[str, str]) -> bool:
    """Return whether the login to the server is with a JWT that GitHub Actions has to issue."""
    return [name for name in STORE_LOGIN if environ.get(name, "").strip()] == [IDENTITY_AUDIENCE]


def is_credential_variable(name: str) -> bool:
    """Return whether an OS variable may hold or locate a credential. Case is ignored, as on Windows."""
    name = name.upper()
    return name.startswith(_PREFIXES) or name in _INHERITED or name in map(str.upper, _of_plugins())


def credential_paths(environ: Mapping[str, str]) -> list[str]:
    """Return the files and folders that may hold credentials. A path may be relative, or start with `~`."""
    # The file with the age key is left out, since no reference at all may read it.
    names = [name for name in (*WITHHELD, *_INHERITED) if name.endswith(_PATH_ENDINGS) and name != AGE_KEY_FILE]
    named = filter(None, (environ.get(name, "").strip() for name in (*names, *_of_plugins())))
    return [*_PATHS, *login_folders(environ), *named, *(path for path in _of_plugins() if path.startswith("~/"))]


def login_folders(environ: Mapping[str, str]) -> list[str]:
    """Return the folders in which `ctx login` may have saved credentials. It now uses the first."""
    home = environ.get("HOME") or os.path.expanduser("~")
    usual = environ.get("LOCALAPPDATA", "") if sys.platform == "win32" else f"{home}/.config"
    roots = environ.get("XDG_CONFIG_HOME", ""), usual
    return [os.path.join(root, "configsvc", "logins") for root in roots if os.path.isabs(root)]


@cache
def _of_plugins() -> frozenset[str]:
    """Return the credentials of every installed plug-in, whether it is used or not. Raises Refusal if one is broken."""
    try:
        return frozenset(each for name in plugin_names() for each in kind_named(name).credentials)
    except BadValue as failure:
        hint = f"Repair or uninstall it: until then, its credentials cannot be protected. {failure.problem.hint}"
        raise Refusal(failure.problem._replace(hint=hint.strip())) from None
