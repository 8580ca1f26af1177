"""Write the values of one variable. Each secret becomes a reference, and what the files hold already stands."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from configsvc.documents.layout import Place
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report, Secret
from configsvc.importers.writer.file_editor import Files
from configsvc.importers.writer.incoming import Cell, Column, Owner
from configsvc.importers.writer.secrets import References, pieces
from configsvc.model.definitions import Layer, Reading, Reference
from configsvc.model.passwords import may_name_secret
from configsvc.model.problems import Problem
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import RESERVED_GROUPS, Variable, applies

# Keep only the overrides that are news, and settle those of a job and a customer that meet.


def label(place: Place) -> str | None:
    parts = zip(("job", "instance", "customer"), place[2:], strict=True)
    return ", ".join(f"{kind} {name}" for kind, name in parts if name) or None


def prune(column: Column, report: Report) -> None:
    kept: dict[Place, Cell] = {}
    jobs: dict[str, dict[str | None, None]] = {}
    with_customer = {place.environment for place in column.overrides if place.layer is Layer.CUSTOMER}
    for place, cell in sorted(column.overrides.items(), key=lambda item: item[0].layer):
        environment = place.environment
        below = column.values.get(environment, column.default)
        if place.instance:
            below = kept.get(place._replace(instance=None), below)
        # Where a job and a customer both speak, even the group's own value is one side of a choice.
        is_contested = (environment in with_customer and bool(place.job)) or (
            environment in jobs and bool(place.customer)
        )
        if below is None or below.identity != cell.identity or is_contested:
            kept[place] = cell
            if not place.customer:
                jobs.setdefault(environment, {})[place.job] = None
    for place, cell in list(kept.items()):
        for job in jobs.get(place.environment, ()) if place.layer is Layer.CUSTOMER else ():
            if (meeting := place._replace(job=job)) not in kept:
                kept[meeting] = cell
                message = "The source sets it for the job and for the customer. The customer's value is taken."
                hint = f"If the job's is meant, change {meeting.stem}.yaml."
                where = place.environment, column.key, label(meeting)
                report.to_do.append(Problem("override-conflict", message, hint, None, None, *where))
    column.overrides = kept


_MISTAKABLE = re.compile(r"\$\{|^vault:|^[C-Z]:[\x00-\x1f]")


@dataclass
class Holder:
    """An unexported secret that carries a password inside another variable's value."""

    variable: Variable
    values: dict[Place | None, Plain] = field(default_factory=dict)
    """None stands for the default."""


@dataclass
class Spelled:
    value: Plain
    held: dict[str, Plain] = field(default_factory=dict)
    secrets: dict[str, Secret] = field(default_factory=dict)


@dataclass
class Shared:
    files: Files
    references: References
    report: Report
    groups: Collection[str]
    """Those of the workspace and of the source."""


