"""Work out the schemas that a refactoring leads to: which variables become one, and where each is declared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from configsvc.documents.name_lookup import Scope, UsedNames
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.renames import Declared, Renames
from configsvc.model.variables import RUN_KEYS, Variable

_MAY_DIFFER = ("key", "file", "line", "description", "environments", "export_as")


class Target(NamedTuple):
    """A variable after the refactoring, and those that it comes from."""

    new: Declared
    variable: Variable
    sources: list[Declared]
    """If it exists already, it is the first. The variables of groups come before those of jobs."""


class Targets:
    def __init__(self, snapshot: Snapshot, renames: Renames) -> None:
        """Raises Refusal if a schema has errors, or if variables that are declared differently would become one."""
        refuse_errors(_unreadable(snapshot))
        self.snapshot = snapshot
        self.old = {schema.label: schema for schema in snapshot.groups() + snapshot.jobs()}
        self.renames = renames = _with_emptied_groups(renames, self.old)
        self.homes = {new: old for old, new in reversed([*renames.groups.items()]) if new not in self.old}
        """For a group that is new, the old group whose files it takes over."""
        sources: dict[Declared, list[Declared]] = defaultdict(list)
        for label, schema in self.old.items():
            for old in (Declared(label, name) for name in schema.variables):
                sources[renames.variable(old)].append(old)
        self.changed = {
            new: self._target(new, old) for new, old in sources.items() if old != [new] or new in renames.exports
        }
        self.new = self._new_schemas(sources)
        self._used: dict[str, UsedNames] = {}

    def variable(self, old: Declared) -> Variable:
        return self.old[old.schema].variables[old.name]

    def new_key(self, key: str, job: str | None) -> str:
        """Return what a key becomes. `job` identifies a job's own variable."""
        return key if key in RUN_KEYS else self.renames.variable(Declared.of(key, job)).key

    def home(self, label: str) -> str:
        """Return the old name under which a new schema's files are edited."""
        return self.homes.get(label, label)

    def file(self, label: str) -> str:
        """Return the path at which a new schema is edited."""
        return self.snapshot.layout.path_for(f"schemas/{self.home(label)}")

    def old_scope(self, label: str, job: str | None = None) -> Scope:
        """Return the names that a schema's values could use before, in this job's files if one is given."""
        return self.snapshot.scope(*_group_and_job(self.old, label, job))

    def new_scope(self, label: str, job: str | None = None) -> Scope:
        """Return the names that they can use afterwards. The new `uses` of the jobs must be known by then."""
        scope = self.snapshot.scope(*_group_and_job(self.new, label, job))
        return scope._replace(schema_of=self.new.get, used_by=self._used_by)

    def _used_by(self, job: Schema) -> UsedNames:
        if job.name not in self._used:
            self._used[job.name] = UsedNames.of(job, self.new.get)
        return self._used[job.name]

    def _target(self, new: Declared, sources: list[Declared]) -> Target:
        sources = sorted(sources, key=lambda old: (old != new, old.schema != self.home(new.schema)))
        first, exported = self.variable(sources[0]), self._exported(sources[0], new)
        if not new.job and (own := next((old for old in sources if self.variable(old).state), None)):
            message = f"{shown(own)} keeps state, which only a job's own variable can do."
            raise Refusal(Problem("cannot-move-state", message, "Leave it in its job.", *self.variable(own)[1:3]))
        for other in sources[1:]:
            pairs = zip(Variable._fields, first, self.variable(other), strict=True)
            options = [option for option, one, another in pairs if option not in _MAY_DIFFER and one != another]
            if options := options + ["export_as"] * (self._exported(other, new) != exported):
                message = (
                    f"{shown(sources[0])} and {shown(other)} would both become {shown(new)}, "
                    f"but their declarations differ in {', '.join(options)}."
                )
                hint = "Declare them alike, or rename one of them first."
                raise Refusal(Problem("cannot-merge-variables", message, hint, *self.variable(other)[1:3]))
        variable = first._replace(
            key=new.key,
            export_as=None if exported == new.name else exported,
            environments=_union(self.variable(old).environments for old in sources),
        )
        return Target(new, variable, sources)

    def _exported(self, old: Declared, new: Declared) -> str:
        return new.name if old in self.renames.exports else self.variable(old).exported_name

    def _new_schemas(self, variables: Iterable[Declared]) -> dict[str, Schema]:
        declarations: dict[str, dict[str, Variable]] = {self.renames.schema(label): {} for label in self.old}
        for new in variables:
            variable = self.changed[new].variable if new in self.changed else self.variable(new)
            declarations.setdefault(new.schema, {})[new.name] = variable
        schemas = {}
        for label, own in declarations.items():
            schema = self.old.get(self.home(label)) or Schema(label, self.file(label), False, {}, {}, environments=())
            if not schema.is_job:
                needed = _union([schema.environments, *(variable.environments for variable in own.values())])
                schema = schema._replace(name=label, environments=needed)
            schemas[label] = schema._replace(variables=own)
        return schemas


def job_of(label: str) -> str | None:
    """Return the job that a schema's label names, or None for a group."""
    return label.partition("/")[2] or None


def shown(variable: Declared) -> str:
    """Name a variable in a message."""
    job = variable.job
    return f"{variable.name} of the job {job}" if job else variable.key


def _unreadable(snapshot: Snapshot) -> Iterator[Problem]:
    for name in snapshot.environment_names.values():
        yield from snapshot.lineage(name)[1]
    for schema in snapshot.groups() + snapshot.jobs():
        yield from (*schema.problems, *snapshot.rules(schema)[1])


def _group_and_job(schemas: dict[str, Schema], label: str, job: str | None) -> tuple[Schema | None, Schema | None]:
    return (None, schemas[label]) if job_of(label) else (schemas.get(label), schemas[f"jobs/{job}"] if job else None)


def _union(restrictions: Iterable[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    names: dict[str, None] = {}
    for restriction in restrictions:
        if restriction is None:
            return None
        names |= dict.fromkeys(restriction)
    return tuple(names)


def _with_emptied_groups(renames: Renames, schemas: dict[str, Schema]) -> Renames:
    """Count a group as merged if all its variables move to one other group, and none moves into it."""
    groups, receiving = (
        dict(renames.groups),
        {*renames.groups.values(), *(v.schema for v in renames.variables.values())},
    )
    for label in dict.fromkeys(old.schema for old in renames.variables):
        if not job_of(label) and label not in receiving and label not in groups:
            into = {renames.variable(Declared(label, name)).schema for name in schemas[label].variables}
            if len(into) == 1 and label not in into:
                groups[label] = into.pop()
    return renames._replace(groups=groups)
