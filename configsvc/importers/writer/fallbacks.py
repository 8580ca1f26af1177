"""Decide whether each value that an import sets goes in its environment's file or in its schema's `fallback`.

The environments that run on a group's or job's default environment share one fallback. The choice never changes what
an environment gets: one that cannot take the fallback as it is has its values in its own file. A sealed value
belongs to one environment, so it is never in a fallback.
"""

from collections import defaultdict

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import flow
from configsvc.importers.writer.file_editor import Entry, FileEditor, schema_stem
from configsvc.importers.writer.incoming import Incoming, Owner
from configsvc.importers.writer.sealing import sealed_in
from configsvc.importers.writer.value_files import ValueFiles
from configsvc.model.definitions import Layer
from configsvc.model.variables import JOB, group_of

_VALUES = "fallback", "values"
_Changes = dict[str, Entry | None]
"""By variable key: the new entry, or None to remove it."""


def place_values(files: FileEditor, incoming: Incoming) -> None:
    """Turn the values that were set and removed into edits of files."""
    changes: dict[str, dict[str, _Changes]] = defaultdict(dict)
    writer = ValueFiles(files)
    for place, changed in files.values.items():
        if place.layer in (Layer.GROUP, Layer.JOB):
            changes[schema_stem(place)][place.environment] = changed
        else:
            writer.write(place, changed)
    owners, before = {owner.stem: owner for owner in incoming.owners}, files.before
    stems = [*changes, *(f"schemas/{s.label}" for s in before.groups() + before.jobs() if s.fallback)]
    fallbacks = [_Fallback(files, stem, owners.get(stem), incoming.environments) for stem in dict.fromkeys(stems)]
    for fallback in fallbacks:
        fallback.apply(changes[fallback.stem], writer)
    with_fallbacks = set(before.environments_with_fallbacks)
    added = {name for fallback in fallbacks for name in fallback.environments} - with_fallbacks
    for name in sorted(added):
        files.remember(f"environments/{name}", "fallbacks")
        files.put(f"environments/{name}", ("fallbacks",), "true")
    for fallback in fallbacks:
        fallback.write(with_fallbacks, added)
    writer.allow_shared_secrets()


