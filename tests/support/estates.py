"""Small random estates in which overrides, computed values and rules meet, and every context that they have."""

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
    return files


def every_selection():
    jobs = [(None, None), ("j", "i"), *((job, None) for job in JOBS)]
    return [Selection(e, *job, customer) for e in ENVIRONMENTS for job in jobs for customer in (None, *CUSTOMERS)]
