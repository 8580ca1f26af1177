"""Find the rollouts that keep runs from getting a value in an ordinary file."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from configsvc.documents.layout import Place, place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, unique

if TYPE_CHECKING:
    from configsvc.documents.rollouts import Rollout

HIDDEN_BY_ROLLOUT = "hidden-by-rollout"


def hidden_by_rollouts(snapshot: Snapshot, edited: Iterable[tuple[str, str]]) -> list[Problem]:
    """Warn of each rollout that wins over one of these entries, now or later. Each is a file and a variable."""
    now, places = datetime.now(UTC), ((place_of(path), key) for path, key in sorted(edited))
    return unique(warning for place, key in places if place for warning in _warnings(snapshot, place, key, now))


def _warnings(snapshot: Snapshot, place: Place, key: str, now: datetime) -> Iterator[Problem]:
    for rollout in snapshot.rollouts(place.environment).values():
        schedule, definition = rollout.schedule, rollout.settings.definitions.get(key)
        if definition and not schedule.has_ended(now) and (start := _hides_from(rollout, place)):
            times = {"from": start if start > now else None, "until": schedule.until}
            when = "".join(f" {word} {time.astimezone(UTC):%Y-%m-%d %H:%M} UTC" for word, time in times.items() if time)
            message = f"The runs that have the rollout {rollout.name} get its value instead{when}."
            hint = "To change what they get, edit the rollout, or finish or cancel it."
            line = definition.origin.line
            yield Problem(HIDDEN_BY_ROLLOUT, message, hint, rollout.file, line, place.environment, key, warning=True)


def _hides_from(rollout: "Rollout", place: Place) -> datetime | None:
    """Return the time of the first stage that reaches a run for which the rollout wins over the place."""
    own = rollout.place
    names = ((own.job, place.job), (own.instance, place.instance), (own.customer, place.customer))
    if own.layer < place.layer or any(mine and other and mine != other for mine, other in names):
        return None
    customer = own.customer or place.customer
    # Any job can run as the child of a stage's job, so only customers rule a stage out.
    stages = (s for s in rollout.schedule.stages if s.jobs or not customer or s.includes(None, customer))
    return next((stage.start for stage in stages), None)
