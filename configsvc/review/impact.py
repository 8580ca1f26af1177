"""Find what depends on a variable or a reference, without reading any reference.

The dependency index of all definitions gives the contexts that might depend on it. Each of those is then planned as
for a runner, so a dependency that an override removes is left out, and one that an override adds is found.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Load, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import rollout_values, rollout_views
from configsvc.model.definitions import Definition, Layer, Origin, Reference, Source, inputs, references
from configsvc.model.kinds import is_installed, kind_named, list_kinds, may_be_plugin
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors
from configsvc.model.references import FILE, SEALED, Kind
from configsvc.model.templates import path_variables
from configsvc.model.variables import JOB, applies, group_of
from configsvc.resolve.dependencies import DependencyIndex, links_of
from configsvc.resolve.plan import Plan, Selection, computed_from
from configsvc.resolve.select import plan_for, selected_variables
from configsvc.review.variable_names import keys_named

VALUE, LOAD, RULE = "value", "load", "rule"


class Dependent(NamedTuple):
    """A definition that wins in some context, and that reads the subject or is computed from it."""

    environment: str
    variable: str
    via: tuple[str, ...]
    """Its inputs and references that lead to the subject."""
    origin: Origin
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    """The job, instance and customer that the definition belongs to."""


class Runner(NamedTuple):
    """A job, or an instance of one, that depends on the subject."""

    environment: str
    job: str
    instance: str | None
    through: str
    """VALUE if its context has the subject or a dependent. Otherwise LOAD or RULE, for whichever reads it."""
    only_customers: tuple[str, ...] = ()
    except_customers: tuple[str, ...] = ()
    rollouts: tuple[str, ...] = ()
    """The rollouts that must be in force for it to depend on the subject in this way."""


class Impact(NamedTuple):
    environments: list[str]
    variables: list[Dependent]
    runners: list[Runner]

    @property
    def jobs(self) -> list[str]:
        return sorted({runner.job for runner in self.runners})


def impact(snapshot: Snapshot, name: str, environments: Collection[str] = ()) -> Impact:
    """Find the dependents of `name`. Raise Refusal if it is unknown, or if a document is too broken to analyse."""
    subject = _subject(snapshot, name)
    names = sorted({snapshot.environment(e).name for e in environments or snapshot.environment_names.values()})
    searches = [_Search(snapshot, subject, environment) for environment in names]
    refuse_errors(problem for search in searches for problem in search.problems)
    runners = [runner for search in searches for runner in search.runners()]
    variables = [dependent for search in searches for dependent in search.variables()]
    for environment, usual in zip(names, searches, strict=True):
        known = {runner for runner in runners if runner.environment == environment}
        for rollouts, view in rollout_views(snapshot, environment).items():
            if usual.rollouts.intersection(rollouts):
                search = _Search(view, subject, environment)
                added = [runner for runner in search.runners() if runner not in known]
                known.update(added)
                runners += [runner._replace(rollouts=rollouts) for runner in added]
                variables += search.variables()
    return Impact(names, list(dict.fromkeys(variables)), runners)


class _Subject(NamedTuple):
    """What the user asked about: either variables, or the kind and target of a reference."""

    keys: Collection[str] = ()
    kind: str = ""
    target: str = ""

    def read_by(self, source: Source | None) -> list[str]:
        return [str(found) for found in references(source) if self._matches(found)] if self.kind else []

    def is_loaded(self, load: Load) -> bool:
        return self._matches(Reference(FILE.name, load.path))

    def _matches(self, reference: Reference) -> bool:
        kind, target, _ = reference
        if Reference(self.kind, self.target) in path_variables(reference):
            return True
        if kind == self.kind == SEALED.name:  # By the short id that diffs show, or by a key that opens it.
            return self.target in (target, SEALED.display(target)) or SEALED.allows(target, self.target)
        if kind != self.kind or reference.rules.path is None:
            return (kind, target) == (self.kind, self.target)
        (account, target), (asked_account, asked) = reference.identity, Reference(kind, self.target).identity
        if account and asked_account and account != asked_account:
            return False
        if target == asked or asked in ("", "*"):
            return True
        path = posixpath.normpath(reference.rules.path(target))
        return f"{path}/".startswith(posixpath.normpath(asked.removesuffix("/*") or "/").rstrip("/") + "/")


def _subject(snapshot: Snapshot, name: str) -> _Subject:
    kind, colon, target = name.partition(":")
    if not colon:
        return _Subject(keys_named([name], snapshot))
    if not is_installed(kind) or not target.strip():
        forms = list_kinds(lambda kind: f"{kind.name}:{(kind.path or str)(kind.syntax)}")
        hint = f"Write GROUP, GROUP.NAME, {forms}."
        if target and may_be_plugin(kind):
            hint += f' Or install the plug-in "{kind}", if there is one.'
        raise Refusal(Problem("bad-name", "This is neither a variable nor a reference.", hint, status=Status.USAGE))
    try:
        _check_name_or_parent(kind_named(kind), target.strip())
    except BadValue as failure:
        raise Refusal(failure.problem._replace(status=Status.USAGE)) from None
    return _Subject((), kind, target.strip())


def _check_name_or_parent(kind: Kind, target: str) -> None:
    """Refuse text that can match no stored secret. To answer that nothing depends on it would mislead."""
    if kind.check and kind.has_optional_key and target != "*":
        with suppress(BadValue):
            kind.check(target.removesuffix("/*").rstrip("/") + "/a")
            return
        kind.check(target)


class _Search:
    def __init__(self, snapshot: Snapshot, subject: _Subject, environment: str) -> None:
        self._snapshot, self._subject, self._environment = snapshot, subject, environment
        self._schemas = [s for s in snapshot.groups() + snapshot.jobs() if applies(s.environments, environment)]
        self._lineage, self.problems = snapshot.lineage(environment)
        self._found: dict[tuple[str, Origin], Dependent] = {}
        files = {place: snapshot.settings(place) for name in self._lineage for place in snapshot.places(name)}
        for schema in self._schemas:
            self.problems += [*schema.problems, *snapshot.rules(schema)[1]]
        index, direct = DependencyIndex(), set[str]()
        scheduled = [each.settings for each in rollout_values(snapshot, environment)]
        for settings in (*map(snapshot.defaults, self._schemas), *files.values(), *scheduled):
            self.problems += settings.all_problems
            index.add(links_of(settings.definitions))
            if subject.kind:
                direct.update(key for key, found in settings.definitions.items() if subject.read_by(found.source))
        for group in (schema for schema in self._schemas if not schema.is_job):
            for rule in snapshot.rules(group)[0]:
                index.add_rule(rule, group)
        self._candidates = index.affected_by([*subject.keys, *direct])
        rollouts = snapshot.rollouts(environment).items()
        self.rollouts = {name for name, each in rollouts if self._candidates.intersection(each.settings.definitions)}
        """The rollouts that may add a dependency."""
        self._groups = set(map(group_of, self._candidates))
        # Overriding a variable that is a literal everywhere cannot add or remove a dependency.
        relevant = direct | index.direct_dependents(self._candidates)
        self._signatures: dict[str | None, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
        """By job and customer, the features of the customer's overrides that matter to this search."""
        for place, settings in files.items():
            for key in sorted(relevant & settings.definitions.keys()) if place.customer else ():
                signature = place.environment, key, self._signature(settings.definitions[key])
                self._signatures[place.job][place.customer or ""].append(signature)

    def variables(self) -> list[Dependent]:
        """Return the dependent definitions. Call this after iterating over `runners`, which finds those of jobs."""
        keys = sorted(key for key in self._candidates if group_of(key) != JOB)
        for customers in [[], *self._equivalent_customers(None)]:
            self._visit(Selection(self._environment), customers, keys, [])
        return sorted(self._found.values(), key=lambda found: (found.variable, *(part or "" for part in found[4:])))

    def runners(self) -> Iterator[Runner]:
        implicit = self._snapshot.environment(self._environment).loads
        for job in (schema for schema in self._schemas if schema.is_job):
            loads = any(map(self._subject.is_loaded, implicit if job.loads is None else job.loads))
            groups = [JOB, *(use.group for use in job.uses)]
            if not (loads or job.rules or self._groups.intersection(groups)):
                continue
            selection = Selection(self._environment, job.name)
            keys = [
                variable.key
                for _, variable in selected_variables(self._snapshot, selection)
                if variable.key in self._candidates
            ]
            schemas = [job, *filter(None, map(self._snapshot.group, groups))]
            equivalent = self._equivalent_customers(job.name)
            for instance in [None, *self._snapshot.instances(self._environment, job.name)]:
                selection = selection._replace(instance=instance)
                usual, *others = (self._visit(selection, customers, keys, schemas) for customers in [[], *equivalent])
                routes = [route for route in (VALUE, LOAD, RULE) if route in (usual, *others, loads and LOAD)]
                exceptions = [
                    c for c, route in zip(equivalent, others, strict=True) if bool(route) != bool(usual) and not loads
                ]
                names = tuple(sorted(name for customers in exceptions for name in customers))
                if routes:
                    only, excluded = ((), names) if usual else (names, ())
                    yield Runner(self._environment, job.name, instance, routes[0], only, excluded)

    def _equivalent_customers(self, job: str | None) -> list[list[str]]:
        """Group the customers that have relevant overrides, so that one plan can represent each group."""
        general, for_job = self._signatures[None], self._signatures[job]
        sets: dict[object, list[str]] = defaultdict(list)
        for customer in sorted({*general, *for_job}):
            sets[tuple(general.get(customer, ())), tuple(for_job.get(customer, ()))].append(customer)
        return list(sets.values())

    def _visit(self, selection: Selection, customers: list[str], keys: list[str], schemas: list[Schema]) -> str | None:
        """Record the dependents in one context, and return how the context itself depends on the subject."""
        plan = plan_for(self._snapshot, selection._replace(customer=next(iter(customers), None)), keys, schemas)
        reading = [key for key, entry in plan.entries.items() if self._subject.read_by(entry.source)]
        start = [*reading, *(key for key in plan.entries if key in self._subject.keys)]
        depending = DependencyIndex(links_of(plan.entries)).with_dependents(start) if start else set()
        for key in depending:
            self._record(plan, key, depending, customers)
        if not depending:
            return None
        return RULE if depending.isdisjoint(computed_from(plan.entries, keys)) else VALUE

    def _record(self, plan: Plan, key: str, depending: set[str], customers: list[str]) -> None:
        winner = plan.entries[key].winner
        leading = [needed for needed in inputs(plan.entries[key].source) if needed in depending]
        if winner is None or not (leading or self._subject.read_by(winner.source)):
            return
        layer, (_, job, instance, _, _) = winner.origin.layer, plan.selection
        if layer not in (Layer.JOB, Layer.INSTANCE, Layer.CUSTOMER_JOB) and group_of(key) != JOB:
            job = None
        winners: dict[str | None, Definition] = {None: winner}
        if layer >= Layer.CUSTOMER:
            places = (Place(winner.origin.environment or "", job=job, customer=customer) for customer in customers)
            winners = {place.customer: self._snapshot.settings(place).definitions[key] for place in places}
        for customer, (source, origin, _) in winners.items():
            known = self._found.get((key, origin))
            via = tuple(sorted({*self._subject.read_by(source), *leading, *(known.via if known else ())}))
            owner = job, instance if layer is Layer.INSTANCE else None, customer
            self._found[key, origin] = Dependent(self._environment, key, via, origin, *owner)

    def _signature(self, definition: Definition) -> object:
        source = definition.source
        kind = source.kind if isinstance(source, Reference) else None  # It decides whether the value is inherited.
        return kind, bool(self._subject.read_by(source)), frozenset(self._candidates.intersection(inputs(source)))
