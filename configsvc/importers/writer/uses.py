"""Write a job's `uses:` option, which lists the group variables that the job gets."""

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Use
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Column, Incoming, Owner
from configsvc.importers.writer.sealing import Sealer
from configsvc.importers.writer.secret_references import holders_at
from configsvc.model.variables import group_of

_LONGEST_ITEM = 100


class UsesWriter:
    """Writes each job's `uses:` option, merged with what the job already uses."""

    def __init__(self, files: FileEditor, incoming: Incoming) -> None:
        self._files = files
        self._incoming = incoming
        self._had: dict[str, set[str]] = {}
        self._whole: dict[str, set[str]] = {}
        for name, group in incoming.groups.items():
            known = files.before.group(name)
            self._had[name] = {v.name for v in known.variables.values() if v.export} if known else set()
            self._whole[name] = self._had[name] | group.columns.keys()

    def write(self, job: Owner) -> None:
        known = self._files.before.job(job.name)
        if known is None:
            for group, used in job.uses.items():
                self._without_removed(job, group, set(used))
            items = [self._item(group, list(names), "") for group, names in job.uses.items()]
            self._files.put(job.stem, ("uses",), "".join(map(_item_text, items)) or None)
            return
        old: dict[str, list[Use]] = {}
        for use in known.uses:
            old.setdefault(use.group, []).append(use)
        items, is_changed = [], False
        for group in old | job.uses:
            uses = old.get(group, [])
            names = self._merged(job, group, uses) if group in self._whole else None
            is_changed = is_changed or names is not None
            if names is None:
                items += [_render_use(use) for use in uses]
            elif names:
                order = {name: number for number, name in enumerate(uses[0].names or ())} if uses else {}
                names.sort(key=lambda name: order.get(name, len(order)))
                items.append(self._item(group, names, uses[0].prefix if uses else ""))
        if is_changed:
            self._files.put_list(job.stem, "uses", items)

    def _merged(self, job: Owner, group: str, uses: list[Use]) -> list[str] | None:
        """Return the variables that the job should use from a group, or None to leave its entry unchanged."""
        had = {name for use in uses for name in use.names or self._had[group]}
        # A refactoring lists the holders of passwords too, which the source does not know.
        wanted = [*self._without_removed(job, group, had), *sorted(had - self._whole[group])]
        would_use = {name for use in uses for name in use.names or self._whole[group]}
        if would_use == set(wanted):
            return None
        is_mixed = len({use.prefix for use in uses}) > 1
        if is_mixed or had - set(wanted):
            if self._files.may_replace(job.stem, f"What it uses of {group}"):
                return wanted
            wanted = [*wanted, *sorted(had - set(wanted))]
        return None if is_mixed or would_use == set(wanted) else wanted

    def _without_removed(self, job: Owner, group: str, had: set[str]) -> list[str]:
        """List the variables that the job uses in the source, except those that someone removed from its `uses`."""
        return [
            name
            for name in job.uses.get(group, ())
            if self._files.may_add(job.stem, f"uses {group}.{name}", name in had, "Its use", f"{group}.{name}")
        ]

    def _item(self, group: str, names: list[str], prefix: str) -> Plain:
        return _render_use(Use(group, None if set(names) == self._whole[group] else tuple(names), prefix, 0))

    def drop_old_overrides(self, job: Owner, sealer: Sealer) -> None:
        """Remove the job's overrides where the source now gives it the group's value, if that is allowed."""
        files = self._files
        for place in map(job.place, sorted({*job.stated, *job.borrowed})):
            for key in files.entries(place):
                group, _, name = key.partition(".")
                if group not in job.uses:
                    continue
                columns = self._columns_with(name, job, self._incoming.groups[group], place)
                if not columns or any(place in column.overrides for column in columns):
                    continue
                stem = files.stem_of(place, key)
                if stem != place.stem and self._repeats_group(place, key, columns[0]):
                    files.allowed_overrides[place].add(key)  # The fallback has it for another environment.
                elif sealer.is_set_by_user(files.entries(place)[key].value):
                    sealer.report_kept(place, key)
                elif files.may_replace(stem, "The value", columns[0].key):
                    files.remove_values(place, [key])

    def _columns_with(self, name: str, job: Owner, group: Owner, place: Place) -> list[Column]:
        """List the job's imported variables that have this name, or whose password a variable of this name holds."""
        used = job.uses[group.name]
        if name in group.columns:
            return [group.columns[name]] if name in used else []
        columns = (group.columns[each] for each in used)
        return [column for column in columns if name in holders_at(place, group, column, self._files)]

    def _repeats_group(self, place: Place, key: str, column: Column) -> bool:
        """Return whether an override has the value that the source, or after this import the group, has there."""
        files, below = self._files, Place(place.environment, group_of(key))
        value, cell = files.entries(place)[key].value, column.values.get(place.environment)
        if cell and key == column.key and not (cell.value.is_template or cell.value.is_needed) and value == cell.text:
            return True
        entry = files.values.get(below, {}).get(key, files.entries(below).get(key))
        return entry is not None and entry.value == value


def _item_text(item: Plain) -> str:
    """Return the YAML of an item of `uses`. A long one has a line for each variable, so that diffs stay readable."""
    if len(text := flow(item)) > _LONGEST_ITEM and isinstance(item, dict) and isinstance(item["variables"], list):
        names = "".join(f"\n      - {flow(name)}" for name in item["variables"])
        text = f"group: {flow(item['group'])}\n    variables:{names}"
    return f"\n  - {text}"


def _render_use(use: Use) -> Plain:
    options: dict[str, Plain] = {"prefix": use.prefix} if use.prefix else {}
    if use.names is not None:
        options["variables"] = [*use.names]
    return {"group": use.group, **options} if options else use.group
