"""Get the plans that looking at runs needs, each once. A plan that is not available is None, with a warning."""

from collections.abc import Callable

from configsvc.commands.runs.plans import OTHER_FILES, recorded_plan, selection_of, stages_of_run
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.rollouts import When
from configsvc.model.runs import RecordedRun, version_of
from configsvc.resolve.plan import Plan, Selection


def has_all_inputs(run: RecordedRun) -> bool:
    return run.details is not None and not run.details.incomplete


class PlanCache:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._plans: dict[tuple[Selection, int | str | None, When], Plan | Problem] = {}
        self.warnings: list[Problem] = []

    def of_run(self, run: RecordedRun) -> Plan | None:
        """Return a run's plan, and warn of whatever keeps its values from being known."""
        if not has_all_inputs(run):
            which = "Not all" if run.details else "None"
            message = f"{which} of the inputs of {run.id} were recorded, so it may have got other values than these."
            self.warnings.append(Problem("inputs-unknown", message, warning=True))
        found = self._get(run, version_of(run), stages_of_run(run), lambda: recorded_plan(self._stores, run))
        if isinstance(found, Plan):
            return found
        cause = found.message if found.code == OTHER_FILES else f"The values of {run.id} are unknown: {found.message}"
        self.warnings.append(Problem("values-unknown", cause, "Only its inputs are known.", warning=True))
        return None

    def at(self, run: RecordedRun, revision: int | None, when: When = None) -> Plan | None:
        """Return the plan of the run's selection in a revision or, with None, as a run would get it now."""

        def plan() -> Plan:
            at = None if revision is None else str(revision)
            return self._stores.live_planner(at, viewing=True, when=when).plan(selection_of(run))

        found = self._get(run, revision or "current", when, plan)
        return found if isinstance(found, Plan) else None

    def _get(self, run: RecordedRun, version: int | str | None, when: When, plan: Callable[[], Plan]) -> Plan | Problem:
        key = selection_of(run), version, when
        if key not in self._plans:
            try:
                self._plans[key] = plan()
            except Refusal as refusal:
                if refusal.status is Status.UNREACHABLE:
                    raise
                self._plans[key] = refusal.problems[0]
        return self._plans[key]
