"""Validation of rollouts against a walk of every run, time and subset."""

import random
from datetime import UTC, datetime
from itertools import combinations, product

import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.rollouts import WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import errors
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from tests.support.workspaces import snapshot

GROUPS, JOBS, CUSTOMERS = "abcd", "jkl", "pqr"
DAYS = [datetime(2027, 1, day, tzinfo=UTC) for day in range(1, 8)]


class Editor:
    """Random edits of a project with tight limits, so that many are invalid only for some runs at some times."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def pick(self, *options):
        return self.chance.choice(options)

    def key(self):
        return f"{self.pick(*GROUPS)}.{self.pick('x', 'y')}"

    def value(self):
        by_run = self.pick("run.job == 'j'", "run.customer == 'p'")
        computed = [f"{{expr: {self.key()} + {self.key()}}}", f"{{expr: 2 + {self.key()}}}"]
        return self.pick(*"01344556", *computed, *computed, f'{{expr: "{by_run} ? 5 : 1"}}')

    def values(self, *keys):
        return "{" + ", ".join(f"{key}: {self.value()}" for key in sorted(set(keys))) + "}"

    def rules(self):
        return self.pick("", f"rules: [{{check: {self.key()} + {self.key()} < 8}}]")

    def rollout(self):
        whom = ["customers: [p]", "customers: [q, r]", "jobs: [j]", "jobs: [k, l]", "jobs: [k], customers: [p]"]
        stages = [*self.chance.sample(whom, self.pick(0, 1, 1, 2)), *self.pick([""], [""], [])] or [""]
        *starts, end = sorted(self.chance.sample(DAYS, len(stages) + 1))
        owner = self.pick(*[""] * 6, "job: j", "job: j\ninstance: i", "customer: p", "customer: q\njob: k")
        listed = ", ".join(f"{{from: '{start}', {stage}}}" for start, stage in zip(starts, stages, strict=True))
        values = self.values(*(self.key() for _ in range(self.pick(1, 1, 2))))
        return f"set: {values}\n{owner}\nstages: [{listed}]\n" + self.pick("", f"until: '{end}'")

    def edit(self):
        group, job, customer = self.pick(*GROUPS), self.pick(*JOBS), self.pick(*CUSTOMERS)
        x, y, own = (f"{{type: int, max: 6, default: {self.value()}}}" for _ in range(3))
        uses = f"uses: [{{group: {group}, prefix: p_}}{self.pick('', f', {self.key()}')}]\n"
        if self.chance.random() < 0.5:
            text = self.pick(*[self.rollout()] * 5, None)
            return {f"environments/Prod/rollouts/r{self.pick(*'1234')}.yaml": text and text.encode()}
        path, text = self.pick(
            (f"schemas/{group}.yaml", f"variables: {{x: {x}, y: {y}}}\n{self.rules()}"),
            (f"schemas/jobs/{job}.yaml", uses + self.pick("", f"variables: {{own: {own}}}\n{self.rules()}")),
            (f"environments/Prod/{group}.yaml", self.values(self.pick("x", "y"))),
            (f"environments/Prod/jobs/{self.pick(job, job, 'j/i')}.yaml", self.values(self.key())),
            (f"environments/Prod/customers/{self.pick(customer, customer, 'q/k')}.yaml", self.values(self.key())),
        )
        return {path: text.encode()}


def combinations_of_run(rollouts, root, run):
    """Yield every set of rollouts that a run can have, by trying each number of stages that may have begun."""
    place = run.job, run.instance, run.customer
    own = [r for r in rollouts if all(one in (None, other) for one, other in zip(r.place[2:], place, strict=True))]
    for day in DAYS:
        options = []
        for rollout in own:
            due = 0 if rollout.schedule.has_ended(day) else sum(s.start <= day for s in rollout.schedule.stages)
            options.append({rollout.schedule.includes(n, root, run.customer) for n in range(min(1, due), due + 1)})
        for choice in product(*options):
            yield tuple(rollout.name for rollout, has in zip(own, choice, strict=True) if has)


def is_valid_in_every_run(project):
    rollouts = project.rollouts("Prod")
    if errors(problem for rollout in rollouts.values() for problem in rollout.settings.all_problems):
        return False
    for (job, instance), customer in product([(None, None), ("j", "i"), *product(JOBS, [None])], [None, *CUSTOMERS]):
        run = Selection("Prod", job, instance, customer)
        parents = {
            j for r in rollouts.values() if job and r.place.job == job for s in r.schedule.stages for j in s.jobs
        }
        for root in {job, *parents}:
            for names in {(), *combinations_of_run(rollouts.values(), root, run)}:
                chosen = [rollouts[name] for name in names]
                for one, other in combinations(chosen, 2):
                    named = {j for r in (one, other) if r.place.job for s in r.schedule.stages for j in s.jobs}
                    if root in (job, *named) and one.settings.definitions.keys() & other.settings.definitions.keys():
                        return False
                if errors(evaluate(select(WithRollouts(project, chosen), run), Stage.VALIDATION).problems):
                    return False
    return True


def walk(seed, steps):
    editor = Editor(seed)
    plain = "variables: {x: {type: int, max: 6, default: 1}, y: {type: int, max: 6, default: 2}}"
    files = {f"schemas/{group}.yaml": plain for group in GROUPS} | {f"schemas/jobs/{j}.yaml": "uses: [a]" for j in JOBS}
    files |= {f"environments/Prod/customers/{name}.yaml": "" for name in CUSTOMERS}
    old, refused = snapshot(files | {"environments/Prod/jobs/j/i.yaml": ""}), 0
    for _ in range(steps):
        new = old.edited(editor.edit())
        found = errors(validate(Snapshot(InMemory(new.contents))))
        assert is_valid_in_every_run(new) == (not found), (found, new.contents)
        assert bool(errors(affected_by_edit(old, new).problems())) == bool(found), (found, new.contents)
        refused += any("This happens with" in problem.message for problem in found)
        old = old if found else new
    return refused


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_validation_of_a_project_and_of_an_edit_agrees_with_a_walk_of_every_run(seed):
    assert walk(seed, 60) > 0
