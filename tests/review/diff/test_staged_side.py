"""A diff at a moment in time agrees with a walk of every context."""

import random
from itertools import product

import pytest

from configsvc.model.problems import errors
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollouts import select_with_rollouts
from configsvc.review.diff.compare import compare
from configsvc.review.diff.previews import previews
from tests.support.workspaces import problems, snapshot

JOBS, CUSTOMERS = ("load", "report", "mail"), ("acme", "globex", "initech")
FILES = {
    "schemas/db.yaml": "variables: {a: {default: a}, b: {default: b}, url: {default: {template: '${a}/${b}'}}}",
    "schemas/site.yaml": "variables: {zone: {default: eu}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db, site]",
    "schemas/jobs/mail.yaml": "uses: [site]",
    **{f"environments/Prod/customers/{name}.yaml": "" for name in CUSTOMERS},
}
PLACES = ("jobs/load", "jobs/report", "customers/acme", "customers/globex/load", "customers/initech/report")
OWNERS = ("", "", "job: load\n", "customer: acme\n", "job: report\ncustomer: globex\n")
AUDIENCES = ("customers: [acme]", "customers: [globex]", "jobs: [load]", "jobs: [report], customers: [initech]")


def project(rng):
    files = dict(FILES)
    for number, place in enumerate(rng.sample(PLACES, rng.randrange(4))):
        files[f"environments/Prod/{place}.yaml"] = f"{rng.choice(['db.a', 'db.b', 'site.zone'])}: own{number}"
    for name in "ab":
        value = rng.choice([f"new{name}", "{template: '${site.zone}'}"])
        owner = rng.choice(OWNERS)
        customer = owner.partition("customer: ")[2].strip()
        audiences = [each for each in AUDIENCES if customer in each or "jobs" in each]
        stages = "".join(f"{{from: 2027-01-09T02:00Z, {each}}}, " for each in rng.sample(audiences, 2))
        text = f"{owner}set: {{db.{name}: {value}}}\nstages: [{stages}{{from: 2027-01-10T02:00Z}}]"
        files[f"environments/Prod/rollouts/{name}.yaml"] = text
    return project(rng) if errors(problems(files)) else snapshot(files)


def begun(rng):
    return StagesBegun(tuple((name, count) for name in "ab" if (count := rng.randrange(4))))


def context(documents, stages, job, customer):
    plan = select_with_rollouts(documents, Selection("Prod", job, None, customer), stages)
    found = previews(plan)
    return {key: found[key].data for _, key in plan.selected}


@pytest.mark.parametrize("seed", range(60))
def test_the_diff_has_exactly_what_differs_between_two_moments(seed):
    rng = random.Random(seed)
    documents, stages = project(rng), (begun(rng), begun(rng))

    diff = compare(documents, documents, stages={("Prod", "Prod"): stages})

    rows = {(c.job, c.customer, c.variable): (c.old, c.new) for c in diff.changes if not c.same_value}
    differing = {}
    for job, customer in product((None, *JOBS), (None, *CUSTOMERS)):
        old, new = (context(documents, each, job, customer) for each in stages)
        differing |= {(job, customer, key): (old[key], new[key]) for key in old if old[key] != new[key]}
    assert set(diff.jobs) == {job for job, _, _ in differing if job}
    assert rows.items() <= differing.items()
    for (job, customer, key), values in differing.items():
        assert values in [rows.get((*who, key)) for who in product((job, None), (customer, None))]


@pytest.mark.parametrize("seed", range(30))
def test_each_stage_lists_exactly_the_jobs_that_get_something_different_in_it(seed):
    new = project(random.Random(seed))
    old = new.edited({"environments/Prod/rollouts/a.yaml": None})

    added = compare(old, new).rollouts[0]

    for stage, listed in zip(new.rollouts("Prod")["a"].schedule.stages, added.new.stages, strict=True):
        runs = [run for run in product(JOBS, (None, *CUSTOMERS)) if stage.includes(*run)]
        sides = StagesBegun(), StagesBegun((("a", 3),))
        expected = {run[0] for run in runs if context(new, sides[0], *run) != context(new, sides[1], *run)}
        assert set(listed.jobs_affected) == expected
