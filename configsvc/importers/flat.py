"""Bring one environment's flat list of names and texts into a group.

Afterwards that environment exports exactly those texts, unless a note says otherwise. The others export what they
did before, but for what they inherit from it. No text that looks secret has been written.
"""

import re
from typing import NamedTuple

from configsvc.importers.declarations import Declarations, admit
from configsvc.importers.existing import Existing
from configsvc.importers.inference import exported, inferred_type
from configsvc.importers.secret_guess import holds_secret, looks_secret
from configsvc.model import yaml_text
from configsvc.model.data import as_text
from configsvc.model.definitions import Assignment, Expression, Reference, Template
from configsvc.model.layout import Place
from configsvc.model.problems import BadValue, refuse_errors
from configsvc.model.snapshot import Snapshot
from configsvc.model.spans import Keys
from configsvc.model.types import TEXT_TYPES, typed
from configsvc.model.variables import VARIABLE_NAME, Variable
from configsvc.model.yaml_text import flow
from configsvc.workspace.draft import Draft


class Target(NamedTuple):
    environment: str
    group: str
    vault_prefix: str | None = None
    overwrite: bool = False


class Report(NamedTuple):
    environment: str
    group: str
    imported: list[str]
    secrets: dict[str, Reference]
    """Where each secret's value must be put."""
    notes: list[str]


def import_flat(draft: Draft, assignments: list[Assignment], target: Target) -> Report:
    """Raises Refusal with every line that cannot be taken. The draft is then of no use."""
    before = Snapshot(draft.after)
    if known := before.group(target.group):
        refuse_errors(known.problems)
    # The values file comes first, since it is what makes a new environment exist.
    with draft.edit(before.layout.path_for(Place(target.environment, target.group).stem)):
        pass
    had_group = admit(draft, target.group, target.environment)
    snapshot = Snapshot(draft.after)
    schema = snapshot.group(target.group)
    assert schema is not None
    existing = Existing(snapshot, schema, target.environment)
    importer = _Importer(existing, target, {assignment.name for assignment in assignments})
    problems = []
    for name, reading, origin in assignments:
        try:
            importer.take(name, as_text(reading.reveal()))
        except BadValue as failure:
            problems.append(failure.problem._replace(file=origin.file, line=origin.line))
    refuse_errors(problems)
    importer.drop_left_overs(inherits=had_group)
    for file, changes in ((schema.file, importer.declarations.changes), (existing.file, importer.values)):
        with draft.edit(file) as document:
            document.change(changes)
    return importer.report


