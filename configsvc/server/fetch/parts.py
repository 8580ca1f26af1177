"""Compose a selection's plan and values from cached parts, one for each group that it uses.

Contexts are mostly the same groups in other combinations. A part is planned without the job, instance and customer,
unless one of them overrides a variable of the part or is an input to it. Likewise, it is planned only with the rollouts
that set one of its variables. Parts come from the ordinary planner and evaluator, and a selection with an error is
planned and evaluated whole, so the result is what `ctx export` gives.

Only the work queue's thread may use this module.
"""

from collections.abc import Collection, Hashable, Mapping
from datetime import datetime
from itertools import chain
from typing import NamedTuple
from weakref import WeakSet

from cachetools import LRUCache

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.schemas import Use
from configsvc.documents.snapshot import GROUP_LIST
from configsvc.documents.value_reader import Settings
from configsvc.documents.views import RecordingView
from configsvc.model import limits
from configsvc.model.access import Caller, Grant
from configsvc.model.definitions import Definition, Reading, Reference, inputs, references
from configsvc.model.problems import Problem, errors
from configsvc.model.values import Value
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_INSTANCE, RUN_JOB
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate, evaluate_and_measure
from configsvc.resolve.layers import override_places
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.plan_json import plan_format, plan_to_json
from configsvc.resolve.select import (
    check_selection,
    completed,
    plan_for,
    select,
    selection_for_variable,
    used_variables,
    uses_of,
)
from configsvc.server.fetch.request import compact_json
from configsvc.server.fetch.revisions import Dependencies, OpenRevision
from configsvc.server.fetch.rollouts import NO_ROLLOUTS, RunRollouts
from configsvc.server.thread_pool import cache_if_fits
from configsvc.store.local.permissions import hiding_other_names

_JOB, _INSTANCE, _CUSTOMER = 1, 2, 4
"""A set of a selection's fields is a sum of these."""
_FIELDS_OF_INPUTS = {RUN_JOB: _JOB, RUN_INSTANCE: _JOB | _INSTANCE, RUN_CUSTOMER: _CUSTOMER}
_MAX_OVERLAP = 1000
"""Parts repeat the variables that they share as inputs. Past this many repeats, a selection is planned whole."""

_LONG_LISTS = ("entries", "selected", "rules", "once_secret", "export_as", "unrecorded")

_Measured = tuple[Evaluation, int]


class _Part:
    """The plan of one group's variables, with their inputs and rules."""

    __slots__ = (
        "__weakref__",
        "dependencies",
        "evaluation",
        "fields",
        "format",
        "needs_state",
        "plan",
        "problems",
        "readings",
        "references",
        "texts",
        "uses_time",
    )

    def __init__(self, plan: Plan, dependencies: Dependencies) -> None:
        self.plan, self.problems = plan._replace(problems=()), plan.problems
        self.dependencies = dependencies
        sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
        needed = set(chain.from_iterable(map(inputs, sources)))
        self.references = tuple(dict.fromkeys(chain.from_iterable(map(references, sources))))
        self.uses_time = "run.now" in needed
        self.needs_state = plan.needs_state
        self.format = plan_format(plan.entries.values())
        self.fields = _CUSTOMER if any(entry.variable.per_customer for entry in plan.entries.values()) else 0
        """The fields of a selection that matter to this part even if they override nothing in it."""
        for key in needed & _FIELDS_OF_INPUTS.keys():
            self.fields |= _FIELDS_OF_INPUTS[key]
        self.evaluation: _Measured | None = None
        self.readings: tuple[Reading | Problem | None, ...] = ()
        """The readings of its references that the evaluation used."""
        self.texts: dict[str, dict[str, None]] | None = None
        """The items of each of the plan's long lists, as JSON. One that several parts have is listed once."""

    def evaluated(self, readings: Mapping[Reference, Reading | Problem], now: datetime) -> _Measured:
        used = tuple(map(readings.get, self.references))
        if self.uses_time or not self.evaluation or used != self.readings:
            self.evaluation = evaluate_and_measure(self.plan._replace(readings=readings), Stage.RUN, now)
            self.readings = used
        return self.evaluation

    def as_json(self) -> dict[str, dict[str, None]]:
        if self.texts is None:
            record = plan_to_json(self.plan)
            self.texts = {name: dict.fromkeys(map(compact_json, record.get(name, ()))) for name in _LONG_LISTS}
        return self.texts


