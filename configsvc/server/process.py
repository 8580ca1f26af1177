"""Check the server's setup, then run its workers on granian until a signal stops them."""

import ctypes
import logging
import os
import platform
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, SSLProtocols
from granian.log import LogLevels

from configsvc.db.database import Database
from configsvc.model.problems import Problem, Refusal
from configsvc.model.references import AGE_KEY, AGE_KEY_FILE
from configsvc.model.vault_logins import CACHE_FOLDER, needs_cache
from configsvc.providers.sealed import SealedSecrets
from configsvc.providers.secret_store import SecretError
from configsvc.providers.vault.auth import has_use_limit
from configsvc.providers.vault.provider import VaultSecrets
from configsvc.runner.private_folder import private_folder
from configsvc.server import logs
from configsvc.server.settings import Settings, WorkerConfig, bad_setting

_SPARE_CONNECTIONS = 4096
_M_ARENA_MAX = -8


def serve(config: WorkerConfig, announce: Callable[[str], None] | None = None) -> None:
    """Run the server. `announce` is called with its URL just before the workers start."""
    settings = config.settings
    _check_tls(settings)
    _check_age_keys()
    with closing(Database(config.database_url, settings.timeout)) as database:
        database.history(config.project).head()
    address, port = _free_address(settings)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"
    _raise_open_file_limit()
    server = Granian(
        "configsvc",
        address,
        port,
        interface=Interfaces.ASGI,
        workers=settings.workers,
        http=HTTPModes.http1,
        websockets=False,
        backlog=_SPARE_CONNECTIONS,
        backpressure=settings.watchers + _SPARE_CONNECTIONS,
        log_level=LogLevels.warning,
        log_dictconfig=logs.CONFIGURATION,
        ssl_cert=settings.tls_cert,
        ssl_key=settings.tls_key,
        ssl_protocol_min=SSLProtocols.tls12,
        respawn_failed_workers=True,
        workers_kill_timeout=settings.drain_seconds + 2 * round(settings.timeout) + 1,
    )
    with ExitStack() as stack:
        if needs_cache(os.environ):
            os.environ[CACHE_FOLDER] = str(stack.enter_context(private_folder(os.environ)))
        vault = VaultSecrets(os.environ, config.workspace or Path.cwd())
        config = config._replace(vault_login=vault.share_login(settings.timeout), parent=os.getpid())
        logs.log("serving", url=url, store=config.location, workers=settings.workers)
        if not settings.tls_cert and not ip_address(address).is_loopback:
            hint = "Tokens and secrets travel unencrypted, unless through a proxy."
            logs.log("plain-http", logging.WARNING, hint=hint)
        if announce:
            announce(url)
        if settings.workers > 1:
            # The library reads this when a worker imports it.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="ctx-metrics-"))
        claim = None
        if has_use_limit(config.vault_login):
            claim = Path(stack.enter_context(TemporaryDirectory(prefix="ctx-login-")), "unclaimed")
            claim.touch()
        server.serve(target_loader=partial(_load, config, claim), wrap_loader=False)


def _check_age_keys() -> None:
    """Refuse keys that cannot be read. Pass piped ones on to the workers, since a pipe can be read only once."""
    secrets = SealedSecrets(os.environ, Path())
    try:
        keys = secrets.private_keys()
    except SecretError as failure:
        raise Refusal(bad_setting(f"The server cannot use its age keys: {failure}.", failure.hint)) from None
    if secrets.is_piped:
        del os.environ[AGE_KEY_FILE]
        os.environ[AGE_KEY] = keys


def _load(config: WorkerConfig, claim: Path | None) -> Any:
    """Create a worker's app.

    If there is a `claim` file, only the worker that deletes it gets the Vault token. The others log in.
    """
    from configsvc.server.app import create_app

    _share_one_heap()
    if claim:
        try:
            claim.unlink()
        except FileNotFoundError:
            config = config._replace(vault_login=None)
    return create_app(config)


def _share_one_heap() -> None:
    """Have all threads allocate from one heap. glibc would give each its own, and each would stay at its peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _check_tls(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, lambda: "")
        except OSError:
            hint = "Both must be readable PEM files that match, and the key must not have a password."
            raise Refusal(bad_setting("The TLS certificate or its key cannot be used.", hint)) from None


def _free_address(settings: Settings) -> tuple[str, int]:
    """Check that the port is free. granian would share it with another granian, and two stores would answer in turn."""
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        with socket.create_server((settings.host, settings.port), family=family) as probe:
            address, port = probe.getsockname()[:2]
            return address, port
    except (OSError, TypeError) as failure:
        number = getattr(failure, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "there is no such host"
        message = f"The server cannot listen on {settings.host} port {settings.port}: {cause}."
        raise Refusal(Problem("cannot-listen", message, "Choose another --host or --port.")) from None


def _raise_open_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
