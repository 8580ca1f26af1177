"""A partial rollback restores its job, customer and rollouts and nothing else, or names what is in the way."""

import random

import pytest

from configsvc.model.problems import Refusal, errors
from configsvc.resolve.validate import validate
from configsvc.review.rollback.changes import rollback_changes
from configsvc.review.rollback.scope import RollbackScope
from tests.support.contexts import OWNERS, every_value, is_owned
from tests.support.workspaces import NOW, snapshot

START = {
    "schemas/g.yaml": "variables: {x: {default: '0'}, part: {default: a, export: false}}",
    "schemas/h.yaml": "variables: {y: {default: '0'}}",
    "schemas/jobs/j.yaml": "uses: [g]",
    "schemas/jobs/k.yaml": "uses: [g, h]",
    "Prod/customers/c": "",
    "Prod/customers/d": "",
}
JOB, CUSTOMER, GROUP, ENVIRONMENT = {"job": "j"}, {"customer": "c"}, {"group": "g"}, {"environment": "Prod"}
R = "Prod/rollouts/r"


def path_of(name):
    return name if name.endswith(".yaml") else f"environments/{name}.yaml"


def project(files):
    return snapshot({path_of(name): text for name, text in (START | files).items() if text is not None})


def changes(then, now, scope):
    return rollback_changes(project(now), project(then), RollbackScope(**scope), NOW)


def rollout(values="g.x: '9'", stage="", rest=""):
    return f"set: {{{values}}}\nstages: [{{from: 2020-01-01T00:00Z, {stage}}}]\n{rest}"


@pytest.mark.parametrize(
    ("then", "now", "scope", "expected"),
    [
        pytest.param({}, {"Prod/jobs/j": "x: 1", "Prod/jobs/k": "x: 1"}, JOB, {"Prod/jobs/j": None}, id="one job"),
        pytest.param({}, {"schemas/jobs/j.yaml": "uses: [h]"}, JOB, {"schemas/jobs/j.yaml": "uses: [g]"}, id="schema"),
        pytest.param({}, {"schemas/jobs/j.yaml": None}, JOB, {"schemas/jobs/j.yaml": "uses: [g]"}, id="a deleted job"),
        pytest.param({}, {"Prod/jobs/j/i": "x: 1"}, JOB, {"Prod/jobs/j/i": None}, id="a newer instance"),
        pytest.param({}, {"Prod/h": "y: 1"}, JOB, {}, id="a group that the job does not use"),
        pytest.param({}, {"Prod/customers/e/j": "x: 1"}, JOB, {}, id="a newer customer keeps its value"),
        pytest.param({"Prod/customers/e/j": "x: 1"}, {}, JOB, {}, id="a deleted customer stays deleted"),
        pytest.param(
            {},
            {"Prod/customers/c": None, "Prod/customers/c/j": "x: 1"},
            JOB,
            {"Prod/customers/c/j": ""},
            id="a customer's only file",
        ),
        pytest.param({}, {"Prod/customers/c": None}, CUSTOMER, {"Prod/customers/c": ""}, id="a deleted customer"),
        pytest.param(
            {},
            {"schemas/jobs/new.yaml": "uses: [g]", "Prod/customers/c/new": "x: 1"},
            CUSTOMER,
            {},
            id="a newer job keeps its value",
        ),
        pytest.param(
            {},
            {"Prod/customers/c": "g.x: 1\nh.y: 1\n"},
            CUSTOMER | GROUP,
            {"Prod/customers/c": "h.y: 1\n"},
            id="one group of a customer",
        ),
        *(
            pytest.param(then, now, scope, {R: then.get(R)}, id=f"{what} a rollout of the {next(iter(scope))}{by}")
            for scope, text, by in [
                (ENVIRONMENT, rollout(), ""),
                (GROUP, rollout(), ""),
                (JOB, rollout(rest="job: j"), ""),
                (JOB, rollout(stage="jobs: [j]"), "'s stage"),
                (CUSTOMER, rollout(rest="customer: c"), ""),
                (CUSTOMER, rollout(stage="customers: [c]"), "'s stage"),
            ]
            for what, then, now in [("adding", {}, {R: text}), ("cancelling", {R: text}, {})]
        ),
        pytest.param({R: rollout()}, {"Prod/g": "x: '9'"}, GROUP, {R: rollout(), "Prod/g": None}, id="finishing one"),
        pytest.param({}, {R: rollout("h.y: '9'")}, GROUP, {}, id="a rollout of another group"),
        pytest.param({}, {R: rollout("h.y: '9'")}, JOB, {}, id="a rollout that the job does not use"),
        pytest.param({}, {R: rollout(stage="customers: [d]")}, CUSTOMER, {}, id="a rollout of another customer"),
        pytest.param({}, {R: rollout(rest="until: 2021-01-01T00:00Z")}, JOB, {}, id="a rollout that has ended"),
        pytest.param(
            {},
            {"schemas/jobs/new.yaml": "uses: [g]", R: rollout(rest="job: new")},
            ENVIRONMENT,
            {},
            id="a newer job keeps its rollout",
        ),
    ],
)
def test_only_the_scope_is_restored(then, now, scope, expected):
    assert changes(then, now, scope) == {
        path_of(name): text and text.encode() if text != "" else b"" for name, text in expected.items()
    }