class Planned(NamedTuple):
    plan: Plan
    parts: list[_Part]
    dependencies: tuple[Dependencies, ...]

    @property
    def references(self) -> list[Reference]:
        return list(dict.fromkeys(reference for part in self.parts for reference in part.references))

    @property
    def uses_time(self) -> bool:
        return any(part.uses_time for part in self.parts)

    @property
    def needs_state(self) -> bool:
        return any(part.needs_state for part in self.parts)

    def json_members(self) -> str:
        """Return what `plan_to_json` does as text, without the revision and the braces."""
        lists: dict[str, dict[str, None]] = {name: {} for name in _LONG_LISTS}
        for part in self.parts:
            for name, texts in part.as_json().items():
                lists[name] |= texts
        record = plan_to_json(self.plan._replace(entries={}, selected=(), rules=()))
        record["format"] = max((part.format for part in self.parts), default=1)
        rest = {name: item for name, item in record.items() if name not in lists and name != "revision"}
        members = (f'"{name}":[{",".join(texts)}],' for name, texts in lists.items() if texts or name in record)
        return "".join(members) + compact_json(rest)[1:-1]


class PartCache:
    def __init__(self, max_values: int) -> None:
        self._parts: LRUCache[Hashable, _Part] = LRUCache(max_values, lambda part: len(part.plan.entries) + 5)
        self._with_references: WeakSet[_Part] = WeakSet()

    def plan(
        self,
        revision: OpenRevision,
        project: str,
        caller: Caller,
        selection: Selection,
        name: str | None,
        rollouts: RunRollouts = NO_ROLLOUTS,
    ) -> Planned:
        """Return a selection's plan. With `name`, it may leave out the groups that this variable does not need.

        The caller's permission must have been checked.
        """
        view = RecordingView(revision.snapshot)
        with hiding_other_names(caller):
            selection = selection_for_variable(view, selection, name) if name else selection
            selection = check_selection(revision.snapshot, selection)
        if not (selection.job or selection.groups):
            view.stems_read.add(GROUP_LIST)
        plan, parts = self._composed(revision, view, project, caller.grant, selection, rollouts)
        if plan is None or errors(plan.problems) or rollouts.problems:
            whole = _view_with(revision, rollouts.by_name.values())
            plan = _trimmed(select(whole, selection), caller.grant)
            plan = plan._replace(problems=(*plan.problems, *rollouts.problems))
            parts = [_Part(plan, Dependencies(revision.versions, whole.stems_read))]
        own = Dependencies(revision.versions, view.stems_read)
        returns = tuple(variable._replace(environments=None) for variable in plan.returns)
        plan = plan._replace(revision=revision.number, returns=returns)
        return Planned(plan, parts, (own, *(part.dependencies for part in parts)))

    def evaluate(self, planned: Planned, readings: Mapping[Reference, Reading | Problem], now: datetime) -> Evaluation:
        """Evaluate a plan with the server's own readings. A client's would stay in the cache."""
        values: dict[str, Value] = {}
        computed_bytes = 0
        for part in planned.parts:
            evaluation, size = part.evaluated(readings, now)
            values |= evaluation.values
            computed_bytes += size
            # A problem names the whole selection, which a part may not know.
            if evaluation.problems or computed_bytes > limits.COMPUTED_BYTES:
                return evaluate(planned.plan._replace(readings=readings), Stage.RUN, now)
        return Evaluation(values, list(planned.plan.problems))

    def forget_readings(self, current: Collection[Reading | Problem]) -> None:
        """Drop the values that came from any other readings, so that a secret does not stay in memory unused."""
        for part in list(self._with_references):
            if any(isinstance(reading, Reading) and reading not in current for reading in part.readings):
                part.evaluation, part.readings = None, ()

    def _composed(
        self,
        revision: OpenRevision,
        view: RecordingView,
        project: str,
        grant: Grant,
        selection: Selection,
        rollouts: RunRollouts,
    ) -> tuple[Plan | None, list[_Part]]:
        lineage, problems = revision.snapshot.lineage(selection.environment)
        overrides: list[tuple[int, Settings]] = []
        for place in (place for environment in lineage for place in override_places(selection, environment)):
            settings = view.settings(place)
            problems += settings.problems
            if settings.definitions:
                overrides.append((_fields(place.job, place.instance, place.customer), settings))
            if place.customer and not place.job:
                view.stems_read.add(f"{place.stem}/")  # A customer may have only a folder.
        for rollout in rollouts.overrides:
            overrides.append((_fields(*rollout.place[2:]), rollout.settings))
        parts, repeats = [], 0
        entries: dict[str, Entry] = {}
        job = view.job(selection.job) if selection.job else None
        problems += job.problems if job else ()
        for use in uses_of(revision.snapshot, selection):
            if use.group == JOB and not (job and (job.variables or job.rules)):
                continue
            parts.append(part := self._part(revision, project, grant, selection, use, overrides, rollouts))
            repeats += len(entries) + len(part.plan.entries)
            entries |= part.plan.entries
            repeats -= len(entries)
            problems += part.problems
            if repeats > _MAX_OVERLAP + len(entries):
                return None, []
        selected = tuple(chain.from_iterable(part.plan.selected for part in parts))
        rules = tuple(dict.fromkeys(chain.from_iterable(part.plan.rules for part in parts)))
        plan = Plan(selection, entries, selected, rules, problems=tuple(dict.fromkeys(problems)))
        return completed(revision.snapshot, plan), parts

    def _part(
        self,
        revision: OpenRevision,
        project: str,
        grant: Grant,
        selection: Selection,
        use: Use,
        overrides: list[tuple[int, Settings]],
        rollouts: RunRollouts,
    ) -> _Part:
        """Return the part for one use, planned with the fewest fields and rollouts that give the same entries."""
        environment, job, instance, customer, _ = selection
        available = _fields(job, instance, customer)
        fields = _JOB if use.group == JOB else 0
        applied: tuple[str, ...] = ()
        while True:
            names = (
                job if fields & _JOB else None,
                instance if fields & _INSTANCE else None,
                customer if fields & _CUSTOMER else None,
            )
            key = (project, grant.environments, environment, names, use[:3], applied)
            part = self._parts.get(key)
            if part is None or not part.dependencies.are_unchanged(revision.versions):
                view = _view_with(revision, [rollouts.by_name[name] for name in applied])
                part = _plan_part(revision, view, grant, Selection(environment, *names), use)
                if not (fields & _JOB and fields & _CUSTOMER):  # No other context could use it.
                    cache_if_fits(self._parts, key, part)
                    self._with_references.update([part] if part.references else ())
            needed = fields | (part.fields & available)
            for override_fields, settings in overrides:
                if override_fields & ~needed and not settings.definitions.keys().isdisjoint(part.plan.entries.keys()):
                    needed |= override_fields
            if rollouts.names and (more := rollouts.setting(part.plan).difference(applied)):
                applied = tuple(name for name in rollouts.names if name in more or name in applied)
            elif needed == fields:
                return part
            fields = needed


