"""Choose how to log in, and read what that takes.

Files are read at every use, since agents and Kubernetes replace them. With a role set, a token that happens to be
there is never used. No refusal quotes a credential, or a path that could be one pasted in the wrong variable.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from configsvc.model import limits
from configsvc.model.problems import BadValue, Status
from configsvc.model.text import saved_text
from configsvc.providers.vault.failures import Failure, bad_setting
from configsvc.providers.vault.settings import Variables, is_plain_path

POD_JWT = "/var/run/secrets/kubernetes.io/serviceaccount/token"

_FILE_BYTES = 64 * limits.KIB


class Role(NamedTuple):
    """A way to log in that exchanges credentials for a token."""

    name: str
    path: str
    credentials: Callable[[], dict[str, str]]
    hint: str
    refusal_seconds: float
    """How long credentials that were refused are not offered again."""


def chosen_role(variables: Variables) -> Role | None:
    approle = variables.first_set("VAULT_ROLE_ID", "VAULT_ROLE_ID_FILE", "VAULT_SECRET_ID", "VAULT_SECRET_ID_FILE")
    kubernetes = variables.text("CTX_VAULT_KUBERNETES_ROLE")
    if approle and kubernetes:
        raise bad_setting(f"Both {approle} and CTX_VAULT_KUBERNETES_ROLE are set.", "Keep one way to log in.")
    if approle:
        return Role(
            "AppRole",
            _login_path(variables, "CTX_VAULT_APPROLE_MOUNT", "approle"),
            lambda: _approle_credentials(variables),
            "Check the role ID, CTX_VAULT_APPROLE_MOUNT, and that the secret ID is neither expired nor used up. "
            "By default five refusals lock the role for 15 minutes.",
            # Vault counts refusals toward a lockout until 15 minutes pass without one.
            refusal_seconds=16 * 60,
        )
    if kubernetes:
        return Role(
            "Kubernetes",
            _login_path(variables, "CTX_VAULT_KUBERNETES_MOUNT", "kubernetes"),
            lambda: {"role": kubernetes, "jwt": _jwt(variables)},
            "Check CTX_VAULT_KUBERNETES_ROLE and CTX_VAULT_KUBERNETES_MOUNT, and that the role accepts this "
            "service account, its namespace and its token's audience.",
            refusal_seconds=30,
        )
    return None


def given_token(variables: Variables) -> tuple[str, str]:
    """The token for a client with no role, and where it is from. Without one, a proxy may add its own."""
    source = variables.first_set("VAULT_TOKEN", "VAULT_TOKEN_FILE")
    if source:
        return checked_token(_value_or_file(variables, "VAULT_TOKEN"), source), source
    if not variables.text("VAULT_AGENT_ADDR") and (token := _saved_token(variables)):
        return checked_token(token, "~/.vault-token"), "~/.vault-token"
    return "", "Vault Proxy or Agent"


def checked_token(token: str, source: str) -> str:
    """requests would quote a token that cannot be a header in its exception."""
    if not re.fullmatch("[!-~]+", token):
        message = f"The Vault token from {source} holds a space, a line break or a character that is not ASCII."
        raise Failure("vault-bad-token", message, "Give the token alone.", Status.DENIED)
    return token


def _saved_token(variables: Variables) -> str:
    home = variables.first_set("HOME", "USERPROFILE")
    return _read(variables.path(home) / ".vault-token") if home else ""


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
    if text := _read(variables.path(file)):
        return text
    message = f"The file that {file} names is missing, empty or unreadable."
    raise Failure("vault-no-login", message, f"Correct {file}, or the file's permissions.", Status.DENIED)


def _jwt(variables: Variables) -> str:
    if jwt := _read(variables.path("CTX_VAULT_KUBERNETES_JWT_FILE", POD_JWT)):
        return jwt
    hint = f"Mount it at {POD_JWT}, or name its file in CTX_VAULT_KUBERNETES_JWT_FILE."
    raise Failure("vault-no-login", "The service account's token is missing, empty or unreadable.", hint, Status.DENIED)


def _login_path(variables: Variables, name: str, default: str) -> str:
    mount = variables.text(name).strip("/").removeprefix("auth/") or default
    if not is_plain_path(mount):
        raise bad_setting(f"{name} is not a mount's path.", f"Write it like {default}.")
    return f"auth/{mount}/login"


def _read(path: Path) -> str:
    """A small file's text, or nothing."""
    with suppress(OSError, ValueError, BadValue), path.open("rb") as stream:
        return saved_text(stream.read(_FILE_BYTES)).text.strip()
    return ""