class Values:
    def __init__(self, shared: Shared, owner: Owner, column: Column, variable: Variable, taken: set[str]) -> None:
        """`taken` has the names that a holder cannot have, and gains those that are given to one."""
        self._shared = shared
        self._files = shared.files
        self._owner = owner
        self._column = column
        self._variable = variable
        self._taken = taken
        self._holder_names: list[str] = []
        self._secrets: dict[tuple[Place | None, str], Secret] = {}
        self.holders: dict[str, Holder] = {}

    def default(self, is_new: bool) -> Plain:
        cell, name = self._column.default, self._variable.name
        if cell is None:
            return None
        spelled = self._spelled(cell, None)
        keys = "variables", name, "default"
        if not is_new and not _is_same(written := self._files.written(self._owner.stem, *keys), spelled.value):
            is_moved = self._moves_to_vault(written, spelled.value)
            if not (is_moved or self._files.may_replace(self._owner.stem, "`default`", self._variable.key)):
                return None
            self._files.put(self._owner.stem, keys, None if spelled.value is None else flow(spelled.value))
        self._accept(spelled, None)
        return spelled.value

    def write(self) -> None:
        own = {self._owner.place(environment): cell for environment, cell in self._column.values.items()}
        for place, cell in (own | self._column.overrides).items():
            spelled = self._spelled(cell, place)
            if self._put(place, self._variable, spelled, cell):
                self._accept(spelled, place)
        for holder in self.holders.values():
            for place in self._column.overrides:
                if place.layer is Layer.CUSTOMER_JOB:  # Else the job's and the customer's could conflict there.
                    holder.values.setdefault(place, "")
            for spot, value in holder.values.items():
                if spot and not self._put(spot, holder.variable, Spelled(value), None):
                    self._secrets.pop((spot, holder.variable.name), None)
        self._shared.report.secrets += self._secrets.values()

    def _accept(self, spelled: Spelled, place: Place | None) -> None:
        self._secrets |= {(place, name): secret for name, secret in spelled.secrets.items()}
        for name, value in spelled.held.items():
            variable = Variable(f"{self._variable.group}.{name}", secret=True, export=False)
            self.holders.setdefault(name, Holder(variable)).values[place] = value

    def _put(self, place: Place, variable: Variable, spelled: Spelled, cell: Cell | None) -> bool:
        """Gives whether the file will hold this value."""
        entry = self._files.entries(place).get(variable.key)
        is_override = not entry and cell is not None and self._is_changing_a_job(place)
        if not is_override and not self._files.may_add(
            place.stem, variable.key, bool(entry), "The value", variable.key
        ):
            return False
        if entry and cell and _is_text(entry[1], cell):
            return False
        if entry and _is_same(entry[1], spelled.value):
            return True
        if is_override or (entry and not self._moves_to_vault(entry[1], spelled.value)):
            is_plain = isinstance(spelled.value, str) or not (entry and isinstance(entry[1], dict))
            if not self._files.may_replace(place.stem, "The value", variable.key, "exists" if is_plain else "kept"):
                return False
        is_own = place.group or (self._owner.is_job and not self._is_ambiguous(variable.name))
        value = spelled.value
        line = yaml_text.string(value) if isinstance(value, str) and variable.type in TEXT_TYPES else flow(value)
        self._files.put(place.stem, (entry[0] if entry else variable.name if is_own else variable.key,), line)
        return True

    def _moves_to_vault(self, written: Plain, value: Plain) -> bool:
        name, target = _os_variable(written), value.get("vault") if isinstance(value, dict) else None
        return bool(name and target and self._shared.references.replaces(str(target), name))

    def _is_changing_a_job(self, place: Place) -> bool:
        """An override, be it new or one that someone took out, would change what the job gets."""
        before, variable = self._files.before, self._variable
        job = before.job(place.job or "") if place.layer is Layer.JOB and not self._owner.is_job else None
        if job is None or not applies(job.environments, place.environment):
            return False
        uses = any(use.group == variable.group and variable.name in (use.names or [variable.name]) for use in job.uses)
        return uses and variable.key in self._files.entries(self._owner.place(place.environment))

    def _is_ambiguous(self, name: str) -> bool:
        group, dot, _ = name.partition(".")
        return bool(dot) and (group in self._shared.groups or group in RESERVED_GROUPS)

    def _spelled(self, cell: Cell, place: Place | None) -> Spelled:
        variable, result = self._variable, Spelled(None)
        if cell.text is None and not cell.value.is_needed:
            return result
        if cell.value.is_url_encoded:
            return Spelled({"expr": f"urlencode({(cell.text or '')[2:-1]})"})
        parts = pieces(cell, self._column.secret or variable.secret)
        if cell.value.os_variable:
            result.value = self._with_default(result, cell, any(part.is_secret for part in parts))
        elif variable.secret and not cell.value.is_template and cell.text != "":
            result.value = self._referring(
                self._refer(result, cell, place, variable.name, cell.text), variable.required
            )
        elif cell.value.is_needed or cell.value.is_template or any(part.is_secret for part in parts):
            texts = [self._hold(result, cell, place, None)] if cell.value.is_needed else []
            for text, is_name, is_secret in parts:
                name = text[2:-1].strip()
                if is_name and name.startswith("env:") and (is_secret or may_name_secret(name)):
                    result.held[holder := self._next_holder(result)] = {"template": text}
                    texts.append(self._mention(holder))
                elif is_name:
                    texts.append(self._mention(name) if name in self._owner.columns else text)
                else:
                    texts.append(self._hold(result, cell, place, text) if is_secret else text.replace("$", "$$"))
            result.value = {"template": "".join(texts)}
        else:
            result.value = {"literal": cell.text} if _MISTAKABLE.search(cell.text or "") else cell.text
        return result

    def _with_default(self, result: Spelled, cell: Cell, is_secret: bool) -> Plain:
        """Spell an OS variable that has a default. A default that is a secret is left out and reported."""
        name = cell.value.os_variable or ""
        if not is_secret:
            return {
                "env": name,
                "default": {"literal": cell.text} if _MISTAKABLE.search(cell.text or "") else cell.text,
            }
        message = f"The default for the OS variable {name} is left out, since it holds a secret."
        where = cell.value.file, cell.value.line, cell.environment, self._variable.key
        self._shared.report.to_do.append(Problem("default-lost", message, f"Set {name} wherever the job runs.", *where))
        if self._variable.secret:
            return self._referring(Reference("env", name), self._variable.required)
        result.held[holder := self._next_holder(result)] = self._referring(Reference("env", name), is_required=False)
        return {"template": self._mention(holder)}

    def _mention(self, name: str) -> str:
        return f"${{{self._variable.group}.{name}}}" if self._is_ambiguous(name) else f"${{{name}}}"

    def _next_holder(self, result: Spelled) -> str:
        if len(result.held) == len(self._holder_names):
            name = f"{self._variable.name}_secret"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._holder_names.append(name)
        return self._holder_names[len(result.held)]

    def _hold(self, result: Spelled, cell: Cell, place: Place | None, text: str | None) -> str:
        name = self._next_holder(result)
        result.held[name] = self._referring(self._refer(result, cell, place, name, text), is_required=False)
        return self._mention(name)

    def _refer(self, result: Spelled, cell: Cell, place: Place | None, name: str, text: str | None) -> Reference:
        owner, key = self._owner, f"{self._variable.group}.{name}"
        stem = place.stem if place else owner.stem
        path, field, context = stem.removeprefix("environments/"), name, place and label(place)
        if place and not place.group and not owner.is_job:
            lent = self._column.values.get(cell.environment or "")
            if cell.environment != place.environment and lent and lent.identity == cell.identity:
                # The jobs that run here on another environment's password share one copy of it.
                path, field = f"{place.environment}/{owner.name}/from/{cell.environment}", name
                context = f"jobs that run on {cell.environment}'s values"
            else:
                field = key
        reference = self._shared.references.name(path, field, (self._files.path(stem), key))
        reading = None if text is None else Reading(text)
        is_part = name != self._variable.name
        environment = place.environment if place else None
        result.secrets[name] = Secret(self._variable.key, environment, context, reference, reading, is_part)
        return reference

    @staticmethod
    def _referring(reference: Reference, is_required: bool) -> Plain:
        """A bare `env` would make an optional secret null when it is unset. In a template that is an error."""
        if reference.kind == "env" and not is_required:
            return {"template": f"${{env:{reference.target}}}"}
        return {reference.kind: reference.target}


def _is_same(written: Plain, value: Plain) -> bool:
    name = _os_variable(value)
    return written in (value, {"literal": value}) or (name is not None and name == _os_variable(written))


def _is_text(written: Plain, cell: Cell) -> bool:
    """Whether the file has the source's very text, as after someone undid a needless reference."""
    is_plain = cell.text is not None and not (cell.value.is_template or cell.value.os_variable)
    return is_plain and written in (cell.text, {"literal": cell.text})


def _os_variable(value: Plain) -> str | None:
    if isinstance(value, dict) and len(value) == 1:
        named = re.fullmatch(r"\$\{env:(\w+)\}", str(value.get("template")))
        return named[1] if named else str(value["env"]) if "env" in value else None
    return None
