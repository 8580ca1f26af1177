"""Decide whether each value that an import sets goes in its environment's file or in its schema's `fallback`.

The environments that run on a group's or job's default environment share one fallback. The choice never changes what
an environment gets: one that cannot take the fallback as it is has its values in its own file.
"""

from collections import defaultdict
from collections.abc import Iterable

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import flow
from configsvc.importers.writer.file_editor import Entry, FileEditor, schema_stem
from configsvc.importers.writer.incoming import Incoming, Owner
from configsvc.importers.writer.secret_references import reference_in
from configsvc.model.definitions import Layer, references
from configsvc.model.variables import JOB, group_of

_VALUES = "fallback", "values"
_Changes = dict[str, Entry | None]
"""By variable key: the new entry, or None to remove it."""


def place_values(files: FileEditor, incoming: Incoming) -> None:
    """Turn the values that were set and removed into edits of files."""
    changes: dict[str, dict[str, _Changes]] = defaultdict(dict)
    writer = _FileWriter(files)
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
    flagged = set(before.environments_with_fallbacks)
    added = {name for fallback in fallbacks for name in fallback.takers} - flagged
    for name in sorted(added):
        files.remember(f"environments/{name}", "fallbacks")
        files.put(f"environments/{name}", ("fallbacks",), "true")
    for fallback in fallbacks:
        fallback.write(flagged, added)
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
        self._had = [place.environment for place in files.before.fallback_places(schema)] if schema else []
        self._entries = dict(files.fallback_entries(self._place("")))
        self.takers: set[str] = set()
        self._sharing = [name for name in self._on_default_values() if name in self._had or self._may_take(name)]

    def _on_default_values(self) -> list[str]:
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

    def apply(self, changes: dict[str, _Changes], writer: "_FileWriter") -> None:
        """Put each change in the fallback or in its environment's file, and decide who takes the fallback."""
        if not changes:
            self.takers = set(self._had)
            return
        needs = {name: self._needs(name, changes.get(name, {})) for name in {*self._had, *self._sharing, *changes}}
        # Once the source gives an environment values of its own, it stops following the default environment.
        leaving = {name for name in changes if name in self._had and self._is_stated(name) and changes[name]}
        if leaving >= set(self._had):
            leaving = set()
        if self._old:
            self._update([name for name in self._had if name not in leaving], changes)
        else:
            self._create(needs)
        for name, needed in sorted(needs.items()):
            place, changed = self._place(name), changes.get(name, {})
            if name in self._had:
                takes = name not in leaving and self._entries.keys().isdisjoint(_removed(changed))
            else:
                takes = name in self._sharing and self._can_join(place, needed, changed)
            if takes:
                self.takers.add(name)
                needed = {key: entry for key, entry in needed.items() if key in changed and not self._has(key, entry)}
                for key in self._entries.keys() & self._files.harmless[place] if name not in self._had else ():
                    self._files.remember(place.stem, key)
            else:
                needed = {key: entry for key, entry in needed.items() if key not in self._files.harmless[place]}
            in_file = self._files.file_entries(place)
            writer.write(place, {key: entry for key, entry in changed.items() if key in in_file} | needed)

    def _needs(self, environment: str, changed: _Changes) -> dict[str, Entry]:
        """Return the entries that an environment must get, besides those that its file has."""
        place = self._place(environment)
        in_file, entries = self._files.file_entries(place), self._files.entries(place) | changed
        return {key: entry for key, entry in entries.items() if entry and key not in in_file}

    def _is_stated(self, environment: str) -> bool:
        return bool(self._sharing and self._owner and environment in self._owner.stated - set(self._sharing))

    def _create(self, needs: dict[str, dict[str, Entry]]) -> None:
        """Fill a new fallback with what the borrowing environments need, or else a lone environment's values."""
        borrowed = self._owner.borrowed if self._owner else []
        for name in (name for name in self._sharing if name in borrowed or not borrowed):
            for key, entry in needs[name].items():
                self._entries.setdefault(key, entry)

    def _update(self, takers: list[str], changes: dict[str, _Changes]) -> None:
        """Change an entry if it changes alike in all of these environments.

        One that no import has filled follows the others, but only in a fallback that an import wrote.
        """
        files, edits = self._files, dict[tuple[str, ...], str | None]()
        filled = [name for name in takers if name in changes or name in self._imported or files.has_in(name, self.stem)]
        bound = filled if self._old and self._old.source else takers
        for key in dict.fromkeys(key for name in bound for key in changes.get(name, ())):
            wanted = [
                changes.get(name, {}).get(key, self._entries.get(key))
                for name in bound
                if key not in files.file_entries(self._place(name)) or changes.get(name, {}).get(key, True) is None
            ]
            if not wanted or any(not _is_same(entry, wanted[0]) for entry in wanted):
                continue
            if _is_same(wanted[0], self._entries.get(key)):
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
        extra = self._entries.keys() - needed.keys() - in_file - self._files.harmless[place]
        return not extra and any(self._has(key, entry) for key, entry in needed.items())

    def _has(self, key: str, entry: Entry) -> bool:
        return _is_same(self._entries.get(key), entry)

    def write(self, flagged: set[str], added: set[str]) -> None:
        """Write a new fallback, and list in `except` the environments with `fallbacks: true` that do not take it."""
        files, owner = self._files, self._owner
        if self._old:
            known = set(self._old.excepted)
            offered = {*added, *self._had, *(flagged.intersection(self._imported) if owner else ())}
            if (excepted := (known | offered) - self.takers) != known:
                files.put(self.stem, ("fallback", "except"), flow([*sorted(excepted)]) if excepted else None)
        elif owner and self.takers and self._entries:
            excepted = {*flagged, *added, *owner.stated.intersection(self._imported)} - self.takers
            files.put(self.stem, ("fallback", "from"), owner.default_environment and flow(owner.default_environment))
            files.put(self.stem, ("fallback", "except"), flow([*sorted(excepted)]) if excepted else None)
            for entry in self._entries.values():
                files.put(self.stem, (*_VALUES, entry.name), entry.line)


