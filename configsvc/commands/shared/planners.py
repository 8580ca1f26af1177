"""Planners give a runner its plan, from the files, a database or a server."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

from configsvc.model.definitions import Reference, references
from configsvc.model.problems import Problem, as_draft_errors
from configsvc.resolve.plan import Plan, Selection

if TYPE_CHECKING:
    from configsvc.documents.snapshot import Snapshot
    from configsvc.model.rollouts import StagesBegun

FindStages: TypeAlias = Callable[["Snapshot", str, int | None], tuple["StagesBegun", datetime | None]]
"""Given a snapshot, an environment and the revision, returns the stages to plan with and the time that decided them."""


class Planner(Protocol):
    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        """Return the plan of a selection. With `name`, groups that this variable does not need may be omitted."""

    def checked(self, plan: Plan) -> Plan:
        """Add the problems that show only when the overridden plan is compared with other contexts."""


@runtime_checkable
class Server(Protocol):
    """A planner that also reads some references of its last plan on the runner's behalf."""

    def serves(self, reference: Reference) -> bool: ...

    def explained(self, reference: Reference, problem: Problem) -> Problem:
        """Add to a reference's problem that the server left this reference for the runner to read."""

    def fill(self, plan: Plan, references: Collection[Reference], *, leases: bool) -> Plan:
        """Return the plan with these references read. Without `leases`, skip those that create credentials."""


def _stages_without_store(snapshot: "Snapshot", environment: str, _: int | None) -> tuple["StagesBegun", datetime]:
    from configsvc.model.rollouts import RolloutProgress
    from configsvc.resolve.rollouts import stages_begun

    now = datetime.now(UTC)
    return stages_begun(snapshot.rollouts(environment).values(), now, lambda _: RolloutProgress()), now


class RevisionPlanner:
    def __init__(
        self, snapshot: "Snapshot", revision: int | None = None, stages: FindStages = _stages_without_store
    ) -> None:
        self._stages = stages
        self._snapshot = snapshot
        self._revision = revision

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        from configsvc.resolve.select import select, selection_for_variable  # Not loaded when fetching from a server.

        selection = selection_for_variable(self._snapshot, selection, name) if name else selection
        if not self._snapshot.rollouts(selection.environment):
            return select(self._snapshot, selection)._replace(revision=self._revision)
        from configsvc.resolve.rollouts import select_with_rollouts

        begun, time = self._stages(self._snapshot, selection.environment, self._revision)
        return select_with_rollouts(self._snapshot, selection, begun)._replace(revision=self._revision, time=time)

    def checked(self, plan: Plan) -> Plan:
        return plan  # A revision was validated as a whole.


class DraftPlanner(RevisionPlanner):
    def checked(self, plan: Plan) -> Plan:
        if plan.stages and len(plan.stages.counts) > 1:
            from configsvc.resolve.rollout_checks import overlaps_in

            plan = plan._replace(problems=(*plan.problems, *overlaps_in(self._snapshot, plan, plan.stages)))
        if not any(entry.variable.distinct or references(entry.source) for entry in plan.entries.values()):
            return plan._replace(problems=tuple(as_draft_errors(plan.problems)))
        from configsvc.resolve.distinct import distinct_problems
        from configsvc.resolve.shared_secrets import shared_secrets_of_plan, without_repeats

        shared = distinct_problems(self._snapshot, plan)
        shared += without_repeats(shared_secrets_of_plan(self._snapshot, plan), shared)
        return plan._replace(problems=tuple(as_draft_errors([*plan.problems, *shared])))


class DatabasePlanner:
    """Looks up the revision in the database for each plan, and does not connect before the first one."""

    def __init__(
        self,
        revision: Callable[[], int],
        snapshot: Callable[[int], "Snapshot"],
        stages: FindStages = _stages_without_store,
    ) -> None:
        self._stages = stages
        self._revision = revision
        self._snapshot = snapshot
        self._last: dict[int, RevisionPlanner] = {}

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        revision = self._revision()
        if revision not in self._last:
            self._last = {revision: RevisionPlanner(self._snapshot(revision), revision, self._stages)}
        return self._last[revision].plan(selection, name)

    def checked(self, plan: Plan) -> Plan:
        return plan
