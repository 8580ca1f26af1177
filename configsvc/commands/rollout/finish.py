"""Fold a rollout that has reached everyone into the ordinary files, for `ctx rollout finish`."""

from collections.abc import Iterator
from typing import NamedTuple

from configsvc.commands.rollout.status import RolloutStatus, rollout_named, status_in_files
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.stores import Stores
from configsvc.documents.layout import Place
from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for
from configsvc.review.folded_rollouts import folded
from configsvc.workspace.draft import drafting


class Finished(NamedTuple):
    saved: Saved
    rollout: Rollout
    inheriting: list[str]
    """The child environments whose values change, since they inherit from the ordinary files."""


def finish_rollout(stores: Stores, environment: str, name: str) -> Finished:
    """Move a rollout's values to the ordinary files, or raise Refusal if a run of its environment could tell."""
    with drafting(stores.files()) as draft:
        before = Snapshot(draft.before)
        rollout = rollout_named(before, environment, name)
        places = dict.fromkeys(map(rollout.place_of, rollout.settings.definitions))
        refuse_errors([*rollout.settings.all_problems, *(p for at in places for p in before.settings(at).problems)])
        _refuse_unfinished(status_in_files(stores, before, rollout))
        changes = folded(before, [rollout])
        after, in_force = before.edited(changes), WithRollouts(before, [rollout])
        # A context follows from the definitions of each place, and no other place's file has changed.
        refuse_errors(problem for place in places for problem in _differences(in_force, after, place))
        for path, content in changes.items():
            draft.delete(path) if content is None else draft.write(path, content)
        return Finished(save(draft), rollout, list(_inheriting(before, after, rollout)))


def _refuse_unfinished(status: RolloutStatus) -> None:
    rollout = status.rollout
    if status.reaches_everyone:
        return
    if status.has_ended:
        message = "has ended, so finishing it would bring its values back"
        hint = "To keep them, use `ctx set`. `ctx tidy --apply` deletes the rollout."
    elif not status.is_served:
        message = "is not published as it is in this file, so no run has it"
        hint = "Run `ctx push` or `ctx pull` first. `ctx rollout list` shows both versions."
    elif not rollout.schedule.includes(len(rollout.schedule.stages), None, rollout.place.customer):
        message, hint = "has no stage for everyone", "Add a last stage without jobs or customers."
    else:
        message, hint = "has not reached everyone yet", "`ctx rollout list` says what it waits for."
    raise Refusal(Problem("rollout-unfinished", f"The rollout {rollout.name} {message}.", hint, rollout.file))


def _differences(in_force: Snapshot, after: Snapshot, place: Place) -> Iterator[Problem]:
    old, new = ({key: d.meaning for key, d in side.settings(place).definitions.items()} for side in (in_force, after))
    message, hint = "Finishing the rollout would change this value.", "Use `ctx set` and `ctx rollout cancel` instead."
    for key in sorted({*old, *new}):
        if old.get(key) != new.get(key):
            yield Problem("not-equivalent", message, hint, after.layout.path(place.stem), variable=key)


def _inheriting(before: Snapshot, after: Snapshot, rollout: Rollout) -> Iterator[str]:
    environment, _, job, instance, customer = rollout.place
    keys = list(rollout.settings.definitions)
    for name in sorted(after.environment_names.values()):
        if environment in after.lineage(name)[0][:-1]:
            old, new = (plan_for(side, Selection(name, job, instance, customer), keys) for side in (before, after))
            if any(key in new.entries and old.entries[key].source != new.entries[key].source for key in keys):
                yield name
