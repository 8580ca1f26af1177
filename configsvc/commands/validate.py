"""Validate the documents, and with `live` also what they refer to on this machine."""

from collections.abc import Collection, Iterator, Mapping

from configsvc.commands.shared.fill import Run
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, errors, unique
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import applies
from configsvc.resolve import validate as validation
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Plan, Selection, unread_references
from configsvc.resolve.run_overrides import apply_overrides
from configsvc.resolve.select import select
from configsvc.resolve.variations import Variations


def validate(
    snapshot: Snapshot, run: Run, environments: Collection[str] = (), live: bool = False, progress: Progress = silently
) -> list[Problem]:
    """Every problem, warnings too. Even `live` never makes Vault create credentials."""
    if not live:
        return validation.validate(snapshot, environments, progress=progress)
    chosen = [snapshot.environment(name) for name in environments or snapshot.environment_names.values()]
    # All at once, so that each path is read once and distinct ones concurrently.
    wanted = {
        ref
        for env in chosen
        for plan in Variations(snapshot, env.name)
        for ref in unread_references(plan, plan.entries)
    }
    readings = run.providers.read(wanted, leases=False)
    problems = validation.validate(snapshot, environments, lambda plan: plan._replace(readings=readings), progress)
    for environment in chosen:
        found = [p for plan in _loading(snapshot, environment.name) for p in _in_loaded_files(plan, run, readings)]
        refused = {(problem.file, problem.line) for problem in errors(found)}
        problems += [p for p in found if not (p.warning and (p.file, p.line) in refused)]
    return unique(problems)


def _loading(snapshot: Snapshot, environment: str) -> Iterator[Plan]:
    """The contexts that load files: jobs, and the groups that no job reads the environment's files for."""
    shared = snapshot.environment(environment).loads
    jobs = [job for job in snapshot.jobs() if applies(job.environments, environment)]
    for job in jobs:
        if shared if job.loads is None else job.loads:
            yield select(snapshot, Selection(environment, job.name))
    if shared:
        yield Plan(Selection(environment), {}, (), loads=shared)  # They must be readable even if nothing uses them.
        used = {use.group for job in jobs if job.loads is None for use in job.uses}
        for group in snapshot.groups():
            if group.name not in used and applies(group.environments, environment):
                yield select(snapshot, Selection(environment, groups=(group.name,)))


def _in_loaded_files(plan: Plan, run: Run, readings: Mapping[Reference, Reading | Problem]) -> list[Problem]:
    """The problems of reading them, and the errors that the context has only with their values."""
    plan, problems = plan._replace(readings=readings), list[Problem]()
    with_values = errors(evaluate(apply_overrides(plan, run.loaded_for(plan, problems)), Stage.VALIDATION).problems)
    without = set(evaluate(plan, Stage.VALIDATION).problems) if with_values else set()
    return problems + [problem for problem in with_values if problem not in without]
