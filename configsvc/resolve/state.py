"""Apply a job's stored state to its plan.

A plan from the documents has only each state variable's starting value, so it can be cached. The state is looked up
for each use, and a run's evaluation refuses a state variable that was neither looked up nor given.
"""

from collections.abc import Iterable

from configsvc.model.data import as_json
from configsvc.model.definitions import Definition, Layer, Origin, Reading
from configsvc.model.state import StateOwner, StateValue
from configsvc.resolve.plan import Entry, Plan, Selection, restrict_plan


def owner_of(selection: Selection) -> StateOwner:
    """Return whose state a selection of a job has."""
    return StateOwner(selection.environment, selection.job or "", selection.instance, selection.customer)


def with_state(plan: Plan, stored: Iterable[StateValue]) -> Plan:
    """Return the plan with all its state looked up. `stored` has the newest row of each variable that has one.

    A variable without a row, or whose row is a reset, keeps its starting value. A value given to the run still wins.
    """
    rows = {row.name: row for row in stored}
    entries, versions = dict(plan.entries), dict(plan.state_versions)
    for key, entry in plan.entries.items():
        if entry.variable.state and key not in versions:
            row = rows.get(entry.variable.name)
            versions[key] = row.version if row else 0
            if row and not row.is_reset:
                entries[key] = _with_stored_value(entry, row)
    return restrict_plan(plan._replace(entries=entries, state_versions=versions), plan.selected)


def _with_stored_value(entry: Entry, row: StateValue) -> Entry:
    is_json_text = entry.variable.type == "json" and isinstance(row.value, str)  # Text would be parsed as JSON.
    stored = Definition(Reading(as_json(row.value) if is_json_text else row.value, row.version), Origin(Layer.STATE))
    written = [definition for definition in entry.definitions if definition.origin.layer < Layer.STATE]
    given = [definition for definition in entry.definitions if definition.origin.layer > Layer.STATE]
    return entry._replace(definitions=(*written, stored, *given))
