"""The part of a project that a rollback restores."""

from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot


class RollbackScope(NamedTuple):
    """Each name narrows the rollback. Without any, it restores everything."""

    environment: str | None = None
    group: str | None = None
    job: str | None = None
    customer: str | None = None

    @property
    def has_owner(self) -> bool:
        """Return whether it is for one job or customer."""
        return bool(self.job or self.customer)

    @property
    def label(self) -> str:
        owners = [f"{kind} {name}" for kind, name in (("job", self.job), ("customer", self.customer)) if name]
        what = " for ".join(filter(None, (self.group, " and ".join(owners))))
        return " in ".join(filter(None, (what, self.environment)))

    def owns(self, place: Place) -> bool:
        """Return whether a file gives values to no other job or customer."""
        return self.job in (None, place.job) and self.customer in (None, place.customer)

    def environments(self, now: Snapshot, then: Snapshot) -> list[str]:
        """Return the environment, or else all that exist in both revisions."""
        if self.environment:
            return [self.environment]
        return [name for name in now.environment_names.values() if name in then.environment_names.values()]


def is_in_environment(path: str, environment: str) -> bool:
    return path.startswith(f"environments/{environment}/") or path.rpartition(".")[0] == f"environments/{environment}"


def exists(side: Snapshot, place: Place) -> bool:
    """Return whether a place's environment, job, instance and customer exist. It need not have a file."""
    environment, _, job, instance, customer = place
    if environment not in side.environment_names.values():
        return False
    return (
        (job is None or job in side.job_names)
        and (instance is None or instance in side.instances(environment, job or ""))
        and (customer is None or customer in side.customers(environment))
    )
