"""Move the values that several environments repeat for a group or job into its `fallback`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.yaml.writer import flow
from configsvc.model.definitions import Definition, is_of_one_environment, is_shareable
from configsvc.model.renames import Declared
from configsvc.model.text import counted, listed
from configsvc.model.variables import applies
from configsvc.refactor.tidy.edits import Edits
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index, own_place
from configsvc.refactor.tidy.values import Values, placed
from configsvc.resolve.plan import Selection
from configsvc.workspace.draft import Draft

_HEADER_LINES = 2
"""`fallback:` and `values:`."""


class _Shared(NamedTuple):
    """The values that some environments have in common for one group or job."""

    schema: Schema
    environments: list[str]
    entries: dict[str, list[Definition]]
    """By variable key."""
    saving: int
    """How many fewer lines and files a fallback takes."""

    @property
    def writers(self) -> set[str]:
        """Return the environments whose files have any of these values."""
        return {d.origin.environment or "" for definitions in self.entries.values() for d in definitions}


def make_fallbacks(index: Index, draft: Draft) -> list[Finding]:
    snapshot = index.snapshot
    enabled = set(snapshot.environments_with_fallbacks)
    candidates = snapshot.environments_with_fallbacks
    if not enabled and not any(schema.fallback for schema in index.schemas):
        # Once fallbacks are in use, an environment that does not take them is meant not to.
        candidates = [name for name in index.environments if index.is_editable(snapshot.environment(name).file)]
    found = []
    for schema in (schema for schema in index.schemas if index.is_editable(schema.file)):
        best = max(_choices(index, schema, candidates), key=lambda shared: shared.saving, default=None)
        if best and best.saving > 0:
            found.append(best)
    added = {name for shared in found for name in shared.writers} - enabled
    if sum(shared.saving for shared in found) < len(added):
        return []
    edits = Edits(snapshot)
    for name in added:
        edits.set(snapshot.layout.path_for(f"environments/{name}"), ("fallbacks",), "true")
    findings = [_write(edits, shared, enabled | added) for shared in found]
    edits.save(draft)
    return findings


def alike(columns: Collection[Values], places: list[Place]) -> list[list[Place]]:
    """Divide the places of one group or job into those that get the same for these variables."""
    classes = defaultdict(list)
    for place in places:
        selection = Selection(place.environment, place.job)
        classes[tuple(values.outcome(selection) for values in columns)].append(place)
    return list(classes.values())


def _choices(index: Index, schema: Schema, candidates: list[str]) -> Iterator[_Shared]:
    snapshot = index.snapshot
    if schema.fallback:
        places = snapshot.fallback_places(schema)
    else:
        places = [own_place(schema, name) for name in candidates if applies(schema.environments, name)]
    counts = Counter(key for place in places for key in snapshot.file_settings(place).definitions)
    taken, job = snapshot.fallback(schema).definitions, schema.name if schema.is_job else None
    columns = [index.values[Declared.of(key, job)] for key, count in counts.items() if count > 1 and key not in taken]
    if not columns:
        return
    classes = [places]
    if not schema.fallback:
        # Environments often have everything in common but their secrets.
        classes += [*alike(columns, places), *alike([v for v in columns if not v.variable.secret], places)]
    for members in dict.fromkeys(tuple(members) for members in classes if len(members) > 1):
        entries = {v.variable.key: found for v in columns if (found := _common_entries(index, v, members))}
        moved = Counter(d.origin.environment for definitions in entries.values() for d in definitions)
        emptied = sum(0 < moved[p.environment] == len(snapshot.file_settings(p).definitions) for p in members)
        saving = moved.total() + emptied - len(entries) - (0 if schema.fallback else _HEADER_LINES)
        yield _Shared(schema, [place.environment for place in members], entries, saving)


def _common_entries(index: Index, values: Values, places: Collection[Place]) -> list[Definition]:
    """Return a variable's entries at these places, if one entry that they all get could replace them."""
    written = [values.written[place] for place in places if place in values.written]
    if len(written) < 2 or len(set(map(values.identity, written))) > 1 or not all(map(index.is_movable, written)):
        return []
    if is_of_one_environment(written[0].source):
        return []
    if not is_shareable(written[0].source) and values.variable.distinct is not False:
        return []  # Validation reports this secret as shared by mistake, and a fallback would hide that.
    if not all(applies(values.variable.environments, place.environment) for place in places):
        return []  # That environment would get the value as soon as the variable is extended to it.
    others = [place for place in places if place not in values.written]
    return written if values.is_unchanged_by({place: placed(written[0], place) for place in others}) else []


def _write(edits: Edits, shared: _Shared, enabled: set[str]) -> Finding:
    schema = shared.schema
    others = sorted(enabled.difference(shared.environments))
    if others and not schema.fallback:
        edits.set(schema.file, ("fallback", "except"), flow([*others]))
    for key, definitions in shared.entries.items():
        keys = "fallback", "values", edits.name(key, definitions[0])
        edits.move(key, definitions, schema.file, keys, keys)
    message = f"{listed(sorted(shared.writers))} have {counted(len(shared.entries), 'value')} in common."
    return Finding(Kind.COMMON_FALLBACK, schema.file, message)
