"""Read KV secrets and database credentials, add fields to KV secrets, and name the cause when either fails.

The engine is taken from the mount and never from a reply's shape, since a KV v1 secret can look like a v2 reply.
"""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from configsvc.model import limits
from configsvc.model.data import Data, as_json, as_text, from_json
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Status, suggest
from configsvc.providers.vault.adapter import Request
from configsvc.providers.vault.auth import Session, Use
from configsvc.providers.vault.errors import Failure, Reply, denied, unexpected
from configsvc.providers.vault.mounts import Engine, Mount
from configsvc.providers.vault.renewal import Lease

_STORED, _SAME, _DIFFERENT = "stored", "in Vault", "Vault has another"
_WRITE_ATTEMPTS = 3
_EXACT_IN_A_DOUBLE = 2**53
_LEASE_FIELDS = ("username", "password", "rsa_private_key", "client_certificate", "private_key", "private_key_type")
"""The fields of every type of credentials that the database engine creates."""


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

    def fingerprint(self) -> int:
        """Return a hash that changes with the content. Python salts it, so it means nothing to another process."""
        return hash((repr(self._fields), self._version))

    def field(self, key: str) -> Reading | Problem:
        if key not in self._fields:
            message = f'The Vault secret {self._place} has no field "{key}".'
            return Problem("vault-field-missing", message, f"{suggest(key, self._fields)} `vault kv patch` adds one.")
        label = f'The field "{key}" of the Vault secret {self._place}'
        try:
            # Checked field by field, so that the others stay readable if one is over a limit.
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


def check_credential_field(place: SecretPath, key: str) -> Problem | None:
    """Return a problem if database credentials never have this field, which is known without creating any."""
    if key in _LEASE_FIELDS:
        return None
    message = f'The credentials that Vault creates at {place} have no field "{key}".'
    return Problem("vault-field-missing", message, suggest(key, _LEASE_FIELDS))


def read_secret(place: SecretPath, mount: Mount, session: Session, leases: bool) -> Secret | None:
    """Read a secret with one request. Return None if that would create credentials and `leases` is false."""
    inside = mount.relative(place.path)
    _check_path(place, mount, inside)
    creates = mount.engine is Engine.DATABASE and inside.startswith("creds/")
    if creates and not leases:
        _check_readable(place.path, session)
        return None
    request = _read_request(mount, inside, place.version)
    reply, token = session.send_with_token(request, Use.LEASE if creates else Use.COUNTED)
    if reply.status == 400 and reply.mentions("one use left"):
        raise token.too_few_uses()
    fields, version = _fields_and_version(reply, mount)
    if reply.status != 200 or not isinstance(fields, dict):
        raise _explain(reply, place, mount, inside)
    if mount.engine is not Engine.DATABASE and reply.get("lease_id"):
        raise _mismatch(mount)
    lease = Lease(str(reply.get("lease_id")), token) if reply.get("lease_id") else None
    return Secret(place, mount.engine, fields, version if type(version) is int else None, lease)


def check_writable(path: str, keys: Iterable[str], mount: Mount, session: Session) -> None:
    """Raise the Failure that `add_fields` would raise, without writing anything."""
    fields, version = _read_for_update(path, mount, session)
    if not set(keys) <= fields.keys():
        _as_writable(fields, path)
        api_path = f"{mount.path}/data{path.removeprefix(mount.path)}" if mount.engine is Engine.KV2 else path
        granted = session.send(lambda vault: vault.sys.get_capabilities([api_path])).get("data", api_path)
        needed = "update" if fields or version else "create"
        if isinstance(granted, list) and needed not in granted and "root" not in granted:
            raise _not_writable(path)


