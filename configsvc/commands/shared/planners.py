"""Where a runner's plan comes from."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, strictly
from configsvc.resolve.plan import Plan, Selection

if TYPE_CHECKING:
    from configsvc.documents.snapshot import Snapshot


class Planner(Protocol):
    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        """With `name`, it may leave out the groups that this one variable does not need."""

    def checked(self, plan: Plan) -> Plan:
        """The plan, as the run has overridden it, with any problems that only other contexts can show."""


@runtime_checkable
class Server(Protocol):
    """A planner that also reads some of its last plan's references, in the runner's stead."""

    def serves(self, reference: Reference) -> bool: ...

    def explained(self, problem: Problem) -> Problem:
        """The problem of a reference that it left to the runner, saying so."""

    def fill(self, plan: Plan, references: Collection[Reference], *, leases: bool) -> Plan:
        """The plan with their readings. Without `leases`, those that would create credentials stay unread."""


class RevisionPlanner:
    def __init__(self, snapshot: "Snapshot", revision: int | None = None) -> None:
        self._snapshot = snapshot
        self._revision = revision

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        from configsvc.resolve.select import select, selection_for_variable  # A server's runner reads no documents.

        selection = selection_for_variable(self._snapshot, selection, name) if name else selection
        return select(self._snapshot, selection)._replace(revision=self._revision)

    def checked(self, plan: Plan) -> Plan:
        return plan  # A revision was validated as a whole.


class DraftPlanner(RevisionPlanner):
    def checked(self, plan: Plan) -> Plan:
        from configsvc.resolve.distinct import distinct_problems
        from configsvc.resolve.shared_secrets import shared_secrets_of_plan, without_repeats

        shared = distinct_problems(self._snapshot, plan)
        shared += without_repeats(shared_secrets_of_plan(self._snapshot, plan), shared)
        return plan._replace(problems=tuple(strictly([*plan.problems, *shared])))


class DatabasePlanner:
    """Asks the database which revision is meant each time, and not before a plan is wanted."""

    def __init__(self, revision: Callable[[], int], snapshot: Callable[[int], "Snapshot"]) -> None:
        self._revision = revision
        self._snapshot = snapshot
        self._last: dict[int, RevisionPlanner] = {}

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        revision = self._revision()
        planner = self._last.pop(revision, None) or RevisionPlanner(self._snapshot(revision), revision)
        plan = planner.plan(selection, name)
        self._last = {revision: planner}  # Only now, since a Snapshot remembers the documents that it failed to read.
        return plan

    def checked(self, plan: Plan) -> Plan:
        return plan
