"""Seeded random edits of a small project with rollouts."""

import random
from datetime import UTC, datetime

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


def starting_files(environment):
    plain = "variables: {x: {type: int, max: 6, default: 1}, y: {type: int, max: 6, default: 2}}"
    files = {f"schemas/{group}.yaml": plain for group in GROUPS} | {f"schemas/jobs/{j}.yaml": "uses: [a]" for j in JOBS}
    files |= {f"environments/{environment}/customers/{name}.yaml": "" for name in CUSTOMERS}
    return files | {f"environments/{environment}/jobs/j/i.yaml": ""}