def add_fields(path: str, fields: Mapping[str, Any], mount: Mount, session: Session) -> dict[str, str]:
    """Add the fields that a KV secret lacks, never replacing one, and return the outcome for each.

    KV v2 is written with check-and-set, so that another writer's change is not lost. KV v1 has no such feature.
    """
    for _ in range(_WRITE_ATTEMPTS):
        old, version = _read_for_update(path, mount, session)
        outcomes = {k: _STORED if k not in old else _SAME if old[k] == fields[k] else _DIFFERENT for k in fields}
        if _STORED not in outcomes.values():
            return outcomes
        reply = session.send(
            _write_request(mount, mount.relative(path), {**fields, **_as_writable(old, path)}, version)
        )
        if reply.status in (200, 204):
            return outcomes
        if reply.status == 403:
            raise _not_writable(path)
        if not reply.mentions("check-and-set"):
            raise unexpected(reply, f"writing {path}")
    raise Failure("vault-busy", f"The Vault secret {path} keeps changing.", "Try again.", Status.UNREACHABLE)


def _read_request(mount: Mount, inside: str, version: int | None = None) -> Request:
    if mount.engine is Engine.KV1:
        return lambda vault: vault.secrets.kv.v1.read_secret(inside, mount.path)
    if mount.engine is Engine.KV2:
        # hvac warns unless `raise_on_deleted_version` is set, although our adapter never raises for a status.
        return lambda vault: vault.secrets.kv.v2.read_secret_version(
            inside, version, mount.path, raise_on_deleted_version=True
        )
    kind, _, role = inside.partition("/")
    if kind == "creds":
        return lambda vault: vault.secrets.database.generate_credentials(role, mount.path)
    return lambda vault: vault.secrets.database.get_static_credentials(role, mount.path)


def _write_request(mount: Mount, inside: str, fields: dict[str, Any], version: int | None) -> Request:
    if mount.engine is Engine.KV2:
        return lambda vault: vault.secrets.kv.v2.create_or_update_secret(inside, fields, version, mount.path)
    # Without a method, hvac would read the secret again to choose one.
    return lambda vault: vault.secrets.kv.v1.create_or_update_secret(inside, fields, "POST", mount.path)


def _fields_and_version(reply: Reply, mount: Mount) -> tuple[Any, Any]:
    if mount.engine is Engine.KV2:
        return reply.get("data", "data"), reply.get("data", "metadata", "version")
    return reply.get("data"), None


def _read_for_update(path: str, mount: Mount, session: Session) -> tuple[dict[str, Any], int | None]:
    """Return a secret's fields and version. The version is None for KV v1, and 0 for a new KV v2 secret."""
    if mount.engine is Engine.DATABASE:
        raise Failure("vault-unsupported", f"The Vault path {path} is not in a KV mount.", "Choose another prefix.")
    versioned = mount.engine is Engine.KV2
    reply = session.send(_read_request(mount, mount.relative(path)))
    fields, version = _fields_and_version(reply, mount)
    if reply.status == 200 and isinstance(fields, dict) and isinstance(version, int) == versioned:
        return fields, version
    if reply.status == 404 and version:
        hint = "Restore it with `vault kv undelete`, or remove it with `vault kv metadata delete`."
        raise Failure("vault-secret-deleted", f"The Vault secret {path} is deleted, and is not overwritten.", hint)
    if reply.status == 404 and reply.get("errors") == []:
        return {}, 0 if versioned else None
    raise denied(path) if reply.status == 403 else unexpected(reply, f"reading {path}")


def _check_path(place: SecretPath, mount: Mount, inside: str) -> None:
    if not inside:
        raise Failure("vault-secret-missing", f"{place.path} is a Vault mount, not a secret.", "Add the secret's path.")
    if mount.engine is Engine.DATABASE and not re.fullmatch("(static-)?creds/[^/]+", inside):
        hint = f"Write {mount.path}/creds/ROLE or {mount.path}/static-creds/ROLE."
        raise Failure("vault-unsupported", f"The Vault path {place.path} is not a database role's credentials.", hint)
    if place.version is not None and mount.engine is not Engine.KV2:
        message = f"The Vault mount {mount.path} keeps no versions, so {place.path} cannot be pinned."
        raise Failure("vault-not-versioned", message, "Remove `version`, which is for KV v2.")


