"""Play random refactorings on random estates, and compare every context by exporting it."""

import re
from collections import Counter
from itertools import product
from pathlib import Path
from random import Random

from configsvc.commands import refactor
from configsvc.commands.export import Secrets, export
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import DraftPlanner
from configsvc.commands.shared.stores import Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Refusal, errors
from configsvc.providers.registry import Providers
from configsvc.resolve.parent_values import ALL, GIVEN, is_worth_passing, to_passed
from configsvc.resolve.plan import Selection
from configsvc.resolve.validate import validate
from configsvc.review.inheritance import INHERITANCE
from configsvc.workspace.folder import Workspace
from tests.support.workspaces import NOW, Folder, problems

ESTATES, STEPS = 15, 6
ENVIRONMENTS = ("Prod", "Dev", "QA")
OPTIONS = {
    "host": "per_environment: true",
    "port": "type: int, max: 500",
    "key": "secret: true",
    "note": "required: false",
    "dir": "locked: true",
    "size": "type: int",
    "url": "type: string",
    "site": "per_customer: true",
}
"""A name is declared alike everywhere, so that it can be merged. It is computed only from earlier names."""
NUMBERS = ("port", "size")
ENVIRON = {f"KEY{n}": f"secret-{n}" for n in range(3)}


class Estate:
    def __init__(self, chance):
        self.chance, self.pick = chance, chance.choice
        self.groups = {group: self.some(OPTIONS, 2, 4) for group in "abcd"}
        self.comments = 0

    def some(self, names, least, most):
        chosen = self.chance.sample(list(names), min(len(names), self.chance.randint(least, most)))
        return [name for name in names if name in chosen]

    def value(self, name, own=()):
        if name == "key":
            return f"{{env: {self.pick(list(ENVIRON))}}}"
        earlier = [n for n in list(OPTIONS)[: list(OPTIONS).index(name)] if n not in ("note", "key")]
        earlier = [n for n in earlier if n in NUMBERS or name not in NUMBERS]
        inputs = [n for n in earlier if n in own] * 4 + [f"a.{n}" for n in earlier if n in self.groups["a"]]
        if not inputs or self.chance.random() < 0.6:
            return self.pick(["1", "2", "3"] if name in NUMBERS else ["p", "q", "'r # s'"])
        if name in NUMBERS:
            return f'{{expr: "[1].map(x, x + {self.pick(inputs)})[0]"}}'
        return self.pick(['{template: "$$/${%s}"}', "{expr: \"string(%s) + 'host'\"}"]) % self.pick(inputs)

    def mapping(self, entries, indent=""):
        if self.chance.random() < 0.2 or not entries:
            return indent + "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}\n"
        lines = (
            f"{self.comment(indent, chr(10))}{indent}{key}: {value}{self.comment('  ', '')}\n"
            for key, value in entries.items()
        )
        return "".join(lines)

    def comment(self, before, after):
        self.comments += 1
        return f"{before}# c{self.comments}.{after}" if self.chance.random() < 0.2 else ""

    def schema(self, names):
        """Return a schema's variables and fallback, and the names that each environment must give a value."""
        defaults = [name for name in names if name not in ("key", "site") and self.chance.random() < 0.6]
        declared = {n: f"{{{OPTIONS[n]}{f', default: {self.value(n, names)}' * (n in defaults)}}}" for n in names}
        needed = dict.fromkeys(ENVIRONMENTS, tuple(n for n in names if n not in (*defaults, "note", "site")))
        text = f"variables:\n{self.mapping(declared, '  ')}"
        if self.chance.random() < 0.5:
            excepted = self.pick([[], [], ["QA"]])
            values = self.mapping({name: self.value(name, names) for name in needed["Dev"]}, "    ")
            text += f"fallback:\n  from: Default\n{'  except: [QA]' * len(excepted)}\n  values:\n{values}"
            needed |= {name: () for name in ("Dev", "QA") if name not in excepted}
        if numbers := [name for name in names if name in NUMBERS]:
            text += self.pick(["", f"rules:\n{self.comment('  ', chr(10))}  - check: {' + '.join(numbers)} < 900\n"])
        return text, needed

    def values(self, names, needed):
        return {name: self.value(name, names) for name in [*needed, *self.some(names, 0, 1)] if name != "site"}

    def files(self):
        files = {
            "environments/Prod.yaml": "",
            "environments/Dev.yaml": "fallbacks: true\n" + self.pick(["", "extends: Prod\n"]),
            "environments/QA.yaml": "fallbacks: true\n",
        }
        for group, names in self.groups.items():
            files[f"schemas/{group}.yaml"], needed = self.schema(names)
            for environment in ENVIRONMENTS:
                files[f"environments/{environment}/{group}.yaml"] = self.mapping(
                    self.values(names, needed[environment])
                )
        if self.chance.random() < 0.3:
            files["schemas/d.yaml"] += "environments: [Prod, Dev]\n"
            del files["environments/QA/d.yaml"]
        sites = [f"{group}.site" for group, names in self.groups.items() if "site" in names]
        for job in "jkl":
            own, uses, keys = self.some(OPTIONS, 1, 3), [], []
            for group in self.some(self.groups, 0, 2):
                names = self.pick([self.groups[group], self.some(self.groups[group], 1, 1)])
                if {*names} & {*own, *(key[2:] for key in keys)}:
                    listed = "" if names is self.groups[group] else f", variables: [{names[0]}]"
                    uses.append(f"{{group: {group}, prefix: {group}_{listed}}}")
                else:
                    uses.append(group if names is self.groups[group] else f"{group}.{names[0]}")
                keys += [f"{group}.{name}" for name in names]
            text, needed = self.schema(own)
            listed = "".join(f"\n  - {use}{self.comment('  ', '')}" for use in uses)
            files[f"schemas/jobs/{job}.yaml"] = f"uses:{self.pick([listed, '']) or f' [{chr(44).join(uses)}]'}\n{text}"
            for environment in ENVIRONMENTS:
                overrides = {key: self.value(key[2:]) for key in self.some(keys, 0, 1) if key not in sites}
                values = self.values(own, needed[environment]) | overrides
                files[f"environments/{environment}/jobs/{job}.yaml"] = self.mapping(values)
            for stem in self.some([f"jobs/{job}/i", f"customers/m/{job}"], 0, 2):
                files[f"environments/Prod/{stem}.yaml"] = self.mapping(self.values(own, ()))
            for customer in "mn" if "site" in own else ():
                files[f"environments/Prod/customers/{customer}/{job}.yaml"] = self.mapping({"site": self.value("site")})
            if self.chance.random() < 0.2:
                files[f"schemas/jobs/{job}.yaml"] += "environments: [Prod, Dev]\n"
                del files[f"environments/QA/jobs/{job}.yaml"]
        keys = [f"{group}.{name}" for group, names in self.groups.items() for name in names if name != "key"]
        for customer, most in (("m", 0), ("n", 2)):
            overrides = {key: self.value(key[2:]) for key in [*sites, *self.some(keys, 0, most)]}
            files[f"environments/Prod/customers/{customer}.yaml"] = self.mapping(overrides)
        return files


