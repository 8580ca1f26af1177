"""Read one secret with one request, as its engine wants, and name the cause when it is not there.

The engine comes from the mount and never from a reply's shape, since a KV v1 secret can look like a v2 reply.
"""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from configsvc.model import limits
from configsvc.model.data import Data, as_json, as_text, from_json
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, suggest
from configsvc.providers.vault.failures import Failure, Reply, denied, unexpected
from configsvc.providers.vault.mounts import Engine, Mount
from configsvc.providers.vault.renewal import Lease
from configsvc.providers.vault.session import Session
from configsvc.providers.vault.tokens import Use

_EXACT_IN_A_DOUBLE = 2**53
_LEASE_FIELDS = ("username", "password", "rsa_private_key", "client_certificate", "private_key", "private_key_type")
"""Those of all the database engine's types of credentials."""


class SecretPath(NamedTuple):
    path: str
    version: int | None

    def __str__(self) -> str:
        return self.path if self.version is None else f"{self.path} (version {self.version})"


class Secret:
    """The fields of one reply, so that a user name and its password belong together."""

    def __init__(
        self, place: SecretPath, engine: Engine, fields: dict[str, Any], version: int | None, lease: Lease | None
    ) -> None:
        self._version = version
        self.lease = lease
        self._place = place
        self._engine = engine
        self._fields = fields

    def field(self, key: str) -> Reading | Problem:
        if key not in self._fields:
            message = f'The Vault secret {self._place} has no field "{key}".'
            return Problem("vault-field-missing", message, f"{suggest(key, self._fields)} `vault kv patch` adds one.")
        label = f'The field "{key}" of the Vault secret {self._place}'
        try:
            # Checked field by field, so that one past the limits does not spoil its neighbours.
            data = from_json(as_json(self._fields[key]))
        except RecursionError:
            return limits.too_deep().problem
        except BadValue as failure:
            return failure.problem
        if len(as_text(data).encode(errors="replace")) > limits.VALUE_BYTES:
            return limits.too_large(label, limits.VALUE_BYTES).problem
        if self._engine is Engine.KV2 and _may_be_rounded(data):
            message = f"{label} holds a number so large that KV v2 may have rounded it."
            return Problem("vault-number-rounded", message, "Write it to Vault again, as a string.")
        return Reading(data, self._version, self.lease is not None)


def not_in_a_lease(place: SecretPath, key: str) -> Problem | None:
    """The problem of a field that no database credentials have, which is known without creating any."""
    if key in _LEASE_FIELDS:
        return None
    message = f'The credentials that Vault creates at {place} have no field "{key}".'
    return Problem("vault-field-missing", message, suggest(key, _LEASE_FIELDS))


def read_secret(place: SecretPath, mount: Mount, session: Session, leases: bool) -> Secret | None:
    """None if reading it would create credentials and `leases` is false."""
    inside = place.path.removeprefix(mount.path).removeprefix("/")
    _check(place, mount, inside)
    creates = mount.engine is Engine.DATABASE and inside.startswith("creds/")
    if creates and not leases:
        _check_access(place.path, session)
        return None
    versioned = mount.engine is Engine.KV2
    api_path = f"{mount.path}/data/{inside}" if versioned else place.path
    reply, token = session.send_as(api_path, version=place.version, use=Use.LEASE if creates else Use.COUNTED)
    if reply.status == 400 and reply.says("one use left"):
        raise token.too_few_uses()
    fields = reply.get("data", "data") if versioned else reply.get("data")
    if reply.status != 200 or not isinstance(fields, dict):
        raise _explain(reply, place, mount, inside)
    if mount.engine is not Engine.DATABASE and reply.get("lease_id"):
        raise _mismatch(mount)
    version = reply.get("data", "metadata", "version") if versioned else None
    lease = Lease(str(reply.get("lease_id")), token) if reply.get("lease_id") else None
    return Secret(place, mount.engine, fields, version if type(version) is int else None, lease)


