"""Delete the rollouts that have ended, which no run gets any more."""

from collections.abc import Iterator
from datetime import datetime

from configsvc.documents.snapshot import Snapshot
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.workspace.draft import Draft


def ended_rollouts(snapshot: Snapshot, now: datetime) -> Iterator[str]:
    """Yield the file of each rollout whose `until` has passed."""
    for environment in snapshot.environment_names.values():
        yield from (each.file for each in snapshot.rollouts(environment).values() if each.schedule.has_ended(now))


def delete_ended_rollouts(draft: Draft, now: datetime) -> list[Finding]:
    files = list(ended_rollouts(Snapshot(draft.after), now))
    draft.delete(*files)
    return [Finding(Kind.ENDED_ROLLOUT, file, "It has ended, and the old values are back.") for file in files]
