"""Find the mount that holds a path, and its secrets engine, from CTX_VAULT_MOUNTS or by asking Vault.

Only KV and database mounts are returned, since other paths expose such things as the caller's own token. Mounts cannot
nest, so a known prefix is enough to place a path. They can be upgraded, so Vault's answers are cached only briefly.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote

from configsvc.model.problems import Status
from configsvc.providers.vault.auth import MOUNTS_API, Session, Use
from configsvc.providers.vault.errors import Failure, bad_setting, unexpected
from configsvc.providers.vault.settings import Variables, is_plain_path

_CACHE_SECONDS = 60
_BUILT_IN = ("auth", "cubbyhole", "identity", "sys")


class Engine(StrEnum):
    KV1 = "kv1"
    KV2 = "kv2"
    DATABASE = "database"


class Mount(NamedTuple):
    path: str
    engine: Engine
    is_configured: bool = False

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.path}/")

    def relative(self, path: str) -> str:
        return path.removeprefix(self.path).removeprefix("/")


class Mounts:
    def __init__(self, variables: Variables, clock: Callable[[], float]) -> None:
        self._configured = _configured(variables)
        self._clock = clock
        self._lock = threading.Lock()
        self._expiries: dict[Mount, float] = {}

    def known(self, path: str) -> Mount | None:
        with self._lock:
            now = self._clock()
            self._expiries = {mount: expiry for mount, expiry in self._expiries.items() if now < expiry}
            return next((mount for mount in [*self._configured, *self._expiries] if mount.holds(path)), None)

    def find(self, path: str, session: Session) -> Mount:
        if mount := self.known(path):
            if mount.is_configured and mount.engine is Engine.KV1 and path.startswith(f"{mount.path}/creds/"):
                # If CTX_VAULT_MOUNTS is wrong, even a check would create a database user.
                with suppress(Failure):
                    return _discover(path, session)
            return mount
        mount = _discover(path, session)
        with self._lock:
            self._expiries[mount] = self._clock() + _CACHE_SECONDS
        return mount

    def forget(self, mount: Mount) -> None:
        with self._lock:
            self._expiries.pop(mount, None)


def _discover(path: str, session: Session) -> Mount:
    if path.partition("/")[0] in _BUILT_IN:
        raise _unsupported(path, "one of Vault's own mounts")
    reply = session.send(lambda vault: vault.read(f"{MOUNTS_API}/{quote(path)}"), Use.FREE)  # `read` does not quote.
    if reply.status == 403:
        message = f"Vault has no mount that holds {path}, or this login may read nothing in it."
        hint = "Check the start of the path, VAULT_NAMESPACE and the login's policy."
        raise Failure("vault-mount-denied", message, hint, Status.DENIED)
    if reply.status == 404 and reply.get("errors") is not None:
        hint = "Check VAULT_NAMESPACE, or list the mount in CTX_VAULT_MOUNTS, as in secret=kv2."
        raise Failure("vault-mount-unknown", f"Vault does not say which mount holds {path}.", hint)
    prefix, kind = reply.get("data", "path"), reply.get("data", "type")
    if reply.status != 200 or not isinstance(prefix, str) or not isinstance(kind, str):
        raise unexpected(reply, f"finding the mount of {path}")
    if kind == "database":
        engine = Engine.DATABASE
    elif kind in ("kv", "generic"):  # The second is KV v1's older name.
        engine = Engine.KV2 if reply.get("data", "options", "version") == "2" else Engine.KV1
    else:
        raise _unsupported(path, f"a mount of type {kind}")
    # Vault names a mount in a child namespace from the root, whereas a path starts at the request's namespace.
    for start in (prefix, prefix.removeprefix(f"{session.namespace}/")):
        if (mount := Mount(start.rstrip("/"), engine)).holds(path):
            return mount
    hint = "Start the reference at the mount, and put any namespace in VAULT_NAMESPACE."
    raise Failure("vault-mount-unknown", f"The path {path} does not start with the mount that Vault reports.", hint)


def _unsupported(path: str, place: str) -> Failure:
    hint = "A reference can read only KV secrets and database credentials."
    return Failure("vault-unsupported", f"The Vault path {path} is in {place}.", hint)


def _configured(variables: Variables) -> list[Mount]:
    mounts: list[Mount] = []
    for item in variables.items("CTX_VAULT_MOUNTS"):
        path, _, engine = (part.strip().strip("/") for part in item.rpartition("="))
        if engine not in list(Engine) or not is_plain_path(path) or path.partition("/")[0] in _BUILT_IN:
            hint = "Write it like secret=kv2,legacy=kv1,database=database."
            raise bad_setting("CTX_VAULT_MOUNTS is not a list of KV and database mounts.", hint)
        mount = Mount(path, Engine(engine), is_configured=True)
        if any(mount.holds(other.path) or other.holds(path) for other in mounts):
            raise bad_setting("CTX_VAULT_MOUNTS lists a mount twice, or one inside another.", "Keep one of them.")
        mounts.append(mount)
    return mounts
