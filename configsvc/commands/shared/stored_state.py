"""Read a job's state for a plan: from the enclosing run of the same job, or else from the store.

Nothing here is cached. A store that cannot be asked is a refusal, never a reason to use the starting value.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal
from configsvc.model.state import StateOwner, StateValue
from configsvc.resolve.plan import Plan
from configsvc.resolve.plan_json import data_from_json, data_to_json
from configsvc.resolve.state import owner_of

if TYPE_CHECKING:
    from configsvc.runner.tree.record import RunRecord


def read_state(stores: Stores, plan: Plan, parent: "RunRecord | None") -> Sequence[StateValue]:
    """Return the newest row of each of the job's state variables that has one."""
    owner = owner_of(plan.selection)
    if parent and (seen := _seen_by_enclosing_run(parent, owner)) is not None:
        return seen
    needed = [entry.variable for key, entry in plan.entries.items() if plan.lacks_state(key)]
    try:
        stores.require_database_support()  # Even without a store yet, since a run would have to create it.
        stores.refuse_missing_store()  # A mistyped path or a missing disk must not start the job from the beginning.
        rows = [] if stores.is_absent else stores.store.state.read(owner, plan.revision)
    except Refusal as refusal:
        names = ", ".join(variable.exported_name for variable in needed)
        message = f"The state of the job {owner.job} cannot be read, and is never taken from a cache: {names}."
        hint = "To go on without the store, give it with --set. It then does not move."
        raise Refusal(*refusal.problems, Problem("state-not-read", message, hint, status=refusal.status)) from None
    unsaved = [variable for variable in needed if all(row.name != variable.name for row in rows)]
    if unsaved and stores.is_named:
        from configsvc.commands.shared.embedded_state import refuse_embedded_state

        refuse_embedded_state(stores, owner, unsaved)
    if plan.revision is None and not stores.is_absent:
        from configsvc.commands.shared.state_renames import refuse_misplaced_state

        refuse_misplaced_state(stores, owner, sorted(variable.name for variable in unsaved))
    return rows


def _seen_by_enclosing_run(parent: "RunRecord", owner: StateOwner) -> list[StateValue] | None:
    from configsvc.runner.tree.record import load

    for folder in parent.lineage:
        run = parent if folder == parent.folder else load(folder)
        if run.state is not None and (run.job, run.instance, run.customer) == owner[1:]:
            return [
                StateValue(owner, name, version, data_from_json(value), is_reset, datetime.fromisoformat(time), *rest)
                for name, version, value, is_reset, time, *rest in run.state
            ]
    return None


def state_to_json(rows: Sequence[StateValue]) -> list[Any]:
    """Convert the rows that a run starts with, for the record that commands inside it read."""
    return [[r.name, r.version, data_to_json(r.value), r.is_reset, r.time.isoformat(), r.actor, r.run] for r in rows]
