"""Answer questions about the workspace as it was before the import, each in constant time."""

from collections.abc import Collection

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.writer.file_editor import Entry, FileEditor
from configsvc.importers.writer.incoming import Column
from configsvc.importers.writer.types import exported
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, Variable, applies, group_of
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Selection


class ExistingFiles:
    """An index of the workspace's environments, values and defaults."""

    def __init__(self, files: FileEditor, imported: Collection[str], overwrite: bool) -> None:
        self._files = files
        before = files.before
        self.overwrite = overwrite
        self.old = set(before.environment_names.values())
        self.imported = set(imported)
        self.everywhere = self.old | self.imported
        self._by_folded_name = {name.casefold(): name for name in self.everywhere}
        self._inheriting = {name for name in self.old if before.environment(name).extends}
        self._layers: dict[Selection, Layers] = {}
        self._places: dict[tuple[str | None, str], list[Place]] = {}
        """The places where each variable has values, keyed by its schema file and key."""
        for place in (place for name in sorted(self.old) for place in before.places(name)):
            for key in before.settings(place).definitions:
                schema = before.job(place.job or "") if group_of(key) == JOB else before.group(group_of(key))
                self._places.setdefault((schema.file if schema else None, key), []).append(place)
        self._uses = {
            (job.name, use.group, name) for job in before.jobs() for use in job.uses for name in use.names or [None]
        }
        """Each job with the groups and variables in its `uses`. None stands for the whole group."""
        self._defaults: set[tuple[str | None, str]] = set()
        self._same_everywhere: set[tuple[str | None, str]] = set()
        self._inputs: set[str] = set()
        for schema in before.groups() + before.jobs():
            for key, definition in before.defaults(schema).definitions.items():
                variable = schema.variables[key.partition(".")[2]]
                has_values = any(_is_own(place, variable) for place in self._places.get((schema.file, key), ()))
                if self._was_given_values(variable) and not has_values and variable.per_environment is None:
                    self._same_everywhere.add((schema.file, key))
                else:
                    self._defaults.add((schema.file, key))
                    self._inputs.update(inputs(definition.source))

    def _was_given_values(self, variable: Variable) -> bool:
        """Return whether an earlier import gave a variable values, even if they are written as its default."""
        label = _schema_stem(variable).removeprefix("schemas/")
        return any(self._files.had(f"environments/{name}/{label}", variable.key) for name in self.old)

    def has_own_default(self, variable: Variable) -> bool:
        """Return whether a variable has a default that is meant for environments that the source did not have."""
        return (variable.file, variable.key) in self._defaults

    def is_same_everywhere(self, variable: Variable) -> bool:
        """Return whether a variable's imported values are all written as its default."""
        return (variable.file, variable.key) in self._same_everywhere

    def job_uses(self, job: Schema, variable: Variable) -> bool:
        """Return whether a job's `uses` lists a variable, or its whole group."""
        return any((job.name, variable.group, name) in self._uses for name in (variable.name, None))

    def inherits(self, environment: str) -> bool:
        return environment in self._inheriting

    def where(self, restriction: tuple[str, ...] | None) -> set[str]:
        """Return the existing environments that an `environments` option allows."""
        return {name for name in self.old if applies(restriction, name)}

    def listed(self, written: Plain) -> set[str]:
        """Return the environments that an `environments` option will allow after the import."""
        if written is None:
            return self.everywhere
        names = written if isinstance(written, list) else [written]
        return {self._by_folded_name.get(str(name).casefold(), str(name)) for name in names}

    def _values(self, variable: Variable) -> dict[Place, Entry]:
        places = self._places.get((variable.file, variable.key), ())
        return {place: entry for place in places if (entry := self._files.entries(place).get(variable.key))}

    def can_become_text(self, variable: Variable, replaced: Collection[Place]) -> bool:
        """Return whether the variable can safely become a string.

        It must have only a bare type, as an import declares it, and none of its other exported values may change.
        """
        if variable.type in ("url", "list", "json") and not self.overwrite:
            return False
        bare = Variable(variable.key, variable.file, variable.line, variable.type)
        if variable._replace(per_environment=None, environments=None, description="", required=True) != bare:
            return False
        texts = [entry.value for place, entry in self._values(variable).items() if place not in replaced]
        texts.append(self._files.value(_schema_stem(variable), None, variable.key))
        survive = all(text is None or (isinstance(text, str) and exported(text, bare) == text) for text in texts)
        return survive and (self._was_given_values(variable) or not self.has_own_default(variable))

    def is_per_environment(self, variable: Variable, column: Column, environments: set[str]) -> bool:
        """Return whether to mark the variable `per_environment`. An environment that inherits it prevents that."""
        if variable.per_environment is not None or environments & self._inheriting:
            return False
        values: dict[str, Plain] = {name: cell.text for name, cell in column.values.items()}
        for place, (_, value, _) in self._values(variable).items():
            if _is_own(place, variable) and place.environment not in values:
                values[place.environment] = value.get("literal", value) if isinstance(value, dict) else value
        return len(set(map(str, values.values()))) > 1

    def guard_os_variables(self, variable: Variable) -> None:
        """Keep an unset OS variable an error for a variable that becomes optional, by making it a template."""
        for place, (name, value, _) in self._values(variable).items():
            if isinstance(value, dict) and list(value) == ["env"]:
                template: Plain = {"template": f"${{env:{value['env']}}}"}
                self._files.values[place][variable.key] = Entry(name, template, flow(template))

    def is_left_over(self, schema: Schema, variable: Variable, environment: str, inherits: bool) -> bool:
        """Return whether a variable that the source lacks has no reason to exist in this environment."""
        if variable.parameter or variable.per_customer or variable.key in self._inputs:
            return False
        if self.has_own_default(variable) or (not variable.required and inherits):
            return False
        if environment not in self.old:
            return variable.required or bool(self._values(variable)) or self._was_given_values(variable)
        selection = Selection(environment, schema.name if schema.is_job else None)
        if selection not in self._layers:
            self._layers[selection] = Layers(self._files.before, selection)
        origins = [d.origin for d in self._layers[selection].entry(schema, variable).definitions]
        return not any(inherits or origin.environment == environment for origin in origins)


def _schema_stem(variable: Variable) -> str:
    return (variable.file or "").rpartition(".")[0]


def _is_own(place: Place, variable: Variable) -> bool:
    """Return whether a value in this place is the variable's own for an environment, rather than an override."""
    return bool(place.group) or (variable.group == JOB and not (place.instance or place.customer))
