"""Choose how to authenticate to Vault, and read that method's credentials. `_METHODS` has a row for each auth method.

Credential files are read at every use, because agents and Kubernetes replace them. No error quotes a variable's value.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from configsvc.model import limits, vault_logins
from configsvc.model.encoding import decode_file
from configsvc.model.problems import BadValue, Status
from configsvc.model.vault_logins import POD_JWT, WRAPPED_SECRET_ID
from configsvc.providers.vault.adapter import Budget, Request, Transport
from configsvc.providers.vault.errors import Failure, bad_setting
from configsvc.providers.vault.settings import Variables, is_plain_path

_FILE_BYTES = 64 * limits.KIB
_LOCKOUT_SECONDS = 16 * 60
"""Vault counts refusals toward a lockout until 15 minutes pass without one."""

Credentials = dict[str, str]


class Method(NamedTuple):
    """An auth method that exchanges credentials for a token."""

    name: str
    credentials: Callable[["Role", Budget], Credentials]
    """Reads what identifies the caller. Once Vault has refused it, it is not sent again for `refusal_seconds`."""
    request: Callable[["Role", Budget, Credentials], Request]
    """Returns the hvac call that logs in, after getting any proof that is new for each login."""
    hint: str
    refusal_seconds: float = 30
    has_password: bool = False


class Role(NamedTuple):
    """An auth method as it is configured for one Vault."""

    method: Method
    mount: str
    variables: Variables
    transport: Transport

    @property
    def is_wrapped(self) -> bool:
        return vault_logins.is_wrapped(self.variables.environ)


def configured_role(variables: Variables, transport: Transport) -> Role | None:
    """Return the role to log in with, if any. With a role, a token that happens to be set is never used."""
    chosen = {key: name for key, names in vault_logins.METHODS.items() if (name := variables.first_set(*names))}
    if len(chosen) > 1:
        first, second, *_ = chosen.values()
        raise bad_setting(f"Both {first} and {second} are set.", "Keep one way to log in.")
    for key in chosen:
        return Role(_METHODS[key], _auth_mount(variables, f"CTX_VAULT_{key.upper()}_MOUNT", key), variables, transport)
    return None


def configured_token(variables: Variables) -> tuple[str, str]:
    """Return the token to use without a role, and its source. If it is empty, a proxy may add its own."""
    source = variables.first_set("VAULT_TOKEN", "VAULT_TOKEN_FILE")
    if source:
        return checked_token(_value_or_file(variables, "VAULT_TOKEN"), source), source
    home = None if variables.text("VAULT_AGENT_ADDR") else variables.first_set("HOME", "USERPROFILE")
    if home and (token := _read_small_file(variables.path(home) / ".vault-token").strip()):
        return checked_token(token, "~/.vault-token"), "~/.vault-token"
    return "", "Vault Proxy or Agent"


def checked_token(token: str, source: str) -> str:
    """Refuse a token that is not a valid header value, because requests would quote it in an exception."""
    if not re.fullmatch("[!-~]+", token):
        message = f"The Vault token from {source} contains a space, a line break or a non-ASCII character."
        raise Failure("vault-bad-token", message, "Remove everything but the token.", Status.DENIED)
    return token


def unwrap(role: Role, budget: Budget, *, or_last: bool = False) -> str:
    """Return the wrapped secret ID. With `or_last`, a removed or unusable file gives the one that it held before."""
    from configsvc.providers.vault import wrapping
    from configsvc.providers.vault.login_cache import LoginCache

    variables, name = role.variables, WRAPPED_SECRET_ID[0]
    source = variables.text(name) or str(variables.path(f"{name}_FILE"))
    if plain := variables.first_set("VAULT_SECRET_ID", "VAULT_SECRET_ID_FILE"):
        raise bad_setting(f"Both {plain} and {variables.first_set(*WRAPPED_SECRET_ID)} are set.", "Keep one of them.")

    def read_token() -> str:
        return checked_token(_value_or_file(variables, name), name)

    cache = LoginCache(variables, role.transport.settings)
    with cache.entry(budget.deadline, role.mount, _role_id(variables), source) as entry:
        try:
            return wrapping.secret_id(role.transport, budget, role.mount, read_token, entry)
        except Failure:
            if or_last and "secret_id" in entry:
                return str(entry["secret_id"])
            raise


def _role_id(variables: Variables) -> str:
    if role_id := _value_or_file(variables, "VAULT_ROLE_ID"):
        return role_id
    raise bad_setting("An AppRole secret ID is set, but no role ID.", "Set VAULT_ROLE_ID or VAULT_ROLE_ID_FILE.")


def _approle_credentials(role: Role, budget: Budget) -> Credentials:
    variables = role.variables
    secret_id = unwrap(role, budget, or_last=True) if role.is_wrapped else _value_or_file(variables, "VAULT_SECRET_ID")
    # A role that is bound to addresses needs no secret ID.
    return {"role_id": _role_id(variables)} | ({"secret_id": secret_id} if secret_id else {})


def _approle_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    return lambda vault: vault.auth.approle.login(**credentials, mount_point=role.mount, use_token=False)


def _kubernetes_credentials(role: Role, budget: Budget) -> Credentials:
    if jwt := _read_small_file(role.variables.path("CTX_VAULT_KUBERNETES_JWT_FILE", POD_JWT)).strip():
        return {"role": role.variables.text("CTX_VAULT_KUBERNETES_ROLE"), "jwt": jwt}
    hint = f"Mount it at {POD_JWT}, or name its file in CTX_VAULT_KUBERNETES_JWT_FILE."
    raise Failure("vault-no-login", "The service account's token is missing, empty or unreadable.", hint, Status.DENIED)


def _kubernetes_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    return lambda vault: vault.auth.kubernetes.login(**credentials, mount_point=role.mount, use_token=False)


def _jwt_credentials(role: Role, budget: Budget) -> Credentials:
    return {"role": role.variables.text("CTX_VAULT_JWT_ROLE"), "jwt": _value_or_file(role.variables, "CTX_VAULT_JWT")}


def _jwt_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    from configsvc.providers.vault import github

    jwt = credentials["jwt"] or github.id_token(role.variables, budget.deadline)
    return lambda vault: vault.auth.jwt.jwt_login(credentials["role"], jwt, path=role.mount, use_token=False)


def _certificate_credentials(role: Role, budget: Budget) -> Credentials:
    if not (role.variables.text("VAULT_CLIENT_CERT") and role.transport.settings.address.lower().startswith("https:")):
        hint = "Set VAULT_CLIENT_CERT and VAULT_CLIENT_KEY, and a VAULT_ADDR that starts with https://."
        raise bad_setting("CTX_VAULT_CERT_ROLE needs a client certificate and a TLS connection.", hint)
    return {"name": role.variables.text("CTX_VAULT_CERT_ROLE")}


def _certificate_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    role.transport.reconnect()  # The certificate may have been renewed.
    return _post_login(role, credentials)  # hvac's `cert.login` would set up TLS in its own way.


def _password_credentials(prefix: str, role: Role, budget: Budget) -> Credentials:
    username = role.variables.text(f"{prefix}_USERNAME")
    password = _value_or_file(role.variables, f"{prefix}_PASSWORD", keep_spaces=True)
    if not (username and password):
        hint = f"Set {prefix}_USERNAME, and {prefix}_PASSWORD or {prefix}_PASSWORD_FILE."
        raise bad_setting(f"{prefix}_{'PASSWORD' if username else 'USERNAME'} is not set.", hint)
    if "/" in username or not is_plain_path(username):
        hint = "It cannot be . or .., or contain a slash or a control character."
        raise bad_setting(f"{prefix}_USERNAME is not a valid user name.", hint)
    return {"username": username, "password": password}


def _userpass_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    # hvac escapes the path for LDAP, but not for userpass.
    username, mount = quote(credentials["username"]), quote(role.mount)
    return lambda vault: vault.auth.userpass.login(username, credentials["password"], False, mount)


def _ldap_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    return lambda vault: vault.auth.ldap.login(**credentials, mount_point=role.mount, use_token=False)


def _aws_credentials(role: Role, budget: Budget) -> Credentials:
    return {"role": role.variables.text("CTX_VAULT_AWS_ROLE")}


def _aws_login(role: Role, budget: Budget, credentials: Credentials) -> Request:
    from configsvc.providers.vault import aws_iam

    return _post_login(role, credentials | aws_iam.signed_request(role.variables, budget.deadline))


def _post_login(role: Role, fields: Credentials) -> Request:
    return lambda vault: vault.login(f"/v1/auth/{quote(role.mount)}/login", use_token=False, json=fields)


def _password_method(name: str, request: Callable[[Role, Budget, Credentials], Request]) -> Method:
    prefix = f"CTX_VAULT_{name.upper()}"
    hint = (
        f"Check the user name, {prefix}_MOUNT and the password, in which spaces count. "
        "By default five refusals lock the user for 15 minutes."
    )
    return Method(name, partial(_password_credentials, prefix), request, hint, _LOCKOUT_SECONDS, has_password=True)


_METHODS = {
    "approle": Method(
        "AppRole",
        _approle_credentials,
        _approle_login,
        "Check the role ID, CTX_VAULT_APPROLE_MOUNT, and that the secret ID is neither expired nor used up. "
        "By default five refusals lock the role for 15 minutes.",
        _LOCKOUT_SECONDS,
    ),
    "kubernetes": Method(
        "Kubernetes",
        _kubernetes_credentials,
        _kubernetes_login,
        "Check CTX_VAULT_KUBERNETES_ROLE and CTX_VAULT_KUBERNETES_MOUNT, and that the role accepts this "
        "service account, its namespace and its token's audience.",
    ),
    "jwt": Method(
        "JWT",
        _jwt_credentials,
        _jwt_login,
        "Check CTX_VAULT_JWT_ROLE and CTX_VAULT_JWT_MOUNT, that the JWT has not expired and is already valid by "
        "Vault's clock, and that the role accepts its audience and claims. "
        "In GitHub Actions, CTX_VAULT_JWT_AUDIENCE sets the audience.",
    ),
    "cert": Method(
        "certificate",
        _certificate_credentials,
        _certificate_login,
        "Check CTX_VAULT_CERT_ROLE and CTX_VAULT_CERT_MOUNT, that the role accepts VAULT_CLIENT_CERT, that it has "
        "a common name and has not expired, and that no proxy in front of Vault ends the TLS connection.",
    ),
    "userpass": _password_method("userpass", _userpass_login),
    "ldap": _password_method("LDAP", _ldap_login),
    "aws": Method(
        "AWS",
        _aws_credentials,
        _aws_login,
        "Check CTX_VAULT_AWS_ROLE and CTX_VAULT_AWS_MOUNT, and that the role accepts this AWS identity. "
        "CTX_VAULT_AWS_REGION, CTX_VAULT_AWS_STS_ENDPOINT and CTX_VAULT_AWS_SERVER_ID must agree with Vault's own.",
    ),
}
"""The auth methods, with the keys of `vault_logins.METHODS`. A key is also the default mount."""


def _value_or_file(variables: Variables, name: str, keep_spaces: bool = False) -> str:
    file, trim = f"{name}_FILE", _without_blank_lines if keep_spaces else str.strip
    if not variables.text(file):
        return trim(variables.environ.get(name, ""))
    if variables.text(name):
        raise bad_setting(f"Both {name} and {file} are set.", "Keep one of them.")
    if text := trim(_read_small_file(variables.path(file))):
        return text
    message = f"The file that {file} names is missing, empty or unreadable."
    raise Failure("vault-no-login", message, f"Correct {file}, or the file's permissions.", Status.DENIED)


def _without_blank_lines(text: str) -> str:
    return "\n".join(filter(str.strip, re.split("[\r\n]", text)))


def _auth_mount(variables: Variables, name: str, default: str) -> str:
    mount = variables.text(name).strip("/").removeprefix("auth/") or default
    if not is_plain_path(mount):
        raise bad_setting(f"{name} is not a mount's path.", f"Write it like {default}.")
    return mount


def _read_small_file(path: Path) -> str:
    with suppress(OSError, ValueError, BadValue), path.open("rb") as stream:
        return decode_file(stream.read(_FILE_BYTES)).text
    return ""
