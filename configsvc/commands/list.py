"""List the environments, groups, jobs or customers of a configuration, for `ctx list` and shell completion."""

from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data
from configsvc.model.problems import refuse_errors
from configsvc.model.variables import applies

LISTABLE = ("environments", "groups", "jobs", "customers")


def names(snapshot: Snapshot, kind: str, job: str | None = None) -> list[str]:
    """Return the names of one kind, for shell completion. Only `variables` parses the schemas."""
    environments = list(snapshot.environment_names.values())
    if kind == "variables":
        own = schema.variables if (schema := snapshot.job(job or "")) else {}
        return [*own, *(variable.key for group in snapshot.groups() for variable in group.variables.values())]
    if kind == "customers":
        return sorted({name for environment in environments for name in snapshot.customers(environment)})
    if kind == "rollouts":
        return sorted({name for environment in environments for name in snapshot.rollouts(environment)})
    if kind == "instances":
        return sorted({name for environment in environments if job for name in snapshot.instances(environment, job)})
    return {"environments": environments, "groups": [*snapshot.group_names], "jobs": [*snapshot.job_names]}[kind]


def list_records(snapshot: Snapshot, kind: str, environment: str | None = None) -> list[dict[str, Data]]:
    """Return one record for each environment, group, job or customer, sorted by name."""
    chosen = [snapshot.environment(environment).name] if environment else list(snapshot.environment_names.values())
    if kind == "environments":
        environments = [snapshot.environment(name) for name in chosen]
        refuse_errors(problem for found in environments for problem in found.problems)
        return [{"name": e.name, "extends": e.extends, "description": e.description} for e in environments]
    if kind == "customers":
        customers: dict[str, list[Data]] = {}
        for name in chosen:
            for customer in snapshot.customers(name):
                customers.setdefault(customer, []).append(name)
        return [{"name": name, "environments": customers[name]} for name in sorted(customers)]
    schemas = snapshot.jobs() if kind == "jobs" else snapshot.groups()
    refuse_errors(problem for schema in schemas if not schema.readable for problem in schema.problems)
    records: list[dict[str, Data]] = []
    for schema in schemas:
        if not environment or applies(schema.environments, chosen[0]):
            uses: list[Data] = list(dict.fromkeys(use.group for use in schema.uses))
            detail: dict[str, Data] = {"uses": uses} if schema.is_job else {"variables": len(schema.variables)}
            records.append({"name": schema.name, **detail, "description": schema.description})
    return records
