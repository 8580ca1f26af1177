"""Remove the values and overrides without which every context gets the same."""

from collections import defaultdict
from collections.abc import Iterator

from configsvc.documents.layout import Place
from configsvc.model.definitions import Definition
from configsvc.refactor.tidy.edits import Edits
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.refactor.tidy.values import Values
from configsvc.workspace.draft import Draft


def remove_redundant_values(index: Index, draft: Draft) -> list[Finding]:
    edits, findings = Edits(index.snapshot), []
    for values in index.values.values():
        key = values.variable.key
        for definition in [*_drop_from_files(index, values), *_drop_from_fallbacks(index, values)]:
            edits.remove(key, definition)
            where = " in the fallback" if definition.origin.is_fallback else ""
            message = f"{key}{where} can be removed: no job's value depends on it."
            findings.append(Finding(Kind.REDUNDANT_VALUE, definition.origin.file or "", message))
    edits.save(draft)
    return findings


def _drop_from_files(index: Index, values: Values) -> Iterator[Definition]:
    """Yield the redundant entries, and take each out of `values`, since one may be what makes another redundant."""
    for place in sorted(values.written, key=lambda place: place.layer):
        file = values.written[place].origin.file
        if values.is_unchanged_by({place: values.fallbacks.get(place)}) and index.is_editable(file):
            yield values.written.pop(place)


def _drop_from_fallbacks(index: Index, values: Values) -> Iterator[Definition]:
    """Yield the redundant entries of fallbacks. One that nothing gets today may be meant for a later environment."""
    by_schema: dict[str | None, list[Place]] = defaultdict(list)
    for place, definition in values.fallbacks.items():
        by_schema[definition.origin.file].append(place)
    for file, places in by_schema.items():
        takers = [place for place in places if place not in values.written]
        if takers and index.is_editable(file) and values.is_unchanged_by(dict.fromkeys(takers)):
            yield values.fallbacks[places[0]]
            for place in places:
                del values.fallbacks[place]
