"""Choose how to authenticate to Vault (AppRole, Kubernetes or a token), and read that method's credentials.

Credential files are read at every use, because agents and Kubernetes replace them. No error quotes a variable's value.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.model import limits
from configsvc.model.encoding import decode_file
from configsvc.model.problems import BadValue, Status
from configsvc.providers.vault.errors import Failure, Reply, bad_setting
from configsvc.providers.vault.settings import Variables, is_plain_path

_POD_JWT = "/var/run/secrets/kubernetes.io/serviceaccount/token"
_FILE_BYTES = 64 * limits.KIB


class Role(NamedTuple):
    """An auth method that exchanges credentials for a token."""

    name: str
    mount: str
    credentials: Callable[[], dict[str, str]]
    log_in: Callable[[Any], Callable[..., Reply]]
    """Picks the method of an `hvac.Client` that takes those credentials."""
    hint: str
    refusal_seconds: float
    """How long to wait before retrying credentials that Vault refused."""


def configured_role(variables: Variables) -> Role | None:
    """Return the role to log in with, if any. With a role, a token that happens to be set is never used."""
    approle = variables.first_set("VAULT_ROLE_ID", "VAULT_ROLE_ID_FILE", "VAULT_SECRET_ID", "VAULT_SECRET_ID_FILE")
    kubernetes = variables.text("CTX_VAULT_KUBERNETES_ROLE")
    if approle and kubernetes:
        raise bad_setting(f"Both {approle} and CTX_VAULT_KUBERNETES_ROLE are set.", "Keep one way to log in.")
    if approle:
        return Role(
            "AppRole",
            _auth_mount(variables, "CTX_VAULT_APPROLE_MOUNT", "approle"),
            lambda: _approle_credentials(variables),
            lambda vault: vault.auth.approle.login,
            "Check the role ID, CTX_VAULT_APPROLE_MOUNT, and that the secret ID is neither expired nor used up. "
            "By default five refusals lock the role for 15 minutes.",
            # Vault counts refusals toward a lockout until 15 minutes pass without one.
            refusal_seconds=16 * 60,
        )
    if kubernetes:
        return Role(
            "Kubernetes",
            _auth_mount(variables, "CTX_VAULT_KUBERNETES_MOUNT", "kubernetes"),
            lambda: {"role": kubernetes, "jwt": _jwt(variables)},
            lambda vault: vault.auth.kubernetes.login,
            "Check CTX_VAULT_KUBERNETES_ROLE and CTX_VAULT_KUBERNETES_MOUNT, and that the role accepts this "
            "service account, its namespace and its token's audience.",
            refusal_seconds=30,
        )
    return None


def configured_token(variables: Variables) -> tuple[str, str]:
    """Return the token to use without a role, and its source. If it is empty, a proxy may add its own."""
    source = variables.first_set("VAULT_TOKEN", "VAULT_TOKEN_FILE")
    if source:
        return checked_token(_value_or_file(variables, "VAULT_TOKEN"), source), source
    home = None if variables.text("VAULT_AGENT_ADDR") else variables.first_set("HOME", "USERPROFILE")
    if home and (token := _read_small_file(variables.path(home) / ".vault-token")):
        return checked_token(token, "~/.vault-token"), "~/.vault-token"
    return "", "Vault Proxy or Agent"


def checked_token(token: str, source: str) -> str:
    """Refuse a token that is not a valid header value, because requests would quote it in an exception."""
    if not re.fullmatch("[!-~]+", token):
        message = f"The Vault token from {source} contains a space, a line break or a non-ASCII character."
        raise Failure("vault-bad-token", message, "Remove everything but the token.", Status.DENIED)
    return token


def _approle_credentials(variables: Variables) -> dict[str, str]:
    role_id, secret_id = _value_or_file(variables, "VAULT_ROLE_ID"), _value_or_file(variables, "VAULT_SECRET_ID")
    if not role_id:
        raise bad_setting("An AppRole secret ID is set, but no role ID.", "Set VAULT_ROLE_ID or VAULT_ROLE_ID_FILE.")
    # A role that is bound to addresses needs no secret ID.
    return {"role_id": role_id, "secret_id": secret_id} if secret_id else {"role_id": role_id}


def _value_or_file(variables: Variables, name: str) -> str:
    file = f"{name}_FILE"
    if not variables.text(file):
        return variables.text(name)
    if variables.text(name):
        raise bad_setting(f"Both {name} and {file} are set.", "Keep one of them.")
    if text := _read_small_file(variables.path(file)):
        return text
    message = f"The file that {file} names is missing, empty or unreadable."
    raise Failure("vault-no-login", message, f"Correct {file}, or the file's permissions.", Status.DENIED)


def _jwt(variables: Variables) -> str:
    if jwt := _read_small_file(variables.path("CTX_VAULT_KUBERNETES_JWT_FILE", _POD_JWT)):
        return jwt
    hint = f"Mount it at {_POD_JWT}, or name its file in CTX_VAULT_KUBERNETES_JWT_FILE."
    raise Failure("vault-no-login", "The service account's token is missing, empty or unreadable.", hint, Status.DENIED)


def _auth_mount(variables: Variables, name: str, default: str) -> str:
    mount = variables.text(name).strip("/").removeprefix("auth/") or default
    if not is_plain_path(mount):
        raise bad_setting(f"{name} is not a mount's path.", f"Write it like {default}.")
    return mount


def _read_small_file(path: Path) -> str:
    with suppress(OSError, ValueError, BadValue), path.open("rb") as stream:
        return decode_file(stream.read(_FILE_BYTES)).text.strip()
    return ""