def _fields(job: str | None, instance: str | None, customer: str | None) -> int:
    return (_JOB if job else 0) | (_INSTANCE if instance else 0) | (_CUSTOMER if customer else 0)


def _view_with(revision: OpenRevision, rollouts: Collection[Rollout]) -> RecordingView:
    view = RecordingView(WithRollouts(revision.snapshot, rollouts) if rollouts else revision.snapshot)
    for rollout in rollouts:
        view.stems_read.update((rollout.file.rpartition(".")[0], *rollout.settings.consulted))
    return view


def _plan_part(revision: OpenRevision, view: RecordingView, grant: Grant, selection: Selection, use: Use) -> _Part:
    schema = view.job(selection.job or "") if use.group == JOB else view.group(use.group)
    named = used_variables(schema, use, selection.environment)
    plan = plan_for(view, selection, [variable.key for _, variable in named], [schema] if schema else [])
    plan = plan._replace(selected=tuple((name, variable.key) for name, variable in named))
    return _Part(_trimmed(plan, grant), Dependencies(revision.versions, view.stems_read))


def _trimmed(plan: Plan, grant: Grant) -> Plan:
    """Drop the overridden values from environments outside the grant's scope, and other environments' names."""

    def is_visible(definition: Definition) -> bool:
        return definition.origin.environment is None or grant.covers(definition.origin.environment)

    def trimmed(entry: Entry) -> Entry:
        variable, definitions, problem = entry
        if variable.environments is None and all(map(is_visible, definitions[:-1])):
            return entry
        visible = (*filter(is_visible, definitions[:-1]), *definitions[-1:])
        return Entry(variable._replace(environments=None), visible, problem)

    return plan._replace(
        entries={key: trimmed(entry) for key, entry in plan.entries.items()},
        rules=tuple(rule._replace(environments=None) for rule in plan.rules),
    )
