"""Give variables and groups new names in a draft, and rewrite everything that mentions them.

Renaming, moving and merging are all this one operation. It takes any number of them in one pass, and leaves the proof
that no job is affected to its caller.
"""

from configsvc.documents.layout import Place, place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import flow, string
from configsvc.model.definitions import Layer
from configsvc.model.renames import Declared, Renames
from configsvc.refactor.edits import Documents, Edits, data_at
from configsvc.refactor.files import group_files
from configsvc.refactor.placement import Placement
from configsvc.refactor.rollouts import rewrite_rollouts
from configsvc.refactor.rules import rewrite_connections, rewrite_rules
from configsvc.refactor.spelling import respell, spelling
from configsvc.refactor.targets import Target, Targets
from configsvc.refactor.uses import rewrite_uses
from configsvc.refactor.written import DEFAULT, FALLBACK, FALLBACK_VALUES, NULL, Values, Written, read_values
from configsvc.workspace.draft import Draft


def apply_renames(draft: Draft, renames: Renames) -> Renames:
    """Apply the `groups`, `variables` and `exports` of these renames, and return them with any group that was emptied.

    A new name may exist already, or be given to several: they become one. A group that is renamed cannot also be a
    target. Raises Refusal if the names in a document cannot be read, or if the result cannot be written.
    """
    rewrite = _Rewrite(Targets(Snapshot(draft.after), renames))
    rewrite.plan()
    rewrite.write(draft)
    return rewrite.targets.renames


