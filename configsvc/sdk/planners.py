"""Where a runner's plan comes from."""

from typing import Protocol

from configsvc.model.snapshot import Snapshot
from configsvc.resolve.distinct import shared_with_others
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import holding, select


class Planner(Protocol):
    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        """With `name`, it may leave out the groups that this one variable does not need."""

    def checked(self, plan: Plan) -> Plan:
        """The plan, as the run has overridden it, with any problems that only other contexts can show."""


class RevisionPlanner:
    def __init__(self, snapshot: Snapshot, revision: int | None = None) -> None:
        self._snapshot = snapshot
        self._revision = revision

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        selection = holding(self._snapshot, selection, name) if name else selection
        return select(self._snapshot, selection)._replace(revision=self._revision)

    def checked(self, plan: Plan) -> Plan:
        return plan  # A revision was validated as a whole.


class DraftPlanner(RevisionPlanner):
    def checked(self, plan: Plan) -> Plan:
        return plan._replace(problems=(*plan.problems, *shared_with_others(self._snapshot, plan)))