def _removed(changes: _Changes) -> list[str]:
    return [key for key, entry in changes.items() if entry is None]


def _is_same(one: Entry | None, other: Entry | None) -> bool:
    return one is other if one is None or other is None else one.value == other.value


class _FileWriter:
    """Writes values to the environments' own files."""

    def __init__(self, files: FileEditor) -> None:
        self._files = files
        self._in_vault: list[tuple[Place, str, str]] = []
        """The place, variable key and target of each Vault reference that was written."""

    def write(self, place: Place, changes: _Changes) -> None:
        for key, entry in changes.items():
            if entry:
                self._files.put(place.stem, (entry.name,), self._files.line(place, entry))
                if (reference := reference_in(entry.value)) and reference.kind == "vault":
                    self._in_vault.append((place, key, reference.target))
            elif old := self._files.file_entries(place).get(key):
                self._files.put(place.stem, (old.name,), None)

    def allow_shared_secrets(self) -> None:
        """Declare `distinct: false` where the files of several environments have one Vault reference."""
        environments = defaultdict(set)
        for place, _, target in [*self._in_vault, *(self._existing() if self._in_vault else ())]:
            environments[target].add(place.environment)
        for place, key, target in self._in_vault:
            group, _, name = key.partition(".")
            stem = f"schemas/jobs/{place.job}" if group == JOB else f"schemas/{group}"
            if len(environments[target]) > 1 and self._files.written(stem, "variables", name, "distinct") is None:
                self._files.set_option(stem, name, "distinct", "false")

    def _existing(self) -> Iterable[tuple[Place, str, str]]:
        before = self._files.before
        return (
            (place, key, reference.target)
            for name in before.environment_names.values()
            for place in before.places(name)
            for key, definition in before.file_settings(place).definitions.items()
            for reference in references(definition.source)
        )
