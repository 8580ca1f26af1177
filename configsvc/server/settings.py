"""The server's settings, from flags and `CTX_SERVER_*` variables, and its fixed limits."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from configsvc.model.browser_login import origin
from configsvc.model.limits import KIB, MIB, REVISION_BYTES
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.webhooks import is_private_in_transit
from configsvc.providers.vault.auth import SharedLogin
from configsvc.server.auth.oidc_groups import GroupRights

URL_BYTES = 16 * KIB
BODY_BYTES = 4 * MIB
PUSH_BYTES = 2 * REVISION_BYTES
BODY_NODES = 100_000
PUSH_NODES = 500_000
SIGN_IN_BYTES = 16 * KIB
FORM_FIELDS = 20_000
GROUPS = 1000
NAMES = 10_000
BODY_SECONDS = 60
WAIT_SECONDS = 300
SECRET_SECONDS = 2.0
WATCHED_SECRETS_A_SECOND = 40
STORE_POLLS_A_SECOND = 2
QUEUED_REQUESTS = 5000

_OIDC = ("oidc_issuer", "oidc_client_id", "oidc_client_secret", "oidc_groups")
_GROUPS_HINT = 'Write it as [{"group": "etl", "project": "default", "roles": ["editor"]}].'


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CTX_SERVER_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8470, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    timeout: float = Field(5, gt=0, le=600)
    """Seconds to wait for the database or a secret. It is less than a runner waits, so the runner gets the cause."""
    watchers: int = Field(10_000, ge=0)
    secret_poll_seconds: float = Field(30, gt=0, le=86_400)
    """Seconds between the reads of a watched secret in a cloud store or a plug-in's."""
    failed_logins: int = Field(30, ge=1)
    audit_seconds: float = Field(2, gt=0, le=60)
    audit_fetch_days: int | None = Field(None, ge=1, le=36_500)
    drain_seconds: int = Field(20, ge=1)
    cached_values: int = Field(100_000, ge=1)
    public_url: str | None = None
    sign_in_seconds: int = Field(8 * 3600, ge=1, le=30 * 86_400)
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_groups: tuple[GroupRights, ...] = ()
    oidc_groups_claim: str = "groups"
    oidc_name_claim: str | None = None
    oidc_scopes: str = Field("openid email profile", pattern=r"(^| )openid( |$)")
    webhook_seconds: float = Field(2, gt=0, le=60)

    @field_validator("public_url")
    @classmethod
    def _normalize_origin(cls, url: str | None) -> str | None:
        """Normalize the URL to the form that a browser sends in its Origin header."""
        if url is None:
            return None
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", url.lower(), re.ASCII):
            raise ValueError("it must be a scheme and a host with no path, such as https://ctx.example.com")
        return origin(url)

    @field_validator("oidc_issuer")
    @classmethod
    def _require_tls(cls, url: str | None) -> str | None:
        if url and not is_private_in_transit(url):
            raise ValueError("it must be an https URL, or http on loopback")
        return url


class WorkerConfig(NamedTuple):
    """Everything that a worker needs in order to start."""

    settings: Settings
    database_url: str
    location: str
    """The store's location without its password, for the log."""
    workspace: Path | None
    """The workspace being served, if any. Relative paths in references are resolved against it."""
    project: str
    """The default project, whose tokens give access to /metrics."""
    republishes: bool = False
    """Whether the workspace is published whenever its files change."""
    vault_login: SharedLogin = None
    """The login to Vault, made once and shared by all workers."""
    parent: int = 0
    """The id of the process that starts the workers. It may die before a worker could ask the system for it."""


def read_settings(**flags: Any) -> Settings:
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as failure:
        faults = failure.errors(include_input=False)
        raise Refusal(*(bad_setting(f"CTX_SERVER_{_setting_name(*f['loc'])}: {f['msg']}.") for f in faults)) from None
    except SettingsError:
        raise Refusal(bad_setting("CTX_SERVER_OIDC_GROUPS is not JSON.", _GROUPS_HINT)) from None
    oidc = {name: getattr(settings, name) for name in _OIDC}
    if any(oidc.values()) and (
        missing := [k for k, v in (oidc | {"public_url": settings.public_url}).items() if not v]
    ):
        names = ", ".join(f"CTX_SERVER_{name.upper()}" for name in missing)
        raise Refusal(bad_setting(f"OpenID Connect also needs {names}.", "Set all of its settings, or none."))
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise Refusal(bad_setting("TLS needs both a certificate and its key.", "Give --tls-cert and --tls-key."))
    return settings


def _setting_name(name: str | int, *within: str | int) -> str:
    parts = (f"entry {part + 1}" if isinstance(part, int) else part for part in within[:2])
    return ", ".join([str(name).upper(), *parts])


def bad_setting(message: str, hint: str = "Correct the OS variable or its command-line option.") -> Problem:
    return Problem("bad-setting", message, hint, status=Status.USAGE)
