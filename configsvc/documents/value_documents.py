"""List every document that gives values, whether it is an ordinary file or a rollout.

Code that searches the values of a whole environment uses these, since `Snapshot.places` leaves out rollouts.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.model.definitions import Definition, Reference, references


class PlacedValues(NamedTuple):
    """The values that one document gives to one place."""

    place: Place
    settings: Settings
    rollout: Rollout | None = None


def values_of(snapshot: Snapshot, *environments: str) -> Iterator[PlacedValues]:
    """Yield the values in these environments' own files, fallbacks and rollouts."""
    for environment in environments:
        yield from (PlacedValues(place, snapshot.settings(place)) for place in snapshot.places(environment))
        yield from rollout_values(snapshot, environment)


def rollout_values(snapshot: Snapshot, *environments: str) -> Iterator[PlacedValues]:
    """Yield the values of these environments' rollouts, each at the place where `ctx set` would write it."""
    for rollout in (each for name in environments for each in snapshot.rollouts(name).values()):
        by_place: dict[Place, dict[str, Definition]] = defaultdict(dict)
        for key, definition in rollout.settings.definitions.items():
            by_place[rollout.place_of(key)][key] = definition
        for place, definitions in (by_place or {rollout.place: {}}).items():
            yield PlacedValues(place, rollout.settings._replace(definitions=definitions), rollout)


def references_of(snapshot: Snapshot, environment: str) -> set[Reference]:
    """Return the references that a run in an environment may need, now or during a rollout."""
    layers = [snapshot.defaults(schema) for schema in (*snapshot.groups(), *snapshot.jobs())]
    layers += [snapshot.settings(place) for name in snapshot.lineage(environment)[0] for place in snapshot.places(name)]
    layers += [rollout.settings for rollout in snapshot.rollouts(environment).values()]
    return {found for each in layers for one in each.definitions.values() for found in references(one.source)}


def rollout_views(snapshot: Snapshot, environment: str) -> dict[tuple[str, ...], Snapshot]:
    """Show an environment with each of its rollouts in force, and then with all of them, by their names."""
    rollouts = snapshot.rollouts(environment)
    choices = [*((name,) for name in rollouts), *([tuple(rollouts)] if rollouts else [])]
    return {names: WithRollouts(snapshot, map(rollouts.__getitem__, names)) for names in choices}
