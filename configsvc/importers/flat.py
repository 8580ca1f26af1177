"""Bring one environment's flat list of names and texts into a group.

Afterwards that environment exports exactly those texts, the others export what they did before, and no text
that looks secret has been written.
"""

import re
from typing import NamedTuple

from configsvc.importers.secret_guess import holds_secret, is_secret_name
from configsvc.model import yaml_text
from configsvc.model.data import as_text
from configsvc.model.definitions import Assignment, Definition, Literal, Reference, references
from configsvc.model.layout import Place
from configsvc.model.problems import BadValue, Problem, refuse_errors
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.types import TEXT_TYPES, typed
from configsvc.model.variables import VARIABLE_NAME, Variable, applies
from configsvc.model.yaml_text import Plain, flow
from configsvc.workspace.draft import Draft


class Target(NamedTuple):
    environment: str
    group: str
    vault_prefix: str | None = None
    overwrite: bool = False


class Report(NamedTuple):
    imported: list[str]
    secrets: dict[str, Reference]
    """Where each secret's value must now be put."""
    notes: list[str]


def inferred_type(name: str, text: str) -> str:
    """A type only where every format gives the same text back, JSON readers with their doubles included."""
    if text in ("true", "false"):
        return "bool"
    if re.fullmatch("0|-?[1-9][0-9]{0,14}", text):
        return "port" if re.search(r"(^|[_.-])(port|PORT)$|Port$", name) and 0 < int(text) < 65536 else "int"
    if re.fullmatch(r"-?[0-9]{1,8}\.[0-9]{0,6}[1-9]", text) and repr(float(text)) == text:
        return "decimal"
    return "string"


def import_flat(draft: Draft, assignments: list[Assignment], target: Target) -> Report:
    snapshot = Snapshot(draft.after)
    importer = _Importer(snapshot, target)
    for assignment in assignments:
        importer.take(assignment)
    refuse_errors(importer.problems)
    with draft.edit(snapshot.layout.path_for(f"schemas/{target.group}")) as schema:
        importer.declare(schema)
    with draft.edit(snapshot.layout.path_for(Place(target.environment, target.group).stem)) as values:
        values.update((), importer.values)
    return importer.report


