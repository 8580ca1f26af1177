"""Build the plan that a caller may fetch. It holds references, and never a secret."""

from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.select import select, selection_for_variable
from configsvc.store.local.permissions import FETCH, hiding_other_names, require_selection


def plan_for_caller(
    caller: Caller, snapshot: Snapshot, revision: int, selection: Selection, name: str | None = None
) -> Plan:
    """Return a selection's plan. With `name`, it may leave out the groups that this variable does not need."""
    require_selection(caller, FETCH, selection)
    with hiding_other_names(caller):
        plan = select(snapshot, selection_for_variable(snapshot, selection, name) if name else selection)

    def trimmed(entry: Entry) -> Entry:
        """Drop the overridden values from environments outside the scope, and other environments' names."""
        overridden = (
            d
            for d in entry.definitions[:-1]
            if d.origin.environment is None or caller.grant.covers(d.origin.environment)
        )
        return Entry(entry.variable._replace(environments=None), (*overridden, *entry.definitions[-1:]), entry.problem)

    return plan._replace(
        entries={key: trimmed(entry) for key, entry in plan.entries.items()},
        rules=tuple(rule._replace(environments=None) for rule in plan.rules),
        returns=tuple(variable._replace(environments=None) for variable in plan.returns),
        revision=revision,
    )
