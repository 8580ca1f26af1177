"""The contexts of one `ctx run`. Each selection is planned once, and its references and loaded files are read once."""

from collections.abc import Callable, Sequence
from threading import RLock
from typing import NamedTuple

from configsvc.model.definitions import Assignment, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.values import Context, Value
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.overrides import overridden
from configsvc.resolve.passing import Passed, missed, taken
from configsvc.resolve.plan import Plan, Selection, unread
from configsvc.sdk.planners import Planner, Server
from configsvc.sdk.runs import Run


class Resolved(NamedTuple):
    plan: Plan
    values: dict[str, Value]
    """By key, the unexported ones too."""
    context: Context


class _Prepared:
    def __init__(self, planner: Planner, plan: Plan, run: Run) -> None:
        self.planner = planner
        problems = list(plan.problems)
        self.loaded = run.loaded_for(plan, problems)
        self.plan = plan._replace(problems=tuple(problems))
        self.readings: dict[Reference, Reading | Problem] = {}
        self.asked: set[Reference] = set()
        self.is_checked = False


class Contexts:
    def __init__(self, planner: Callable[[int | None], Planner], run: Run, qualify: bool) -> None:
        """`planner` gives one for a revision, or for None, the one that was asked for."""
        self._planner = planner
        self._run = run
        self._qualify = qualify
        self._prepared: dict[Selection, _Prepared] = {}
        self._lock = RLock()
        self.first: Plan | None = None
        """Its revision holds for all."""

    def plan(self, selection: Selection) -> Plan:
        with self._lock:
            if selection not in self._prepared:
                planner = self._planner(self.first.revision if self.first else None)
                plan = planner.plan(selection)
                self.first = self.first or plan
                self._prepared[selection] = _Prepared(planner, plan, self._run)
            return self._prepared[selection].plan

    def resolve(
        self, selection: Selection, passed: Sequence[Passed], inherit: str, given: Sequence[Assignment], *, leases: bool
    ) -> Resolved:
        """Raises Refusal. Without `leases`, what would create credentials is left unknown."""
        with self._lock:
            plan, prepared = self.plan(selection), self._prepared[selection]
            plan = plan._replace(readings=prepared.readings, problems=(*plan.problems, *missed(passed, plan)))
            plan = overridden(plan, [*prepared.loaded, *taken(passed, plan, inherit), *given], self._run.holds_secret)
            if not prepared.is_checked:
                plan, prepared.is_checked = prepared.planner.checked(plan), True
            if wanted := [r for r in unread(plan, plan.entries) if leases or r not in prepared.asked]:
                server = prepared.planner if isinstance(prepared.planner, Server) else None
                plan = self._run.fill(plan, list(plan.entries), leases=leases, server=server)
                prepared.readings = dict(plan.readings)
                prepared.asked.update(wanted)
        evaluation = evaluate(plan, Stage.RUN, self._run.now)
        return Resolved(plan, evaluation.values, context_of(plan, evaluation, self._qualify))
