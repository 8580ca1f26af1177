"""Set the values and overrides of one variable. Each secret becomes a reference, and existing values are kept.

A value is compared with what its environment gets, whether that comes from a file, a fallback or the default.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from configsvc.documents.layout import Place
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report, Secret
from configsvc.importers.writer.existing_files import ExistingFiles
from configsvc.importers.writer.file_editor import Entry, FileEditor
from configsvc.importers.writer.incoming import Cell, Column, Owner
from configsvc.importers.writer.overrides import place_label
from configsvc.importers.writer.sealing import SealedChoice, Sealer, sealed_in
from configsvc.importers.writer.secret_references import SecretReferences, holders_at, password_use, reference_in
from configsvc.importers.writer.secrets import pieces
from configsvc.model.definitions import Layer, Reading, Reference
from configsvc.model.passwords import may_name_secret
from configsvc.model.problems import Problem
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import RESERVED_GROUPS, Variable, applies

_NEEDS_LITERAL = re.compile(r"\$\{|^vault:|^[C-Z]:[\x00-\x1f]")


@dataclass
class Holder:
    """An unexported secret variable that holds a password from inside another variable's value."""

    variable: Variable
    values: dict[Place | None, Plain] = field(default_factory=dict)
    """The key None is for the default."""


@dataclass
class _Rendered:
    """A value as it will be written, with the holders' values and the secrets that it refers to."""

    value: Plain
    held: dict[str, Plain] = field(default_factory=dict)
    secrets: dict[str, Secret] = field(default_factory=dict)


@dataclass
class WriterState:
    """The state that the writers of all schemas and values share."""

    files: FileEditor
    existing: ExistingFiles
    references: SecretReferences
    sealer: Sealer
    report: Report
    groups: Collection[str]
    """The names of the groups in the workspace and in the source."""


