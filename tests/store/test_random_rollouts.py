"""Random histories of rollouts give what a simple model gives, from the store and from a server, then and later.

The model shares no code with the product. It moves an hour at a time, and advances each rollout's stage if it may.
"""

from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count, product
from random import Random

import pytest

import configsvc
from configsvc.db.database import Database
from configsvc.model.problems import Refusal
from configsvc.resolve.plan import Selection, rollouts_in
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import select_with_rollouts, stages_begun
from configsvc.store.local.project import Project
from tests.support.rollout_runs import BY, FILES, hour
from tests.support.runs import report

NAMES = ("a", "b")
"""Each rollout sets the variable of its own name."""
SELECTIONS = list(product(("load", "send"), ("acme", "globex", None)))
AUDIENCES = [("customers", "acme"), ("jobs", "load"), ("customers", "globex")]


@dataclass(eq=False)
class Life:
    """A rollout from its first publication on. Its stages are an hour, an audience and a number of successes."""

    stages: list
    until: int | None
    customer: str | None
    is_paused: bool = False
    resumed: int = -1
    begun: int = 0
    """Stages that have begun stay so, whatever happens to the document."""
    successes: dict = field(default_factory=dict)


@dataclass
class Version:
    life: Life
    value: str


class Model:
    def __init__(self):
        self.hour = 0
        self.head = {}
        self.cancelled = []
        """Their schedules go on, so that a rollback restores one at the stage that it would have reached."""
        self.runs = []
        """The selection of each run that has ended, the number of its start, the lives that it had, and its status."""

    def advance(self):
        for version in (*self.head.values(), *self.cancelled):
            life = version.life
            while life.begun < len(life.stages):
                start, _, needed = life.stages[life.begun]
                has_enough = life.successes.get((version.value, life.begun), 0) >= needed
                if start > self.hour or not has_enough or (life.begun and life.is_paused):
                    break
                life.begun += 1

    def publish(self, head):
        present = [version.life for version in head.values()]
        self.cancelled = [one for one in (*self.cancelled, *self.head.values()) if one.life not in present]
        self.head = dict(head)

    def has_ended(self, life):
        return life.until is not None and life.until <= self.hour

    def got(self, job, customer):
        reached = (None, ("jobs", job), ("customers", customer))
        return {
            name: (version.life, version.value, version.life.begun)
            for name, version in self.head.items()
            if not self.has_ended(version.life) and version.life.customer in (None, customer)
            if any(audience in reached for _, audience, _ in version.life.stages[: version.life.begun])
        }

    def values(self, job, customer):
        return dict.fromkeys(NAMES, "old") | {name: value for name, (_, value, _) in self.got(job, customer).items()}

    def end(self, selection, number, got, status):
        earlier = sorted((run for run in self.runs if run[0] == selection and run[1] < number), key=lambda run: run[1])
        for life, value, begun in got.values():
            without = [ended for _, _, lives, ended in earlier if life not in lives]
            if status == 0:
                life.successes[value, begun] = life.successes.get((value, begun), 0) + 1
            elif without[-1:] == [0] and number > life.resumed:
                life.is_paused |= life.begun < len(life.stages) and not self.has_ended(life)
        self.runs.append((selection, number, [life for life, _, _ in got.values()], status))