def valid_estate(chance, root):
    for _ in range(100):
        if not errors(problems(files := Estate(chance).files())):
            return Folder(root).write(files)
    raise AssertionError("No estate was valid.")


def every_context(snapshot, jobs, customers):
    """Export each context. It is listed under the names that its job and customer have in these two mappings."""
    found, planner, run = {}, DraftPlanner(snapshot), Run(Providers(ENVIRON, Path()), NOW)
    for environment in ENVIRONMENTS:
        for job in snapshot.job_names:
            for instance in [None, *snapshot.instances(environment, job)]:
                for customer in [None, *snapshot.customers(environment)]:
                    names = environment, jobs.get(job, job), instance, customers.get(customer, customer)
                    found[names] = exported(planner, Selection(environment, job, instance, customer), run)
    return found


def exported(planner, selection, run):
    try:
        values = export(planner, selection, run, Secrets.REVEAL).values
    except Refusal as refusal:
        return {problem.code for problem in errors(refusal.problems)}
    return {name: (v.reveal(), v.secret, v.variable.locked, reference(v)) for name, v in values.items()}


def every_child(snapshot, jobs, customer):
    """Export each job as the child of each other: once after --set of all that the parent has, once with `all`."""
    found, planner, providers = {}, DraftPlanner(snapshot), Providers(ENVIRON, Path())
    for parent in snapshot.job_names:
        try:
            values = export(
                planner, Selection("Prod", parent, None, customer), Run(providers, NOW), Secrets.REVEAL
            ).values
        except Refusal:
            continue
        given = [to_passed(value, 1, parent)._replace(value=Reading("77")) for value in values.values()]
        own = [to_passed(value, 0, parent) for value in values.values() if is_worth_passing(value, 0)]
        for child, (inherit, passed) in product(snapshot.job_names, [(GIVEN, given), (ALL, own)]):
            if child != parent:
                run = Run(providers, NOW, passed=passed, inherit=inherit)
                names = jobs.get(parent, parent), jobs.get(child, child), inherit
                found[names] = plain_values(exported(planner, Selection("Prod", child, None, customer), run))
    return found


