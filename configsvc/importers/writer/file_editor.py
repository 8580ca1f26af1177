"""Collect an import's edits, then write each file once. New files are generated, and existing ones are patched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable, Patch, patched
from configsvc.documents.yaml.positions import Keys, Outline, Span
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.model.encoding import decode
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.workspace.draft import Draft


class Entry(NamedTuple):
    """A value in a file of values or in a fallback."""

    name: str
    value: Plain
    line: str | None = None
    """The YAML text to write, or None if the workspace has the entry already."""


def schema_stem(place: Place) -> str:
    """Return the stem of the schema whose fallback a group's or job's place may get."""
    return f"schemas/{place.group}" if place.group else f"schemas/jobs/{place.job}"


class FileEditor:
    """Reads the existing files, decides whether an edit is allowed, and holds the edits until `save`."""

    def __init__(self, before: Snapshot, overwrite: bool, report: Report, record: ImportRecord) -> None:
        self._record = record
        self.before = before
        self.overwrite = overwrite
        self._report = report
        self._changes: dict[str, dict[Keys, str | None]] = {}
        self._lists: dict[str, tuple[str, list[Plain]]] = {}
        self._data: dict[str, dict[str, Plain]] = {}
        self._entries: dict[Place, dict[str, Entry]] = {}
        self._file_entries: dict[Place, dict[str, Entry]] = {}
        self._fallback_entries: dict[str, dict[str, Entry]] = {}
        self._declared: dict[tuple[str, str], dict[str, Plain]] = {}
        self._conflicts: set[Problem] = set()
        self._last_read: Editable | None = None
        self.values: dict[Place, dict[str, Entry | None]] = defaultdict(dict)
        """The values to set, or None to remove one, by variable key. `place_values` turns them into edits."""
        self.allowed_overrides: dict[Place, set[str]] = defaultdict(set)
        """The overrides that a job does not need in a place, but may get there from its fallback."""

    def path(self, stem: str) -> str:
        return self.before.layout.path_for(stem)

    def written(self, stem: str, *keys: str) -> Plain:
        """Return the workspace's existing data under these keys."""
        if stem not in self._data:
            file = self.before.layout.path(stem)
            self._data[stem] = Editable(file, self.before.documents.read(file)).data if file else {}
        data: Plain = self._data[stem]
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        return data

    def schema(self, stem: str) -> Schema | None:
        folder, _, name = stem.rpartition("/")
        return self.before.group(name) if folder == "schemas" else self.before.job(name)

    def source(self, stem: str, *keys: str) -> str:
        """Return an existing value as one line of YAML."""
        file = self.path(stem)
        if self._last_read is None or self._last_read.file != file:
            self._last_read = Editable(file, self.before.documents.read(file))
        return self._last_read.source(keys)

    def line(self, place: Place, entry: Entry) -> str:
        """Return the YAML text of an entry that is new, or that the place has from a fallback."""
        return entry.line or self.source(schema_stem(place), "fallback", "values", entry.name)

    def value(self, stem: str, place: Place | None, key: str) -> Plain:
        """Return the value that a place has for a variable of this schema, or without a place its default."""
        if place is None:
            return self.written(stem, "variables", key.partition(".")[2], "default")
        if self.is_left_to_group(place, key):
            place = Place(place.environment, key.partition(".")[0])
        return entry.value if (entry := self.entries(place).get(key)) else None

    def is_left_to_group(self, place: Place, key: str) -> bool:
        """Return whether a job gets a holder's value from its group and not from its own file, as after `ctx move`."""
        if not place.job or place.instance or place.customer or key in self.entries(place):
            return False
        name, _, bare = key.partition(".")
        group = self.before.group(name) if self.had(place.stem, key) else None
        return bool(group and bare in group.variables and not group.variables[bare].export)

    def entries(self, place: Place) -> dict[str, Entry]:
        """Return a place's values, from its file or a fallback, by variable key. The values are not validated."""
        if place not in self._entries:
            taken = self.before.fallback_at(place).definitions
            offered = self.fallback_entries(place) if taken else {}
            self._entries[place] = {key: offered[key] for key in offered if key in taken} | self.file_entries(place)
        return self._entries[place]

    def file_entries(self, place: Place) -> dict[str, Entry]:
        if place not in self._file_entries:
            self._file_entries[place] = self._as_entries(place, self.written(place.stem))
        return self._file_entries[place]

    def fallback_entries(self, place: Place) -> dict[str, Entry]:
        """Return the fallback values of a place's group or job, whether or not its environment gets them."""
        if (stem := schema_stem(place)) not in self._fallback_entries:
            self._fallback_entries[stem] = self._as_entries(place, self.written(stem, "fallback", "values"))
        return self._fallback_entries[stem]

    def stem_of(self, place: Place, key: str) -> str:
        """Return the stem of the file that has a place's value, which is the schema for a fallback."""
        return schema_stem(place) if key in self.entries(place) and key not in self.file_entries(place) else place.stem

    def written_in(self, place: Place, key: str) -> str:
        """Return the stem of the file that has a place's value after the import."""
        if entry := self.values.get(place, {}).get(key):
            return place.stem if (entry.name,) in self._changes.get(place.stem, ()) else schema_stem(place)
        return self.stem_of(place, key)

    def _as_entries(self, place: Place, data: Plain) -> dict[str, Entry]:
        items = data.items() if isinstance(data, dict) else ()
        return {self._key(place, name): Entry(name, value) for name, value in items}

    def _key(self, place: Place, name: str) -> str:
        if place.group:
            return f"{place.group}.{name}"
        try:
            return self.before.scope(job=self.before.job(place.job or "")).find(name) or name
        except BadValue:
            return name

    def touch(self, stem: str) -> None:
        """Make sure that the file is created, even if it gets no entries."""
        self._changes.setdefault(stem, {})

    def put(self, stem: str, keys: Keys, line: str | None) -> None:
        """Set the YAML text under these keys. None removes the entry."""
        self._changes.setdefault(stem, {})[keys] = line

    def remove_values(self, place: Place, keys: Iterable[str]) -> None:
        """Remove those of these variables' values that a place has."""
        self.values[place] |= dict.fromkeys(key for key in keys if key in self.entries(place))

    def declare(self, stem: str, name: str, options: dict[str, Plain]) -> None:
        """Add a variable to a schema."""
        self._declared[stem, name] = options
        self.put(stem, ("variables", name), flow(options))

    def set_option(self, stem: str, name: str, option: str, value: str) -> None:
        """Set an option of a variable, which may be one that this import adds."""
        if options := self._declared.get((stem, name)):
            self.declare(stem, name, options | {option: value})
        else:
            self.put(stem, ("variables", name, option), value)

    def put_list(self, stem: str, key: str, items: list[Plain]) -> None:
        """Set a list in a file that already exists. Only one list can be set in each file."""
        self.put(stem, (key,), flow(items) if items else None)
        if items:
            self._lists[stem] = key, items

    def may_replace(
        self, stem: str, what: str, variable: str | None = None, code: str = "kept", environment: str | None = None
    ) -> bool:
        """Report a difference between the workspace and the source, and return whether to overwrite it."""
        message = f"{what} is replaced by the source's." if self.overwrite else f"{what} differs."
        return self._report_conflict(stem, message, variable, code, environment)

    def may_add(
        self, stem: str, fact: str, is_there: bool, what: str, variable: str | None = None, code: str = "kept"
    ) -> bool:
        """Record something that the source has, and return whether to add it.

        If an earlier import added it and it is gone, someone removed it, and only --overwrite restores it.
        """
        self._record.add(stem, fact)
        if is_there or not self._record.had(stem, fact):
            return True
        message = f"{what} was removed after an earlier import{', and is restored' if self.overwrite else ''}."
        return self._report_conflict(stem, message, variable, code)

    def remember(self, stem: str, fact: str) -> None:
        self._record.add(stem, fact)

    def has_in(self, environment: str, stem: str) -> bool:
        """Return whether an earlier import added a group or job to the environment."""
        return self._record.has_in(environment, stem)

    def had(self, stem: str, fact: str) -> bool:
        """Return whether an earlier import added it."""
        return self._record.had(stem, fact)

    def stays_removed(self, place: Place, key: str) -> bool:
        """Return whether someone removed this value after an earlier import, and it must not be restored."""
        return not self.overwrite and self._record.had(place.stem, key) and key not in self.entries(place)

    def _report_conflict(
        self, stem: str, message: str, variable: str | None, code: str, environment: str | None = None
    ) -> bool:
        problem = Problem(code, message, "", self.path(stem), None, environment, variable)
        if problem not in self._conflicts:  # A fallback differs in every environment that gets it.
            self._conflicts.add(problem)
            if self.overwrite:
                self._report.replaced.append(problem._replace(code="replaced"))
            else:
                self._report.kept.append(problem._replace(hint="Add --overwrite to use the source's version."))
        return self.overwrite

    def offer(self, stem: str, keys: Keys, value: Plain, variable: str | None = None) -> None:
        """Set an option of an existing schema to the source's value, if overwriting is allowed."""
        if self.written(stem, *keys) != value and self.may_replace(stem, f"`{keys[-1]}`", variable):
            self.put(stem, keys, None if value is None else flow(value))

    def save(self, draft: Draft, progress: Progress) -> None:
        for stem in progress(self._changes, "Writing"):
            file, changes = self.path(stem), self._changes[stem]
            if stem in self._lists:
                key, items = self._lists[stem]
                if content := _patch_list(Editable(file, self.before.documents.read(file)), key, items):
                    draft.write(file, content)
                    del changes[key,]
            if self.before.layout.path(stem) is None:
                draft.write(file, _text(changes).encode())
            elif changes:
                with draft.edit(file) as document:
                    document.change(changes)


