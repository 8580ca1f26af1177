"""List the secrets of an environment, where each is kept and which jobs get it, for `ctx secret list`.

Jobs and customers are planned separately, and a pair of them only if it has a file or needs a value of its own. So the
work grows with the documents, and not with the number of contexts.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from configsvc.documents.layout import Place, place_of
from configsvc.documents.rollouts import WithRollouts, rollout_at
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import rollout_values
from configsvc.model.definitions import Definition, Layer, Literal, OnceSecret, Reading, Reference, reads_secret
from configsvc.model.problems import Problem, Status, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.variables import JOB, Variable, applies, group_of
from configsvc.providers.registry import Providers
from configsvc.resolve.dependencies import DependencyIndex, links_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import CUSTOMER_NEEDED, Entry, Plan, Selection, computed_from, unread_references
from configsvc.resolve.select import plan_for, selected_variables

_FAILURES = {Status.DENIED: "denied", Status.UNREACHABLE: "unreachable"}
_ABSENT = {
    ("secret-key-missing", "vault-field-missing"): "wrong #KEY",
    ("vault-secret-deleted", "vault-secret-destroyed"): "deleted",
    ("secret-deleted",): "deleted or disabled",
    ("-missing", "-unset"): "missing",
}
"""The status for each ending of a problem code which says that what a reference names is not there."""


class SecretValue(NamedTuple):
    """One value of a secret: the environment's own, or that of a job, an instance or a customer."""

    owner: Selection
    definition: Definition | None
    """None if it has no value."""
    jobs: list[str]
    is_missing: bool
    """Whether it has no value although it needs one."""
    status: str | None = None
    """The result of reading it: ok, not checked, or the kind of failure, such as missing or denied."""
    problems: tuple[Problem, ...] = ()

    @property
    def rollout(self) -> str | None:
        return self.definition.origin.rollout if self.definition else None


class Secret(NamedTuple):
    variable: Variable
    jobs: list[str]
    values: list[SecretValue]


def list_secrets(snapshot: Snapshot, environment: str, providers: Providers | None = None) -> list[Secret]:
    """Return the secrets, sorted by name. With `providers`, also read them, without creating credentials."""
    environment = snapshot.environment(environment).name
    searches = [usual := _Search(snapshot, environment)]
    found = [(key, owner, usual) for key, owner in usual.plans]
    for rollout in snapshot.rollouts(environment).values():
        if usual.relevant.intersection(rollout.settings.definitions):
            searches.append(search := _Search(WithRollouts(snapshot, [rollout]), environment))
            winners = ((key, owner, plan.entries[key].winner) for (key, owner), plan in search.plans.items())
            found += [(key, owner, search) for key, owner, won in winners if won and won.origin.rollout]
    wanted = {each for key, owner, search in found for each in unread_references(search.plans[key, owner], [key])}
    readings = providers.read(wanted, leases=False) if providers else None
    secrets: dict[tuple[str, str], Secret] = {}
    for key, owner, search in sorted(found, key=lambda each: (each[0], *(name or "" for name in each[1][1:4]))):
        plan, job = search.plans[key, owner], (owner.job or "") if group_of(key) == JOB else ""
        entry = plan.entries[key]
        if (key, job) not in secrets:
            users = {job} if job else {name for each in searches for name in each.jobs_of_variable[key]}
            secrets[key, job] = Secret(entry.variable, sorted(users), [])
        jobs = secrets[key, job].jobs if owner.customer and not owner.job else sorted(search.jobs_of_value[key, owner])
        if not owner.job and (with_own := search.jobs_with_own_value.get((key, owner.customer))):
            jobs = [name for name in jobs if name not in with_own]
        definition, variable = _value_of(entry), entry.variable
        is_missing = not definition and variable.required and not (variable.parameter or _needs_customer(entry))
        value = SecretValue(owner, definition, jobs, is_missing)
        secrets[key, job].values.append(value if readings is None else _checked(value, key, plan, readings))
    return list(secrets.values())


