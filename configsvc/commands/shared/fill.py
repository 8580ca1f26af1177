"""Complete a plan on the runner: apply loaded files, `--set` and state, read the remaining references, and evaluate."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from configsvc.commands.shared.planners import Server
from configsvc.documents.schemas import Load
from configsvc.formats import registry as formats
from configsvc.formats.loading import VALUE_LOST
from configsvc.model.data import Data
from configsvc.model.definitions import Assignment, Layer, Origin, Reading, Reference
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.providers.registry import Providers
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.parent_values import GIVEN, Passed, accepted_values, not_taken_warnings, offered_values
from configsvc.resolve.plan import Plan, unread_references
from configsvc.resolve.run_overrides import apply_overrides

if TYPE_CHECKING:
    from configsvc.commands.like.replay import Replay
    from configsvc.model.state import StateValue


class Run:
    """The runner's own inputs to a plan: its providers, its overrides, its job's state and its start time."""

    def __init__(
        self,
        providers: Providers,
        now: datetime,
        sets: Iterable[tuple[str, Data]] = (),
        loads: Iterable[Path] = (),
        passed: Iterable[Passed] = (),
        inherit: str = GIVEN,
        holds_secret: Callable[[Data], bool] | None = None,
        read_state: Callable[[Plan], Sequence["StateValue"]] | None = None,
    ) -> None:
        self.providers = providers
        self.now = now.astimezone(UTC).replace(microsecond=0)
        self.sets = [Assignment(name, Reading(data), Origin(Layer.SET)) for name, data in sets]
        self._loads = [Load(str(path.absolute())) for path in loads]
        self._passed = offered_values(passed, inherit)
        self._inherit = inherit
        self.holds_secret = holds_secret
        """Checks whether a value contains a secret of the enclosing job tree."""
        self.read_state = read_state
        """Without it, a context that needs state is refused."""
        self.replay: Replay | None = None
        """In a job tree that repeats another, it supplies the recorded inputs and reads the loaded files."""

    @property
    def loads_files(self) -> bool:
        return bool(self._loads)

    def override(self, plan: Plan) -> Plan:
        """Apply loaded files, the parent run's values and --set to the plan."""
        plan = self.replay.for_lookup(plan) if self.replay else plan
        problems = [*plan.problems, *not_taken_warnings(self._passed, plan)]
        loaded = [] if self.replay else self.load_files(plan, problems)
        passed = accepted_values(self._passed, plan, self._inherit)
        return apply_overrides(
            plan._replace(problems=tuple(problems)), [*loaded, *passed, *self.sets], self.holds_secret
        )

    def load_files(self, plan: Plan, problems: list[Problem]) -> list[Assignment]:
        """Read the plan's implicit loads and the `--load` files. Problems are appended to `problems`."""
        variables = {name: plan.entries[key].variable for name, key in plan.selected}
        known = {key: entry.variable for key, entry in plan.entries.items()}
        known |= {variable.qualified_name: variable for variable in known.values() if variable.export_as} | variables
        loaded = list[Assignment]()
        if plan.view_only:
            from configsvc.resolve.unread import unread_loads

            problems += unread_loads(plan)
            plan = plan._replace(loads=())
        for load in [*plan.loads, *self._loads]:
            # A path from the command line has been through the user's shell, so it is taken as it is.
            file = self.providers.read_file(load.path, expand=load.file is not None)
            if isinstance(file, Problem):
                if not (load.optional and file.code == "file-missing"):
                    problems.append(file._replace(file=load.file, line=load.line))
                continue
            try:
                assignments, warnings = formats.read(
                    file[1],
                    file[0],
                    load.format,
                    load.separator,
                    known,
                    load.encoding,
                    environment=plan.selection.environment,
                    by_hand=load.file is None,
                )
            except Refusal as refusal:
                problems += refusal.problems
            else:
                problems += [warning._replace(warning=warning.code != VALUE_LOST) for warning in warnings]
                if load.format == "talend":
                    from configsvc.formats.talend.implicit_load import differences

                    problems += differences(file[1], load, assignments, variables)
                loaded += assignments
        return loaded

    def add_state(self, plan: Plan) -> Plan:
        """Look up the job's current state, unless the plan needs none or has it already."""
        if self.read_state is None or not plan.needs_state:
            return plan
        from configsvc.resolve.state import with_state

        return with_state(plan, self.read_state(plan))

    def evaluate(self, plan: Plan, keys: Iterable[str], *, leases: bool, server: Server | None = None) -> Evaluation:
        """Read the references that `keys` need, and evaluate. Without `leases`, no credentials are created."""
        evaluation = evaluate(self.fill(plan, keys, leases=leases, server=server), Stage.RUN, self.now)
        if not plan.view_only:
            return evaluation
        from configsvc.resolve.unread import with_placeholders

        return with_placeholders(plan, evaluation)

    def fill(self, plan: Plan, keys: Iterable[str], *, leases: bool, server: Server | None = None) -> Plan:
        """Return the plan with its state, and with the references that `keys` need read.

        Credentials are created last, so that an invalid context leaves no database user behind.
        """
        plan = self.add_state(plan)
        if plan.view_only:
            return plan
        wanted = unread_references(plan, keys)
        if server is None:
            return self._read(plan, wanted, leases)
        served = dict.fromkeys(filter(server.serves, wanted))
        plan = server.fill(plan, served, leases=False)
        own = [reference for reference in wanted if reference not in served]
        plan = self._read(plan, own, leases)
        failed = {r: server.explained(r, found) for r in own if isinstance(found := plan.readings.get(r), Problem)}
        plan = plan._replace(readings={**plan.readings, **failed})
        leased = [reference for reference in served if reference not in plan.readings]
        if leased and leases and self._is_valid(plan):
            plan = server.fill(plan, leased, leases=True)
            for reference in leased:
                if isinstance(found := plan.readings.get(reference), Reading) and found.renew:
                    self.providers.renewer.add(reference.target.partition("#")[0], found.renew)
        return plan

    def _read(self, plan: Plan, wanted: list[Reference], leases: bool) -> Plan:
        if leases and any(reference.rules.leases for reference in wanted):
            plan = self._read(plan, [reference for reference in wanted if not reference.rules.leases], leases=False)
            wanted = [reference for reference in wanted if reference.rules.leases]
            leases = self._is_valid(plan)
        return plan._replace(readings={**plan.readings, **self.providers.read(wanted, leases=leases)})

    def _is_valid(self, plan: Plan) -> bool:
        return not errors(evaluate(plan, Stage.RUN, self.now).problems)