class _Importer:
    def __init__(self, existing: Existing, target: Target, names: set[str]) -> None:
        self._existing = existing
        self._target = target
        self._names = names
        """Those of the source, and of the secrets that are added beside them."""
        self._os_variables = dict(existing.os_variables)
        self.declarations = Declarations(target.environment, existing.environments)
        self.values: dict[Keys, str | None] = {}
        self.report = Report(target.environment, target.group, [], {}, [])

    def take(self, name: str, text: str) -> None:
        if not re.fullmatch(VARIABLE_NAME, name) or holds_secret(name):
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            raise BadValue("bad-name", "The name on this line cannot be a variable's.", hint)
        typed(text, Variable(name))  # Text that is too long, or not Unicode, cannot even be written down.
        variable = self._existing.variables.get(name)
        if variable:
            self.declarations.include(variable)
        if variable and variable.secret:
            self._take_secret(name, text, name)
        elif variable is None and looks_secret(name, text):
            self.declarations.add(name, type="string", secret="true")
            self._take_secret(name, text, name)
        elif variable and text and looks_secret(name, text) and not self._is_written(name, text):
            self._take_secret_beside(variable, text)
        elif variable:
            self._take_plain(variable, text)
        else:
            kind = inferred_type(name, text)
            self.declarations.add(name, type=kind)
            self._put_text(name, text, kind)
        if re.fullmatch(r"""(["']).*\1""", text):
            self.report.notes.append(f"{name} is in quotes, which are kept as part of its value.")
        self.report.imported.append(name)

    def drop_left_overs(self, inherits: bool) -> None:
        for name, variable in self._existing.variables.items():
            is_left_over = name not in self._names and self._existing.is_left_over(variable, inherits)
            if is_left_over and self.declarations.exclude(variable) and variable.export:
                self.report.notes.append(f"{name} is not in the file, so {self._target.environment} does not have it.")

    def _take_plain(self, variable: Variable, text: str) -> None:
        kind = self._fitted_type(variable, text)
        if kind == variable.type and (result := exported(text, variable)) not in (text, None):
            self.report.notes.append(f"{variable.name} has the type {kind}, so it is exported as {result}.")
        if self._existing.is_per_environment(variable, text):
            self.declarations.set_option(variable, "per_environment", "true")
        self._put_text(variable.name, text, kind)

    def _fitted_type(self, variable: Variable, text: str) -> str:
        if exported(text, variable) == text or not self._existing.can_become_text(variable):
            return variable.type
        self.report.notes.append(f"{variable.name} is now a string: as {variable.type}, its text would not survive.")
        self.declarations.set_option(variable, "type", "string")
        return "string"

    def _take_secret_beside(self, variable: Variable, text: str) -> None:
        """Other environments hold this variable in the clear, so a secret beside it carries the value here."""
        holder = f"{variable.name}_secret"
        while holder in self._names or ((other := self._existing.variables.get(holder)) and not _is_holder(other)):
            holder += "_"
        self._names.add(holder)
        if self._keeps_source(variable.name):
            self._list_secret(variable.name, holder)
            return
        self._fitted_type(variable, text)
        if other:
            self.declarations.include(other)
        else:
            self.declarations.add(holder, type="string", secret="true", export="false")
        self._put(variable.name, flow({"template": f"${{{holder}}}"}))
        self._take_secret(variable.name, text, holder)

    def _take_secret(self, name: str, text: str, holder: str) -> None:
        if self._keeps_source(holder):
            self._list_secret(name, holder)
        elif text:
            reference = self.report.secrets[name] = self._reference(name, holder)
            self._put(holder, flow({reference.kind: reference.target}))
        else:
            self._put_text(holder, text, "string")

    def _keeps_source(self, name: str) -> bool:
        """Whether someone has said where this secret is, and that is to stand."""
        own = self._existing.own(name)
        return not self._target.overwrite and isinstance(own and own.source, Reference | Template | Expression)

    def _list_secret(self, name: str, holder: str) -> None:
        own = self._existing.own(holder) or self._existing.own(name)
        if own and isinstance(own.source, Reference):
            self.report.secrets[name] = own.source

    def _reference(self, name: str, holder: str) -> Reference:
        environment, group, prefix, _ = self._target
        if prefix:
            return Reference("vault", f"{prefix.strip('/')}/{environment}/{group}#{name}")
        # The environment is in the name, so that a shell set up for one cannot serve another.
        os_variable = re.sub(r"[^A-Z0-9]|^(?=[0-9])", "_", f"{environment}_{group}_{name}".upper())
        user = self._existing.file, f"{group}.{holder}"
        while self._os_variables.setdefault(os_variable, user) != user:
            os_variable += "_"
        return Reference("env", os_variable)

    def _is_written(self, name: str, text: str) -> bool:
        return self._existing.written.get(name) in (text, {"literal": text})

    def _put_text(self, name: str, text: str, kind: str) -> None:
        if self._is_written(name, text):
            return
        if "${" in text:
            self._put(name, flow({"literal": text}))
        else:
            self._put(name, yaml_text.string(text) if kind in TEXT_TYPES else flow(text))

    def _put(self, name: str, line: str) -> None:
        if name in self._existing.written and not self._target.overwrite:
            message = f"{name} has another value in {self._existing.file}."
            raise BadValue("exists", message, "Add --overwrite to replace it, or remove this line to keep it.")
        self.values[(name,)] = line


def _is_holder(variable: Variable) -> bool:
    return variable.secret and not variable.export
