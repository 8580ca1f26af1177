"""Find how far an environment's rollouts have come, by the store's clock and progress where there is a store."""

from datetime import UTC, datetime

from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.times import time_of
from configsvc.documents.snapshot import Snapshot
from configsvc.model.rollouts import RolloutProgress, StagesBegun
from configsvc.resolve.rollouts import stages_begun


def stages_of(
    stores: Stores,
    snapshot: Snapshot,
    environment: str,
    revision: int | None,
    when: datetime | None = None,
    at: str | None = None,
) -> tuple[StagesBegun, datetime]:
    """Return the stages that have begun, and the time that decided: `when`, or else the present.

    `revision` is None for the files. If `at` names a time in the past, that takes the place of the present.
    """
    present = datetime.now(UTC)
    time = when or time_of(at, present)
    return stages_begun(snapshot.rollouts(environment).values(), time, lambda _: RolloutProgress()), time
