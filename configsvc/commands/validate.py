"""Validate the documents for `ctx validate`. With `live`, also read what they refer to on this machine."""

from collections.abc import Collection, Iterator, Mapping

from configsvc.commands.shared.fill import Run
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reading, Reference, references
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
    """Return every error and warning. Vault is never asked to create credentials, even with `live`."""
    if not live:
        return validation.validate(snapshot, environments, progress=progress)
    chosen = [snapshot.environment(name) for name in environments or snapshot.environment_names.values()]
    # All at once, so that each path is read once and distinct ones concurrently.
    wanted = {reference for environment in chosen for reference in _references(Variations(snapshot, environment.name))}
    # What a rollout referred to may be gone once it has ended.
    rollouts = (each for environment in chosen for each in snapshot.rollouts(environment.name).values())
    for rollout in (each for each in rollouts if not each.schedule.has_ended(run.now)):
        wanted.update(*(references(definition.source) for definition in rollout.settings.definitions.values()))
    readings = run.providers.read(wanted, leases=False)
    problems = validation.validate(snapshot, environments, lambda plan: plan._replace(readings=readings), progress)
    for environment in chosen:
        found = [
            p
            for plan in _plans_with_loads(snapshot, environment.name)
            for p in _loaded_file_problems(plan, run, readings)
        ]
        refused = {(problem.file, problem.line) for problem in errors(found)}
        problems += [p for p in found if not (p.warning and (p.file, p.line) in refused)]
    return unique(problems)


def _references(variations: Variations) -> Iterator[Reference]:
    """Yield the references of every context. The members of a cohort differ only in those of their own plans."""
    for own, cohorts in variations:
        for plan in [own, *(variations.paired(own, cohort[0]) for cohort in cohorts)]:
            yield from unread_references(plan, plan.entries)


def _plans_with_loads(snapshot: Snapshot, environment: str) -> Iterator[Plan]:
    """Yield the plans that load files: those of jobs, and of groups that no job with the environment's loads uses."""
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


def _loaded_file_problems(plan: Plan, run: Run, readings: Mapping[Reference, Reading | Problem]) -> list[Problem]:
    """Return the problems of reading a plan's files, and the errors that their values cause."""
    plan, problems = plan._replace(readings=readings), list[Problem]()
    with_values = errors(evaluate(apply_overrides(plan, run.load_files(plan, problems)), Stage.VALIDATION).problems)
    without = set(evaluate(plan, Stage.VALIDATION).problems) if with_values else set()
    return problems + [problem for problem in with_values if problem not in without]
