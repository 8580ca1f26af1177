"""Random estates that can be written under other names and then edited, and a plain walk of all their contexts."""

from copy import deepcopy
from random import Random

from configsvc.documents.layout import Place
from configsvc.model.definitions import Assignment, Layer, Origin, Reading
from configsvc.model.problems import Refusal, errors
from configsvc.model.renames import Declared, Renames
from configsvc.model.variables import applies
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection, unread_references
from configsvc.resolve.run_overrides import apply_overrides
from configsvc.resolve.select import select

ENVIRONMENTS = ("Dev", "Prod")
JOBS = ("j", "k")
CUSTOMERS = ("c", "d")
SHARED = [Declared(*key.split(".")) for key in ("a.x", "b.x", "a.y", "b.u", "a.z")]
OWN = [Declared(f"jobs/{job}", "own") for job in JOBS]

_OPTIONS = (
    *("", "", "", "", "", "", "locked: true", "parameter: true", "export: false", "required: false"),
    *("per_environment: true", "max_length: 3", "per_customer: true", "per_customer: true, parameter: true"),
)


class Estate:
    """A value is a text and its inputs, and is kept by its variable and its Place, which is None for a default."""

    def __init__(self, seed, reads_names=True):
        self.chance = Random(seed)
        self.pick = self.chance.choice
        self.reads_names = reads_names
        self.extends = self.pick(["", "extends: Prod"])
        self.options = {variable: self.pick(_OPTIONS) for variable in SHARED + OWN}
        self.options[SHARED[1]], self.options[OWN[1]] = self.options[SHARED[0]], self.options[OWN[0]]
        self.uses = {job: self.chance.sample(SHARED, self.chance.randint(1, 4)) for job in JOBS}
        self.values = {(variable, None): self.value(variable) for variable in SHARED + OWN}
        self.rules = [self.rule() for _ in range(self.pick([0, 0, 1, 2]))]
        for _ in range(self.chance.randint(2, 8)):
            self.set_value()
        if self.chance.random() < 0.7:
            self.copy_values(*SHARED[:2])
        self.jobs, self.customers = JOBS, CUSTOMERS

    def copy_values(self, source, target):
        self.values = {at: value for at, value in self.values.items() if at[0] != target}
        for (variable, place), value in list(self.values.items()):
            if variable == source:
                self.values[target, place and place._replace(group=place.group and target.schema)] = value

    def value(self, variable):
        earlier = SHARED[: SHARED.index(variable)] if variable in SHARED[2:] else SHARED * (variable in OWN)
        kinds = [(text, ()) for text in ("p", "q", "rr", "rr", "{{env: V}}", "{{env: W}}", "{{vault: 'm/s#k'}}")]
        if earlier:
            kinds += [("{{template: 't${{{}}}'}}", (self.pick(earlier),))] * 4
            kinds += [("{{expr: \"{} + 'e'\"}}", (self.pick(earlier),))]
        if self.reads_names and self.chance.random() < 0.3:
            name, field = self.pick([("j", "job"), ("c", "customer"), ("new", "job")])
            kinds += [(f"{{{{template: '${{{{run.{field}}}}}'}}}}", ())] * 3
            kinds += [(f"{{{{expr: \"run.{field} == '{{}}' ? 'p' : 'q'\"}}}}", (name,))] * 3
        return self.pick(kinds)

    def rule(self):
        return self.pick(["a", "b", "jobs/j"]), self.chance.sample(SHARED, 2), self.pick([2, 3, 4])

    def set_value(self):
        variable, environment = self.pick(SHARED + OWN), self.pick(ENVIRONMENTS)
        job, customer = variable.schema[5:] or self.pick(JOBS), self.pick(CUSTOMERS)
        places = [None, Place(environment, job=job), Place(environment, job=job, customer=customer)]
        places += [Place(environment, job=job, instance="i")] * (job == "j")
        places += (
            [Place(environment, variable.schema), Place(environment, customer=customer)] * 2 * (variable in SHARED)
        )
        self.values[variable, self.pick(places)] = self.value(variable)

    def renames(self, merges=True):
        """Choose a refactoring. A merge or a move of the jobs' own variables need not keep what jobs get."""
        moved = self.pick(SHARED[2:])
        found = [
            Renames(),
            Renames(groups={"a": "new"}),
            Renames(jobs={self.pick(JOBS): "new"}),
            Renames(customers={self.pick(CUSTOMERS): "new"}),
            Renames(variables={(any_one := self.pick(SHARED + OWN)): any_one._replace(name="new")}),
            Renames(variables={moved: moved._replace(schema="new")}),
        ]
        if merges:
            found += [Renames(groups={"b": "a"}), Renames(variables={SHARED[1]: SHARED[0]})]
            found += [Renames(variables=dict.fromkeys(OWN, Declared(self.pick(["a", "new"]), "own")))]
        return self.pick(found)

    def edited(self):
        """Return a copy with one small edit, which may or may not reach a job."""
        copy = deepcopy(self)
        copy.pick = copy.chance.choice
        kind = copy.pick(["set"] * 4 + ["unset"] * 2 + ["move"] * 2 + ["option", "use", "rule", "extends"])
        if kind in ("unset", "move"):
            at = copy.pick(list(copy.values))
            value = copy.values.pop(at)
            copy.values |= {(at[0], None): value} if kind == "move" else {}
        elif kind == "set":
            copy.set_value()
        elif kind == "option":
            copy.options[copy.pick(SHARED + OWN)] = copy.pick(_OPTIONS)
        elif kind == "use":
            job = copy.pick(JOBS)
            copy.uses[job] = sorted({*copy.uses[job]} ^ {copy.pick(SHARED)})
        elif kind == "rule":
            copy.rules = copy.rules[1:] if copy.rules else [copy.rule()]
        else:
            copy.extends = "" if copy.extends else "extends: Prod"
        return copy

    def files(self, renames=None):
        renames = renames or Renames()

        def name(old):
            if isinstance(old, str):
                return {**renames.jobs, **renames.customers}.get(old, old)
            schema, own = renames.variable(old)
            return f"{'job' if schema.startswith('jobs/') else schema}.{own}"

        def written(value):
            return value[0].format(*map(name, value[1]))

        stems = ["jobs/{j}/i", "customers/{c}", "customers/{d}"]
        names = {each: name(each) for each in (*JOBS, *CUSTOMERS)}
        lines = {f"environments/{e}/{stem.format(**names)}": {} for e in ENVIRONMENTS for stem in stems}
        schemas = {f"jobs/{name(job)}": ({}, []) for job in JOBS}
        for old, options in self.options.items():
            schema, own = renames.variable(old)
            default = (old, None) in self.values and f"default: {written(self.values[old, None])}"
            given = filter(None, [options, default, own != old.name and f"export_as: {old.name}"])
            schemas.setdefault(schema, ({}, []))[0].setdefault(own, f"{{{', '.join(given)}}}")
        for schema, (one, other), size in self.rules:
            check = f"{{check: 'size({name(one)}) + size({name(other)}) != {size}'}}"
            schemas.setdefault(renames.schema(schema), ({}, []))[1].append(check)
        for (old, place), value in self.values.items():
            if place:
                group = place.group and renames.variable(old).schema
                job, customer = (each and name(each) for each in (place.job, place.customer))
                stem = place._replace(group=group, job=job, customer=customer).stem
                key = name(old).partition(".")[2] if group else name(old)
                lines.setdefault(stem, {}).setdefault(key, written(value))
        files = {f"{stem}.yaml": "".join(f"{k}: {v}\n" for k, v in own.items()) for stem, own in lines.items()}
        for schema, (variables, rules) in schemas.items():
            text = f"variables: {{{', '.join(f'{k}: {v}' for k, v in variables.items())}}}\n"
            files[f"schemas/{schema}.yaml"] = text + f"rules: [{', '.join(rules)}]\n" * bool(rules)
        for job, own in zip(JOBS, OWN, strict=True):
            used = [(renames.variable(old), "b_" * (old.schema == "b")) for old in (*self.uses[job], own)]
            uses = [
                f"{{group: {schema}, variables: [{variable}]{f', prefix: {prefix}' * bool(prefix)}}}"
                for (schema, variable), prefix in used
                if not schema.startswith("jobs/")
            ]
            files[f"schemas/jobs/{name(job)}.yaml"] += f"uses: [{', '.join(uses)}]\n" * bool(uses)
        return files | {"environments/Dev.yaml": self.extends, "environments/Prod.yaml": ""}


