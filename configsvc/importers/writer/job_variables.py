"""Settle where a job's variable comes from when the workspace and the source each give it one of that name.

A parameter that has no value anywhere, as `ctx scan --add` declares it, only waits for one, and gives way to a group.
Anything else that the job has is an edit, which stands unless `--overwrite` is given.
"""

from collections import defaultdict

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import flow
from configsvc.importers.report import Report
from configsvc.importers.writer.file_editor import Files
from configsvc.importers.writer.incoming import Column, Estate, Owner
from configsvc.model.problems import Problem
from configsvc.model.variables import JOB, Variable


def variables_of_job(snapshot: Snapshot, job: Schema | None) -> dict[str, Variable]:
    """Return the variables that a job gets in any environment, by the names that it knows them by."""
    named: dict[str, Variable] = {}
    for use in job.uses if job else ():
        variables = group.variables if (group := snapshot.group(use.group)) else {}
        used = (variables[name] for name in use.names or variables if name in variables)
        named |= {use.prefix + variable.name: variable for variable in used if variable.export}
    return named | (job.variables if job else {})


class OwnValues:
    """Where the jobs' own variables have values."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._places: dict[str | None, list[Place]] = defaultdict(list)
        for name in snapshot.environment_names.values():
            for place in snapshot.places(name):
                self._places[place.job].append(place)

    def places(self, job: Schema, variable: Variable) -> list[Place]:
        return [p for p in self._places[job.name] if variable.key in self._snapshot.settings(p).definitions]

    def is_placeholder(self, job: Schema, name: str) -> bool:
        """Whether the job declares this name as a parameter and says nothing else about it."""
        if (variable := job.variables.get(name)) is None or name in job.defaults:
            return False
        kept = ("secret", "required", "environments", "distinct")
        bare = Variable(variable.key, variable.file, variable.line, parameter=True)
        bare = bare._replace(**{option: getattr(variable, option) for option in kept})
        return variable == bare and not self.places(job, variable)


def restrict_placeholder(name: str, environments: set[str]) -> dict[Keys, str | None]:
    """Return the change that leaves a parameter only in the environments in which no group supplies it."""
    if environments:
        return {("variables", name, "environments"): flow([*sorted(environments)])}
    return {("variables", name): None}


def settle_shared_names(estate: Estate, files: Files, report: Report) -> None:
    settler = _Settler(estate, files, report)
    for schema in files.before.jobs():
        if job := estate.jobs.get(schema.name):
            settler.settle(schema, job)
            continue
        for use in (use for use in schema.uses if use.group in estate.groups and not use.prefix):
            columns = estate.groups[use.group].columns
            for name in use.names or schema.variables:
                if name in columns and settler.own.is_placeholder(schema, name):
                    settler.narrow(schema, columns[name], set(() if schema.environments else estate.environments))


class _Settler:
    def __init__(self, estate: Estate, files: Files, report: Report) -> None:
        self._estate = estate
        self._files = files
        self._report = report
        self.own = OwnValues(files.before)

    def settle(self, schema: Schema, job: Owner) -> None:
        given = variables_of_job(self._files.before, schema)
        used = variables_of_job(self._files.before, schema._replace(variables={}))
        prefixed = {use.group for use in schema.uses if use.prefix}
        for name in list(job.columns):
            if name in used and name not in schema.variables and not self._gives_way(schema, used[name]):
                del job.columns[name]
        for group in job.uses.keys() - prefixed:
            for name in list(job.uses[group]):
                column, other = self._estate.groups[group].columns[name], given.get(name)
                is_used = name in used and used[name].key == column.key
                is_taken_out = not (is_used or self._files.overwrite) and self._files.had(
                    job.stem, f"uses {column.key}"
                )
                if other is None or other.key == column.key or is_taken_out:
                    continue
                if self.own.is_placeholder(schema, name):
                    job.dropped.add(name)
                    self.narrow(schema, column, job.environments or set(self._estate.environments))
                elif is_used:
                    continue
                elif not self._gives_way(schema, other):
                    del job.uses[group][name]
                    column.overrides = {p: cell for p, cell in column.overrides.items() if p.job != job.name}
                elif other.group == JOB:
                    job.dropped.add(name)
                    self._files.put(job.stem, ("variables", name), None)
                    for place in self.own.places(schema, other):
                        self._files.put(place.stem, (self._files.entries(place)[other.key][0],), None)
        job.uses = {group: names for group, names in job.uses.items() if names}

    def narrow(self, schema: Schema, column: Column, added: set[str]) -> None:
        """Let a group's variable take a placeholder's place. The job is added to the environments in `added`."""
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

    def _gives_way(self, schema: Schema, variable: Variable) -> bool:
        if variable.group == JOB or variable.group in self._estate.groups:
            what = f"Where the job gets {variable.name} from"
            return self._files.may_replace(f"schemas/{schema.label}", what, variable.key)
        message = f"The job gets {variable.name} from the group {variable.group}, and not as in the source."
        hint = "To take the source's, remove it from the job's `uses` and import again."
        self._report.kept.append(Problem("kept", message, hint, schema.file, variable=variable.key))
        return False
