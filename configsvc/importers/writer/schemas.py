"""Write the schema of one group or job, with its values.

A declaration that is there already changes only as far as an added value needs, and never what another value gives.
"""

from collections.abc import Collection

from configsvc.documents.layout import Place
from configsvc.documents.schema_reader import needs_secret_option
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.source_model import FoundGroup
from configsvc.importers.writer import types
from configsvc.importers.writer import values as overrides
from configsvc.importers.writer.existing_files import ExistingFiles
from configsvc.importers.writer.incoming import Cell, Column, Owner
from configsvc.importers.writer.secrets import Secrecy
from configsvc.importers.writer.types import exported
from configsvc.importers.writer.values import Holder, Shared, Values
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import Variable


class SchemaWriter:
    def __init__(self, shared: Shared, secrecy: Secrecy, standing: ExistingFiles, owner: Owner) -> None:
        self._shared = shared
        self._files = shared.files
        self._secrecy = secrecy
        self._standing = standing
        self._owner = owner
        before = self._files.before
        self._known = before.job(owner.name) if owner.is_job else before.group(owner.name)
        refuse_errors(self._known.problems if self._known else ())
        declared = self._known.variables if self._known else {}
        self._variables = {name: variable for name, variable in declared.items() if name not in owner.dropped}
        self._wanted = standing.everywhere if owner.environments is None else owner.environments
        self._had = standing.where(self._known.environments) if self._known else set()
        is_whole = owner.environments is None and self._known
        offered = self._wanted & standing.imported if is_whole else self._wanted
        self._environments = self._had | self._admitted(offered, self._had if self._known else offered, None)
        self._taken = {*owner.columns, *(name for name, v in self._variables.items() if v.export or not v.secret)}

    def _admitted(self, offered: set[str], listed: set[str], name: str | None, key: str | None = None) -> set[str]:
        """Without the environments that someone took out of the `environments` of this schema, or of a variable."""
        stem, subject = self._owner.stem, f"variable {name} " if name else ""
        return {
            environment
            for environment in sorted(offered)
            if self._files.may_add(
                stem, f"{subject}in {environment}", environment in listed, f"{environment} in `environments`", key
            )
        }

    def write_head(self) -> None:
        owner, found = self._owner, self._owner.found
        self._files.touch(owner.stem)
        if description := self._description(found.description, None):
            self.option("description", description)
        self._restrict((), self._environments, self._standing.everywhere)
        if isinstance(found, FoundGroup) and found.connection:
            self.option("connection", dict(found.connection))

    def option(self, name: str, value: Plain) -> None:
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
                self._exists_in(variable, set())

    def _write(self, column: Column) -> Collection[str]:
        name, known = column.found.name, self._variables.get(column.found.name)
        if known and column.found.export and self._is_holder(known):
            message = f"The source has a variable {name}, but here that name holds the password inside another value."
            hint = f"Rename it to {name}_ in this schema, its values and the template that uses it, and import again."
            raise Refusal(Problem("name-clash", message, hint, known.file, known.line))
        variable = types.chosen(column)
        if column.found.type not in (None, variable.type):
            self._note(column, f"It is a string: as {column.found.type}, not every value would come out unchanged.")
        if variable.type not in TEXT_TYPES:
            types.empty_to_null(column)
        overrides.prune(column, self._shared.report)
        environments = self._wanted if self._stands_alone(column) else {*column.values, *_environments(column)}
        is_open = column.default is None and not column.found.parameter and environments - column.values.keys()
        has_null = any(cell.text is None and not cell.value.is_needed for cell in column.cells)
        variable = variable._replace(
            required=not (is_open or has_null),
            secret=column.secret
            and (needs_secret_option(variable) or not any(cell.value.is_template for cell in column.cells)),
        )
        options = self._options(column, variable, environments)
        if known:
            variable = self._redeclare(column, known, variable, options)
        values = Values(self._shared, self._owner, column, variable, self._taken)
        if (default := values.default(is_new=known is None)) is not None:
            options["default"] = default
        values.write()
        self._declare(name, options, environments)
        for holder in values.holders.values():
            self._declare_holder(holder, environments)
        return values.holders

    def _is_holder(self, known: Variable) -> bool:
        is_named_so = known.name.rstrip("_").endswith("_secret")
        was_brought = self._files.had(self._owner.stem, f"variable {known.name}")
        return is_named_so and known.secret and not known.export and not was_brought

    @staticmethod
    def _stands_alone(column: Column) -> bool:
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
        """Gives the variable as the schema will have it."""
        stem, standing, found = self._owner.stem, self._standing, column.found
        cells = {self._owner.place(environment): cell for environment, cell in column.values.items()} | column.overrides
        cells = {p: c for p, c in cells.items() if not self._files.stays_removed(p, known.key)}
        incoming = {p: c for p, c in cells.items() if standing.overwrite or known.key not in self._files.entries(p)}

        def put(option: str, value: str) -> None:
            self._files.put(stem, ("variables", known.name, option), value)

        result = known
        if not types.fits(incoming.values(), known, False) and standing.can_become_text(known, incoming):
            self._note(column, f"It is now a string: as {known.type}, its text would not survive.")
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
            standing.guard_os_variables(known)
        if incoming and not known.secret and standing.is_per_environment(known, column, self._environments):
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
            self._exists_in(known, environments)
            return
        self._admitted(environments, environments, name)
        if not environments >= self._environments:
            options["environments"] = [*sorted(environments)]
        self._files.put(self._owner.stem, ("variables", name), flow(options))

    def _exists_in(self, known: Variable, wanted: set[str]) -> None:
        """It stays where it was, and is not required where this import brings its group and no value for it."""
        keys = "variables", known.name
        own = self._standing.listed(self._files.written(self._owner.stem, *keys, "environments"))
        would = own & self._environments
        wanted = self._admitted(wanted, own, known.name, known.key)
        lacking = {
            name
            for name in (would & self._wanted & self._standing.imported) - wanted
            if self._known and self._standing.is_left_over(self._known, known, name, inherits=name in self._had)
        }
        environments = ((would - lacking) | (wanted & self._environments)) or would
        if environments != would:
            self._restrict(keys, environments, self._environments)
        for name in sorted(would - environments) if known.export else ():
            message = f"It is not in the source, so {name} does not have it."
            self._shared.report.notes.append(Problem("not-in-source", message, variable=known.key))

    def _restrict(self, keys: tuple[str, ...], environments: set[str], everywhere: set[str]) -> None:
        written = self._files.written(self._owner.stem, *keys, "environments")
        if self._standing.listed(written) & everywhere != environments:
            line = None if environments >= everywhere else flow([*sorted(environments)])
            self._files.put(self._owner.stem, (*keys, "environments"), line)

    def _description(self, text: str, column: Column | None) -> str | None:
        if (text := text.strip()) and not self._secrecy.may_show(text, column):
            message = f"A description in {self._owner.name} is left out, since it may hold a password."
            key = column.key if column else None
            self._shared.report.left_out.append(Problem("secret-description", message, variable=key))
            return None
        return text or None

    def _note(self, column: Column, message: str) -> None:
        context = f"job {self._owner.name}" if self._owner.is_job else None
        self._shared.report.notes.append(Problem("declaration", message, variable=column.key, context=context))


def _environments(column: Column) -> set[str]:
    return {place.environment for place in column.overrides}