class _Search:
    """Finds each value of a secret that wins in some context of an environment."""

    def __init__(self, snapshot: Snapshot, environment: str) -> None:
        self._snapshot, self._environment = snapshot, environment
        self.plans: dict[tuple[str, Selection], Plan] = {}
        """For each variable and owner, a plan of that value and its inputs."""
        self.jobs_of_value: dict[tuple[str, Selection], set[str]] = defaultdict(set)
        self.jobs_of_variable: dict[str, set[str]] = defaultdict(set)
        self.jobs_with_own_value: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        """For each variable and customer, the jobs for which the customer has a separate value."""
        self._customer_links = DependencyIndex()
        self._secret_for_a_customer: set[str] = set()
        lineage, problems = snapshot.lineage(environment)
        schemas = [
            schema for schema in snapshot.groups() + snapshot.jobs() if applies(schema.environments, environment)
        ]
        files = {place: snapshot.settings(place) for name in lineage for place in snapshot.places(name)}
        documents = [*map(snapshot.defaults, schemas), *files.values()]
        documents += [each.settings for each in rollout_values(snapshot, environment)]
        problems += [problem for schema in schemas for problem in schema.problems]
        problems += [problem for settings in documents for problem in settings.problems]
        refuse_errors(errors(problems))  # A broken document may be hiding a secret.
        secret = {v.key for schema in schemas for v in schema.variables.values() if v.secret}
        secret |= {key for each in documents for key, definition in each.definitions.items() if _is_secret(definition)}
        index = DependencyIndex(link for settings in documents for link in links_of(settings.definitions))
        self.relevant = index.with_dependents(secret)
        """The keys that are secret, or computed from a secret, in some document."""
        overridden: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for place, settings in files.items():
            if place.customer:
                overridden[place.job, place.customer] |= settings.definitions.keys() & self.relevant
        self._visit_groups(overridden)
        for job in (schema for schema in schemas if schema.is_job):
            for instance in [None, *snapshot.instances(environment, job.name)]:
                self._visit_job(Selection(environment, job.name, instance))
            if own := [v.key for v in job.variables.values() if v.per_customer and v.key in self.relevant]:
                for customer in snapshot.customers(environment):
                    overridden[job.name, customer].update(own)
        jobs = {schema.name for schema in schemas if schema.is_job}
        for (name, customer), keys in overridden.items():
            if keys and name in jobs:
                self._visit_job(Selection(environment, name, customer=customer))

    def _visit_groups(self, overridden: Mapping[tuple[str | None, str], set[str]]) -> None:
        selection = Selection(self._environment)
        variables = [v for _, v in selected_variables(self._snapshot, selection) if v.key in self.relevant]
        self._visit(selection, [variable.key for variable in variables])
        per_customer = {variable.key for variable in variables if variable.per_customer}
        for customer in self._snapshot.customers(self._environment):
            keys = per_customer.union(overridden.get((None, customer), ()))
            entries = self._visit(selection._replace(customer=customer), keys)
            own = {key: entry for key, entry in entries.items() if _owner(self._snapshot, selection, entry).customer}
            self._customer_links.add(links_of(own))
            self._secret_for_a_customer.update(key for key, entry in own.items() if _holds_secret(entry))

    def _visit_job(self, selection: Selection) -> None:
        keys = {v.key for _, v in selected_variables(self._snapshot, selection) if v.key in self.relevant}
        reached: set[str] = set()
        while keys:  # A customer's formula may bring in a secret that the job does not otherwise get.
            reached.update(keys, self._visit(selection, keys))
            keys = self._customer_links.with_inputs(reached) - reached
        for key in reached & self._secret_for_a_customer:
            self.jobs_of_variable[key].add(selection.job or "")

    def _visit(self, selection: Selection, keys: Iterable[str]) -> dict[str, Entry]:
        """Record the secrets among these variables and their inputs, and return the entries of all of them."""
        plan = plan_for(self._snapshot, selection, keys)
        entries = {key: plan.entries[key] for key in computed_from(plan.entries, keys)}
        has_customers = bool(self._snapshot.customers(self._environment))
        for key, entry in entries.items():
            if not _holds_secret(entry):
                continue
            owner = _owner(self._snapshot, selection, entry)
            if (key, owner) not in self.plans and not (has_customers and _needs_customer(entry)):
                needed = {each: entries[each] for each in computed_from(entries, [key])}
                self.plans[key, owner] = Plan(selection, needed, ())
            if owner.job and owner.customer:
                self.jobs_with_own_value[key, owner.customer].add(owner.job)
            if selection.job:
                self.jobs_of_variable[key].add(selection.job)
                self.jobs_of_value[key, owner].add(selection.job)
        return entries


def _is_secret(definition: Definition) -> bool:
    return isinstance(definition, OnceSecret) or reads_secret(definition.source)


def _holds_secret(entry: Entry) -> bool:
    return entry.variable.secret or bool(entry.winner and _is_secret(entry.winner))


def _needs_customer(entry: Entry) -> bool:
    return entry.problem is not None and entry.problem.code == CUSTOMER_NEEDED


def _value_of(entry: Entry) -> Definition | None:
    winner = entry.winner
    if winner is None or winner.source == Literal(None):
        return None
    return None if entry.variable.per_customer and winner.origin.layer < Layer.CUSTOMER else winner


def _owner(snapshot: Snapshot, selection: Selection, entry: Entry) -> Selection:
    """Return the job, instance and customer whose value this is, or who would have to supply one."""
    variable, origin = entry.variable, entry.winner.origin if entry.winner else None
    rollout = rollout_at(snapshot, file := (origin and origin.file) or "")
    place = rollout.place if rollout else place_of(file) or Place(selection.environment)
    is_of_job = variable.group == JOB or (origin and origin.layer is Layer.JOB)  # A fallback has no place.
    customer = selection.customer if variable.per_customer else place.customer
    return Selection(selection.environment, selection.job if is_of_job else place.job, place.instance, customer)


def _checked(value: SecretValue, key: str, plan: Plan, readings: Mapping[Reference, Reading | Problem]) -> SecretValue:
    """Add the result of evaluating a value as a runner would."""
    evaluation = evaluate(plan._replace(readings=readings), Stage.VALIDATION)
    if failures := errors(evaluation.problems):
        absent = [status for endings, status in _ABSENT.items() if failures[0].code.endswith(endings)]
        unread = {r.kind for r in unread_references(plan, [key]) if isinstance(readings.get(r), Problem)}
        if value.is_missing or absent:
            status = "missing" if value.is_missing else absent[0]
        elif unread == {SEALED.name} and failures[0].status is Status.DENIED:
            status = "no private key"
        elif unread:
            status = _FAILURES.get(failures[0].status, "unreadable")
        else:
            status = "invalid"
    else:
        status = "ok" if evaluation.values[key].known else "not checked"
    return value._replace(status=status, problems=tuple(evaluation.problems))
