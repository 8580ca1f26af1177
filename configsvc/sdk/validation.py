"""Validate the documents, and with `live` also what they refer to on this machine."""

from collections.abc import Collection

from configsvc.model.problems import Problem, unique
from configsvc.model.progress import Progress, silently
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import applies
from configsvc.resolve import validate as validation
from configsvc.resolve.plan import unread
from configsvc.resolve.variations import Variations
from configsvc.sdk.runs import Run


def validate(
    snapshot: Snapshot, run: Run, environments: Collection[str] = (), live: bool = False, progress: Progress = silently
) -> list[Problem]:
    """Every problem, warnings too. Even `live` never makes Vault create credentials."""
    if not live:
        return validation.validate(snapshot, environments, progress=progress)
    chosen = [snapshot.environment(name) for name in environments or snapshot.environment_names.values()]
    # All at once, so that each path is read once and distinct ones concurrently.
    wanted = {ref for env in chosen for plan in Variations(snapshot, env.name) for ref in unread(plan, plan.entries)}
    readings = run.providers.read(wanted, leases=False)
    problems = validation.validate(snapshot, environments, lambda plan: plan._replace(readings=readings), progress)
    for environment in chosen:
        jobs = [job for job in snapshot.jobs() if applies(job.environments, environment.name)]
        list(run.loaded([*environment.loads, *(load for job in jobs for load in job.loads or ())], problems))
    return unique(problems)
