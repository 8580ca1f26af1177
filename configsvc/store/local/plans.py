"""The plan that a caller may have. It holds references and never a secret."""

from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.select import select, selection_for_variable
from configsvc.store.local.permissions import FETCH, discreetly, require_selection


def plan_for_caller(
    caller: Caller, snapshot: Snapshot, revision: int, selection: Selection, name: str | None = None
) -> Plan:
    """With `name`, it may leave out the groups that this one variable does not need."""
    require_selection(caller, FETCH, selection)
    with discreetly(caller):
        plan = select(snapshot, selection_for_variable(snapshot, selection, name) if name else selection)

    def trimmed(entry: Entry) -> Entry:
        """Without the values that lost in an environment outside the scope, or the names of other environments."""
        losers = (
            d
            for d in entry.definitions[:-1]
            if d.origin.environment is None or caller.grant.covers(d.origin.environment)
        )
        return Entry(entry.variable._replace(environments=None), (*losers, *entry.definitions[-1:]), entry.problem)

    return plan._replace(
        entries={key: trimmed(entry) for key, entry in plan.entries.items()},
        rules=tuple(rule._replace(environments=None) for rule in plan.rules),
        returns=tuple(variable._replace(environments=None) for variable in plan.returns),
        revision=revision,
    )
