"""Write the schema of one group or job, with its values.

An existing declaration changes only as much as a new value requires, and never changes what another value exports.
"""

from collections.abc import Collection

from configsvc.documents.layout import Place
from configsvc.documents.schema_reader import needs_secret_option
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.source_model import FoundGroup
from configsvc.importers.writer import types
from configsvc.importers.writer.incoming import Cell, Column, Owner
from configsvc.importers.writer.overrides import prune_overrides
from configsvc.importers.writer.secrets import SecretDetector
from configsvc.importers.writer.types import exported
from configsvc.importers.writer.values import Holder, ValueWriter, WriterState
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import Variable


class SchemaWriter:
    def __init__(self, state: WriterState, secrets: SecretDetector, owner: Owner) -> None:
        self._state = state
        self._files = state.files
        self._secrets = secrets
        existing = self._existing = state.existing
        self._owner = owner
        before = self._files.before
        self._known = before.job(owner.name) if owner.is_job else before.group(owner.name)
        refuse_errors(self._known.problems if self._known else ())
        declared = self._known.variables if self._known else {}
        self._variables = {name: variable for name, variable in declared.items() if name not in owner.dropped}
        self._wanted = existing.everywhere if owner.environments is None else owner.environments
        self._had = existing.where(self._known.environments) if self._known else set()
        is_whole = owner.environments is None and self._known
        offered = self._wanted & existing.imported if is_whole else self._wanted
        self._environments = self._had | self._without_removed(offered, self._had if self._known else offered, None)
        self._taken = {*owner.columns, *(name for name, v in self._variables.items() if v.export or not v.secret)}

    def _without_removed(
        self, offered: set[str], listed: set[str], name: str | None, key: str | None = None
    ) -> set[str]:
        """Filter out the environments that someone removed from this schema's or a variable's `environments`."""
        stem, subject = self._owner.stem, f"variable {name} " if name else ""
        return {
            environment
            for environment in sorted(offered)
            if self._files.may_add(
                stem, f"{subject}in {environment}", environment in listed, f"{environment} in `environments`", key
            )
        }

    def write_header(self) -> None:
        """Write the schema's description, environments and connection."""
        owner, found = self._owner, self._owner.found
        self._files.touch(owner.stem)
        if description := self._description(found.description, None):
            self.option("description", description)
        self._restrict((), self._environments, self._existing.everywhere)
        if isinstance(found, FoundGroup) and found.connection:
            self.option("connection", dict(found.connection))

    def option(self, name: str, value: Plain) -> None:
        """Write a top-level option, unless the user has changed or removed it."""
        stem = self._owner.stem
        is_there = self._files.written(stem, name) is not None
        if not self._files.may_add(stem, name, is_there or not self._known, f"`{name}`"):
            return
        if is_there:
            self._files.offer(stem, (name,), value)
        else:
            self._files.put(stem, (name,), flow(value))

    def write_variables(self) -> None:
        written = set(self._owner.columns)
        for column in self._owner.columns.values():
            written.update(self._write(column))
        for name, variable in self._variables.items():
            if name not in written:
                self._update_environments(variable, set())

    def _write(self, column: Column) -> Collection[str]:
        """Write one variable and its values. Return the names of the holders that it needs."""
        name, known = column.found.name, self._variables.get(column.found.name)
        if known and column.found.export and self._is_holder(known):
            message = f"The source has a variable {name}, but here that name holds the password inside another value."
            hint = f"Rename it to {name}_ in this schema, its values and the template that uses it, and import again."
            raise Refusal(Problem("name-clash", message, hint, known.file, known.line))
        variable = types.choose_type(column)
        if column.found.type not in (None, variable.type):
            self._note(column, f"It is declared as a string, because {column.found.type} would change a value.")
        if variable.type not in TEXT_TYPES:
            types.empty_to_null(column)
        redundant = prune_overrides(column, self._files, self._state.report)
        environments = self._wanted if self._needs_no_value(column) else {*column.values, *_environments(column)}
        has_gaps = column.default is None and not column.found.parameter and environments - column.values.keys()
        has_null = any(cell.text is None and not cell.value.is_needed for cell in column.cells)
        variable = variable._replace(
            required=not (has_gaps or has_null),
            secret=column.secret
            and (needs_secret_option(variable) or not any(cell.value.is_template for cell in column.cells)),
        )
        options = self._options(column, variable, environments)
        if known:
            variable = self._redeclare(column, known, variable, options)
        values = ValueWriter(self._state, self._owner, column, variable, self._taken)
        if (default := values.default(known is None, environments)) is not None:
            options["default"] = default
        values.write(environments & self._environments)
        for place in redundant:
            values.allow_in_fallback(place)
        self._declare(name, options, environments)
        for holder in values.holders.values():
            self._declare_holder(holder, environments)
        return values.holders

    def _is_holder(self, known: Variable) -> bool:
        """Return whether an earlier import created this variable to hold a password from inside another value."""
        has_holder_name = known.name.rstrip("_").endswith("_secret")
        was_imported = self._files.had(self._owner.stem, f"variable {known.name}")
        return has_holder_name and known.secret and not known.export and not was_imported

    @staticmethod
    def _needs_no_value(column: Column) -> bool:
        return column.default is not None or column.found.parameter or not column.cells

    def _options(self, column: Column, variable: Variable, environments: set[str]) -> dict[str, Plain]:
        found = column.found
        cells = [column.values.get(environment, column.default) for environment in environments]
        differs = len({cell and cell.identity for cell in cells}) > 1
        options: dict[str, Plain] = {
            "type": variable.type,
            "format": variable.format,
            "secret": "true" if variable.secret else "false" if needs_secret_option(variable) else None,
            "required": None if variable.required else "false",
            "parameter": "true" if found.parameter else None,
            "raw": "true" if found.raw else None,
            "export": None if found.export else "false",
            "per_environment": "true" if differs and not variable.secret else None,
            "description": self._description(found.description, column),
        }
        return {option: value for option, value in options.items() if value is not None}

    def _redeclare(self, column: Column, known: Variable, wanted: Variable, options: dict[str, Plain]) -> Variable:
        """Update an existing declaration, and return the variable as the schema will declare it."""
        stem, existing, found = self._owner.stem, self._existing, column.found
        cells = {self._owner.place(environment): cell for environment, cell in column.values.items()} | column.overrides
        cells = {p: c for p, c in cells.items() if not self._files.stays_removed(p, known.key)}
        incoming = {p: c for p, c in cells.items() if existing.overwrite or known.key not in self._files.entries(p)}

        def put(option: str, value: str) -> None:
            self._files.put(stem, ("variables", known.name, option), value)

        result = known
        if not types.fits(incoming.values(), known, False) and existing.can_become_text(known, incoming):
            self._note(column, f"It is now a string, because {known.type} would change a value.")
            put("type", "string")
            result = result._replace(type="string", format=None)
        elif found.type and wanted.type != known.type and self._files.may_replace(stem, "`type`", known.key):
            put("type", wanted.type)
            result = result._replace(type=wanted.type)
        if needs_secret_option(result) and not needs_secret_option(known) and not result.secret:
            put("secret", "false")
        for text in {cell.text for cell in incoming.values() if cell.text and not cell.value.is_template}:
            if not (column.secret or known.secret) and (out := exported(text, result)) not in (text, None):
                self._note(column, f"It has the type {result.type}, so a value is exported as {out}.")
        if known.required and not wanted.required and self._needs_null(incoming, column):
            put("required", "false")
            result = result._replace(required=False)
            existing.guard_os_variables(known)
        if incoming and not known.secret and existing.is_per_environment(known, column, self._environments):
            put("per_environment", "true")
        if found.raw and incoming and self._files.written(stem, "variables", known.name, "raw") is None:
            put("raw", "true")
        for option in ("description", "parameter", "format"):
            if option in options:
                self._files.offer(stem, ("variables", known.name, option), options[option], known.key)
        return result

    @staticmethod
    def _needs_null(incoming: dict[Place, Cell], column: Column) -> bool:
        has_null = any(cell.text is None and not cell.value.is_needed for cell in incoming.values())
        return has_null or any(place.environment not in column.values for place in incoming)

    def _declare_holder(self, holder: Holder, environments: set[str]) -> None:
        options: dict[str, Plain] = {"type": "string", "secret": "true", "export": "false", "required": "false"}
        if None in holder.values:
            options["default"] = holder.values[None]
            if holder.variable.name in self._variables:
                keys = "variables", holder.variable.name, "default"
                self._files.offer(self._owner.stem, keys, options["default"], holder.variable.key)
        else:
            environments = {place.environment for place in holder.values if place}
        self._declare(holder.variable.name, options, environments)

    def _declare(self, name: str, options: dict[str, Plain], environments: set[str]) -> None:
        if known := self._variables.get(name):
            self._update_environments(known, environments)
            return
        self._without_removed(environments, environments, name)
        if not environments >= self._environments:
            options["environments"] = [*sorted(environments)]
        self._files.declare(self._owner.stem, name, options)

    def _update_environments(self, known: Variable, wanted: set[str]) -> None:
        """Update a variable's `environments`.

        It stays where it was, but is not required where this import adds its group without a value for it.
        """
        keys = "variables", known.name
        own = self._existing.listed(self._files.written(self._owner.stem, *keys, "environments"))
        allowed = own & self._environments
        wanted = self._without_removed(wanted, own, known.name, known.key)
        unneeded = {
            name
            for name in (allowed & self._wanted & self._existing.imported) - wanted
            if self._known and self._existing.is_left_over(self._known, known, name, inherits=name in self._had)
        }
        environments = ((allowed - unneeded) | (wanted & self._environments)) or allowed
        if environments != allowed:
            self._restrict(keys, environments, self._environments)
        for name in sorted(allowed - environments) if known.export else ():
            message = f"It is not in the source, so {name} does not have it."
            self._state.report.notes.append(Problem("not-in-source", message, variable=known.key))

    def _restrict(self, keys: tuple[str, ...], environments: set[str], everywhere: set[str]) -> None:
        written = self._files.written(self._owner.stem, *keys, "environments")
        if self._existing.listed(written) & everywhere != environments:
            line = None if environments >= everywhere else flow([*sorted(environments)])
            self._files.put(self._owner.stem, (*keys, "environments"), line)

    def _description(self, text: str, column: Column | None) -> str | None:
        """Return the description, or None if it is empty or may contain a password."""
        if (text := text.strip()) and not self._secrets.is_safe_description(text, column):
            message = f"A description in {self._owner.name} is left out, because it may contain a password."
            key = column.key if column else None
            self._state.report.left_out.append(Problem("secret-description", message, variable=key))
            return None
        return text or None

    def _note(self, column: Column, message: str) -> None:
        context = f"job {self._owner.name}" if self._owner.is_job else None
        self._state.report.notes.append(Problem("declaration", message, variable=column.key, context=context))


def _environments(column: Column) -> set[str]:
    return {place.environment for place in column.overrides}
