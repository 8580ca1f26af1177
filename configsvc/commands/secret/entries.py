"""Find an environment's sealed values in the documents, and write one as YAML."""

from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.documents.yaml import writer as yaml_text
from configsvc.model.definitions import Origin, Reference, is_sealed
from configsvc.model.references import SEALED


class SealedEntry(NamedTuple):
    key: str
    reference: Reference
    origin: Origin


def sealed_entries(snapshot: Snapshot, environment: str) -> list[SealedEntry]:
    """Return the sealed values in an environment's own files and rollouts."""
    return [
        SealedEntry(key, source, origin)
        for place, settings, rollout in values_of(snapshot, environment)
        for key, (source, origin, _) in (settings if rollout else snapshot.file_settings(place)).definitions.items()
        if is_sealed(source)
    ]


def sealed_yaml(target: str) -> str:
    return yaml_text.flow({SEALED.name: target})