def _check_readable(path: str, session: Session) -> None:
    reply = session.send(lambda vault: vault.sys.get_capabilities([path]))
    if reply.status == 403:  # A token without the default policy cannot check, but may still be able to read.
        return
    capabilities = reply.get("data", path)
    if reply.status != 200 or not isinstance(capabilities, list):
        raise unexpected(reply, f"checking access to {path}")
    if "read" not in capabilities and "root" not in capabilities:
        raise denied(path)


def _explain(reply: Reply, place: SecretPath, mount: Mount, inside: str) -> Failure:
    if reply.status == 403:
        return _with_advice(denied(place.path), mount, inside)
    if reply.status == 400 and reply.mentions("unknown role"):
        message = f'The Vault mount {mount.path} has no role "{inside.partition("/")[2]}".'
        return Failure("vault-role-missing", message, "Check its name; static roles are under static-creds/.")
    if reply.status != 404 or (reply.get("errors"), reply.get("warnings"), reply.get("data")) == (None, None, None):
        return unexpected(reply, f"reading {place}")
    if reply.mentions("no handler for route") or reply.mentions("versioned k/v") or reply.mentions("unsupported path"):
        return _mismatch(mount)
    version = reply.get("data", "metadata", "version")
    if reply.get("data", "metadata", "destroyed"):
        message = f"Version {version} of the Vault secret {place.path} was destroyed."
        return Failure("vault-secret-destroyed", message, "It cannot be restored: write it again, or use another.")
    if reply.get("data", "metadata", "deletion_time"):
        message = f"Version {version} of the Vault secret {place.path} is deleted."
        return Failure("vault-secret-deleted", message, "Restore it with `vault kv undelete`, or use another.")
    if place.version is not None:
        hint = "Check the path and the version. Vault keeps only the last 10 by default."
        missing = Failure("vault-version-missing", f"Vault has no version {place.version} of {place.path}.", hint)
    else:
        hint = "Check the path, or write the secret with `vault kv put`."
        missing = Failure("vault-secret-missing", f"Vault has no secret {place.path}.", hint)
    return _with_advice(missing, mount, inside)


def _with_advice(failure: Failure, mount: Mount, inside: str) -> Failure:
    problem = failure.problem
    if mount.engine is Engine.KV2 and inside.startswith("data/"):
        hint = f"A reference leaves out the API's data/. Did you mean {mount.path}/{inside.removeprefix('data/')}?"
    elif mount.is_configured:
        hint = f"{problem.hint} CTX_VAULT_MOUNTS says that {mount.path} is {mount.engine}: check that too."
    else:
        return failure
    return Failure(problem.code, problem.message, hint, problem.status)


def _mismatch(mount: Mount) -> Failure:
    hint = "Correct CTX_VAULT_MOUNTS." if mount.is_configured else "It has just been changed: try again."
    return Failure("vault-mount-mismatch", f"Vault has no {mount.engine} mount at {mount.path}.", hint)


def _may_be_rounded(data: Data) -> bool:
    if isinstance(data, list | dict):
        return any(map(_may_be_rounded, data.values() if isinstance(data, dict) else data))
    return isinstance(data, int | Decimal) and not -_EXACT_IN_A_DOUBLE < data < _EXACT_IN_A_DOUBLE


def _as_writable(data: Any, path: str) -> Any:
    """Convert fields that were read so that JSON writes them back unchanged."""
    if isinstance(data, dict):
        return {key: _as_writable(item, path) for key, item in data.items()}
    if isinstance(data, list):
        return [_as_writable(item, path) for item in data]
    if isinstance(data, Decimal) and repr(float(data)) != str(data):
        message = f"The Vault secret {path} holds a number that would be rounded or reformatted by adding a field."
        raise Failure("vault-number-rounded", message, "Write it to Vault again, as a string.")
    return float(data) if isinstance(data, Decimal) else data


def _not_writable(path: str) -> Failure:
    hint = "Ask for `create` and `update` on it. In a policy, a KV v2 path has data/ after its mount."
    return Failure("vault-denied", f"Vault's policy does not let this login write {path}.", hint, Status.DENIED)