def plain_values(context):
    return {name: value[:2] for name, value in context.items()} if isinstance(context, dict) else context


def reference(value):
    source = value.definition and value.definition.source
    return source if isinstance(source, Reference) else None


def random_refactoring(chance, workspace, fresh):
    """Return the kind of a refactoring, and a function that makes it."""
    snapshot, pick = Snapshot(workspace), chance.choice
    groups = [group for group in snapshot.groups() if group.variables]
    group, job, target = pick(groups), pick(snapshot.jobs()), pick([fresh, pick(groups).name])
    keys = [variable.key for variable in group.variables.values()]
    kinds = {
        "rename group": lambda: refactor.rename_group(workspace, group.name, fresh),
        "rename variable": lambda: refactor.rename_variable(
            Stores({}, workspace), pick(keys), pick([fresh, "x", "a-b", pick(list(OPTIONS))])
        ),
        "rename job": lambda: refactor.rename_job_or_customer(Stores({}, workspace), "job", job.name, fresh),
        "rename customer": lambda: refactor.rename_job_or_customer(
            Stores({}, workspace), "customer", pick(snapshot.customers("Prod")), fresh
        ),
    }
    if other := [name for name in (target, fresh) if name != group.name]:
        kinds["move"] = lambda: refactor.move(workspace, chance.sample(keys, min(len(keys), pick([1, 2]))), other[0])
        kinds["merge"] = lambda: refactor.merge(workspace, [group.name, pick(groups).name], other[0])
    if job.variables:
        name = pick(list(job.variables))
        jobs = [each.name for each in snapshot.jobs() if name in each.variables]
        kinds["move from jobs"] = lambda: refactor.move(workspace, [name], target, jobs)
        kinds["rename own variable"] = lambda: refactor.rename_variable(
            Stores({}, workspace), name, pick([fresh, "x"]), job.name
        )
    kind = pick(list(kinds))
    return kind, kinds[kind]


def documents(folder):
    return {path: content for path, content in folder.tree().items() if content is not None}


def comments(files):
    return {comment for content in files.values() for comment in re.findall(rb"# c\d+\.", content)}


def play(seed, root):
    """Refactor one estate, and yield each step's kind, the problems that refused it, and whether a child changed."""
    chance = Random(seed)
    folder = valid_estate(chance, root)
    workspace = Workspace(folder.root)
    for step in range(STEPS):
        before = documents(folder)
        old = Snapshot(workspace).edited({})
        kind, change = random_refactoring(chance, workspace, f"new{step}")
        try:
            done = change()
        except Refusal as refusal:
            assert documents(folder) == before
            yield kind, refusal.problems, False
            continue
        after, new, renames = documents(folder), Snapshot(workspace), done.renames
        assert after != before
        expected = every_context(old, renames.jobs, renames.customers)
        assert every_context(new, {}, {}) == expected, (seed, step, kind)
        assert not errors(validate(new)), (seed, step, kind)
        assert comments(after) == comments(before), (seed, step, kind)
        customer = old.customers("Prod")[0]
        children = every_child(new, {}, renames.customers.get(customer, customer))
        changed = [names for names, was in every_child(old, renames.jobs, customer).items() if children[names] != was]
        warned = [set(re.findall(r"\w+", p.message)) for p in done.warnings if p.code == INHERITANCE]
        assert all(any({*names[:2]} <= words for words in warned) for names in changed), (seed, step, kind)
        assert "rename" not in kind or not warned, (seed, step, kind)
        yield kind, (), bool(changed)


def test_no_context_changes_and_most_refactorings_succeed(tmp_path):
    steps = [step for seed in range(ESTATES) for step in play(seed, tmp_path / str(seed))]
    tried, made = Counter(kind for kind, *_ in steps), Counter(kind for kind, refused, _ in steps if not refused)
    assert len(tried) == 8
    assert any(changed for *_, changed in steps)
    assert {kind for kind in tried if made[kind] <= tried[kind] / 2} == set()
    assert made.total() > 0.75 * len(steps)
