"""Delete a rollout's document, for `ctx rollout cancel`."""

from typing import NamedTuple

from configsvc.commands.rollout.status import RolloutStatus, rollout_named, statuses
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.stores import Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.draft import drafting


class Cancelled(NamedTuple):
    saved: Saved
    versions: list[RolloutStatus]
    """Where the rollout stood, in the store and in the files. It is empty if the store did not answer."""


def cancel_rollout(stores: Stores, environment: str, name: str) -> Cancelled:
    """Delete a rollout. This works without the store too, which is needed only to say who goes back."""
    with drafting(stores.files()) as draft:
        before = Snapshot(draft.before)
        draft.delete(rollout_named(before, environment, name).file)
        saved = save(draft)
    try:
        return Cancelled(saved, [each for each in statuses(stores, before, environment) if each.rollout.name == name])
    except Refusal as refusal:
        message = f"The store could not say who has the rollout. {refusal.problems[0].message}"
        saved.warnings.append(Problem("no-progress", message, refusal.problems[0].hint, warning=True))
        return Cancelled(saved, [])