class Trial:
    """Does the same to a project and to the model. Each action takes a second."""

    def __init__(self, database, project, seed):
        self.chance, self.model, self.numbers = Random(seed), Model(), count(1)
        self.now = hour(0)
        self.project = Project(database, project, clock=lambda: self.now)
        self.revisions, self.running = {}, []
        self.publish(FILES | {"schemas/db.yaml": "variables: {a: {default: old}, b: {default: old}}"})
        for selection in SELECTIONS:
            self.start(selection)
            self.end(status=int(self.chance.random() < 0.15))

    def act(self):
        self.now += timedelta(seconds=1)
        weights = {self.wait: 3, self.edit: 2, self.cancel: 0.4, self.roll_back: 0.8, self.resume: 1.2}
        weights |= {self.start: 2, self.end: 2, self.run: 7}
        self.chance.choices([*weights], [*weights.values()])[0]()
        self.model.advance()

    def wait(self):
        self.model.hour += 1
        self.now = hour(self.model.hour)

    def edit(self):
        """Add a rollout, or give one another value."""
        name, chance = self.chance.choice(NAMES), self.chance
        if version := self.model.head.get(name):
            life = version.life
        else:
            customer = chance.choice([None, None, None, "acme"])
            audiences = [*chance.sample(AUDIENCES[:2] if customer else AUDIENCES, chance.choice([0, 1, 1, 2, 2])), None]
            starts = sorted(self.model.hour + chance.randint(0, 2 + 3 * at) for at in range(len(audiences)))
            needed = [0, *(chance.choice([0, 0, 1, 2]) for _ in audiences[1:])]
            until = chance.choice([None, starts[-1] + chance.randint(1, 6)])
            life = Life(list(zip(starts, audiences, needed, strict=True)), until, customer)
        version = Version(life, f"v{next(self.numbers)}")
        self.model.publish(self.model.head | {name: version})
        self.publish({path_of(name): document(name, version)})

    def cancel(self):
        if (name := self.chance.choice(NAMES)) in self.model.head:
            self.model.publish({other: version for other, version in self.model.head.items() if other != name})
            self.publish({path_of(name): None})

    def roll_back(self):
        number = self.chance.choice([*self.revisions][-4:])
        self.model.publish(self.revisions[number])
        self.project.rollback(str(number), BY, None, None)
        self.revisions[self.project.head().number] = dict(self.model.head)

    def resume(self):
        for name, version in self.model.head.items():
            if version.life.is_paused:
                self.project.rollouts.resume("Production", name, "ann")
                version.life.is_paused, version.life.resumed = False, next(self.numbers)
            else:
                with pytest.raises(Refusal, match="not paused"):
                    self.project.rollouts.resume("Production", name, "ann")

    def start(self, selection=None):
        job, customer = selection = selection or self.chance.choice(SELECTIONS)
        plan, number = self.plan(job, customer), next(self.numbers)
        counts = dict(plan.stages.counts)
        said = {name: counts[name] for name in rollouts_in(plan)} if self.chance.random() < 0.7 else None
        made = report(number, job=job, customer=customer, revision=self.project.head().number, rollouts=said)
        self.project.runs.record([made], "etl")
        self.running.append((made, selection, number, self.model.got(*selection)))

    def end(self, status=None, which=0):
        if self.running:
            made, *run = self.running.pop(which)
            status = int(self.chance.random() < 0.3) if status is None else status
            self.now += timedelta(milliseconds=10)
            self.project.runs.record([made._replace(status=status)] * self.chance.randint(1, 2), "etl")
            self.model.end(*run, status)

    def run(self):
        self.start()
        self.end(which=-1)

    def publish(self, files):
        head = self.project.head()
        changes = {path: text if text is None else text.encode() for path, text in files.items()}
        number = self.project.push(head.number if head else 0, changes, BY).revision.number
        self.revisions[number] = dict(self.model.head)

    def plan(self, job, customer):
        snapshot, found = self.project.open_revision().snapshot, self.project.rollouts.progress("Production")
        begun = stages_begun(snapshot.rollouts("Production").values(), found.now, lambda one: progress_of(found, one))
        return select_with_rollouts(snapshot, Selection("Production", job, customer=customer), begun)

    def values(self, job, customer):
        entries = self.plan(job, customer).entries
        return {name: entries[f"db.{name}"].definitions[-1].source.data for name in NAMES}


def path_of(name):
    return f"environments/Production/rollouts/{name}.yaml"


def document(name, version):
    life = version.life
    lines = [f"set: {{db.{name}: {version.value}}}", "stages:"]
    for start, audience, needed in life.stages:
        lines += [f"  - from: {hour(start)}", *([f"    {audience[0]}: [{audience[1]}]"] if audience else [])]
        lines += [f"    after_successes: {needed}"] if needed else []
    lines += [f"until: {hour(life.until)}"] if life.until is not None else []
    return "\n".join([*lines, f"customer: {life.customer}" if life.customer else ""])


@pytest.mark.parametrize("seed", range(3))
def test_a_server_serves_what_the_model_gives_and_repeats_it_later(server, seed):
    hosted = server.project()
    trial, served = Trial(server.database, hosted.name, seed), []

    def ask(job, customer, **time):
        query = {"job": job, "customer": customer, "format": "json"} | time
        return hosted.request("GET", "environments/Production/context", params=query).json()

    for step in range(90):
        trial.act()
        selection, time = trial.chance.choice(SELECTIONS), trial.now.isoformat()
        served.append((selection, time, trial.model.values(*selection)))
        assert ask(*selection, now=time) == served[-1][2], step

    for selection, time, values in served:
        assert ask(*selection, at=time) == values, time


@pytest.mark.parametrize(
    ("database_url", "seed"), [("sqlite", 10), ("sqlite", 11), ("postgresql", 12)], indirect=["database_url"]
)
def test_a_store_gives_what_the_model_gives_and_repeats_it_later(database_url, tmp_path, seed):
    with closing(Database(database_url)) as database:
        trial, served = Trial(database, "default", seed), []
        for step in range(90):
            trial.act()
            for selection in trial.chance.sample(SELECTIONS, 2):
                served.append((selection, trial.now.isoformat(), trial.model.values(*selection)))
                assert trial.values(*selection) == served[-1][2], step

    options = {"environ": {"CTX_DATABASE_URL": database_url}, "directory": tmp_path}
    for (job, customer), time, values in served[::12]:
        context = configsvc.fetch("Production", job=job, customer=customer, at=time, **options)
        assert {name: context[name] for name in NAMES} == values, time
