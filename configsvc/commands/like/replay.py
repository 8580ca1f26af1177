"""Give the contexts of a repeated job tree the inputs that the original tree had, and today's secrets.

An input that was not recorded becomes a problem in the plan, so it refuses the run unless `--set` overrides it. Stored
state is never looked up, and so none moves.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from threading import Lock

from configsvc.commands.like.children import Children
from configsvc.commands.shared.arguments import Arguments
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.stores import Stores
from configsvc.model import runs
from configsvc.model.definitions import Assignment, Definition, Layer, Origin, Reference, references
from configsvc.model.problems import BadValue, Problem, errors
from configsvc.model.references import matches_wildcard
from configsvc.model.runs import RecordedRun, RunDetails, included_run
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.recorded_inputs import NOT_RECORDED, why_omitted, with_inputs
from configsvc.resolve.run_overrides import Names, apply_overrides
from configsvc.resolve.secrecy import secret_keys

NOT_REPEATED = "not-repeated"
"""The code of the warning that a context has inputs which are not the original's."""

_NOT_READ = "the original run did not read it"


class Replay:
    """The recorded inputs for one command: `ctx run --like` itself, or any command inside its job."""

    def __init__(self, arguments: Arguments, stores: Stores, run: Run) -> None:
        self._arguments = arguments
        self._stores = stores
        self._run = run
        self._by_hand = {str(path) for path in arguments.loads}
        self._lock = Lock()
        self._matches: dict[tuple[Selection, int | None], RecordedRun | None] = {}
        self._loaded: dict[tuple[Selection, bool], tuple[list[Assignment], list[Problem]]] = {}

    def original_of(self, selection: Selection, line: int | None, given: Sequence[Assignment]) -> RecordedRun | None:
        """Return the run that a start repeats, or None for a child that the original tree has no record of."""
        if self._arguments.like:
            return self._arguments.like
        with self._lock:
            if (selection, line) not in self._matches:
                found = self._children.match(selection, line, given) if self._children else None
                is_usable = found and found.details and not found.details.incomplete
                self._matches[selection, line] = found if is_usable else None
            return self._matches[selection, line]

    def for_start(self, plan: Plan, original: RecordedRun | None) -> Plan:
        """Return the plan of a job that is about to start. It takes the place of reading the loaded files."""
        if original is None:
            return self._without_original(plan, self._enclosing)
        assert original.details is not None
        if original.job != plan.selection.job:  # The engine runs this child job in the same process.
            job = plan.selection.job or ""
            if job not in original.details.included:
                return self._without_original(plan, original.details)
            return self.for_start(plan, included_run(original, job))
        # A child's command gives its own --set and rows again.
        details = original.details if self._arguments.like else _without(original.details, runs.SET, runs.ROW)
        return self._with_unrecorded_loads(_with_recorded(plan, details), plan, details)

    def for_lookup(self, plan: Plan) -> Plan:
        """Return the plan for a command such as `ctx get` inside the job. For that job, it has the job's inputs."""
        parent = self._arguments.parent
        assert parent is not None
        if not (parent.like and parent.job and plan.selection[1:4] == (parent.job, parent.instance, parent.customer)):
            return self._without_original(plan, self._enclosing)
        details = _without(self._enclosing, runs.SET, runs.ROW)
        replayed = self._with_unrecorded_loads(_with_recorded(plan, details), plan, details)
        return self._with_loaded(replayed, *self._read(plan, implicit=False))

    def deviations(self, plan: Plan) -> list[Problem]:
        """Return the warnings that a replayed plan has inputs which are not the original's."""
        return [problem for problem in plan.problems if problem.code == NOT_REPEATED]

    def loaded_by_hand(self, plan: Plan) -> set[str]:
        """Return the files that the root's original got with `--load`. Their values pass to children."""
        details = self._arguments.like and self._arguments.like.details
        files = {given.file for given in details.inputs if given.source == runs.LOAD and given.file} if details else ()
        return {file for file in files if not _is_implicit(file, plan)}

    @cached_property
    def _children(self) -> Children | None:
        parent = self._arguments.parent
        if not (parent and parent.like):
            return None
        return Children(self._stores.store, parent.like, parent.folder, self._arguments.environ)

    @cached_property
    def _enclosing(self) -> RunDetails:
        """Return the details of the run that the enclosing run repeats, or else of the root's original."""
        parent = self._arguments.parent
        assert parent is not None
        run = self._stores.store.runs.get(parent.like or parent.tree.like or "")
        assert run.details is not None
        return run.details

    def _without_original(self, plan: Plan, enclosing: RunDetails) -> Plan:
        """Use what the enclosing run recorded of the same references and files, read the rest now, and refuse state."""
        read = [given for given in enclosing.inputs if given.source == runs.REFERENCE and not given.omitted]
        implicit = [
            given
            for given in enclosing.inputs
            if given.source == runs.LOAD and not given.omitted and _is_implicit(given.file, plan)
        ]
        # Another job's own variable may have the same key.
        implicit = [given for given in implicit if group_of(given.name) != JOB]
        replayed = _with_recorded_references(plan, enclosing._replace(inputs=[*read, *implicit]))
        anew = {str(reference) for _, reference in _plain_references(replayed)} - {given.name for given in read}
        loaded, problems = self._read(plan, implicit=True)
        if names := ", ".join([*(load.path for load in plan.loads), *sorted(anew)]):
            message = (
                f"The original run has no record of this context, so it also reads these as they are now: {names}."
            )
            problems = [*problems, Problem(NOT_REPEATED, message, context=plan.selection.label, warning=True)]
        recorded = {given.name for given in implicit}
        loaded = [item for key, item in _keyed(loaded, plan) if key not in recorded or self._is_by_hand(item)]
        return self._with_loaded(_refusing_state(replayed, "the original run has no matching child"), loaded, problems)

    def _with_unrecorded_loads(self, replayed: Plan, plan: Plan, details: RunDetails) -> Plan:
        """Take any omitted value from the `--load` files, and an omitted secret from the implicit loads too."""
        omitted = {given.name: given for given in details.inputs if given.omitted and given.name in replayed.entries}
        if not omitted:
            return replayed
        secrets = {key for key, given in omitted.items() if (given.source, given.omitted) == (runs.LOAD, runs.SECRET)}
        loaded, problems = self._read(plan, implicit=bool(secrets))
        wanted = [
            item for key, item in _keyed(loaded, plan) if key in secrets or (key in omitted and self._is_by_hand(item))
        ]
        # If an implicit load fails, its secret is still missing, and --set can supply it.
        return self._with_loaded(replayed, wanted, [p for p in errors(problems) if p.file in (None, *self._by_hand)])

    def _is_by_hand(self, loaded: Assignment) -> bool:
        return loaded.origin.file in self._by_hand

    def _read(self, plan: Plan, implicit: bool) -> tuple[list[Assignment], list[Problem]]:
        """Read the `--load` files once, and with `implicit` the plan's own too."""
        key = plan.selection, implicit and bool(plan.loads)
        if key not in self._loaded:
            problems: list[Problem] = []
            self._loaded[key] = self._run.load_files(plan if implicit else plan._replace(loads=()), problems), problems
        return self._loaded[key]

    def _with_loaded(self, plan: Plan, loaded: list[Assignment], problems: Collection[Problem]) -> Plan:
        return apply_overrides(plan._replace(problems=(*plan.problems, *problems)), loaded, self._run.holds_secret)


