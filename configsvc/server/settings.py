"""The server's own settings, from flags and `CTX_SERVER_*`; and the limits that are not for changing."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from configsvc.model.limits import KIB, MIB, REVISION_BYTES
from configsvc.model.problems import Problem, Refusal, Status

URL_BYTES = 16 * KIB
BODY_BYTES = 4 * MIB
PUSH_BYTES = 2 * REVISION_BYTES
BODY_NODES = 100_000
PUSH_NODES = 500_000
GROUPS = 1000
NAMES = 10_000
BODY_SECONDS = 60
WAIT_SECONDS = 300
SECRET_SECONDS = 2.0


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CTX_SERVER_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8470, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    timeout: float = Field(5, gt=0, le=600)
    """Seconds for the database or Vault: less than a runner waits, so that it hears the cause."""
    watchers: int = Field(10_000, ge=0)
    failed_logins: int = Field(30, ge=1)
    audit_seconds: float = Field(2, gt=0, le=60)
    drain_seconds: int = Field(20, ge=1)
    cached_values: int = Field(50_000, ge=1)


class Site(NamedTuple):
    """All that a worker starts from."""

    settings: Settings
    database_url: str
    location: str
    """The store's, for the log: without a password."""
    workspace: Path | None
    """The one that is served, if any. Relative paths in references start there."""
    project: str
    """The one whose tokens open /metrics, unless another is asked for."""
    republishes: bool = False
    """Whether the workspace is published whenever its files change."""


def read_settings(**flags: Any) -> Settings:
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as failure:
        faults = failure.errors(include_input=False)
        raise Refusal(*(bad_setting(f"CTX_SERVER_{str(f['loc'][0]).upper()}: {f['msg']}.") for f in faults)) from None
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise Refusal(bad_setting("TLS takes both a certificate and its key.", "Give --tls-cert and --tls-key."))
    return settings


def bad_setting(message: str, hint: str = "Correct it, or its flag.") -> Problem:
    return Problem("bad-setting", message, hint, status=Status.USAGE)
