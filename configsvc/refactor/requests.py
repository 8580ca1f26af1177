"""Turn the names that a user gives to `ctx rename`, `move` and `merge` into Renames, or refuse them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from configsvc.documents.layout import bad_group_name, check_name
from configsvc.documents.name_lookup import only_match
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem, Refusal, refuse_errors, unknown
from configsvc.model.renames import Declared, Renames
from configsvc.model.variables import JOB, VARIABLE_NAME
from configsvc.refactor.targets import shown


def check_rename(kind: str, old: str, new: str, known: Collection[str]) -> None:
    """Refuse to rename a group, job or customer that does not exist, or to give it a name that is bad or taken."""
    if old not in known:
        raise Refusal(unknown(kind, old, known))
    if new in known:
        hint = f"To combine the two, run `ctx merge {old} --into {new}`." if kind == "group" and old != new else ""
        raise Refusal(Problem("exists", f"The {kind} {new} exists already.", hint or "Choose another name."))
    _check_new_name(kind, new, [name for name in known if name != old])


def variable_rename(snapshot: Snapshot, old: str, new: str, job: str | None, rename_export: bool) -> Renames:
    """Return the rename of a group's variable, or with `job` of a job's own. `new` may leave out the group."""
    source = _own_variables(snapshot, [old], [job])[0] if job else _group_variable(snapshot, old)
    group, dot, name = new.partition(".")
    if not dot or (job and group != JOB):
        target = Declared(source.schema, new)
    else:
        target = Declared(source.schema if job else group, name)
    if not re.fullmatch(VARIABLE_NAME, target.name):
        hint = "Use letters, digits, underscores, dots and hyphens, and do not start with a dot or a hyphen."
        raise Refusal(Problem("bad-name", f'"{target.name}" is not a valid name for a variable.', hint))
    schema = _job(snapshot, job) if job else _group(snapshot, target.schema)
    exports = frozenset([source] if rename_export else [])
    if target.name in schema.variables and not (
        target == source and exports and schema.variables[target.name].export_as
    ):
        raise Refusal(Problem("exists", f"The variable {shown(target)} exists already.", "Choose another name."))
    return Renames(variables={source: target}, exports=exports)


def variable_moves(snapshot: Snapshot, names: Sequence[str], group: str, jobs: Sequence[str] = ()) -> Renames:
    """Return the move of groups' variables, or of these jobs' own, into a group that may be new."""
    _check_target(snapshot, group)
    sources = _own_variables(snapshot, names, jobs) if jobs else [_group_variable(snapshot, name) for name in names]
    if there := next((source for source in sources if source.schema == group), None):
        raise Refusal(Problem("exists", f"{shown(there)} is in the group {group} already.", "Leave it out."))
    sources += _hidden_secrets(snapshot, set(sources))
    return Renames(variables={source: Declared(group, source.name) for source in sources})


def _hidden_secrets(snapshot: Snapshot, moved: set[Declared]) -> list[Declared]:
    """List the unexported secrets that only these variables read, such as the password inside an imported URL."""
    schemas = [schema for schema in snapshot.groups() + snapshot.jobs() if schema.readable]
    labels = {variable.schema for variable in moved}
    hidden = [
        Declared(schema.label, variable.name)
        for schema in schemas
        for variable in schema.variables.values()
        if schema.label in labels and variable.secret and not variable.export
    ]
    if not hidden:
        return []
    layers = [(each.place.job, each.settings) for each in values_of(snapshot, *snapshot.environment_names.values())]
    layers += [(schema.name if schema.is_job else None, snapshot.defaults(schema)) for schema in schemas]
    readers = defaultdict(set)
    for job, settings in layers:
        for key, definition in settings.definitions.items():
            for read in inputs(definition.source):
                readers[Declared.of(read, job)].add(Declared.of(key, job))
    return [secret for secret in hidden if secret not in moved and readers[secret] and readers[secret] <= moved]


def group_merge(snapshot: Snapshot, groups: Sequence[str], into: str) -> Renames:
    """Return the merge of groups into one that may be new, or be among them."""
    _check_target(snapshot, into)
    merged = {_group(snapshot, name).name: into for name in groups if name != into}
    if not merged:
        raise Refusal(Problem("exists", f"The group {into} cannot be merged into itself.", "Name another group."))
    return Renames(groups=merged)


def _check_target(snapshot: Snapshot, group: str) -> None:
    if group not in snapshot.group_names:
        _check_new_name("group", group, snapshot.group_names)


def _check_new_name(kind: str, name: str, others: Collection[str]) -> None:
    if kind == "group" and (problem := bad_group_name(name)):
        raise Refusal(problem)
    check_name(kind, name)
    if twin := next((other for other in others if other.casefold() == name.casefold()), None):
        message = f'The {kind} {twin} exists already, and "{name}" differs from it only in letter case.'
        raise Refusal(Problem("exists", message, "Windows and macOS could not keep their files apart."))


def _group(snapshot: Snapshot, name: str) -> Schema:
    return _readable(snapshot.group(name), "group", name, snapshot.group_names)


def _job(snapshot: Snapshot, name: str) -> Schema:
    return _readable(snapshot.job(name), "job", name, snapshot.job_names)


def _readable(schema: Schema | None, kind: str, name: str, known: Collection[str]) -> Schema:
    if schema is None:
        raise Refusal(unknown(kind, name, known))
    refuse_errors(schema.problems)
    return schema


def _group_variable(snapshot: Snapshot, name: str) -> Declared:
    """Find `GROUP.NAME`, or a name that only one group has."""
    group, _, rest = name.partition(".")
    if group in snapshot.group_names and rest in _group(snapshot, group).variables:
        return Declared(group, rest)
    if key := only_match(name, [g.variables[name].key for g in snapshot.groups() if name in g.variables]):
        return Declared(key.partition(".")[0], name)
    problem = unknown("variable", name, [v.key for schema in snapshot.groups() for v in schema.variables.values()])
    if job := next((job for job in snapshot.jobs() if name.removeprefix(f"{JOB}.") in job.variables), None):
        problem = problem._replace(hint=f"For a job's own variable, name the job, as in --job {job.name}.")
    raise Refusal(problem)


def _own_variables(snapshot: Snapshot, names: Sequence[str], jobs: Sequence[str]) -> list[Declared]:
    """Find these variables in each of the jobs."""
    found = []
    for job in (_job(snapshot, name) for name in jobs):
        for name in names:
            own = name if name in job.variables else name.removeprefix(f"{JOB}.")
            if own not in job.variables:
                raise Refusal(unknown("variable", own, job.variables, f"in the job {job.name}"))
            found.append(Declared(job.label, own))
    return found
