"""Seal an environment's values again to its current `seal_to`, all of them or none, for `ctx secret reseal`.

Whoever reseals may hold the keys of several environments. Text that was pasted from another one must not become
readable with this one's keys unless that person asks for it, so another environment's key is not even tried.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from configsvc.commands.secret.entries import SealedEntry, public_keys, sealed_entries, sealed_yaml
from configsvc.commands.shared.save import Saved, save
from configsvc.documents.entries import Entries
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.writer.imported_json import read_record
from configsvc.model.data import as_text
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.sealed import ids_of, key_id
from configsvc.providers.sealed import SealedSecrets, seal
from configsvc.providers.secret_store import Denied, SecretError
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace


class Resealed(NamedTuple):
    environment: str
    saved: Saved
    resealed: int
    unchanged: int
    added: list[str]
    removed: list[str]
    """The ids of the keys that gained and that lost some value."""


def reseal(workspace: Workspace, name: str, secrets: SealedSecrets, sources: Collection[str] = ()) -> Resealed:
    """Reseal the values that are sealed to another list. `sources` are environments whose values may be taken over."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        environment, keys = snapshot.environment(name).name, public_keys(snapshot, name)
        _refuse_unread_values(snapshot, environment)
        entries, own = sealed_entries(snapshot, environment), frozenset(map(key_id, keys))
        stale = [entry for entry in entries if _ids(entry.reference) != own]
        others = _Others(snapshot, own, {environment, *(snapshot.environment(source).name for source in sources)})
        texts = _opened(stale, secrets, others)
        targets = {entry: seal(text, keys) for entry, text in texts.items()}
        _write(draft, snapshot, targets)
        record = read_record(workspace.root)
        record.follow_reseal((entry.reference.target, target) for entry, target in targets.items())
        saved, recorded = save(draft, dry_run=True), record.changed()
        draft.save(recorded)
        saved.files.extend(recorded)
    added = sorted({each for entry in stale for each in own - _ids(entry.reference)})
    removed = sorted({each for entry in stale for each in _ids(entry.reference) - own})
    return Resealed(environment, saved, len(stale), len(entries) - len(stale), added, removed)


def _ids(reference: Reference) -> frozenset[str]:
    return frozenset(ids_of(reference.target))


def _refuse_unread_values(snapshot: Snapshot, environment: str) -> None:
    """Refuse a file with an entry that may be a sealed value but cannot be read, since it would keep its old keys."""
    for place in snapshot.places(environment):
        settings, path = snapshot.file_settings(place), snapshot.layout.path(place.stem)
        if path and SEALED.name.encode() in snapshot.contents[path].replace(b"\0", b""):
            schemas = filter(None, (snapshot.group(place.group or ""), snapshot.job(place.job or "")))
            unreadable = [problem for schema in schemas if not schema.readable for problem in schema.problems]
            refuse_errors(errors([*settings.all_problems, *unreadable]))


class _Others:
    """The keys and the sealed values of the environments that nothing may be taken from."""

    def __init__(self, snapshot: Snapshot, own: frozenset[str], trusted: set[str]) -> None:
        names = snapshot.environment_names.values()
        lists = {name: frozenset(map(key_id, snapshot.environment(name).seal_to)) for name in names}
        others = [name for name in names if name not in trusted]
        shared = own.union(*(lists[name] for name in trusted))
        self._by_key = {each: name for name in others for each in lists[name] - shared}
        self._by_list = {lists[name]: name for name in others if lists[name] not in map(lists.get, trusted)}
        self._by_text = {_ciphertext(e): name for name in others for e in sealed_entries(snapshot, name)}

    def copied_from(self, entry: SealedEntry) -> str | None:
        """Name an environment that has the same sealed text, or the very list that this one is sealed to."""
        return self._by_text.get(_ciphertext(entry)) or self._by_list.get(_ids(entry.reference))

    def owner_of(self, public_key: str) -> str | None:
        """Name an environment that lists this key, unless a trusted one lists it too."""
        return self._by_key.get(key_id(public_key))


def _ciphertext(entry: SealedEntry) -> str:
    return entry.reference.target.partition(":")[2]


def _opened(entries: list[SealedEntry], secrets: SealedSecrets, others: _Others) -> dict[SealedEntry, str]:
    """Return the text of every entry, or raise Refusal with a problem for each one that is not opened."""
    texts, problems = {}, []
    for entry in entries:
        if isinstance(found := _open(entry, secrets, others), Problem):
            _, file, line, environment = entry.origin
            problems.append(found._replace(file=file, line=line, environment=environment, variable=entry.key))
        else:
            texts[entry] = found
    refuse_errors(problems)
    return texts


def _open(entry: SealedEntry, secrets: SealedSecrets, others: _Others) -> str | Problem:
    if source := others.copied_from(entry):
        return _from_elsewhere(source)
    try:
        held = [key for key in secrets.public_keys() if key_id(key) in _ids(entry.reference)]
        usable = [key for key in held if not others.owner_of(key)]
        if held and not usable:
            return _from_elsewhere(others.owner_of(held[0]) or "")
        # The ids may be forged, so what counts is which key opens it.
        return as_text(secrets.open(entry.reference.target, usable or None).reveal())
    except SecretError as failure:
        problem = failure.problem(entry.reference)
        if isinstance(failure, Denied):
            return problem._replace(
                hint=f"{problem.hint} If the key is lost, set the value again with `ctx secret set`."
            )
        return problem


def _from_elsewhere(source: str) -> Problem:
    message = f"It is sealed to the keys of {source}, so it may be a copy of that environment's secret."
    hint = f"Give it its own value with `ctx secret set`. If it does belong here, add `--from {source}`."
    return Problem("sealed-elsewhere", message, hint)


def _write(draft: Draft, snapshot: Snapshot, targets: dict[SealedEntry, str]) -> None:
    by_file: dict[str, dict[str, str]] = defaultdict(dict)
    for entry, target in targets.items():
        by_file[entry.origin.file or ""][entry.key] = sealed_yaml(target)
    for path, lines in by_file.items():
        with draft.edit(path) as document:
            keys = Entries(snapshot, document).keys
            document.change({keys[key]: line for key, line in lines.items()})
