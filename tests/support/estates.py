"""Small random estates in which overrides, computed values and rules meet, and every context that they have."""

from random import Random

from hypothesis import strategies as st

from configsvc.resolve.plan import Selection

ENVIRONMENTS = ("Dev", "Prod")
KEYS = ("a.x", "a.y", "a.z", "b.u", "b.v")
JOBS = ("j", "k")
CUSTOMERS = ("c", "d")


def _value(key):
    """A digit, or a sum of earlier variables, so that there is no cycle."""
    earlier = KEYS[: KEYS.index(key)] if key in KEYS else KEYS
    digits = st.integers(0, 4).map(str)
    if not earlier:
        return digits
    sums = st.lists(st.sampled_from(earlier), min_size=1, max_size=2).map(lambda keys: f"{{expr: {' + '.join(keys)}}}")
    by_name = st.sampled_from(["run.job == 'j'", "run.customer == 'c'"]).map(lambda test: f'{{expr: "{test} ? 3 : 0"}}')
    return st.one_of(digits, digits, sums, sums, by_name)


@st.composite
def settings(draw, keys, bare=False):
    chosen = draw(st.lists(st.sampled_from(keys), unique=True, max_size=2))
    return "".join(f"{key.partition('.')[2] if bare else key}: {draw(_value(key))}\n" for key in chosen)


@st.composite
def estates(draw):
    files = {"environments/Prod.yaml": "", "environments/Dev.yaml": draw(st.sampled_from(["", "extends: Prod"]))}
    for group in "ab":
        own = [key for key in KEYS if key.startswith(group)]
        declared = "".join(f"  {key[2:]}: {{type: int, max: 6, default: {draw(_value(key))}}}\n" for key in own)
        check = f"{draw(st.sampled_from([*own, *KEYS]))} + {draw(st.sampled_from(KEYS))} < 8"
        files[f"schemas/{group}.yaml"] = f"variables:\n{declared}rules: [{{check: {check}}}]"
        for environment in ENVIRONMENTS:
            files[f"environments/{environment}/{group}.yaml"] = draw(settings(own, bare=True))
    for job in JOBS:
        uses = draw(st.lists(st.sampled_from(["a", "b", *KEYS]), unique=True, max_size=2))
        own = f"{{own: {{type: int, max: 6, default: {draw(_value('job.own'))}}}}}"
        files[f"schemas/jobs/{job}.yaml"] = f"uses: [{', '.join(uses)}]\nvariables: {own}"
    stems = [*(f"jobs/{j}" for j in JOBS), "jobs/j/i", *(f"customers/{c}" for c in CUSTOMERS), "customers/c/j"]
    for environment in ENVIRONMENTS:
        files |= {f"environments/{environment}/{stem}.yaml": draw(settings(KEYS)) for stem in stems}
    return with_fallbacks(files, draw(st.integers(0, 2**16)))


def with_fallbacks(files, seed):
    """Give some schemas a fallback, which some environments take, and some variables another exported name."""
    chance, files = Random(seed), dict(files)
    for environment in ENVIRONMENTS:
        files[f"environments/{environment}.yaml"] += chance.choice(["", "\nfallbacks: true", "\nfallbacks: true"])
    for stem in ("a", "b", *(f"jobs/{job}" for job in JOBS)):
        path, donor = f"schemas/{stem}.yaml", f"environments/{chance.choice(ENVIRONMENTS)}/{stem}.yaml"
        if chance.random() < 0.6:
            excepted = chance.choice(["", "", "  except: [Dev]\n", "  except: [Prod]\n"])
            values = "".join(f"\n    {line}" for line in files[donor].splitlines()) or " {}"
            files[path] = f"{files[path].rstrip()}\nfallback:\n{excepted}  values:{values}\n"
            files[donor] = ""
    if chance.random() < 0.3:
        files["schemas/a.yaml"] = files["schemas/a.yaml"].replace("  y: {", "  y: {export_as: why, ", 1)
    return files


TEXT_KEYS = ("a.x", "a.y", "a.t", "a.z", "b.u", "b.v")
MANY_CUSTOMERS = ("c", "d", "ee", "F", "g1")
_CONSTRAINTS = (
    *("type: string", "type: string", "type: string", "type: path", "type: path", "required: false", "export: false"),
    *("max_length: 3", "max_length: 5", "min_length: 2", "pattern: '[a-z/]*'", "pattern: '.{0,4}'"),
    *("distinct: true", "parameter: true"),
)


