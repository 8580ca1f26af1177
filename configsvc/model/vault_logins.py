"""List the OS variables that log in to Vault, for the code that reads them and the code that keeps them from others."""

from collections.abc import Mapping


def _with_files(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}{suffix}" for name in names for suffix in ("", "_FILE"))


WRAPPED_SECRET_ID = _with_files("CTX_VAULT_WRAPPED_SECRET_ID")
METHODS = {
    "approle": (*_with_files("VAULT_ROLE_ID", "VAULT_SECRET_ID"), *WRAPPED_SECRET_ID),
    "kubernetes": ("CTX_VAULT_KUBERNETES_ROLE",),
    "jwt": ("CTX_VAULT_JWT_ROLE", *_with_files("CTX_VAULT_JWT")),
    "cert": ("CTX_VAULT_CERT_ROLE",),
    "userpass": ("CTX_VAULT_USERPASS_USERNAME", *_with_files("CTX_VAULT_USERPASS_PASSWORD")),
    "ldap": ("CTX_VAULT_LDAP_USERNAME", *_with_files("CTX_VAULT_LDAP_PASSWORD")),
    "aws": ("CTX_VAULT_AWS_ROLE",),
}
"""The OS variables that select each auth method, by Vault's name for it."""

LOGIN = (
    *_with_files("VAULT_TOKEN"),
    *(name for names in METHODS.values() for name in names),
    "CTX_VAULT_KUBERNETES_JWT_FILE",
)
"""The OS variables that say who logs in."""

GITHUB = ("ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")
"""GitHub Actions sets these. They are Vault credentials only if `uses_github`."""

CACHE_FOLDER = "CTX_VAULT_LOGIN_CACHE"
"""ctx sets this to the private folder in which a job tree or a server's workers share a login."""

POD_JWT = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def is_wrapped(environ: Mapping[str, str]) -> bool:
    """Return whether the login is with a wrapped secret ID."""
    return any(environ.get(name, "").strip() for name in WRAPPED_SECRET_ID)


def needs_cache(environ: Mapping[str, str]) -> bool:
    """Return whether repeating the login could fail or lock an account, so that processes have to share it."""
    return is_wrapped(environ) or any(
        environ.get(name, "").strip() for name in (*METHODS["userpass"], *METHODS["ldap"])
    )


def uses_github(environ: Mapping[str, str]) -> bool:
    """Return whether the login is with a JWT that GitHub Actions has to issue, because none is given."""
    return [name for name in METHODS["jwt"] if environ.get(name, "").strip()] == ["CTX_VAULT_JWT_ROLE"]
