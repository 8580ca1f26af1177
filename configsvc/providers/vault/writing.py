"""Add fields to KV secrets, never over one that is there.

KV v2 is written with check-and-set, so that another writer's change is not lost. KV v1 has nothing of the kind.
"""

import time
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.model.definitions import Reading
from configsvc.model.problems import Refusal, Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.failures import Failure, denied, unexpected
from configsvc.providers.vault.login import Login
from configsvc.providers.vault.mounts import Engine, Mounts
from configsvc.providers.vault.session import Session
from configsvc.providers.vault.settings import Variables, read_settings
from configsvc.providers.vault.transport import Transport

STORED = "stored"
SAME = "in Vault"
OTHER = "Vault has another"

_ATTEMPTS = 3


class _Current(NamedTuple):
    api_path: str
    fields: dict[str, Any]
    version: int | None
    """None for KV v1, and 0 for a v2 secret that is not there."""


class VaultWriter:
    """Each method raises Refusal. The timeout is for one secret."""

    def __init__(self, environ: Mapping[str, str], folder: Path, timeout: float) -> None:
        variables = Variables(environ, folder)
        self._timeout = timeout
        try:
            self._transport = Transport(read_settings(variables), variables)
            self._login = Login(variables, self._transport, time.monotonic)
            self._mounts = Mounts(variables, time.monotonic)
        except Failure as failure:
            raise Refusal(failure.problem) from None

    def check(self, path: str, keys: Iterable[str]) -> None:
        """Find out, without writing, what would stand in the way of `add`."""
        session = self._session()
        try:
            current = self._read(path, session)
            if not set(keys) <= current.fields.keys():
                _sendable(current.fields, path)
                reply = session.send("sys/capabilities-self", body={"paths": [current.api_path]})
                granted = reply.get("data", current.api_path)
                needed = "update" if current.fields or current.version else "create"
                if isinstance(granted, list) and needed not in granted and "root" not in granted:
                    raise _not_writable(path)
        except Failure as failure:
            raise Refusal(failure.problem) from None

    def add(self, path: str, fields: Mapping[str, Reading]) -> dict[str, str]:
        """Gives what became of each field."""
        try:
            return self._add(path, {key: reading.reveal() for key, reading in fields.items()}, self._session())
        except Failure as failure:
            raise Refusal(failure.problem) from None

    def _session(self) -> Session:
        return Session(self._transport, self._login, Deadline(self._timeout))

    def _add(self, path: str, fields: dict[str, Any], session: Session) -> dict[str, str]:
        for _ in range(_ATTEMPTS):
            api_path, old, version = self._read(path, session)
            outcomes = {key: STORED if key not in old else SAME if old[key] == fields[key] else OTHER for key in fields}
            if STORED not in outcomes.values():
                return outcomes
            data = fields | _sendable(old, path)
            reply = session.send(
                api_path, body=data if version is None else {"data": data, "options": {"cas": version}}
            )
            if reply.status in (200, 204):
                return outcomes
            if reply.status == 403:
                raise _not_writable(path)
            if not reply.says("check-and-set"):
                raise unexpected(reply, f"writing {path}")
        raise Failure("vault-busy", f"The Vault secret {path} keeps changing.", "Try again.", Status.UNREACHABLE)

    def _read(self, path: str, session: Session) -> _Current:
        mount = self._mounts.find(path, session)
        if mount.engine is Engine.DATABASE:
            raise Failure("vault-unsupported", f"The Vault path {path} is in no KV mount.", "Choose another prefix.")
        versioned = mount.engine is Engine.KV2
        api_path = f"{mount.path}/data{path.removeprefix(mount.path)}" if versioned else path
        reply = session.send(api_path)
        fields = reply.get("data", "data") if versioned else reply.get("data")
        version = reply.get("data", "metadata", "version") if versioned else None
        if reply.status == 200 and isinstance(fields, dict) and isinstance(version, int) == versioned:
            return _Current(api_path, fields, version)
        if reply.status == 404 and version:
            hint = "Restore it with `vault kv undelete`, or remove it with `vault kv metadata delete`."
            raise Failure("vault-secret-deleted", f"The Vault secret {path} is deleted, and is not written over.", hint)
        if reply.status == 404 and reply.get("errors") == []:
            return _Current(api_path, {}, 0 if versioned else None)
        raise denied(path) if reply.status == 403 else unexpected(reply, f"reading {path}")


def _sendable(data: Any, path: str) -> Any:
    """What was read, to be written back as it was."""
    if isinstance(data, dict):
        return {key: _sendable(item, path) for key, item in data.items()}
    if isinstance(data, list):
        return [_sendable(item, path) for item in data]
    if isinstance(data, Decimal) and repr(float(data)) != str(data):
        message = f"The Vault secret {path} holds a number that adding a field would respell."
        raise Failure("vault-number-rounded", message, "Write it to Vault again, as a string.")
    return float(data) if isinstance(data, Decimal) else data


def _not_writable(path: str) -> Failure:
    hint = "Have `create` and `update` on it granted. In a policy, a KV v2 path has data/ after its mount."
    return Failure("vault-denied", f"Vault's policy does not let this login write {path}.", hint, Status.DENIED)
