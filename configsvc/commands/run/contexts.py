"""Resolve the contexts of one `ctx run`, all from one version of the configuration."""

from collections.abc import Callable, Sequence
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.model.definitions import Assignment, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.values import Context, Value
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.parent_values import (
    Passed,
    accepted_values,
    not_taken_warnings,
)
from configsvc.resolve.plan import Plan, Selection, unread_references
from configsvc.resolve.run_overrides import apply_overrides

if TYPE_CHECKING:
    from configsvc.commands.like.replay import Replay
    from configsvc.model.runs import RecordedRun
    from configsvc.model.state import StateValue


class Resolved(NamedTuple):
    plan: Plan
    values: dict[str, Value]
    """All values by key, including those that are not exported."""
    context: Context
    state: Sequence["StateValue"] | None
    """The rows of state that were looked up, or None if it needed none."""


class _Prepared:
    def __init__(self, planner: Planner, plan: Plan, run: Run) -> None:
        self.planner = planner
        problems = list(plan.problems)
        self.loaded = [] if run.replay else run.load_files(plan, problems)
        self.plan = plan._replace(problems=tuple(problems))
        self.readings: dict[Reference, Reading | Problem] = {}
        self.requested: set[Reference] = set()
        self.is_checked = False
        self.state: Sequence[StateValue] | None = None


class ContextCache:
    """The contexts of one `ctx run`. Each selection is planned once, and its references and files are read once."""

    def __init__(self, planner: Callable[[Plan | None], Planner], run: Run, qualify: bool) -> None:
        """`planner` returns a planner for a plan's revision and stages, or for the requested version if given None."""
        self._planner = planner
        self._run = run
        self._qualify = qualify
        self._prepared: dict[Selection, _Prepared] = {}
        self._lock = RLock()
        self.first: Plan | None = None
        """The first plan. All later plans use its revision and its stages."""
        self.first_evaluated: tuple[Plan, dict[str, Value]] | None = None
        """The first plan that was evaluated, with its values. It shows the inputs of a run that is refused."""

    @property
    def replay(self) -> "Replay | None":
        return self._run.replay

    def plan(self, selection: Selection) -> Plan:
        with self._lock:
            if selection not in self._prepared:
                planner = self._planner(self.first)
                plan = planner.plan(selection)
                self.first = self.first or plan
                self._prepared[selection] = _Prepared(planner, plan, self._run)
            return self._prepared[selection].plan

    def resolve(
        self,
        selection: Selection,
        passed: Sequence[Passed],
        inherit: str,
        given: Sequence[Assignment],
        *,
        leases: bool,
        like: "RecordedRun | None" = None,
    ) -> Resolved:
        """Resolve a context, or raise Refusal.

        Without `leases` it is a dry run: values that need new credentials stay unknown, and state may be from an
        earlier call. With `leases`, state is read again. `like` is the run that this context repeats.
        """
        with self._lock:
            plan, prepared = self.plan(selection), self._prepared[selection]
            plan = plan._replace(
                readings=prepared.readings, problems=(*plan.problems, *not_taken_warnings(passed, plan))
            )
            plan = self._run.replay.for_start(plan, like) if self._run.replay else plan
            plan = apply_overrides(
                plan, [*prepared.loaded, *accepted_values(passed, plan, inherit), *given], self._run.holds_secret
            )
            if not prepared.is_checked:
                plan, prepared.is_checked = prepared.planner.checked(plan), True
            state = None
            if plan.needs_state and self._run.read_state:
                from configsvc.resolve.state import with_state

                state = self._run.read_state(plan) if leases or prepared.state is None else prepared.state
                plan, prepared.state = with_state(plan, state), state
            if wanted := [r for r in unread_references(plan, plan.entries) if leases or r not in prepared.requested]:
                server = prepared.planner if isinstance(prepared.planner, Server) else None
                plan = self._run.fill(plan, list(plan.entries), leases=leases, server=server)
                # Only what was read is shared, since another start may repeat another run.
                prepared.readings |= {r: plan.readings[r] for r in wanted if r in plan.readings}
                prepared.requested.update(wanted)
        evaluation = evaluate(plan, Stage.RUN, self._run.now)
        self.first_evaluated = self.first_evaluated or (plan, evaluation.values)
        return Resolved(plan, evaluation.values, context_of(plan, evaluation, self._qualify), state)