class _Rewrite:
    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self._documents = Documents(targets.snapshot)
        self._edits = self._documents.edits
        self._values = read_values(targets, self._documents)
        self._placement = Placement(targets, self._values)

    def plan(self) -> None:
        targets = self.targets
        rewrite_uses(targets, self._documents)
        self._restrict_groups()
        for target in targets.changed.values():
            first, values = self._placement.place(target)
            self._declare(target, first, values.get(DEFAULT))
            self._put_values(target, values)
        for variable, values in self._values.items():
            if targets.renames.variable(variable) not in targets.changed:
                for value in values.values():
                    self._keep(value, variable)
        rewrite_rollouts(targets, self._documents)
        rewrite_rules(targets, self._documents)
        rewrite_connections(targets, self._documents)

    def write(self, draft: Draft) -> None:
        targets, documents = self.targets, self._documents
        deleted, moves = [], {}
        for old, new in targets.renames.groups.items():
            for path in group_files(targets.snapshot, old):
                stem = f"{path.rpartition('/')[0]}/{targets.home(new)}"
                if targets.home(new) != old:
                    self._keep_remarks(path, targets.snapshot.layout.path_for(stem))
                    deleted.append(path)
        for path in list(self._edits):
            document, place = documents.edited(path), place_of(path)
            if place and place.layer <= Layer.JOB and not document.data and not document.comments():
                deleted += [path] if path in targets.snapshot.contents else []
            else:
                draft.write(path, document.content)
        draft.delete(*deleted)
        edited = Snapshot(draft.after)
        for new, old in targets.homes.items():
            for path in group_files(edited, old):
                moves[path] = f"{path.rpartition('/')[0]}/{new}.{path.rpartition('.')[2]}"
        draft.move_documents(moves)

    def _keep_remarks(self, path: str, successor: str) -> None:
        """Pass on the description and the remaining comments of a merged group's file."""
        document = self._documents.edited(path)
        if comments := document.comments():
            self._edits[successor].comments[next(iter(self._edits[successor].pasted), ())] += comments
        description = None if place_of(path) else document.data.get("description")
        if isinstance(description, str) and "description" not in self._documents[successor].data:
            self._edits[successor].values.setdefault(("description",), string(description))

    def _restrict_groups(self) -> None:
        """Extend a group's `environments` to those of the variables that it gets, without extending its others."""
        targets = self.targets
        for label, schema in targets.new.items():
            old = targets.old.get(targets.home(label))
            if schema.environments != (old.environments if old else None):
                edits = self._edits[schema.file]
                edits.values["environments",] = _list(schema.environments)
                for name, variable in schema.variables.items():
                    if Declared(label, name) not in targets.changed:
                        edits.values["variables", name, "environments"] = _list(variable.environments)

    def _declare(self, target: Target, first: Declared, default: Written | None) -> None:
        """Turn the declaration of `first` into the target's, and remove those of the other sources."""
        targets, new, variable = self.targets, target.new, target.variable
        source, file = targets.old[first.schema].file, targets.file(new.schema)
        document, stays = self._documents[source], source == file
        edits, keys = (self._edits[file], ("variables", first.name)) if stays else (Edits(), (first.name,))
        if default:
            respell(default, targets, targets.new_scope(new.schema), document, edits, (*keys, "default"))
        elif self._placement.defaults_differ(target) and not (
            variable.secret or variable.parameter or variable.per_customer
        ):
            edits.values[*keys, "default"] = "null"  # Tidy would otherwise make a default of a repeated value.
        elif DEFAULT in self._values.get(first, {}):
            edits.cut.append((*keys, "default"))
        old, restriction = targets.variable(first), targets.new[new.schema].environments
        if variable.export_as != old.export_as:
            edits.values[*keys, "export_as"] = variable.export_as and string(variable.export_as)
        if (old.environments, targets.old[first.schema].environments) != (variable.environments, restriction):
            is_same = set(variable.environments or ()) == set(restriction or ())
            if not is_same or data_at(document, ("variables", first.name, "environments")):
                edits.values[*keys, "environments"] = None if is_same else _list(variable.environments)
        descriptions = (targets.variable(other).description for other in target.sources)
        if not old.description and (description := next(filter(None, descriptions), None)):
            edits.values[*keys, "description"] = string(description)
        if first.name != new.name:
            edits.names[keys] = new.name
        if not stays:
            excerpt = document.excerpt(("variables", first.name))
            self._edits[file].pasted["variables", new.name] = edits.applied_to(excerpt, source)
        for other in target.sources:
            if other != first or not stays:
                path = targets.old[other.schema].file
                self._edits[path].cut.append(("variables", other.name))
                self._pass_comments(path, ("variables", other.name), file, ("variables", new.name))

    def _put_values(self, target: Target, values: Values) -> None:
        """Write the target's values, and remove those of its sources that do not stay where they are."""
        new = target.new
        entries: dict[Place, tuple[str, Keys]] = {DEFAULT: (self.targets.file(new.schema), ("variables", new.name))}
        kept = set()
        for slot, value in values.items():
            if slot == DEFAULT:
                continue
            file, parent = self._location(new, slot)
            if (value.slot, value.file) == (slot, file):
                kept.add((value.variable, slot))
                entries[slot] = file, (*parent, self._keep(value, new))
            else:
                entries[slot] = file, (*parent, self._copy(value, new, slot))
        for old in target.sources:
            for slot, value in self._values.get(old, {}).items():
                if slot != DEFAULT and (old, slot) not in kept:
                    self._edits[value.file].cut.append(value.keys)
                    nearest = entries.get(slot) or entries.get(slot._replace(job=None)) or entries[DEFAULT]
                    self._pass_comments(value.file, value.keys, *nearest)

    def _location(self, variable: Declared, slot: Place) -> tuple[str, Keys]:
        """Return the document for a value, and the keys of the mapping that holds it."""
        targets = self.targets
        if slot.environment == FALLBACK.environment:
            return targets.file(f"jobs/{slot.job}" if slot.job else variable.schema), FALLBACK_VALUES
        place = slot if slot.job or slot.customer else slot._replace(group=targets.home(variable.schema))
        return targets.snapshot.layout.path_for(place.stem), ()

    def _keep(self, value: Written, new: Declared) -> str:
        """Correct a value that stays in its document, and return its key."""
        edits, name = Edits(), value.keys[-1]
        scope = self.targets.new_scope(new.schema, value.job)
        respell(value, self.targets, scope, self._documents[value.file], edits, value.keys)
        if value.slot != DEFAULT:
            name = self._key(new, value.slot, name, value.variable)
        if name != value.keys[-1]:
            self._edits[value.file].names[value.keys] = name
        if edits.texts or edits.values:
            self._edits[value.file].texts |= edits.texts
            self._edits[value.file].values |= edits.values
        return name

    def _copy(self, value: Written, new: Declared, slot: Place) -> str:
        """Write a value in another place, and return its key there."""
        file, parent = self._location(new, slot)
        name = self._key(new, slot, new.key, new)
        if parent and (
            example := self._placement.new_fallbacks.pop(f"jobs/{slot.job}" if slot.job else new.schema, None)
        ):
            options = self._documents[example.file].data["fallback"]
            for option, data in options.items() if isinstance(options, dict) else ():
                if option != "values":
                    self._edits[file].pasted["fallback", option] = f"{option}: {flow(data)}\n"
        if value is NULL:
            self._edits[file].pasted[*parent, name] = f"{flow(name)}: null\n"
            return name
        edits, document = Edits(), self._documents[value.file]
        respell(value, self.targets, self.targets.new_scope(new.schema, slot.job), document, edits, value.keys[-1:])
        if name != value.keys[-1]:
            edits.names[value.keys[-1:]] = name
        self._edits[file].pasted[*parent, name] = edits.applied_to(document.excerpt(value.keys), value.file)
        return name

    def _key(self, new: Declared, slot: Place, written: str, old: Declared) -> str:
        if not (slot.job or slot.customer):
            return new.name
        return spelling(written, old.key, new.key, self.targets.new_scope("", slot.job))

    def _pass_comments(self, source: str, old: Keys, file: str, new: Keys) -> None:
        if comments := self._documents[source].comments(old):
            self._edits[file].comments[new] += comments


def _list(environments: tuple[str, ...] | None) -> str | None:
    return None if environments is None else flow(list(environments))
