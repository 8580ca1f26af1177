"""Read a rollout's document, and show a Snapshot with the values of some rollouts in place."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.documents.contents import PARTIAL
from configsvc.documents.layout import Place, is_rollout
from configsvc.documents.name_lookup import Scope
from configsvc.documents.schema_reader import read_root
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import NO_SETTINGS, Settings, read_entries
from configsvc.documents.views import SnapshotView
from configsvc.documents.yaml.fields import Fields, Reporter, as_mapping, is_null
from configsvc.documents.yaml.parser import Mapping, Node, Scalar
from configsvc.model import limits
from configsvc.model.dates import read_datetime
from configsvc.model.definitions import Definition, Origin
from configsvc.model.problems import BadValue, Problem, unknown
from configsvc.model.revisions import content_hash
from configsvc.model.rollouts import RolloutStage, Schedule
from configsvc.model.variables import applies, group_of

ROLLOUT_KEYS = ("description", "set", "job", "instance", "customer", "stages", "until")
STAGE_KEYS = ("from", "jobs", "customers", "after_successes")
OUT_OF_SCOPE = "(outside your scope)"
"""In a part of a project, this stands for the jobs or customers of a stage that the token may not see."""

_TIME_EXAMPLE = "2027-01-09T02:00Z"


class Rollout(NamedTuple):
    name: str
    file: str
    place: Place
    """The environment, with the job, instance and customer that make the values an override. It has no group."""
    schedule: Schedule = Schedule(())
    settings: Settings = NO_SETTINGS
    """The values, and the problems of the whole document."""
    description: str = ""
    digest: str = ""
    """The hash of the document, by which a store knows this version."""
    values_digest: str = ""
    """The hash of `set`, whatever its order, layout and comments."""

    def place_of(self, key: str) -> Place:
        """Return the file in which `ctx set` would write this variable."""
        return self.place if self.place.job or self.place.customer else self.place._replace(group=group_of(key))


def read_rollout(snapshot: Snapshot, environment: str, name: str, file: str) -> Rollout:
    problems: list[Problem] = []
    if (root := read_root(snapshot.documents, file, "set: {db.host: new}", problems)) is None:
        found = tuple(problem._replace(environment=environment) for problem in problems)
        return Rollout(name, file, Place(environment), settings=Settings({}, found, readable=False))
    fields = Fields(root, ROLLOUT_KEYS, Reporter(problems, file))
    place, description = _place(fields, snapshot, environment), fields.text("description") or ""
    schedule = _schedule(fields, snapshot, place)
    values = as_mapping(fields.node("set"), '"set"', "set: {db.host: new}", fields.reporter)
    if not values.entries:
        fields.invalid("set", "The rollout sets no value.", "Write it like `set: {db.host: new}`.")

    def read(scope: Scope) -> Settings:
        return read_entries(values, Origin(place.layer, file, None, environment), scope, problems)

    if snapshot.layout.path(PARTIAL.removesuffix(".yaml")):
        # In a part of a project, a rollout may name jobs and customers that are not there.
        problems[:] = [problem for problem in problems if problem.code not in ("unknown-job", "unknown-customer")]
    digests = content_hash(snapshot.documents.read(file)), content_hash(ascii(_content(values)).encode())
    return Rollout(name, file, place, schedule, snapshot.read_values(place, read), description, *digests)


def _content(node: Node) -> object:
    """Return what a node says, without its positions. Stores keep its hash, so its form must not change."""
    if isinstance(node, Scalar):
        return None if node.null else node.text
    if isinstance(node, Mapping):
        return {key: _content(node.entries[key]) for key in sorted(node.entries)}
    return list(map(_content, node.items))


def rollout_at(snapshot: Snapshot, path: str) -> Rollout | None:
    """Return the rollout whose document has this path, if there is one."""
    if not is_rollout(path):
        return None
    _, environment, _, name = path.rpartition(".")[0].split("/")
    return snapshot.rollouts(environment).get(name) if environment.casefold() in snapshot.environment_names else None


def _place(fields: Fields, snapshot: Snapshot, environment: str) -> Place:
    job, instance, customer = map(fields.text, ("job", "instance", "customer"))
    if job is not None:
        _check_names(fields, "job", "job", [job], snapshot.job_names)
        if (schema := snapshot.job(job)) and not applies(schema.environments, environment):
            message = f"The job {job} does not exist in {environment}."
            hint = f"Remove the rollout, or extend `environments` in {schema.file}."
            fields.reporter.report("not-in-environment", message, hint, fields.line("job"))
    if customer is not None:
        _check_names(fields, "customer", "customer", [customer], snapshot.customers(environment))
    if instance is not None and (job is None or customer is not None):
        fields.invalid("instance", '"instance" needs a job, and no customer.', "Name the job, or remove one.")
    elif instance is not None and job in snapshot.job_names:
        _check_names(fields, "instance", "instance", [instance], snapshot.instances(environment, job))
    return Place(environment, None, job, instance, customer)


def _check_names(fields: Fields, key: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            fields.reporter.add(unknown(kind, name, known), fields.line(key))


def _schedule(fields: Fields, snapshot: Snapshot, place: Place) -> Schedule:
    items, example = fields.items("stages"), f"{{from: {_TIME_EXAMPLE}}}"
    if not 1 <= len(items) <= limits.ROLLOUT_STAGES:
        message = f"A rollout has 1 to {limits.ROLLOUT_STAGES} stages."
        fields.invalid("stages", message, f"Write them like `stages: [{example}]`.")
        return Schedule(())
    stages: list[RolloutStage] = []
    for number, item in enumerate(items):
        own = Fields(as_mapping(item, "a stage", example, fields.reporter), STAGE_KEYS, fields.reporter)
        if (isinstance(item, Mapping) or is_null(item)) and (stage := _stage(own, snapshot, place, not number)):
            if stages and stage.start < stages[-1].start:
                own.invalid("from", "This stage begins before the one above it.", "Put the stages in order of time.")
            if stages and stages[-1].is_for_everyone:
                own.invalid("from", "The stage above already reaches everyone.", "Give it jobs or customers.")
            stages.append(stage)
    until = _time(fields, "until")
    if until and stages and until <= stages[-1].start:
        fields.invalid("until", "The rollout ends before its last stage begins.", "Give a later time.")
        until = None  # Otherwise tidy would delete it as one that has ended.
    return Schedule(tuple(stages), until)


def _stage(fields: Fields, snapshot: Snapshot, place: Place, is_first: bool) -> RolloutStage | None:
    jobs, customers = fields.texts("jobs") or [], fields.texts("customers") or []
    _check_names(fields, "jobs", "job", jobs, snapshot.job_names)
    _check_names(fields, "customers", "customer", customers, set(snapshot.customers(place.environment)))
    if place.customer and customers and not jobs and not {place.customer, OUT_OF_SCOPE}.intersection(customers):
        message = f"This stage reaches no run, since the values are for the customer {place.customer}."
        fields.invalid("customers", message, "Remove `customer`, or the stage's `customers`.")
    successes = fields.count("after_successes") or 0
    if successes and is_first:
        message = "The first stage cannot wait for successes, since no run has the rollout before it."
        fields.invalid("after_successes", message, "Move it to a later stage.")
    if successes > limits.ROLLOUT_SUCCESSES:
        message = f"A stage can wait for at most {limits.ROLLOUT_SUCCESSES:,} successes."
        fields.invalid("after_successes", message, "Give a smaller number.")
    start = fields.required_text("from", f"from: {_TIME_EXAMPLE}") is not None and _time(fields, "from")
    return RolloutStage(start, tuple(jobs), tuple(customers), successes) if start else None


def _time(fields: Fields, key: str) -> datetime | None:
    if (text := fields.text(key)) is None:
        return None
    try:
        if (time := read_datetime(text, None)) and time.tzinfo:
            return time.astimezone(UTC)
    except (BadValue, OverflowError):
        time = None
    message = f'"{key}" needs a time with its zone.' if time else f'"{key}" is not a valid time.'
    fields.reporter.report(
        "bad-time", message, f"Write it like {_TIME_EXAMPLE} or 2027-01-09 03:00+01:00.", fields.line(key)
    )
    return None


class WithRollouts(SnapshotView):
    """Shows a Snapshot as if the values of these rollouts had been set. Use it only to plan for their environment."""

    def __init__(self, whole: Snapshot, rollouts: Iterable[Rollout]) -> None:
        super().__init__(whole, whole.documents)
        self.layout, self.environment_names, self.group_names = whole.layout, whole.environment_names, whole.group_names
        self.file_problems = whole.file_problems
        self._definitions: dict[Place, dict[str, Definition]] = {}
        for rollout in rollouts:
            for key, definition in rollout.settings.definitions.items():
                self._definitions.setdefault(rollout.place_of(key), {})[key] = definition

    def customers(self, environment: str) -> list[str]:
        return self._whole.customers(environment)

    def customer_jobs(self, environment: str, customer: str) -> list[str]:
        added = (place.job for place in self._definitions if place.job and place.customer == customer)
        return sorted({*self._whole.customer_jobs(environment, customer), *added})

    def places(self, environment: str) -> list[Place]:
        added = (place for place in self._definitions if place.environment == environment)
        return sorted(dict.fromkeys([*self._whole.places(environment), *added]), key=lambda place: place.layer)

    def settings(self, place: Place) -> Settings:
        own = self._whole.settings(place)
        return own._replace(definitions=own.definitions | added) if (added := self._definitions.get(place)) else own