class _Fallback:
    """The fallback of one group or job, with the environments that take it."""

    def __init__(self, files: FileEditor, stem: str, owner: Owner | None, imported: list[str]) -> None:
        self._files = files
        self.stem = stem
        self._owner = owner
        self._imported = imported
        schema = files.schema(stem)
        self._old = schema.fallback if schema else None
        self._previous_environments = (
            [place.environment for place in files.before.fallback_places(schema)] if schema else []
        )
        self._entries = dict(files.fallback_entries(self._place("")))
        self.environments: set[str] = set()
        self._on_default_values = [
            name
            for name in self._environments_on_default_values()
            if name in self._previous_environments or self._may_take(name)
        ]

    def _environments_on_default_values(self) -> list[str]:
        """List the environments that have the values of the group's or job's default environment.

        If the source has no other environment, a job without overrides also gets a fallback, so that it is one file.
        """
        if (owner := self._owner) is None:
            return []
        names = [name for name in self._imported if name == owner.default_environment or name in owner.borrowed]
        keys = (key for name in names for key in self._files.values.get(owner.place(name), ()))
        is_alone = owner.is_job and len(self._imported) == 1 and all(group_of(key) == JOB for key in keys)
        return names if owner.borrowed or is_alone else []

    def _place(self, environment: str) -> Place:
        folder, _, name = self.stem.rpartition("/")
        return Place(environment, group=name) if folder == "schemas" else Place(environment, job=name)

    def _may_take(self, environment: str) -> bool:
        """Return False for an environment whose `fallbacks: true` someone removed."""
        files = self._files
        is_there = environment in files.before.environments_with_fallbacks
        return is_there or files.overwrite or not files.had(f"environments/{environment}", "fallbacks")

    def apply(self, changes: dict[str, _Changes], writer: ValueFiles) -> None:
        """Put each change in the fallback or in its environment's file, and decide who takes the fallback."""
        if not changes:
            self.environments = set(self._previous_environments)
            return
        needs = {
            name: self._needs(name, changes.get(name, {}))
            for name in {*self._previous_environments, *self._on_default_values, *changes}
        }
        # Once the source gives an environment values of its own, it stops following the default environment.
        with_own_values = {
            name for name in changes if name in self._previous_environments and self._is_stated(name) and changes[name]
        }
        if with_own_values >= set(self._previous_environments):
            with_own_values = set()
        if self._old:
            self._update([name for name in self._previous_environments if name not in with_own_values], changes)
        else:
            self._create(needs)
        for name, needed in sorted(needs.items()):
            place, changed = self._place(name), changes.get(name, {})
            if name in self._previous_environments:
                takes = name not in with_own_values and self._entries.keys().isdisjoint(_removed(changed))
            else:
                takes = name in self._on_default_values and self._can_join(place, needed, changed)
            if takes:
                self.environments.add(name)
                needed = {key: entry for key, entry in needed.items() if key in changed and not self._has(key, entry)}
                for key in (
                    self._entries.keys() & self._files.allowed_overrides[place]
                    if name not in self._previous_environments
                    else ()
                ):
                    self._files.remember(place.stem, key)
            else:
                needed = {
                    key: entry for key, entry in needed.items() if key not in self._files.allowed_overrides[place]
                }
            in_file = self._files.file_entries(place)
            writer.write(place, {key: entry for key, entry in changed.items() if key in in_file} | needed)

    def _needs(self, environment: str, changed: _Changes) -> dict[str, Entry]:
        """Return the entries that an environment must get, besides those that its file has."""
        place = self._place(environment)
        in_file, entries = self._files.file_entries(place), self._files.entries(place) | changed
        return {key: entry for key, entry in entries.items() if entry and key not in in_file}

    def _is_stated(self, environment: str) -> bool:
        return bool(
            self._on_default_values and self._owner and environment in self._owner.stated - set(self._on_default_values)
        )

    def _create(self, needs: dict[str, dict[str, Entry]]) -> None:
        """Fill a new fallback with what the borrowing environments need, or else a lone environment's values."""
        borrowed = self._owner.borrowed if self._owner else []
        for name in (name for name in self._on_default_values if name in borrowed or not borrowed):
            for key, entry in needs[name].items():
                if not sealed_in(entry.value):
                    self._entries.setdefault(key, entry)

    def _update(self, environments: list[str], changes: dict[str, _Changes]) -> None:
        """Change an entry if it changes alike in all of these environments.

        One that no import has filled follows the others, but only in a fallback that an import wrote.
        """
        files, edits = self._files, dict[tuple[str, ...], str | None]()
        filled = [
            name for name in environments if name in changes or name in self._imported or files.has_in(name, self.stem)
        ]
        deciding = filled if self._old and self._old.source else environments
        for key in dict.fromkeys(key for name in deciding for key in changes.get(name, ())):
            wanted = [
                changes.get(name, {}).get(key, self._entries.get(key))
                for name in deciding
                if key not in files.file_entries(self._place(name)) or changes.get(name, {}).get(key, True) is None
            ]
            if any(entry and sealed_in(entry.value) for entry in wanted):
                # The entry goes once no environment is left that needs it.
                others = (name for name in environments if name not in deciding)
                is_needed = any(key not in files.file_entries(self._place(name)) for name in others)
                wanted = [entry for entry in wanted if not (entry and sealed_in(entry.value))]
                wanted = wanted or ([] if is_needed else [None])
            if not wanted or any(not _is_same_entry(entry, wanted[0]) for entry in wanted):
                continue
            if _is_same_entry(wanted[0], self._entries.get(key)):
                continue  # It changes only in environments whose own files have it.
            if entry := wanted[0]:
                self._entries[key] = entry
                edits[(*_VALUES, entry.name)] = entry.line
            elif old := self._entries.pop(key, None):
                edits[(*_VALUES, old.name)] = None
        for keys, line in edits.items() if self._entries else ():
            files.put(self.stem, keys, line)
        if edits and not self._entries:
            files.put(self.stem, ("fallback",), None)
            self._old = None

    def _can_join(self, place: Place, needed: dict[str, Entry], changed: _Changes) -> bool:
        """Return whether the fallback supplies something that a place needs, and nothing that it should not get."""
        in_file = self._files.file_entries(place).keys() - _removed(changed)
        extra = self._entries.keys() - needed.keys() - in_file - self._files.allowed_overrides[place]
        return not extra and any(self._has(key, entry) for key, entry in needed.items())

    def _has(self, key: str, entry: Entry) -> bool:
        return _is_same_entry(self._entries.get(key), entry)

    def write(self, with_fallbacks: set[str], added: set[str]) -> None:
        """Write a new fallback, and list in `except` the environments with `fallbacks: true` that do not take it."""
        files, owner = self._files, self._owner
        if self._old:
            known = set(self._old.excepted)
            offered = {
                *added,
                *self._previous_environments,
                *(with_fallbacks.intersection(self._imported) if owner else ()),
            }
            if (excepted := (known | offered) - self.environments) != known:
                files.put(self.stem, ("fallback", "except"), flow([*sorted(excepted)]) if excepted else None)
        elif owner and self.environments and self._entries:
            excepted = {*with_fallbacks, *added, *owner.stated.intersection(self._imported)} - self.environments
            files.put(self.stem, ("fallback", "from"), owner.default_environment and flow(owner.default_environment))
            files.put(self.stem, ("fallback", "except"), flow([*sorted(excepted)]) if excepted else None)
            for entry in self._entries.values():
                files.put(self.stem, (*_VALUES, entry.name), entry.line)


def _removed(changes: _Changes) -> list[str]:
    return [key for key, entry in changes.items() if entry is None]


def _is_same_entry(one: Entry | None, other: Entry | None) -> bool:
    return one is other if one is None or other is None else one.value == other.value
