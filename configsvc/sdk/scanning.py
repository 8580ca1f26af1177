"""Hold what jobs really use against their schemas, and add what is missing.

No value is ever invented: what no group has becomes a parameter, which a run must be given.
"""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.loading import is_name
from configsvc.importers.engine_flows import is_setting
from configsvc.importers.scan import scan_source
from configsvc.importers.scan_usage import Usage
from configsvc.importers.secret_guess import looks_secret
from configsvc.model.layout import check_name
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.progress import Progress, silently
from configsvc.model.schemas import Schema
from configsvc.model.snapshot import Snapshot
from configsvc.model.spans import Keys
from configsvc.model.variables import Variable
from configsvc.model.yaml_text import Plain, flow
from configsvc.sdk.edits import Saved, save
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace


class JobScan(NamedTuple):
    job: str
    file: str
    is_new: bool
    uses: list[str]
    """The keys of groups' variables that it needs and does not get."""
    variables: list[str]
    """What it needs, and no group can give."""
    ambiguous: dict[str, list[str]]
    """By name, the groups that could each give it. A person must choose."""
    unused: list[str]
    """The keys that it gets and never mentions."""


class Scan(NamedTuple):
    jobs: list[JobScan]
    unused: list[str]
    """The keys of groups' variables that no job of the workspace gets, nor would after adding."""
    saved: Saved


def scan(workspace: Workspace, path: Path, add: bool = False, progress: Progress = silently) -> Scan:
    usages = scan_source(path, progress)
    if not usages:
        hint = "Give a Talend project or .item file, or .kjb, .ktr, .hwf or .hpl files."
        raise Refusal(Problem("nothing-read", "It holds no job.", hint, str(path)))
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        refuse_errors(problem for schema in snapshot.groups() + snapshot.jobs() for problem in schema.problems)
        offers = defaultdict(list)
        for variable in (v for group in snapshot.groups() for v in group.variables.values() if v.export):
            offers[variable.name].append(variable.group)
        jobs = [_compare(snapshot, usage, offers) for usage in usages]
        for usage, job in zip(usages, jobs, strict=True) if add else ():
            _add(draft, snapshot, job, usage)
        saved = save(draft) if draft.changed else Saved([], [])
    taken = {key for job in jobs for key in job.uses}
    taken |= {f"{group}.{name}" for job in jobs for name, groups in job.ambiguous.items() for group in groups}
    taken |= {variable.key for schema in snapshot.jobs() for variable in _gets(snapshot, schema).values()}
    keys = (f"{group}.{name}" for name, groups in offers.items() for group in groups if not is_setting(name))
    return Scan(jobs, sorted(key for key in keys if key not in taken), saved)


def _gets(snapshot: Snapshot, job: Schema | None) -> dict[str, Variable]:
    """By the name that the job knows, in any environment."""
    named = dict(job.variables) if job else {}
    for use in job.uses if job else ():
        variables = group.variables if (group := snapshot.group(use.group)) else {}
        named |= {use.prefix + name: variables[name] for name in use.names or variables if variables[name].export}
    return named


def _compare(snapshot: Snapshot, usage: Usage, offers: dict[str, list[str]]) -> JobScan:
    schema = snapshot.job(usage.job)
    gets = _gets(snapshot, schema)
    found = JobScan(usage.job, usage.file, schema is None, [], [], {}, [])
    missing = {
        name: [] if name in usage.own else offers.get(name, [])
        for name in usage.needs
        if name not in gets and is_name(name)
    }
    in_use = {use.group for use in (schema.uses if schema else ()) if not use.prefix}
    for name, groups in missing.items():
        groups = [group for group in groups if group in in_use] or groups
        if len(groups) > 1:
            found.ambiguous[name] = groups
        elif groups:
            found.uses.append(f"{groups[0]}.{name}")
        else:
            found.variables.append(name)
    if usage.may_use is not None:
        idle = (v for name, v in gets.items() if v.export and name not in usage.may_use and not is_setting(name))
        found.unused.extend(sorted(variable.key for variable in idle))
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
        for name in job.variables:
            options: dict[str, Plain] = {"parameter": "true"}
            options |= {"required": "false"} if name in usage.optional else {}
            options |= {"secret": "true"} if looks_secret(name, "") else {}
            changes["variables", name] = flow(options)
        document.change(changes or {("variables",): "{}"})