def _patch_list(document: Editable, key: str, items: list[Plain]) -> bytes | None:
    """Set a list by patching it in place, which keeps its comments. Return None if patching is not enough."""
    text = decode(document.content)
    if not document.content.endswith(text.encode()) or key not in document.data:
        return None
    outline = Outline(text)
    if not outline.root.entries or key not in outline.root.entries:
        return None
    patches = list(_patches(outline, outline.root.entries[key].value, document.data[key], items))
    content = document.content.removesuffix(text.encode()) + patched(text, patches).encode()
    try:
        return content if Editable(document.file, content).data == document.data | {key: items} else None
    except Refusal:
        return None


def _patches(outline: Outline, span: Span, old: Plain, new: Plain) -> Iterator[Patch]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys() == (span.entries or {}).keys():
        for key, entry in (span.entries or {}).items():
            yield from _patches(outline, entry.value, old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and 0 < len(span.items) <= len(new):
        for item, old_item, new_item in zip(span.items, old, new, strict=False):
            yield from _patches(outline, item, old_item, new_item)
        end, start = span.items[-1].end, ", "
        if span.block:
            newline = "\r\n" if "\r\n" in outline.text else "\n"
            end, start = outline.line_end(end), f"{newline}{' ' * (span.start - outline.line_start(span.start))}- "
        yield Patch(end, end, "".join(start + flow(item) for item in new[len(old) :]))
    else:
        yield Patch(span.start, span.end, flow(new))


def _text(changes: dict[Keys, str | None]) -> str:
    tree: dict[str, Any] = {}
    for keys, line in changes.items():
        if line is not None:
            parent = tree
            for key in keys[:-1]:
                parent = parent.setdefault(key, {})
            parent[keys[-1]] = line
    return "".join(_lines(tree, ""))


def _lines(tree: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for key, item in tree.items():
        if isinstance(item, dict):
            lines += [f"{indent}{flow(key)}:\n", *_lines(item, f"{indent}  ")]
        else:
            lines.append(f"{indent}{flow(key)}:{'' if item.startswith(chr(10)) else ' '}{item}\n")
    return lines