COMPUTED = {R: rollout("g.x: {template: '${g.part}'}")}
OTHER_INPUT = COMPUTED | {"schemas/g.yaml": START["schemas/g.yaml"].replace("default: a", "default: b")}


@pytest.mark.parametrize(
    ("then", "now", "scope", "code", "named"),
    [
        pytest.param({}, {"Prod/g": "x: 1"}, JOB, "shared-change", "Prod/g.yaml", id="a group's value"),
        pytest.param({}, {"Prod/jobs/k": "y: 1"}, CUSTOMER, "shared-change", "jobs/k.yaml", id="a job's override"),
        pytest.param(
            {}, {"schemas/jobs/j.yaml": "uses: [g, h]"}, JOB | ENVIRONMENT, "shared-change", "j.yaml", id="its schema"
        ),
        pytest.param({}, {R: rollout()}, JOB, "shared-rollout", "other jobs", id="a rollout for all jobs"),
        pytest.param({R: rollout()}, {}, CUSTOMER, "shared-rollout", "other customers", id="one for all customers"),
        pytest.param({}, {R: rollout("g.x: a, h.y: a")}, GROUP, "shared-rollout", "other groups", id="two groups"),
        pytest.param(COMPUTED, OTHER_INPUT, ENVIRONMENT, "shared-change", "schemas/g.yaml", id="a rollout's input"),
        pytest.param({}, {"Prod/customers/e": ""}, {"customer": "e"}, "unknown-customer", "revision", id="too new"),
        pytest.param({}, {}, {"job": "jj"}, "unknown-job", "jj", id="a misspelt job"),
    ],
)
def test_what_is_in_the_way_is_named(then, now, scope, code, named):
    with pytest.raises(Refusal) as caught:
        changes(then, now, scope)

    assert caught.value.problems[0].code == code
    assert named in caught.value.problems[0].message


def valid_pair(rng):
    """Return two valid revisions of a parent and a child environment, which differ in a few files."""
    stems = ["g", "jobs/j", "jobs/j/i", "jobs/k", "customers/c", "customers/c/j", "customers/d", "customers/d/j"]
    names = [f"{environment}/{stem}" for environment in ("Base", "Prod") for stem in stems]
    fixed = {"environments/Prod.yaml": "extends: Base", "Base/customers/c": "", "Base/jobs/j/i": ""}

    def edits(count):
        return {
            name: f"{'x' if name.endswith('/g') else 'g.x'}: {rng.randint(0, 2)}" for name in rng.sample(names, count)
        }

    while True:
        then = fixed | edits(3)
        sides = project(then), project(then | edits(3))
        if not any(errors(validate(side)) for side in sides):
            return sides


@pytest.mark.parametrize("owner", OWNERS, ids=["job", "customer", "both"])
def test_the_owner_gets_its_old_values_and_everyone_else_keeps_theirs(owner):
    rng, outcomes = random.Random(18), set()
    for _ in range(50):
        then, now = valid_pair(rng)
        environment = rng.choice([None, "Prod"])
        scope = RollbackScope(environment, rng.choice([None, "g"]), *owner)
        try:
            result = now.edited(found := rollback_changes(now, then, scope, NOW))
        except Refusal as refusal:
            assert refusal.problems[0].code in ("shared-change", "inherited-change")
            assert "changed since: environments/" in refusal.problems[0].message
            outcomes.add("refused")
            continue
        outcomes.add("changed" if found else "unchanged")
        for name in ("Base", "Prod"):
            old, current = every_value(then, name), every_value(now, name)
            restored = {at: old[at] for at in old if is_owned(at[0], *owner) and environment in (None, name)}
            assert every_value(result, name) == current | restored
    assert outcomes == {"refused", "changed", "unchanged"}
