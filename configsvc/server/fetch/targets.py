"""Say what the server reads whole for a reference, and take the reference's value out of it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from configsvc.model.data import as_json
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.references import SEALED
from configsvc.providers.secret_store import pick_key, whole_secret
from configsvc.providers.vault.provider import locate
from configsvc.providers.vault.secrets import Secret, SecretPath


class LocalFile(NamedTuple):
    """A file with the patterns that allow it, since a wildcard does not allow the server's own credentials."""

    reference: Reference
    patterns: tuple[str, ...]


class SealedValue(NamedTuple):
    """A sealed value with the keys that may open it. Environments that allow different keys never share a read."""

    reference: Reference
    public_keys: tuple[str, ...]


ReadTarget = SecretPath | Reference | LocalFile | SealedValue
"""What one read returns whole: a secret with all its fields, or the target of any other reference."""
Content = Secret | Reading | Problem | None
"""What a read returns. None means that it would create credentials."""


def read_target(reference: Reference, patterns: tuple[str, ...]) -> ReadTarget | None:
    """Return what must be read for a reference that these patterns allow, or None if it is read on the spot."""
    if reference.rules.is_local_path:
        return LocalFile(reference, patterns)
    match reference.rules.server_read:
        case "inline":
            return None
        case "vault":
            return locate(reference)[0]
        case "store" if reference.rules is SEALED:
            return SealedValue(reference, patterns)
        case "store":
            return whole_secret(reference)
    return reference


def store_of(target: ReadTarget) -> str | None:
    """Return the kind of a reference to a `SecretStore`, or None for any other target."""
    return target.kind if isinstance(target, Reference) and target.rules.server_read == "store" else None


def pick(reference: Reference, content: Secret | Reading | Problem) -> Reading | Problem:
    if isinstance(content, Secret):
        return content.field(locate(reference)[1])
    return pick_key(reference, content) if store_of(reference) else content


def fingerprint_of(content: Content) -> int:
    if isinstance(content, Reading):
        return hash((as_json(content.reveal()), content.version))
    return content.fingerprint() if isinstance(content, Secret) else hash(content)


def versions(readings: Mapping[Reference, Reading | Problem]) -> dict[str, list[str]]:
    """Return the secrets that were read, each with its version if it has one, under their keys in the audit."""
    found: dict[str, set[str]] = {}
    for reference, reading in readings.items():
        if isinstance(reading, Reading) and (audited := _audited_as(reference)):
            key, name = audited
            found.setdefault(key, set()).add(f"{name}@{reading.version}" if reading.version else name)
    return {key: sorted(names) for key, names in found.items()}


@lru_cache(maxsize=16_384)
def _audited_as(reference: Reference) -> tuple[str, str] | None:
    if reference.rules.server_read == "vault":
        return "vault", locate(reference)[0].path
    return ("secrets", str(whole_secret(reference)._replace(version=None))) if store_of(reference) else None
