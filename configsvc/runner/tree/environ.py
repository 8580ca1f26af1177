"""Remove Vault and store credentials from a job's OS variables, and restore them for a `ctx` inside the job."""

import os
from collections.abc import Mapping

from configsvc.model import vault_logins
from configsvc.model.credentials import (
    CACHE_KEY,
    IDENTITY_FILE,
    STORE_LOGIN,
    VAULT_ACCESS,
    WITHHELD,
    store_uses_github,
    withheld_variables,
)
from configsvc.model.references import AGE_KEY_FILE, AGE_KEY_VARIABLES
from configsvc.runner.tree.record import RunRecord

_STORE = ("CTX_URL", "CTX_DATABASE_URL", "CTX_PROJECT")
_VAULT = ("VAULT_ADDR", "VAULT_AGENT_ADDR")
_SQLITE = "sqlite:///"


def with_absolute_paths(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the OS variables with paths made absolute, so that they stay valid when the job changes folder."""
    found = dict(environ)
    for name in filter(found.get, ("CTX_TOKEN_FILE", IDENTITY_FILE, "CTX_CA_FILE", "CTX_CACHE_DIR")):
        found[name] = os.path.abspath(found[name])
    if key_file := found.get(AGE_KEY_FILE):
        found[AGE_KEY_FILE] = os.path.abspath(os.path.expanduser(key_file))
    if (url := found.get("CTX_DATABASE_URL", "")).startswith(_SQLITE):
        found["CTX_DATABASE_URL"] = _SQLITE + os.path.abspath(url.removeprefix(_SQLITE))
    return found


def for_job(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the OS variables without the credentials."""
    withheld = withheld_variables(environ)
    return {name: text for name, text in environ.items() if name not in withheld}


def logins(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the OS variables that hold the addresses and credentials of the store and Vault."""
    return {name: environ[name] for name in (*_STORE, *_VAULT, *withheld_variables(environ)) if environ.get(name)}


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, list[str | None]]:
    """Return the old and the new value of each OS variable that differs."""
    return {
        name: [before.get(name), after.get(name)] for name in {*before, *after} if before.get(name) != after.get(name)
    }


def other_store(environ: Mapping[str, str], node: RunRecord) -> str | None:
    """Return the name of the OS variable with which the job selects a different store than its run's, if any."""
    given = with_absolute_paths(environ)
    return next((name for name in _STORE if given.get(name) and given[name] != node.logins.get(name)), None)


def restore_credentials(environ: Mapping[str, str], node: RunRecord) -> dict[str, str]:
    """Return the OS variables with the parent's context removed and the parent's credentials restored.

    Credentials are restored only for the address that they belong to, and not if the job supplies its own.
    """
    found = dict(environ)
    for name, (before, delivered) in node.delivered.items():
        if found.get(name) == delivered:
            found.pop(name, None)
            found |= {} if before is None else {name: before}
    wanted: list[str] = []
    if not other_store(found, node):
        has_login = any(map(found.get, STORE_LOGIN))
        wanted += (*_STORE, CACHE_KEY, *(() if has_login else STORE_LOGIN))
        if store_uses_github(found if has_login else node.logins) and not any(map(found.get, vault_logins.GITHUB)):
            wanted += vault_logins.GITHUB
    if all(found.get(name) in (None, "", node.logins.get(name)) for name in _VAULT):
        has_login = any(map(found.get, vault_logins.LOGIN))
        wanted += (*_VAULT, *VAULT_ACCESS, *(() if has_login else vault_logins.LOGIN))
        login = found if has_login else node.logins
        if vault_logins.uses_github(login) and not any(map(found.get, vault_logins.GITHUB)):
            wanted += vault_logins.GITHUB
    if not any(map(found.get, AGE_KEY_VARIABLES)):
        wanted += AGE_KEY_VARIABLES
    # The rest are the plug-ins' credentials.
    wanted += node.logins.keys() - {*_STORE, *_VAULT, *WITHHELD, *vault_logins.GITHUB}
    return found | {name: node.logins[name] for name in wanted if name in node.logins and not found.get(name)}
