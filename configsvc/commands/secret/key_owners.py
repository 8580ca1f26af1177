"""Decide which private keys `ctx secret reseal` may try on an environment's values.

Whoever reseals may hold the keys of several environments, and retired ones. Text that was pasted from another
environment must not become readable with this one's keys unless that person asks for it. An editor can change
`seal_to`, so the base revision and git's HEAD are consulted too.
"""

from collections import defaultdict
from collections.abc import Collection
from shlex import quote

from configsvc.commands.secret.entries import sealed_entries
from configsvc.commands.shared.stores import Stores, stored
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reference
from configsvc.model.passwords import has_age_key
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.sealed import check_public_key, ids_of, key_id, key_ids, list_keys
from configsvc.workspace import ctx_lock
from configsvc.workspace.git import Repository

_Lists = dict[str, Collection[str]]
"""The `seal_to` of each environment in one version."""


class KeyOwners:
    def __init__(self, stores: Stores, snapshot: Snapshot, environment: str, sources: Collection[str]) -> None:
        """Compare the files with their earlier versions. `sources` are the environments and keys of `--from`."""
        self._environment = environment
        self._sources = {_source(snapshot, text) for text in sources}
        self._failure = ""
        self._names = snapshot.environment_names
        versions = self._earlier_versions(stores)
        earlier = list(map(self._lists, versions))
        if self._failure and not earlier:
            earlier = [{environment: ()}]  # An outage must not let every key through.
        self._earlier = [lists for lists in earlier if environment in lists]
        self._owners: dict[str, set[str]] = defaultdict(set)
        """The environments that list each key, or listed it in an earlier version."""
        for lists in (self._lists(snapshot), *earlier):
            for name, keys in lists.items():
                for key in keys:
                    self._owners[key].add(name)
        self._originals = {
            entry.reference.identity: self._names.get(name.casefold(), name)
            for version in (*versions, snapshot)
            for name in version.environment_names.values()
            if name.casefold() != environment.casefold()
            for entry in sealed_entries(version, name)
            if ids_of(entry.reference.target) == key_ids(version.environment(name).seal_to)
        }
        """The other environments by their ciphertexts. One that is not sealed to its list is itself a copy."""

    def _earlier_versions(self, stores: Stores) -> list[Snapshot]:
        root, found = stores.files().root, list[Snapshot]()
        if commit := (repository := Repository(root)).head:
            found.append(Snapshot(InMemory(repository.documents(commit))))
        try:
            if lock := ctx_lock.read(root):
                base = stored(stores.store, stores.revision(str(lock.revision)).number)
                found.append(Snapshot(InMemory(dict(base.contents))))  # Read whole now, while a failure is handled.
        except Refusal as refusal:
            self._failure = f" The base revision cannot be read: {refusal.problems[0].message}"
        return found

    def _lists(self, version: Snapshot) -> _Lists:
        names = version.environment_names.items()
        return {self._names.get(folded, name): version.environment(name).seal_to for folded, name in names}

    def objection(self, key: str, value: Reference) -> Problem | None:
        """Return why a key may not be tried on a sealed value, or None if it may."""
        owners, ids = self._owners.get(key, set()), ids_of(value.target)
        if self._sources & {key, *owners}:
            return None
        if (original := self._originals.get(value.identity)) and original not in self._sources:
            return self._problem(key, f"and {original} has the same sealed text", original)
        if others := sorted(name for name in owners - {self._environment} if not self._is_shared(key, name, ids)):
            return self._problem(key, f"a key of {others[0]}", others[0])
        if self._earlier and not owners:
            return self._problem(key, f"which {self._environment} neither lists nor listed before this edit", key)
        return None

    def _is_shared(self, key: str, other: str, ids: Collection[str]) -> bool:
        """Return whether both listed the key before this edit, and the value names no key of the other's alone."""
        listed = [key in lists.get(name, ()) for lists in self._earlier for name in (self._environment, other)]
        named = (owners for each, owners in self._owners.items() if key_id(each) in ids)
        is_copy = any(other in owners and self._environment not in owners for owners in named)
        return bool(listed) and all(listed) and not is_copy

    def _problem(self, key: str, whose: str, source: str) -> Problem:
        message = f"It may be a copy of another environment's secret: it is sealed to {list_keys([key_id(key)])}"
        source = source if source.casefold() in self._names else key
        hint = f"Give it its own value with `ctx secret set`. If it does belong here, add `--from {quote(source)}`."
        return Problem("sealed-elsewhere", f"{message}, {whose}.{self._failure}", hint)


def _source(snapshot: Snapshot, text: str) -> str:
    """Return the environment or the public key that `--from` names."""
    if text.casefold() in snapshot.environment_names or not (text.lower().startswith("age1") or has_age_key(text)):
        return snapshot.environment(text).name
    try:
        return check_public_key(text)
    except BadValue as failure:
        hint = "Give --from an environment, or a whole public key, which starts with age1."
        raise Refusal(failure.problem._replace(hint=hint)) from None
