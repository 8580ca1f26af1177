"""Collect an import's edits, then write each file once. New files are generated, and existing ones are patched."""

from collections.abc import Iterator
from typing import Any

from configsvc.documents.layout import Place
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
        self._entries: dict[Place, dict[str, tuple[str, Plain]]] = {}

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

    def entries(self, place: Place) -> dict[str, tuple[str, Plain]]:
        """Map each variable's key to its name and value in a values file. The values are not validated."""
        if place not in self._entries:
            data = self.written(place.stem)
            assert isinstance(data, dict)
            self._entries[place] = {self._key(place, name): (name, value) for name, value in data.items()}
        return self._entries[place]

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

    def put_list(self, stem: str, key: str, items: list[Plain]) -> None:
        """Set a list in a file that already exists. Only one list can be set in each file."""
        self.put(stem, (key,), flow(items) if items else None)
        if items:
            self._lists[stem] = key, items

    def may_replace(self, stem: str, what: str, variable: str | None = None, code: str = "kept") -> bool:
        """Report a difference between the workspace and the source, and return whether to overwrite it."""
        return self._report_conflict(stem, f"{what} differs.", variable, code)

    def may_add(
        self, stem: str, fact: str, is_there: bool, what: str, variable: str | None = None, code: str = "kept"
    ) -> bool:
        """Record something that the source has, and return whether to add it.

        If an earlier import added it and it is gone, someone removed it, and only --overwrite restores it.
        """
        self._record.add(stem, fact)
        if is_there or not self._record.had(stem, fact):
            return True
        return self._report_conflict(stem, f"{what} was removed after an earlier import.", variable, code)

    def had(self, stem: str, fact: str) -> bool:
        """Return whether an earlier import added it."""
        return self._record.had(stem, fact)

    def stays_removed(self, place: Place, key: str) -> bool:
        """Return whether someone removed this value after an earlier import, and it must not be restored."""
        return not self.overwrite and self._record.had(place.stem, key) and key not in self.entries(place)

    def _report_conflict(self, stem: str, message: str, variable: str | None, code: str) -> bool:
        if self.overwrite:
            self._report.replaced.append(Problem("replaced", message, "", self.path(stem), variable=variable))
        else:
            hint = "Add --overwrite to use the source's version."
            self._report.kept.append(Problem(code, message, hint, self.path(stem), variable=variable))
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