class _Importer:
    def __init__(self, snapshot: Snapshot, target: Target) -> None:
        self._snapshot = snapshot
        self._target = target
        self._schema = snapshot.group(target.group)
        self._variables = self._schema.variables if self._schema else {}
        self._others = [name for name in snapshot.environment_names.values() if name != target.environment]
        self._own = snapshot.settings(Place(target.environment, target.group)).definitions
        self._seen: set[str] = set()
        self._taken = {reference.target for d in self._own.values() for reference in references(d.source)}
        self._added: dict[str, dict[str, Plain]] = {}
        self._options: dict[str, dict[str, Plain]] = {}
        """Changes to declarations that exist. None takes an option away."""
        self.values: dict[str, str] = {}
        self.problems: list[Problem] = list(self._schema.problems) if self._schema else []
        self.report = Report([], {}, [])

    def take(self, assignment: Assignment) -> None:
        name, reading, origin = assignment
        text = as_text(reading.reveal())
        try:
            if not re.fullmatch(VARIABLE_NAME, name):
                hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
                raise BadValue("bad-name", "The name on this line cannot be a variable's.", hint)
            variable = self._variables.get(name)
            if (variable.secret if variable else is_secret_name(name)) or holds_secret(text):
                self._take_secret(name, text)
            else:
                self._take_plain(name, text)
            self.report.imported.append(name)
        except BadValue as failure:
            self.problems.append(failure.problem._replace(file=origin.file, line=origin.line))

    def _take_plain(self, name: str, text: str) -> None:
        variable = self._variables.get(name)
        kind = variable.type if variable else inferred_type(name, text)
        if variable and not _survives(text, variable) and self._can_become_text(variable):
            self.report.notes.append(f"{name} is now a string: as {kind}, its text would not survive.")
            self._option(name, "type", kind := "string")
        if variable and self._differs_elsewhere(variable, text):
            self._option(name, "per_environment", "true")
        self._declare(name, {"type": kind})
        if (own := self._definition(name)) and not self._target.overwrite:
            if isinstance(own.source, Literal) and as_text(own.source.data) == text:
                return
            message = f"{name} has another value in {own.origin}."
            raise BadValue("exists", message, "Add --overwrite to replace it, or remove the line to keep it.")
        if "${" in text:
            self.values[name] = flow({"literal": text})
        else:
            self.values[name] = yaml_text.string(text) if kind in TEXT_TYPES else flow(text)

    def _take_secret(self, name: str, text: str) -> None:
        variable = self._variables.get(name)
        if (own := self._definition(name)) and not isinstance(own.source, Literal | Problem):
            self._declare(name, {})
            return  # Someone has said where this secret is.
        if own and not self._target.overwrite and (text or own.source != Literal("")):
            raise BadValue("exists", f"{name} has another value in {own.origin}.", "Add --overwrite to replace it.")
        self._declare(name, {"type": "string", "secret": "true"})
        holder = name
        if variable and not variable.secret:
            # Other environments hold this variable in the clear, so a secret beside it carries the value here.
            holder = f"{name}_secret"
            self.values[name] = flow({"template": f"${{{holder}}}"})
            self._declare(holder, {"type": "string", "secret": "true", "export": "false"})
        if not text:
            self.values[holder] = flow("")
            return
        reference = self.report.secrets[name] = self._reference(name)
        self.values[holder] = flow({reference.kind: reference.target})

    def _reference(self, name: str) -> Reference:
        environment, group, prefix, _ = self._target
        if prefix:
            return Reference("vault", f"{prefix.strip('/')}/{environment}/{group}#{name}")
        # The environment is in the name, so that a shell set up for one cannot serve another.
        variable = re.sub("[^A-Z0-9]", "_", f"{environment}_{group}_{name}".upper())
        while variable in self._taken:
            variable += "_"
        self._taken.add(variable)
        return Reference("env", variable)

    def _definition(self, name: str) -> Definition | None:
        return self._own.get(f"{self._target.group}.{name}")

    def _elsewhere(self, variable: Variable) -> list[Definition]:
        found = (self._snapshot.settings(Place(name, variable.group)).definitions for name in self._others)
        return [definitions[variable.key] for definitions in found if variable.key in definitions]

    def _can_become_text(self, variable: Variable) -> bool:
        """Only a bare type, as an import infers it, gives way; and only if no environment's export would change."""
        bare = Variable(variable.key, variable.file, variable.line, variable.type)
        if variable._replace(per_environment=None, environments=None, description="") != bare or self._has_default(
            bare
        ):
            return False
        for definition in self._elsewhere(variable):
            file = definition.origin.file or ""
            written = Editable(file, self._snapshot.documents.read(file)).data
            text = written.get(variable.name) if isinstance(written, dict) else None
            if not isinstance(text, str) or not _survives(text, variable):
                return False
        return True

    def _has_default(self, variable: Variable) -> bool:
        return self._schema is not None and variable.name in self._schema.defaults

    def _differs_elsewhere(self, variable: Variable, text: str) -> bool:
        """Whether to mark it `per_environment`, which must not cut off an environment that inherits it."""
        if variable.per_environment is not None or any(self._snapshot.environment(e).extends for e in self._others):
            return False
        sources = [definition.source for definition in self._elsewhere(variable)]
        return any(isinstance(source, Literal) and as_text(source.data) != text for source in sources)

    def _declare(self, name: str, options: dict[str, Plain]) -> None:
        self._seen.add(name)
        if name not in self._variables:
            self._added[name] = options

    def _option(self, name: str, option: str, value: Plain) -> None:
        self._options.setdefault(name, {})[option] = value

    def declare(self, schema: Editable) -> None:
        """Write the schema, in which the group and each variable exist in the environments that have a value."""
        environment = self._target.environment
        had = [name for name in self._others if self._schema and applies(self._schema.environments, name)]
        if self._schema is None or not applies(self._schema.environments, environment):
            _restrict(schema, (), None if had == self._others else [*had, environment])
        for name, variable in self._variables.items():
            present = [other for other in had if applies(variable.environments, other)]
            declared = schema.data["variables"][name] if isinstance(schema.data, dict) else None  # type: ignore[index,call-overload]
            is_restricted = isinstance(declared, dict) and "environments" in declared
            if name in self._seen and is_restricted and not applies(variable.environments, environment):
                self._option(name, "environments", None if present == had else [*present, environment])
            elif name not in self._seen and not is_restricted and present and self._would_be_missing(variable):
                self.report.notes.append(f"{name} is not in the file, so it does not exist in {environment}.")
                self._option(name, "environments", list(present))
        for name, options in self._options.items():
            for option, value in options.items():
                if value is None:
                    schema.remove(("variables", name, option))
            schema.update(("variables", name), {option: flow(value) for option, value in options.items() if value})
        only_here: dict[str, Plain] = {"environments": [environment]} if had else {}
        schema.update(("variables",), {name: flow(options | only_here) for name, options in self._added.items()})

    def _would_be_missing(self, variable: Variable) -> bool:
        has_value = self._has_default(variable) or self._definition(variable.name) is not None
        inherits = self._target.environment.casefold() in self._snapshot.environment_names and bool(
            self._snapshot.environment(self._target.environment).extends
        )
        return variable.required and not (variable.parameter or variable.per_customer or has_value or inherits)


def _restrict(schema: Editable, parent: tuple[str, ...], environments: list[str] | None) -> None:
    if environments:
        schema.set((*parent, "environments"), flow(list(environments)))
    elif isinstance(schema.data, dict) and "environments" in schema.data:
        schema.remove((*parent, "environments"))


def _survives(text: str, variable: Variable) -> bool:
    try:
        return as_text(typed(text, variable)) == text
    except BadValue:
        return False
