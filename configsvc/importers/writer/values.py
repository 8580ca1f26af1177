"""Write the values and overrides of one variable. Each secret becomes a reference, and existing values are kept."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from configsvc.documents.layout import Place
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report, Secret
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Cell, Column, Owner
from configsvc.importers.writer.secret_references import SecretReferences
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
    references: SecretReferences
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
        self._holder_names: list[str] = []
        self._secrets: dict[tuple[Place | None, str], Secret] = {}
        self.holders: dict[str, Holder] = {}

    def default(self, is_new: bool) -> Plain:
        """Return the default to declare, and update an existing declaration's default if that is allowed."""
        cell, name = self._column.default, self._variable.name
        if cell is None:
            return None
        rendered = self._render(cell, None)
        keys = "variables", name, "default"
        if not is_new and not _is_same(written := self._files.written(self._owner.stem, *keys), rendered.value):
            is_moved = self._moves_to_vault(written, rendered.value)
            if not (is_moved or self._files.may_replace(self._owner.stem, "`default`", self._variable.key)):
                return None
            self._files.put(self._owner.stem, keys, None if rendered.value is None else flow(rendered.value))
        self._accept(rendered, None)
        return rendered.value

    def write(self) -> None:
        own = {self._owner.place(environment): cell for environment, cell in self._column.values.items()}
        for place, cell in (own | self._column.overrides).items():
            rendered = self._render(cell, place)
            if self._put(place, self._variable, rendered, cell):
                self._accept(rendered, place)
        for holder in self.holders.values():
            for place in self._column.overrides:
                if place.layer is Layer.CUSTOMER_JOB:  # Otherwise the job's and the customer's values could conflict.
                    holder.values.setdefault(place, "")
            for destination, value in holder.values.items():
                if destination and not self._put(destination, holder.variable, _Rendered(value), None):
                    self._secrets.pop((destination, holder.variable.name), None)
        self._state.report.secrets += self._secrets.values()

    def _accept(self, rendered: _Rendered, place: Place | None) -> None:
        self._secrets |= {(place, name): secret for name, secret in rendered.secrets.items()}
        for name, value in rendered.held.items():
            variable = Variable(f"{self._variable.group}.{name}", secret=True, export=False)
            self.holders.setdefault(name, Holder(variable)).values[place] = value

    def _put(self, place: Place, variable: Variable, rendered: _Rendered, cell: Cell | None) -> bool:
        """Write a value if that is allowed, and return whether the file will contain it."""
        entry = self._files.entries(place).get(variable.key)
        is_override = not entry and cell is not None and self._is_changing_a_job(place)
        if not is_override and not self._files.may_add(
            place.stem, variable.key, bool(entry), "The value", variable.key
        ):
            return False
        if entry and cell and _is_text(entry[1], cell):
            return False
        if entry and _is_same(entry[1], rendered.value):
            return True
        if is_override or (entry and not self._moves_to_vault(entry[1], rendered.value)):
            is_plain = isinstance(rendered.value, str) or not (entry and isinstance(entry[1], dict))
            if not self._files.may_replace(place.stem, "The value", variable.key, "exists" if is_plain else "kept"):
                return False
        is_own = place.group or (self._owner.is_job and not self._is_ambiguous(variable.name))
        value = rendered.value
        line = yaml_text.string(value) if isinstance(value, str) and variable.type in TEXT_TYPES else flow(value)
        self._files.put(place.stem, (entry[0] if entry else variable.name if is_own else variable.key,), line)
        return True

    def _moves_to_vault(self, written: Plain, value: Plain) -> bool:
        name, target = _os_variable(written), value.get("vault") if isinstance(value, dict) else None
        return bool(name and target and self._state.references.replaces(str(target), name))

    def _is_changing_a_job(self, place: Place) -> bool:
        """Return whether adding an override here, new or previously removed, would change an existing job's value."""
        before, variable = self._files.before, self._variable
        job = before.job(place.job or "") if place.layer is Layer.JOB and not self._owner.is_job else None
        if job is None or not applies(job.environments, place.environment):
            return False
        uses = any(use.group == variable.group and variable.name in (use.names or [variable.name]) for use in job.uses)
        return uses and variable.key in self._files.entries(self._owner.place(place.environment))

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
        owner, key = self._owner, f"{self._variable.group}.{name}"
        stem = place.stem if place else owner.stem
        path, field, context = stem.removeprefix("environments/"), name, place and _label(place)
        if place and not place.group and not owner.is_job:
            borrowed = self._column.values.get(cell.environment or "")
            if cell.environment != place.environment and borrowed and borrowed.identity == cell.identity:
                # Jobs that borrow another environment's password here share one copy of it.
                path, field = f"{place.environment}/{owner.name}/from/{cell.environment}", name
                context = f"jobs that run on {cell.environment}'s values"
            else:
                field = key
        reference = self._state.references.name(path, field, (self._files.path(stem), key))
        reading = None if text is None else Reading(text)
        is_part = name != self._variable.name
        environment = place.environment if place else None
        result.secrets[name] = Secret(self._variable.key, environment, context, reference, reading, is_part)
        return reference

    @staticmethod
    def _render_reference(reference: Reference, is_required: bool) -> Plain:
        """Render a reference. An optional secret uses a template, since a bare `env` is null when it is unset."""
        if reference.kind == "env" and not is_required:
            return {"template": f"${{env:{reference.target}}}"}
        return {reference.kind: reference.target}


