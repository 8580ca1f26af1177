"""Delete the files of values that hold nothing, unless they make a customer or an instance exist."""

from collections import defaultdict

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.workspace.draft import Draft


def delete_empty_files(index: Index, draft: Draft) -> list[Finding]:
    snapshot, original = index.snapshot, draft.before.contents
    files: dict[str, dict[Place, str]] = defaultdict(dict)
    for place in index.places:
        if file := snapshot.layout.path(place.stem):
            files[place.environment][place] = file
    deleted: list[str] = []
    for name, own in files.items():
        empty = [own[place] for place in _needless(snapshot, list(own))]
        if len(empty) == len(own) and snapshot.environment(name).file is None:
            if len(empty) == 1 and original.get(empty[0]) == snapshot.contents[empty[0]]:
                continue  # Another empty file would have to take its place.
            draft.write(f"environments/{name}.yaml", b"")
        deleted += empty
    draft.delete(*deleted)
    return [Finding(Kind.EMPTY_FILE, file, "It has no values left.") for file in deleted]


def _needless(snapshot: Snapshot, places: list[Place]) -> list[Place]:
    """Return the places of one environment whose files can go. Each customer keeps at least one."""
    empty = {place for place in places if not place.instance and _is_empty(snapshot, place)}
    customers = {place.customer for place in places if place not in empty}
    needless = []
    for place in sorted(places, key=lambda place: place.layer):
        if place in empty and (place.customer is None or place.customer in customers):
            needless.append(place)
        customers.add(place.customer)
    return needless


def _is_empty(snapshot: Snapshot, place: Place) -> bool:
    """Return whether a file has neither values nor comments."""
    content = snapshot.contents[snapshot.layout.path_for(place.stem)]
    return not snapshot.file_settings(place).definitions and b"#" not in content