def walk(snapshot, renames=None):
    """Return what every job gets, by the names after `renames`, also when a run sets any one of its variables."""
    renames, found = renames or Renames(), {}
    for environment in snapshot.environment_names.values():
        for job in (job.name for job in snapshot.jobs() if applies(job.environments, environment)):
            for instance in (None, *snapshot.instances(environment, job)):
                for customer in (None, *snapshot.customers(environment)):
                    plan = select(snapshot, Selection(environment, job, instance, customer))
                    names = [name for name, key in plan.selected if plan.entries[key].variable.export]
                    at = environment, renames.jobs.get(job, job), instance, renames.customers.get(customer, customer)
                    found[at] = {name: _context(plan, name) for name in (None, *names)}
    return found


def _context(plan, given):
    try:
        plan = apply_overrides(plan, [Assignment(given, Reading("s"), Origin(Layer.SET))] if given else [])
    except Refusal:
        return None
    readings = {reference: Reading(reference.target[0]) for reference in unread_references(plan, plan.entries)}
    values, problems = evaluate(plan._replace(readings=readings), Stage.RUN)
    if errors(problems):
        return None
    exported = ((name, values[key]) for name, key in plan.selected if values[key].variable.export)
    return {name: (value.reveal(), value.secret, value.variable.type) for name, value in exported}
