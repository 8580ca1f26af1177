"""Decide where a job's variable comes from when the workspace and the source each give it one with that name.

A placeholder is a parameter without any value, as `ctx scan --add` declares it. A group's variable replaces it.
Anything else in the job is the user's edit, which is kept unless `--overwrite` is given.
"""

from collections import defaultdict

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import flow
from configsvc.importers.report import Report
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Column, Incoming, Owner
from configsvc.model.problems import Problem
from configsvc.model.variables import JOB, Variable


def variables_of_job(snapshot: Snapshot, job: Schema | None) -> dict[str, Variable]:
    """Return the variables that a job gets in any environment, keyed by the names that the job uses."""
    named: dict[str, Variable] = {}
    for use in job.uses if job else ():
        variables = group.variables if (group := snapshot.group(use.group)) else {}
        used = (variables[name] for name in use.names or variables if name in variables)
        named |= {use.prefix + variable.exported_name: variable for variable in used if variable.export}
    return named | {variable.exported_name: variable for variable in (job.variables.values() if job else ())}


class OwnValues:
    """An index of the places where the jobs' own variables have values."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._places: dict[str | None, list[Place]] = defaultdict(list)
        for name in snapshot.environment_names.values():
            for place in snapshot.places(name):
                self._places[place.job].append(place)

    def places(self, job: Schema, variable: Variable) -> list[Place]:
        return [p for p in self._places[job.name] if variable.key in self._snapshot.settings(p).definitions]

    def is_placeholder(self, job: Schema, name: str) -> bool:
        """Return whether the job declares this name as a parameter and says nothing else about it."""
        if (variable := job.variables.get(name)) is None or name in job.defaults:
            return False
        allowed_options = ("secret", "required", "environments", "distinct")
        bare = Variable(variable.key, variable.file, variable.line, parameter=True)
        bare = bare._replace(**{option: getattr(variable, option) for option in allowed_options})
        return variable == bare and not self.places(job, variable)


def restrict_placeholder(name: str, environments: set[str]) -> dict[Keys, str | None]:
    """Return the change that leaves a parameter only in the environments in which no group supplies it."""
    if environments:
        return {("variables", name, "environments"): flow([*sorted(environments)])}
    return {("variables", name): None}


def resolve_name_conflicts(incoming: Incoming, files: FileEditor, report: Report) -> None:
    """Resolve each name that a job would get from both the workspace and the source."""
    resolver = _ConflictResolver(incoming, files, report)
    for schema in files.before.jobs():
        if job := incoming.jobs.get(schema.name):
            resolver.resolve(schema, job)
            continue
        for use in (use for use in schema.uses if use.group in incoming.groups and not use.prefix):
            columns = incoming.groups[use.group].columns
            for name in use.names or schema.variables:
                if name in columns and resolver.own.is_placeholder(schema, name):
                    resolver.replace_placeholder(
                        schema, columns[name], set(() if schema.environments else incoming.environments)
                    )


class _ConflictResolver:
    def __init__(self, incoming: Incoming, files: FileEditor, report: Report) -> None:
        self._incoming = incoming
        self._files = files
        self._report = report
        self.own = OwnValues(files.before)

    def resolve(self, schema: Schema, job: Owner) -> None:
        given = variables_of_job(self._files.before, schema)
        used = variables_of_job(self._files.before, schema._replace(variables={}))
        prefixed = {use.group for use in schema.uses if use.prefix}
        for name in list(job.columns):
            if name in used and name not in schema.variables and not self._may_replace(schema, used[name]):
                del job.columns[name]
        for group in job.uses.keys() - prefixed:
            declared = known.variables if (known := self._files.before.group(group)) else {}
            for name in list(job.uses[group]):
                exported = declared[name].exported_name if name in declared else name
                column, other = self._incoming.groups[group].columns[name], given.get(exported)
                is_used = exported in used and used[exported].key == column.key
                was_removed = not (is_used or self._files.overwrite) and self._files.had(job.stem, f"uses {column.key}")
                if other is None or other.key == column.key or was_removed:
                    continue
                if exported == name and self.own.is_placeholder(schema, name):
                    job.dropped.add(name)
                    self.replace_placeholder(schema, column, job.environments or set(self._incoming.environments))
                elif is_used:
                    continue
                elif not self._may_replace(schema, other):
                    del job.uses[group][name]
                    column.overrides = {p: cell for p, cell in column.overrides.items() if p.job != job.name}
                elif other.group == JOB:
                    job.dropped.add(other.name)
                    self._files.put(job.stem, ("variables", other.name), None)
                    for place in self.own.places(schema, other):
                        self._files.remove_values(place, [other.key])
        job.uses = {group: names for group, names in job.uses.items() if names}

    def replace_placeholder(self, schema: Schema, column: Column, added: set[str]) -> None:
        """Replace a placeholder with a group's variable. `added` has the environments that the job is added to."""
        before, (group, _, name) = self._files.before, column.key.partition(".")
        old = set(before.environment_names.values())
        had = set(schema.variables[name].environments or old)
        supplied = had | added if column.default else set(column.values)
        if (known := before.group(group)) and name in known.variables:
            supplied |= set(known.variables[name].environments or old)
        if (left := (had | added) - supplied) != had or not schema.variables[name].environments:
            for keys, line in restrict_placeholder(name, left).items():
                self._files.put(f"schemas/{schema.label}", keys, line)
            message = f"The group {group} supplies it, in place of the job's parameter."
            self._report.notes.append(Problem("supplied", message, variable=column.key, context=f"job {schema.name}"))

    def _may_replace(self, schema: Schema, variable: Variable) -> bool:
        """Return whether the source may replace the job's existing variable, and report the difference."""
        if variable.group == JOB or variable.group in self._incoming.groups:
            what = f"Where the job gets {variable.name} from"
            return self._files.may_replace(f"schemas/{schema.label}", what, variable.key)
        message = f"The job gets {variable.name} from the group {variable.group}, and not as in the source."
        hint = "To follow the source, remove it from the job's `uses` and import again."
        self._report.kept.append(Problem("kept", message, hint, schema.file, variable=variable.key))
        return False
