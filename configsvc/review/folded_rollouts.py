"""Turn rollouts into the edits that `ctx set` would make. Nothing here writes a file or looks at a schedule."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from configsvc.documents.entries import Entries
from configsvc.documents.layout import Place
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.writer import flow
from configsvc.model.problems import BadValue, Refusal
from configsvc.model.variables import JOB


class _Written(NamedTuple):
    value: str
    """One line of YAML."""
    comments: list[str]


def folded(snapshot: Snapshot, rollouts: Iterable[Rollout]) -> dict[str, bytes | None]:
    """Return the changes that write these rollouts' values into the ordinary files and delete their documents.

    Of two rollouts that set a variable in one file, the later wins. Unknown names are left out, and a file that cannot
    be parsed stays as it is, since validation reports both.
    """
    changes: dict[str, bytes | None] = {}
    by_place: dict[Place, dict[str, _Written]] = defaultdict(dict)
    for rollout in rollouts:
        changes[rollout.file] = None
        for key, written in _values(snapshot, rollout):
            by_place[rollout.place_of(key)][key] = written
    for place, values in by_place.items():
        with suppress(Refusal):
            path = snapshot.layout.path(place.stem)
            document = Movable(path, snapshot.documents.read(path)) if path else Movable(f"{place.stem}.yaml")
            changes[document.file] = _with_values(snapshot, document, place, values)
    return changes


def _values(snapshot: Snapshot, rollout: Rollout) -> Iterator[tuple[str, _Written]]:
    """Yield each variable that a rollout sets, with its value as it is written."""
    if not rollout.settings.definitions:
        return
    with suppress(Refusal):
        document = Movable(rollout.file, snapshot.documents.read(rollout.file))
        scope, names = snapshot.scope(job=snapshot.job(rollout.place.job or "")), document.data["set"]
        for name in names if isinstance(names, dict) else ():
            with suppress(BadValue):
                if (key := scope.bind(name)) in rollout.settings.definitions:
                    yield key, _Written(document.source(("set", name)), document.comments(("set", name)))


def _with_values(snapshot: Snapshot, document: Movable, place: Place, values: Mapping[str, _Written]) -> bytes:
    present = Entries(snapshot, document).keys
    entries = {present.get(key) or (key.removeprefix(f"{place.group or JOB}."),): each for key, each in values.items()}
    lines = {keys: each.value for keys, each in entries.items()}
    try:
        document.write_out_aliases(present[key] for key in values if key in present)
        document.change(lines)
    except Refusal:  # A merge or a block of text is in the way.
        document = _one_line_each(document)
        document.change(lines)
    document.annotate({keys: each.comments for keys, each in entries.items()})
    return document.content


def _one_line_each(document: Movable) -> Movable:
    """Write a document again with the same values and comments, but without anchors or blocks."""
    result = Movable.of("".join(f"{flow(key)}: {document.source((key,))}\n" for key in document.data), document.file)
    result.annotate({(key,): document.comments((key,)) for key in document.data})
    result.annotate({(): document.comments()})
    return result
