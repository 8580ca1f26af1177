"""Tidy seeded random estates, and compare every context before and after by exporting each one."""

import re
from collections import Counter
from itertools import product
from random import Random

from configsvc.commands import export
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import DraftPlanner
from configsvc.model.problems import Refusal
from configsvc.providers.registry import Providers
from configsvc.refactor.tidy.findings import Kind
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from tests.support.workspaces import NOW, Folder, snapshot

SEEDS = range(16)
ENVIRONMENTS = ("Prod", "Stage", "Dev", "QA")
JOBS = ("j1", "j2", "j3", "j4")
ENVIRON = {f"PW_{name}": f"secret-{name}" for name in ("1", "2", *ENVIRONMENTS)}
GROUP_VARIABLES = {
    "host": ("type: string", ("a", "b")),
    "rate": ("type: decimal", ("1.5", "1.50")),
    "zone": ("per_environment: true", ("a", "b")),
    "note": ("required: false", ("a", "null")),
    "url": ("type: string", ('{template: "x/${host}"}', "x/a")),
    "pw": ("secret: true", ("{env: PW_1}", "{env: PW_2}")),
}
JOB_VARIABLES = {
    "size": ("type: int", ("1", "2")),
    "path": ("type: string", ('{template: "p/${size}"}', "p/1")),
    "key": ("secret: true", ("{env: PW_1}", "{env: PW_2}")),
}


class Estate:
    """Values are drawn from few choices, mostly the first, so that much is repeated and much nearly is."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.variety = random.choice((0.05, 0.2, 0.4))
        self.comments = 0
        self.has_fallbacks = random.random() < 0.3
        self.files = {f"environments/{name}.yaml": "" for name in ENVIRONMENTS}
        for child, parent in (("Stage", "Prod"), ("QA", "Stage")):
            if random.random() < 0.4:
                self.files[f"environments/{child}.yaml"] += f"extends: {parent}\n"
        for name in ENVIRONMENTS:
            if self.has_fallbacks and random.random() < 0.7:
                self.files[f"environments/{name}.yaml"] += "fallbacks: true\n"
        self.add_family(["g1", "g2", "g3"], GROUP_VARIABLES)
        self.add_family([f"jobs/{job}" for job in JOBS], JOB_VARIABLES)
        for job in JOBS:
            self.add_uses_and_overrides(job)
        for name, customer in product(ENVIRONMENTS, "cd"):
            if random.random() < 0.25:
                self.override(f"environments/{name}/customers/{customer}.yaml", random.choice(["g1", "g2"]))

    def entry(self, name, choices, indent=""):
        value = choices[self.random.random() < self.variety]
        if self.random.random() > 0.04:
            return f"{indent}{name}: {value}\n"
        self.comments += 1
        return f"{indent}# above {self.comments}.\n{indent}{name}: {value}  # beside {self.comments}.\n"

    def add_family(self, labels, variables):
        """Add schemas of which each is often a copy of the one before."""
        schema = values = None
        for label in labels:
            if schema is None or self.random.random() < 0.3:
                schema, values = self.schema(variables)
            self.files[f"schemas/{label}.yaml"] = schema
            self.files |= {f"environments/{name}/{label}.yaml": text for name, text in values.items()}

    def schema(self, variables):
        random, text = self.random, "variables:\n"
        values, fallback = dict.fromkeys(ENVIRONMENTS, ""), ""
        for name, (options, choices) in variables.items():
            has_default = "secret" not in options and random.random() < 0.3
            text += f"  {name}:\n    {options}\n" + (self.entry("default", choices, "    ") if has_default else "")
            fallback += self.entry(name, choices, "    ") if random.random() < 0.4 else ""
            for environment in ENVIRONMENTS:
                if random.random() < (0.5 if has_default else 0.95):
                    values[environment] += self.entry(name, choices)
        if self.has_fallbacks and fallback and random.random() < 0.6:
            text += f"fallback:\n{random.choice(['', '  except: [Prod]' + chr(10)])}  values:\n{fallback}"
        return text, values

    def add_uses_and_overrides(self, job):
        random = self.random
        group, other = random.sample(["g1", "g2", "g3"], 2)
        second = f", {{group: {other}, prefix: o_}}" if random.random() < 0.2 else ""
        self.files[f"schemas/jobs/{job}.yaml"] += f"uses: [{group}{second}]\n"
        for name, stem in product(ENVIRONMENTS, (f"jobs/{job}", f"jobs/{job}/i", f"customers/c/{job}")):
            if random.random() < (0.4 if stem == f"jobs/{job}" else 0.1):
                self.override(f"environments/{name}/{stem}.yaml", group)

    def override(self, path, group):
        names = self.random.sample(["host", "host", "zone", "note", "pw"], self.random.randint(0, 2))
        entries = (self.entry(f"{group}.{name}", GROUP_VARIABLES[name][1]) for name in dict.fromkeys(names))
        self.files[path] = self.files.get(path, "") + "".join(entries)


def documents(folder):
    return {path: content for path, content in folder.tree().items() if path.endswith(".yaml")}


def every_context(files):
    project, found = snapshot(files), {}
    for name, job in product(project.environment_names.values(), project.job_names):
        for instance, customer in product([None, *project.instances(name, job)], [None, *project.customers(name)]):
            selection, run = Selection(name, job, instance, customer), Run(Providers(ENVIRON, None), NOW, ())
            try:
                values = export.export(DraftPlanner(project), selection, run, export.Secrets.REVEAL).values
                found[selection] = {name: (str(value.reveal()), value.secret) for name, value in values.items()}
            except Refusal as refusal:
                found[selection] = {problem.code for problem in refusal.problems}
    return found


def private_values_of_a_later_environment(files):
    project = snapshot(files | {"environments/Later.yaml": ""})
    return {
        (job, name)
        for job in JOBS
        for plan in [select(project, Selection("Later", job))]
        for name, key in plan.selected
        if (entry := plan.entries[key]).definitions and (entry.variable.secret or entry.variable.per_environment)
    }


def comments(files):
    return {comment for content in files.values() for comment in re.findall(rb"# \w+ \d+\.", content)}


def test_tidying_changes_no_context_and_leaves_nothing_to_tidy(tmp_path):
    kinds, valid = Counter(), 0
    for seed in SEEDS:
        folder = Folder(tmp_path / str(seed)).write(Estate(seed).files)
        before = documents(folder)

        result = folder.run("tidy", "--apply", "--format", "json")

        assert result.status == 0, (seed, result.err)
        after, contexts = documents(folder), every_context(before)
        assert every_context(after) == contexts, seed
        assert private_values_of_a_later_environment(after) == private_values_of_a_later_environment(before), seed
        assert comments(after) == comments(before), seed
        again = folder.ok("tidy", "--format", "json").json["findings"]
        assert not [finding for finding in again if finding["automatic"]], seed
        kinds.update({finding["kind"] for finding in result.json["findings"]})
        valid += sum(isinstance(context, dict) for context in contexts.values()) / len(contexts)
    assert all(kinds[kind] >= 2 for kind in set(Kind) - {Kind.ENDED_ROLLOUT} if kind.is_automatic), kinds
    assert valid > len(SEEDS) / 2
