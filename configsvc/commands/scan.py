"""Compare the variables that jobs really use with their schemas, and add the missing ones, for `ctx scan`.

No value is invented. A variable that no group has becomes a parameter, which each run must supply.
"""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.shared.save import Saved, save
from configsvc.documents.layout import check_name
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.formats.kettle_hop_settings import is_engine_setting
from configsvc.formats.loading import is_name
from configsvc.importers.kettle_hop_flows import referenced_names
from configsvc.importers.scan import Usage, scan_source
from configsvc.importers.writer.job_variables import OwnValues, restrict_placeholder, variables_of_job
from configsvc.model.definitions import Literal, Template
from configsvc.model.passwords import may_be_secret
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import Variable
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace

_Offered = dict[str, dict[str, Variable]]
"""The groups' variables, by exported name and group."""


class JobScan(NamedTuple):
    job: str
    file: str
    is_new: bool
    uses: list[str]
    """The keys of group variables that the job needs but does not get."""
    variables: list[str]
    """The names that the job needs and no group has."""
    ambiguous: dict[str, list[str]]
    """For each name that several groups have, those groups. The user must choose one."""
    unused: list[str]
    """The keys that the job gets but never mentions."""


class Scan(NamedTuple):
    jobs: list[JobScan]
    unused: list[str]
    """The keys of group variables that no job gets, even after the missing ones are added."""
    saved: Saved


def scan(workspace: Workspace, path: Path, add: bool = False, progress: Progress = silently) -> Scan:
    usages = scan_source(path, progress)
    if not usages:
        hint = "Give a Talend project or .item file, or .kjb, .ktr, .hwf or .hpl files."
        raise Refusal(Problem("nothing-read", "It holds no job.", hint, str(path)))
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        refuse_errors(problem for schema in snapshot.groups() + snapshot.jobs() for problem in schema.problems)
        offered: _Offered = defaultdict(dict)
        for variable in (v for group in snapshot.groups() for v in group.variables.values() if v.export):
            offered[variable.exported_name][variable.group] = variable
        expanded, own = _expanded_by_engine(snapshot), OwnValues(snapshot)
        jobs = [_compare(snapshot, usage, offered, expanded, own) for usage in usages]
        for usage, job in zip(usages, jobs, strict=True) if add else ():
            _add(draft, snapshot, job, usage)
        saved = save(draft) if draft.changed else Saved([], [])
    taken = {key for job in jobs for key in job.uses}
    taken |= {offered[name][group].key for job in jobs for name, groups in job.ambiguous.items() for group in groups}
    taken |= {variable.key for schema in snapshot.jobs() for variable in variables_of_job(snapshot, schema).values()}
    keys = (v.key for name, by_group in offered.items() for v in by_group.values() if not is_engine_setting(name))
    return Scan(jobs, sorted(key for key in keys if key not in taken), saved)


def _expanded_by_engine(snapshot: Snapshot) -> dict[str, set[str]]:
    """Map each variable's key to the names in its values that Kettle or Hop expands at run time."""
    schemas = snapshot.groups() + snapshot.jobs()
    raw = {variable.key for schema in schemas for variable in schema.variables.values() if variable.raw}
    written = (each.settings for each in values_of(snapshot, *snapshot.environment_names.values()))
    names = defaultdict[str, set[str]](set)
    for settings in [*map(snapshot.defaults, schemas), *written] if raw else ():
        for key in raw.intersection(settings.definitions):
            source = settings.definitions[key].source
            if isinstance(source, Literal | Template):
                names[key].update(referenced_names(source.text if isinstance(source, Template) else str(source.data)))
    return names


def _is_secret(variable: Variable) -> bool:
    return variable.secret or may_be_secret(variable.exported_name)


def _unused(gets: dict[str, Variable], usage: Usage, expanded: dict[str, set[str]]) -> list[str]:
    secrets = {name for name, variable in gets.items() if _is_secret(variable)}
    # An encrypted password field is taken to name one of the job's secrets. If it has none, it could name anything.
    if usage.may_use is None or (usage.has_encrypted_fields and not secrets):
        return []
    used = usage.may_use | secrets if usage.has_encrypted_fields else set(usage.may_use)
    pending = list(used)
    while pending:
        if variable := gets.get(pending.pop()):
            pending += expanded.get(variable.key, set()) - used
            used |= expanded.get(variable.key, set())
    return sorted(v.key for name, v in gets.items() if v.export and name not in used and not is_engine_setting(name))


def _compare(
    snapshot: Snapshot,
    usage: Usage,
    offered: _Offered,
    expanded: dict[str, set[str]],
    own: OwnValues,
) -> JobScan:
    schema = snapshot.job(usage.job)
    gets = variables_of_job(snapshot, schema)
    needs = dict.fromkeys(usage.needs)
    for name in sorted(usage.copies) if usage.has_encrypted_fields else ():
        if any(map(_is_secret, offered.get(name, {}).values())):
            needs[name] = None
    found = JobScan(usage.job, usage.file, schema is None, [], [], {}, [])
    missing = {
        name: [] if name in usage.own else list(offered.get(name, ()))
        for name in needs
        if name not in gets and is_name(name)
    }
    used = variables_of_job(snapshot, schema and schema._replace(variables={}))
    for name in needs:
        if (
            schema
            and name in offered
            and name not in usage.own
            and name not in used
            and own.is_placeholder(schema, name)
        ):
            missing[name] = list(offered[name])
    in_use = {use.group for use in (schema.uses if schema else ()) if not use.prefix}
    for name, groups in missing.items():
        groups = [group for group in groups if group in in_use] or groups
        if len(groups) > 1:
            found.ambiguous[name] = groups
        elif groups:
            found.uses.append(offered[name][groups[0]].key)
        else:
            found.variables.append(name)
    found.unused.extend(_unused(gets, usage, expanded))
    return found


def _add(draft: Draft, snapshot: Snapshot, job: JobScan, usage: Usage) -> None:
    if not (job.is_new or job.uses or job.variables):
        return
    if job.is_new:
        check_name("job", job.job)
    with draft.edit(snapshot.layout.path_for(f"schemas/jobs/{job.job}")) as document:
        changes: dict[Keys, str | None] = {}
        if job.uses:
            before = document.data.get("uses") or []
            changes["uses",] = flow([*(before if isinstance(before, list) else [before]), *job.uses])
        schema = snapshot.job(job.job)
        for used in filter(None, map(snapshot.scope().variable, job.uses)):
            if schema and (name := used.exported_name) in schema.variables:
                everywhere = set(snapshot.environment_names.values())
                left = set(schema.variables[name].environments or everywhere)
                changes |= restrict_placeholder(name, left - set(used.environments or everywhere))
        for name in job.variables:
            options: dict[str, Plain] = {"parameter": "true"}
            options |= {"required": "false"} if name in usage.optional else {}
            options |= {"secret": "true"} if may_be_secret(name) else {}
            changes["variables", name] = flow(options)
        document.change(changes or {("variables",): "{}"})
