"""Validate the documents, and with `live` also what they refer to on this machine."""

from collections.abc import Collection

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, unique
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import applies
from configsvc.resolve import validate as validation
from configsvc.resolve.plan import Plan, unread
from configsvc.sdk.runs import Run


def validate(snapshot: Snapshot, run: Run, environments: Collection[str] = (), live: bool = False) -> list[Problem]:
    """Every problem, warnings too. Even `live` never makes Vault create credentials."""
    if not live:
        return validation.validate(snapshot, run.now, environments)
    wanted: dict[Reference, None] = {}

    def note(plan: Plan) -> Plan:
        wanted.update(dict.fromkeys(unread(plan, plan.entries)))
        return plan

    # Two passes, so that all references are read at once and each path only once.
    validation.validate(snapshot, run.now, environments, note)
    readings: dict[Reference, Reading | Problem] = run.providers.read(wanted, leases=False)
    problems = validation.validate(snapshot, run.now, environments, lambda plan: plan._replace(readings=readings))
    for environment in map(snapshot.environment, environments or snapshot.environment_names.values()):
        jobs = [job for job in snapshot.jobs() if applies(job.environments, environment.name)]
        list(run.loaded([*environment.loads, *(load for job in jobs for load in job.loads or ())], problems))
    return unique(problems)