def _label(place: Place) -> str | None:
    parts = zip(("job", "instance", "customer"), place[2:], strict=True)
    return ", ".join(f"{kind} {name}" for kind, name in parts if name) or None


def prune_overrides(column: Column, report: Report) -> None:
    """Drop redundant overrides, and resolve the conflicts between a job's and a customer's."""
    kept: dict[Place, Cell] = {}
    jobs: dict[str, dict[str | None, None]] = {}
    with_customer = {place.environment for place in column.overrides if place.layer is Layer.CUSTOMER}
    for place, cell in sorted(column.overrides.items(), key=lambda item: item[0].layer):
        environment = place.environment
        below = column.values.get(environment, column.default)
        if place.instance:
            below = kept.get(place._replace(instance=None), below)
        # If both a job and a customer override it, even a value equal to the group's is one side of a conflict.
        is_contested = (environment in with_customer and bool(place.job)) or (
            environment in jobs and bool(place.customer)
        )
        if below is None or below.identity != cell.identity or is_contested:
            kept[place] = cell
            if not place.customer:
                jobs.setdefault(environment, {})[place.job] = None
    for place, cell in list(kept.items()):
        for job in jobs.get(place.environment, ()) if place.layer is Layer.CUSTOMER else ():
            if (combined := place._replace(job=job)) not in kept:
                kept[combined] = cell
                message = "The source sets it for the job and for the customer. The customer's value is used."
                hint = f"To use the job's value, change {combined.stem}.yaml."
                where = place.environment, column.key, _label(combined)
                report.to_do.append(Problem("override-conflict", message, hint, None, None, *where))
    column.overrides = kept


def _is_same(written: Plain, value: Plain) -> bool:
    name = _os_variable(value)
    return written in (value, {"literal": value}) or (name is not None and name == _os_variable(written))


def _is_text(written: Plain, cell: Cell) -> bool:
    """Return whether the file has exactly the source's text, as it does after someone undid a needless reference."""
    is_plain = cell.text is not None and not (cell.value.is_template or cell.value.os_variable)
    return is_plain and written in (cell.text, {"literal": cell.text})


def _os_variable(value: Plain) -> str | None:
    if isinstance(value, dict) and len(value) == 1:
        named = re.fullmatch(r"\$\{env:(\w+)\}", str(value.get("template")))
        return named[1] if named else str(value["env"]) if "env" in value else None
    return None