class _PairedEstate:
    """Text that is computed from both the job and the customer. Customers share structures, and differ in data."""

    def __init__(self, seed):
        self.chance = Random(seed)
        self.pick = self.chance.choice

    def literal(self):
        return self.pick(
            ["null", "''", '"\\t"', "{env: V}"] if self.chance.random() < 0.1 else ["p", "q", "rr", "1", "2"]
        )

    def structure(self, key, literals=3):
        """Choose how a value is computed, and return a function that writes it with fresh data."""
        earlier = TEXT_KEYS[: TEXT_KEYS.index(key)] if key in TEXT_KEYS else TEXT_KEYS
        names = [*earlier, "run.job", "run.customer"] * 3 + ["run.instance", "run.environment"]
        names = self.chance.sample([*names, self.pick(TEXT_KEYS)], self.pick([1, 2, 2]))  # That may make a cycle.
        kind = self.pick(["literal"] * literals + ["template"] * 3 + ["expr"])
        if kind == "template":
            return lambda: f"{{template: '{self.pick(['', '/', 'p'])}{''.join(f'${{{name}}}' for name in names)}'}}"
        if kind == "expr":
            return lambda: f"{{expr: \"{names[0]} == '{self.pick('pqcdj')}' ? {names[-1]} : '{self.pick('pq')}'\"}}"
        return self.literal

    def overrides(self, keys, most, always=()):
        chosen = [*always, *self.chance.sample(keys, self.chance.randint(0, most))]
        values = {key: self.structure(key, literals=8) for key in chosen}
        return lambda: "".join(f"{key}: {value()}\n" for key, value in values.items())

    def declaration(self, key):
        return f"{{{self.pick(_CONSTRAINTS)}, default: {self.structure(key)()}}}"

    def rules(self, keys):
        check = f"size({self.pick(keys)}) + size({self.pick([*TEXT_KEYS, 'run.customer', 'run.job'])}) != 4"
        return self.pick(["", f"rules: [{{check: '{check}'}}]\n"])

    def files(self):
        files = {"environments/Prod.yaml": "", "environments/Dev.yaml": self.pick(["", "extends: Prod"])}
        plain = [key for key in TEXT_KEYS if key != "a.t"]
        for group in "ab":
            own = [key for key in plain if key.startswith(group)]
            declared = {key[2:]: self.declaration(key) for key in own}
            if group == "a":
                declared["t"] = f"{{per_customer: true, {self.pick(_CONSTRAINTS[:-1])}}}"
            variables = "".join(f"  {name}: {text}\n" for name, text in declared.items())
            files[f"schemas/{group}.yaml"] = f"variables:\n{variables}{self.rules(plain)}"
            for environment in ENVIRONMENTS:
                files[f"environments/{environment}/{group}.yaml"] = self.overrides(own, 1)().replace(f"{group}.", "", 1)
        for job in JOBS:
            uses = ", ".join(self.chance.sample(["a", "b", *TEXT_KEYS], self.chance.randint(0, 2)))
            own = f"variables: {{own: {self.declaration('job.own')}}}\n{self.rules(['own'])}"
            files[f"schemas/jobs/{job}.yaml"] = f"uses: [{uses}]\n{self.pick(['', own, own])}"
        for environment in ENVIRONMENTS:
            for stem in (*(f"jobs/{job}" for job in JOBS), "jobs/j/i", "customers/c/j"):
                files[f"environments/{environment}/{stem}.yaml"] = self.overrides(plain, 1)()
            usual, other = (self.overrides(plain, 2, always=["a.t"]) for _ in range(2))
            for customer in MANY_CUSTOMERS:
                files[f"environments/{environment}/customers/{customer}.yaml"] = self.pick([usual] * 4 + [other])()
        return files


def paired_estates():
    return st.integers(0, 2**32).map(lambda seed: with_fallbacks(_PairedEstate(seed).files(), seed))


def every_selection(customers=CUSTOMERS):
    jobs = [(None, None), ("j", "i"), *((job, None) for job in JOBS)]
    return [Selection(e, *job, customer) for e in ENVIRONMENTS for job in jobs for customer in (None, *customers)]


def job_and_customer_files(declaration, shared=False, jobs=10):
    """Give ten customers a `g.tenant` each, and every job a `folder`: its own, or that of the group."""
    folder = f"folder: {{{declaration}}}"
    variables = ["root: {default: /}", "tenant: {per_customer: true, required: false}", *[folder] * shared]
    files = {"schemas/g.yaml": f"variables: {{{', '.join(variables)}}}"}
    files |= {f"schemas/jobs/j{n}.yaml": "uses: [g]" if shared else f"variables: {{{folder}}}" for n in range(jobs)}
    return files | {f"environments/Dev/customers/c{n}.yaml": f"g.tenant: t{n}" for n in range(10)}