def _check(place: SecretPath, mount: Mount, inside: str) -> None:
    if not inside:
        raise Failure("vault-secret-missing", f"{place.path} is a Vault mount, not a secret.", "Add the secret's path.")
    if mount.engine is Engine.DATABASE and not re.fullmatch("(static-)?creds/[^/]+", inside):
        hint = f"Write {mount.path}/creds/ROLE or {mount.path}/static-creds/ROLE."
        raise Failure("vault-unsupported", f"The Vault path {place.path} is not a database role's credentials.", hint)
    if place.version is not None and mount.engine is not Engine.KV2:
        message = f"The Vault mount {mount.path} keeps no versions, so {place.path} cannot be pinned."
        raise Failure("vault-not-versioned", message, "Remove `version`, which is for KV v2.")


def _check_access(path: str, session: Session) -> None:
    reply = session.send("sys/capabilities-self", body={"paths": [path]})
    if reply.status == 403:  # A token without the default policy may not ask, yet may well read.
        return
    capabilities = reply.get("data", path)
    if reply.status != 200 or not isinstance(capabilities, list):
        raise unexpected(reply, f"checking access to {path}")
    if "read" not in capabilities and "root" not in capabilities:
        raise denied(path)


def _explain(reply: Reply, place: SecretPath, mount: Mount, inside: str) -> Failure:
    if reply.status == 403:
        return _with_advice(denied(place.path), mount, inside)
    if reply.status == 400 and reply.says("unknown role"):
        message = f'The Vault mount {mount.path} has no role "{inside.partition("/")[2]}".'
        return Failure("vault-role-missing", message, "Check its name; static roles are under static-creds/.")
    if reply.status != 404 or (reply.get("errors"), reply.get("warnings"), reply.get("data")) == (None, None, None):
        return unexpected(reply, f"reading {place}")
    if reply.says("no handler for route") or reply.says("versioned k/v") or reply.says("unsupported path"):
        return _mismatch(mount)
    version = reply.get("data", "metadata", "version")
    if reply.get("data", "metadata", "destroyed"):
        message = f"Version {version} of the Vault secret {place.path} was destroyed."
        return Failure("vault-secret-destroyed", message, "It cannot be restored: write it again, or use another.")
    if reply.get("data", "metadata", "deletion_time"):
        message = f"Version {version} of the Vault secret {place.path} is deleted."
        return Failure("vault-secret-deleted", message, "Restore it with `vault kv undelete`, or use another.")
    if place.version is not None:
        hint = "Check the path and the version. Vault keeps only the last 10 unless told otherwise."
        missing = Failure("vault-version-missing", f"Vault has no version {place.version} of {place.path}.", hint)
    else:
        hint = "Check the path, or write the secret with `vault kv put`."
        missing = Failure("vault-secret-missing", f"Vault has no secret {place.path}.", hint)
    return _with_advice(missing, mount, inside)


def _with_advice(failure: Failure, mount: Mount, inside: str) -> Failure:
    problem = failure.problem
    if mount.engine is Engine.KV2 and inside.startswith("data/"):
        hint = f"A reference leaves out the API's data/. Did you mean {mount.path}/{inside.removeprefix('data/')}?"
    elif mount.stated:
        hint = f"{problem.hint} CTX_VAULT_MOUNTS says that {mount.path} is {mount.engine}: check that too."
    else:
        return failure
    return Failure(problem.code, problem.message, hint, problem.status)


def _mismatch(mount: Mount) -> Failure:
    hint = "Correct CTX_VAULT_MOUNTS." if mount.stated else "It has just been changed: try again."
    return Failure("vault-mount-mismatch", f"Vault has no {mount.engine} mount at {mount.path}.", hint)


def _may_be_rounded(data: Data) -> bool:
    if isinstance(data, list | dict):
        return any(map(_may_be_rounded, data.values() if isinstance(data, dict) else data))
    return isinstance(data, int | Decimal) and not -_EXACT_IN_A_DOUBLE < data < _EXACT_IN_A_DOUBLE