class ValueWriter:
    """Writes one variable's values, and creates the holders that they need."""

    def __init__(self, state: WriterState, owner: Owner, column: Column, variable: Variable, taken: set[str]) -> None:
        """Prepare to write. `taken` has the names that a holder cannot use, and gains each new holder's name."""
        self._state = state
        self._files = state.files
        self._owner = owner
        self._column = column
        self._variable = variable
        self._taken = taken
        self._secrets: dict[tuple[Place | None, str], Secret] = {}
        self._moving: set[tuple[Place | None, str]] = set()
        """The places and variables whose reference is replaced even without --overwrite."""
        self._joining: dict[tuple[Place | None, str], Reference] = {}
        """The old reference of each place and variable that is being joined."""
        self._sealed: dict[tuple[Place, str], SealedChoice] = {}
        self._left_to_group: set[tuple[Place, str]] = set()
        """The places and variables where a job needs no override, since its group has the same password sealed."""
        self._source_default: _Rendered | None = None
        """The source's default, if the workspace has it too."""
        self.holders: dict[str, Holder] = {}
        self._own = {owner.place(environment): cell for environment, cell in column.values.items()}
        places = [None, *self._own, *column.overrides] if variable.file else []
        named = (holders_at(place, owner, column, self._files) for place in places)
        self._holder_names = max([[], *named], key=len)
        taken.update(self._holder_names)
        self._default = self._files.value(owner.stem, None, variable.key)
        self._default_is_value = column.default is None and state.existing.is_same_everywhere(variable)
        """Whether the default stands for the value of every environment."""
        self._results: dict[str, Plain] = {}
        """The variable's own value in each environment after the import."""
        self._has_customers = any(place.customer for place in column.overrides)

    def default(self, is_new: bool, environments: set[str]) -> Plain:
        """Return the default to declare, and update an existing declaration's default if that is allowed."""
        cell, name = self._column.default, self._variable.name
        if cell is None:
            if is_new and environments <= self._column.values.keys() and (same := self._same_everywhere()):
                self._default, self._default_is_value = same.value, True
                return same.value
            return None
        rendered = self._render(cell, None)
        if not is_new and not _is_same(self._default, rendered.value):
            is_moved = (None, name) in self._moving
            if not (is_moved or self._files.may_replace(self._owner.stem, "`default`", self._variable.key)):
                return None
            self._put_default(rendered.value)
        self._default, self._source_default = rendered.value, rendered
        self._accept(rendered, None)
        return rendered.value

    def _put_default(self, value: Plain) -> None:
        keys = "variables", self._variable.name, "default"
        self._files.put(self._owner.stem, keys, None if value is None else flow(value))

    def _same_everywhere(self) -> _Rendered | None:
        """Return the value that all of the source's environments have, if several state it and it is not secret."""
        column = self._column
        cells = [*column.values.values(), *column.excluded.values()]
        stated_in = {cell.environment for cell in cells}
        if len(stated_in) < 2 or len({(cell.identity, cell.value.os_variable) for cell in cells}) > 1:
            return None
        if column.secret or self._variable.secret or any(map(self._state.existing.inherits, column.values)):
            return None
        if any(part.is_secret or (part.is_name and "env:" in part.text) for part in pieces(cells[0], False)):
            return None
        return self._render(cells[0], None)

    def write(self, environments: set[str]) -> None:
        """Write the values and overrides. `environments` are those that the source has the variable in."""
        same = self._same_everywhere() if self._default_is_value else None
        for place, cell in self._own.items():
            self._write(place, cell, is_same_everywhere=same is not None)
        if self._default_is_value:
            self._update_default(same)
        if self._source_default:
            self._write_sealed_default(self._source_default, environments)
        for place, cell in self._column.overrides.items():
            self._write(place, cell)
        for holder in self.holders.values():
            for place in self._column.overrides:
                if place.layer is Layer.CUSTOMER_JOB:  # Otherwise the job's and the customer's values could conflict.
                    holder.values.setdefault(place, "")
            for destination, value in holder.values.items():
                if destination is None or self._comes_from_group(destination, holder, value):
                    continue
                if not self._put(destination, holder.variable, _Rendered(value), None):
                    self._secrets.pop((destination, holder.variable.name), None)
        self._state.report.secrets += self._secrets.values()
        for (place, name), sealed in self._sealed.items():
            if secret := self._secrets.get((place, name)):
                self._state.sealer.accept(secret, place, sealed)
        for where, old in self._joining.items():
            if (secret := self._secrets.get(where)) and secret.reference != old:
                self._state.report.joined.append(Problem("joined", f"{old} is replaced by {secret.reference}."))

    def _write_sealed_default(self, default: _Rendered, environments: set[str]) -> None:
        """Write a default's passwords, sealed, for each environment that gets it. The default keeps its references."""
        files, sealer, existing, variable = self._files, self._state.sealer, self._state.existing, self._variable
        names = environments - (existing.old - existing.where(variable.environments)) - self._column.values.keys()
        places = [self._owner.place(name) for name in sorted(names & (existing.imported or names))]
        if variable.secret and not default.secrets:
            sealer.remove_defaults(self._owner.stem, places, variable.key)
        for name, secret in default.secrets.items():
            if reference_in(files.value(self._owner.stem, None, secret.holder)) not in (None, secret.reference):
                continue
            choices = sealer.choose_for_default(self._owner.stem, places, secret)
            for place, sealed in choices.items():
                if sealed:
                    own = replace(secret, context=place_label(place), place=place, is_stated=False, users={})
                    value: Plain = {sealed.reference.kind: sealed.reference.target}
                    rendered = _Rendered(value, secrets={name: self._as_sealed(own, place, name, sealed)})
                    if secret.is_part:
                        rendered.held[name] = value
                    if secret.is_part or self._put(place, variable, rendered, None):
                        self._accept(rendered, place)
            covered = {place.environment for place in choices}
            if covered >= names and (sealer.seals_new_passwords or any(key == name for _, key in self._sealed)):
                del self._secrets[None, name]

    def _as_sealed(self, secret: Secret, place: Place, name: str, sealed: SealedChoice) -> Secret:
        self._sealed[place, name] = sealed
        return replace(secret, environment=place.environment, reference=sealed.reference, outcome="sealed")

    def _comes_from_group(self, place: Place, holder: Holder, value: Plain) -> bool:
        """Return whether a job already gets this value of a holder from the group, and still will after the import."""
        files, key = self._files, holder.variable.key
        below = self._owner.place(place.environment)
        is_unchanged = _is_same(files.value(self._owner.stem, below, key), value) and key not in files.values.get(
            below, ()
        )
        return files.is_left_to_group(place, key) and is_unchanged and _is_same(holder.values.get(below, value), value)

    def _write(self, place: Place, cell: Cell, is_same_everywhere: bool = False) -> None:
        files, key, rendered = self._files, self._variable.key, self._render(cell, place)
        entry, is_own = files.entries(place).get(key), place in self._own
        if entry is None and is_own and (self._default_is_value or files.had(place.stem, key)):
            is_set = self._put_over_default(place, rendered, cell, is_same_everywhere)
        elif entry is None and not is_own and self._changes_nothing(place, rendered):
            is_set = True
        else:
            is_set = self._put(place, self._variable, rendered, cell)
        if is_set:
            self._accept(rendered, place)
        if files.values.get(place, {}).get(key):
            unused = (name for name in holders_at(place, self._owner, self._column, files) if name not in rendered.held)
            files.remove_values(place, (f"{self._variable.group}.{name}" for name in unused))
        if is_own and (is_set or entry):
            self._results[place.environment] = entry.value if entry and not is_set else rendered.value

    def _put_over_default(self, place: Place, rendered: _Rendered, cell: Cell, is_same_everywhere: bool) -> bool:
        """Set a value for an environment that gets the default, unless they are equal. Return whether it gets it."""
        files, variable = self._files, self._variable
        was_imported = files.had(place.stem, variable.key)
        if self._inherits_a_value(place, was_imported):
            return self._put(place, variable, rendered, cell)
        is_same = _is_same(self._default, rendered.value) and not (self._default is None and variable.required)
        if is_same or _is_text(self._default, cell):
            files.remember(place.stem, variable.key)
            return is_same
        if self._default is None or not (was_imported or is_same_everywhere):
            return self._put(place, variable, rendered, cell)
        files.remember(place.stem, variable.key)
        code = _conflict_code(self._default, rendered.value)
        if not files.may_replace(self._owner.stem, "The value", variable.key, code, cell.environment):
            return False
        self._set(place, variable, rendered.value)
        return True

    def _inherits_a_value(self, place: Place, was_imported: bool) -> bool:
        """Return whether an environment may get something other than the default through `extends`."""
        if not self._state.existing.inherits(place.environment):
            return False
        ancestors = [place._replace(environment=name) for name in self._files.before.lineage(place.environment)[0]]
        identities = {self._own[ancestor].identity for ancestor in ancestors if ancestor in self._own}
        has_value = any(self._variable.key in self._files.entries(ancestor) for ancestor in ancestors)
        return has_value or len(identities) > 1 or not was_imported

    def _update_default(self, same: _Rendered | None) -> None:
        """Replace a default that stands for every environment's value, if any of those values has changed.

        If they now differ, each environment gets its own, so that one that is added later must give its own too.
        """
        files, variable, existing = self._files, self._variable, self._state.existing
        changed = [place for place in self._own if variable.key in files.values.get(place, ())]
        places = [self._owner.place(name) for name in sorted({*existing.where(variable.environments), *self._results})]
        if not changed or any(existing.inherits(place.environment) for place in places):
            return
        others = [place for place in places if place not in changed]
        if same and not any(files.had(place.stem, variable.key) for place in others):
            for place in changed:
                del files.values[place][variable.key]
            self._put_default(same.value)
            return
        line = files.source(self._owner.stem, "variables", variable.name, "default")
        for place in others:
            files.values[place][variable.key] = Entry(self._name(place, variable), self._default, line)
        self._put_default(None)
        files.set_option(self._owner.stem, variable.name, "per_environment", "true")

    def _changes_nothing(self, place: Place, rendered: _Rendered) -> bool:
        """Return whether a job's override is what the job gets from the group anyway."""
        environment = place.environment
        if place.layer is not Layer.JOB or self._has_customers or self._state.existing.inherits(environment):
            return False
        if environment not in self._results or self._results[environment] != rendered.value:
            return False
        if rendered.held:  # A template is written beside its holders, but `ctx tidy` may have removed it since.
            return self._files.had(place.stem, self._variable.key)
        if self._column.overrides[place].environment != environment:
            self.allow_in_fallback(place)
        return True

    def allow_in_fallback(self, place: Place) -> None:
        """Note that a job may get an override from its fallback, unless that would change what it has there."""
        job = self._files.before.job(place.job or "")
        is_new = job is None or place.environment not in self._state.existing.where(job.environments)
        if is_new or self._files.stem_of(place, self._variable.key) != place.stem:
            self._files.allowed_overrides[place] |= {
                self._variable.key,
                *(h.variable.key for h in self.holders.values()),
            }

    def _accept(self, rendered: _Rendered, place: Place | None) -> None:
        self._secrets |= {(place, name): secret for name, secret in rendered.secrets.items()}
        for name, value in rendered.held.items():
            variable = Variable(f"{self._variable.group}.{name}", secret=True, export=False)
            self.holders.setdefault(name, Holder(variable)).values[place] = value

    def _put(self, place: Place, variable: Variable, rendered: _Rendered, cell: Cell | None) -> bool:
        """Write a value if that is allowed, and return whether the file will contain it."""
        if (place, variable.name) in self._left_to_group:
            self._files.remove_values(place, [variable.key])
            return True
        entry = self._files.entries(place).get(variable.key)
        is_override = not entry and cell is not None and self._is_changing_a_job(place)
        if not is_override and not self._files.may_add(
            place.stem, variable.key, bool(entry), "The value", variable.key
        ):
            return False
        if entry and cell and _is_text(entry.value, cell):
            return False
        if entry and _is_same(entry.value, rendered.value):
            return True
        if entry and self._state.sealer.is_set_by_user(entry.value):
            self._state.sealer.report_kept(place, variable.key)
            return False
        if is_override or (entry and (place, variable.name) not in self._moving):
            stem, code = self._files.stem_of(place, variable.key), _conflict_code(entry and entry.value, rendered.value)
            environment = cell.environment if cell and stem != place.stem else None
            if not self._files.may_replace(stem, "The value", variable.key, code, environment):
                return False
        self._files.remember(place.stem, variable.key)
        self._set(place, variable, rendered.value)
        return True

    def _set(self, place: Place, variable: Variable, value: Plain) -> None:
        line = yaml_text.string(value) if isinstance(value, str) and variable.type in TEXT_TYPES else flow(value)
        self._files.values[place][variable.key] = Entry(self._name(place, variable), value, line)

    def _name(self, place: Place, variable: Variable) -> str:
        if entry := self._files.entries(place).get(variable.key):
            return entry.name
        is_own = place.group or (self._owner.is_job and not self._is_ambiguous(variable.name))
        return variable.name if is_own else variable.key

    def _is_changing_a_job(self, place: Place) -> bool:
        """Return whether adding an override here, new or previously removed, would change an existing job's value."""
        before, variable = self._files.before, self._variable
        job = before.job(place.job or "") if place.layer is Layer.JOB and not self._owner.is_job else None
        if job is None or not applies(job.environments, place.environment):
            return False
        uses = self._state.existing.job_uses(job, variable)
        below = self._owner.place(place.environment)
        return uses and (variable.key in self._files.entries(below) or self._files.had(below.stem, variable.key))

    def _is_ambiguous(self, name: str) -> bool:
        """Return whether a name with a dot could be mistaken for `group.name`."""
        group, dot, _ = name.partition(".")
        return bool(dot) and (group in self._state.groups or group in RESERVED_GROUPS)

    def _render(self, cell: Cell, place: Place | None) -> _Rendered:
        """Convert a cell to what the file will contain, with a reference in place of each secret."""
        variable, result = self._variable, _Rendered(None)
        if cell.text is None and not cell.value.is_needed:
            return result
        if cell.value.is_url_encoded:
            return _Rendered({"expr": f"urlencode({(cell.text or '')[2:-1]})"})
        parts = pieces(cell, self._column.secret or variable.secret)
        if cell.value.os_variable:
            result.value = self._with_default(result, cell, any(part.is_secret for part in parts))
        elif variable.secret and not cell.value.is_template and cell.text != "":
            result.value = self._render_reference(
                self._secret_reference(result, cell, place, variable.name, cell.text), variable.required
            )
        elif cell.value.is_needed or cell.value.is_template or any(part.is_secret for part in parts):
            texts = [self._hold(result, cell, place, None)] if cell.value.is_needed else []
            for text, is_name, is_secret in parts:
                name = text[2:-1].strip()
                if is_name and name.startswith("env:") and (is_secret or may_name_secret(name)):
                    result.held[holder := self._next_holder(result)] = {"template": text}
                    texts.append(self._template_reference(holder))
                elif is_name:
                    texts.append(self._template_reference(name) if name in self._owner.columns else text)
                else:
                    texts.append(self._hold(result, cell, place, text) if is_secret else text.replace("$", "$$"))
            result.value = {"template": "".join(texts)}
        else:
            result.value = {"literal": cell.text} if _NEEDS_LITERAL.search(cell.text or "") else cell.text
        return result

    def _with_default(self, result: _Rendered, cell: Cell, is_secret: bool) -> Plain:
        """Render an OS variable that has a default. A secret default is left out and reported."""
        name = cell.value.os_variable or ""
        if not is_secret:
            return {
                "env": name,
                "default": {"literal": cell.text} if _NEEDS_LITERAL.search(cell.text or "") else cell.text,
            }
        message = f"The default for the OS variable {name} is left out, because it contains a secret."
        where = cell.value.file, cell.value.line, cell.environment, self._variable.key
        self._state.report.to_do.append(Problem("default-lost", message, f"Set {name} wherever the job runs.", *where))
        if self._variable.secret:
            return self._render_reference(Reference("env", name), self._variable.required)
        result.held[holder := self._next_holder(result)] = self._render_reference(
            Reference("env", name), is_required=False
        )
        return {"template": self._template_reference(holder)}

    def _template_reference(self, name: str) -> str:
        return f"${{{self._variable.group}.{name}}}" if self._is_ambiguous(name) else f"${{{name}}}"

    def _next_holder(self, result: _Rendered) -> str:
        if len(result.held) == len(self._holder_names):
            name = f"{self._variable.name}_secret"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._holder_names.append(name)
        return self._holder_names[len(result.held)]

    def _hold(self, result: _Rendered, cell: Cell, place: Place | None, text: str | None) -> str:
        """Move a password into a holder, and return the template text that refers to it."""
        name = self._next_holder(result)
        result.held[name] = self._render_reference(
            self._secret_reference(result, cell, place, name, text), is_required=False
        )
        return self._template_reference(name)

    def _secret_reference(
        self, result: _Rendered, cell: Cell, place: Place | None, name: str, text: str | None
    ) -> Reference:
        """Choose the reference for a secret, and record the secret for the report."""
        holder, sealer, references = f"{self._variable.group}.{name}", self._state.sealer, self._state.references
        written = self._files.value(self._owner.stem, place, holder)
        use = password_use(self._owner, name, place, cell, text, written)
        reading, context = None if text is None else Reading(text), place and place_label(place)
        is_part = name != self._variable.name
        below = place and self._sealed_in_group(place, name, cell)
        if place and below and (not written or sealed_in(written) or references.has_imported_os_variable(use)):
            self._left_to_group.add((place, name))
            return below
        if place and (sealed := sealer.choose(place, text, written)):
            if sealer.is_default(written) or references.has_imported_os_variable(use):
                self._moving.add((place, name))
            secret = Secret(self._variable.key, None, context, sealed.reference, reading, is_part, place, holder)
            secret.is_stated = cell.environment == place.environment
            result.secrets[name] = self._as_sealed(secret, place, name, sealed)
            return sealed.reference
        reference = references.choose(use)
        if references.replaces(use) or sealer.is_default(written):
            self._moving.add((place, name))
        if use.written and references.joins(use):
            self._joining[place, name] = use.written
        elif references.stays_apart(use):
            message = f"{use.written} is not joined, because the values that go with it differ from the source's."
            self._state.report.notes.append(Problem("not-joined", message, environment=place and place.environment))
        is_own = references.has_own_reference(use, reference)
        environment = place.environment if place and is_own else cell.environment
        result.secrets[name] = Secret(
            self._variable.key, environment, context, reference, reading, is_part, place, holder
        )
        return reference

    def _sealed_in_group(self, place: Place, name: str, cell: Cell) -> Reference | None:
        """Return the group's sealed password, if a job's override only repeats it because a fallback has it."""
        own = self._column.values.get(place.environment)
        secret = self._secrets.get((self._owner.place(place.environment), name))
        if place in self._own or place.layer is not Layer.JOB or self._has_customers or not (own and secret):
            return None
        is_copy = own.identity == cell.identity and secret.holder not in self._files.file_entries(place)
        return secret.reference if is_copy and secret.state == "sealed" else None

    @staticmethod
    def _render_reference(reference: Reference, is_required: bool) -> Plain:
        """Render a reference. An optional secret uses a template, since a bare `env` is null when it is unset."""
        if reference.kind == "env" and not is_required:
            return {"template": f"${{env:{reference.target}}}"}
        return {reference.kind: reference.target}


def _conflict_code(written: Plain, value: Plain) -> str:
    """Return the code for a difference. That of a plain value refuses the import of a flat file."""
    return "exists" if isinstance(value, str) or not isinstance(written, dict) else "kept"


def _is_same(written: Plain, value: Plain) -> bool:
    reference = reference_in(value)
    return written in (value, {"literal": value}) or (reference is not None and reference == reference_in(written))


def _is_text(written: Plain, cell: Cell) -> bool:
    """Return whether the file has exactly the source's text, as it does after someone undid a needless reference."""
    is_plain = cell.text is not None and not (cell.value.is_template or cell.value.os_variable)
    return is_plain and written in (cell.text, {"literal": cell.text})