def _is_implicit(file: str | None, plan: Plan) -> bool:
    """Return whether a recorded path is one of the plan's implicit loads, whatever its OS variables held."""
    return any(matches_wildcard(file or "", re.sub(r"\$\{[^}]*\}", "*", load.path)) for load in plan.loads)


def _keyed(loaded: Sequence[Assignment], plan: Plan) -> Iterator[tuple[str | None, Assignment]]:
    """Pair each loaded value with its variable's key, or with None if its name is unknown or ambiguous."""
    names = Names(plan)
    for assignment in loaded:
        key = None
        with suppress(BadValue):
            key = names.find(assignment.name, selected_only=True)
        yield key, assignment


def _without(details: RunDetails, *sources: str) -> RunDetails:
    return details._replace(inputs=[given for given in details.inputs if given.source not in sources])


def _with_recorded(plan: Plan, details: RunDetails) -> Plan:
    """Apply a run's inputs, and put a problem in the place of each reference or state that it has no value for."""
    plan = _with_recorded_references(plan, details)
    recorded = {given.name: given for given in details.inputs if given.source == runs.REFERENCE}
    secrets, missing = secret_keys(plan.entries, evaluation_order(plan.entries)[0]), {}
    for key, reference in _plain_references(plan):
        given = recorded.get(str(reference))
        if given is None or (given.omitted and not (key in secrets and given.omitted == runs.SECRET)):
            message = (
                f"{reference} was not recorded, {why_omitted(given.omitted) if given else f'because {_NOT_READ}'}."
            )
            missing[reference] = Problem(NOT_RECORDED, message, "Give this variable a value with --set.")
    return _refusing_state(plan._replace(readings={**plan.readings, **missing}), _NOT_READ)


def _with_recorded_references(plan: Plan, details: RunDetails) -> Plan:
    """Apply the inputs, except that a secret's own OS variable or file is read anew even if it was unset then."""
    replayed = with_inputs(plan._replace(readings={}), details)
    kept = {reference for _, reference in _plain_references(replayed)}
    readings = {reference: found for reference, found in replayed.readings.items() if reference in kept}
    return replayed._replace(readings={**plan.readings, **readings})


def _plain_references(plan: Plan) -> list[tuple[str, Reference]]:
    """Return the references that are neither a secret store's nor a secret variable's, each with its reader."""
    plain = {key: entry for key, entry in plan.entries.items() if not entry.variable.secret}
    return [
        (key, found) for key, entry in plain.items() for found in references(entry.source) if not found.rules.secret
    ]


def _refusing_state(plan: Plan, reason: str) -> Plan:
    entries = dict(plan.entries)
    for key in filter(plan.lacks_state, plan.entries):
        message = f"Its state was not recorded, because {reason}."
        problem = Problem(NOT_RECORDED, message, f"Give it with --set {key}=VALUE.", variable=key)
        entries[key] = entries[key]._replace(
            definitions=(*entries[key].definitions, Definition(problem, Origin(Layer.STATE)))
        )
    return plan._replace(entries=entries)
