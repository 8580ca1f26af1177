"""Find an environment's public keys and its sealed values in the documents."""

from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml import writer as yaml_text
from configsvc.model.definitions import Origin, Reference
from configsvc.model.problems import Problem, Refusal, errors, refuse_errors
from configsvc.model.references import SEALED


class SealedEntry(NamedTuple):
    key: str
    reference: Reference
    origin: Origin


def sealed_entries(snapshot: Snapshot, environment: str) -> list[SealedEntry]:
    """Return the sealed values in an environment's own files."""
    return [
        SealedEntry(key, source, origin)
        for place in snapshot.places(environment)
        for key, (source, origin, _) in snapshot.file_settings(place).definitions.items()
        if isinstance(source, Reference) and source.rules is SEALED
    ]


def sealed_yaml(target: str) -> str:
    return yaml_text.flow({SEALED.name: target})


def public_keys(snapshot: Snapshot, name: str) -> tuple[str, ...]:
    """Return an environment's `seal_to`. Refuse if it is empty, or if a key of it may have been misread."""
    environment = snapshot.environment(name)
    refuse_errors(errors(environment.problems))
    if not environment.seal_to:
        message = f"{environment.name} has no `seal_to` list, so there is no key to seal to."
        hint = f"Create one with `ctx secret keygen -o FILE --env {environment.name}`, or list a public key of age."
        raise Refusal(Problem("no-seal-to", message, hint, environment.file))
    return environment.seal_to
