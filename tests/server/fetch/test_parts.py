"""Whatever the server composes from cached parts, or keeps across a push or a stage, equals a fresh evaluation."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.access import OWNER, Caller, Grant
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Refusal, unique
from configsvc.model.rollouts import RolloutProgress
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.plan_json import plan_from_json
from configsvc.resolve.rollouts import select_with_rollouts, stages_begun
from configsvc.server.fetch.parts import PartCache
from configsvc.server.fetch.request import FetchRequest
from configsvc.server.fetch.revisions import OpenRevision, Versions
from configsvc.server.fetch.rollouts import Timeline
from tests.support.estates import KEYS, estates, every_selection
from tests.support.estates import settings as some_values
from tests.support.workspaces import snapshot

NUMBER = Reference("env", "NUMBER")
EDITS = [
    {"environments/Prod/customers/d.yaml": None, "environments/Dev/customers/d.yaml": None},
    {"environments/Prod/customers/e/k.yaml": "own: 1"},
    {"environments/Prod/customers/e/k.yaml": None},
    {"environments/Prod/jobs/j/i.yaml": None, "environments/Dev/jobs/j/i.yaml": None},
    {"environments/Prod/customers/c/k.yaml": "a.x: {expr: job.own}"},
    {"environments/Prod/a.yaml": "x: {env: NUMBER}"},
    {"environments/Prod/jobs/k.yaml": "b.v: {env: NUMBER}"},
    {"environments/Prod/b.yaml": "u: {expr: 'run.now.getSeconds() % 3'}\nv: {expr: \"run.instance == 'i' ? 1 : 2\"}"},
    {"environments/Prod/jobs/j.yaml": "x: 1\nw: 2"},
    {"environments/Prod/jobs/j.yaml": "[unclosed"},
    {"environments/Prod/jobs/nosuch.yaml": ""},
    {"environments/Prod/customers/d.yaml": "c.w: 3\nc.note: a\u200bb"},
    {"environments/Dev.yaml": "extends: Prod\nload: [extra.properties]"},
    {"environments/Prd/a.yaml": ""},
    {"schemas/c.yaml": "variables: {w: {type: int, default: 1}, note: {default: “x”}}"},
    {"schemas/c.yaml": "variables: {w: {type: int, per_customer: true}, x: {default: {template: '${a.x}'}}}"},
    {"schemas/c.yaml": "environments: [Dev]\nvariables: {w: {default: 1}}"},
    {"schemas/c.yaml": None},
    {"schemas/jobs/j.yaml": "uses: [a, c]"},
    {"schemas/jobs/k.yaml": "uses: [a, a.x, {group: a, prefix: old_}]\nrules: [{check: b.u < 4}]"},
]
SELECTIONS = [
    *every_selection(),
    Selection("prod", groups=("b", "a")),
    Selection("Prod", "k", customer="e"),
    Selection("Prod", "nosuch"),
]


def outcome(work, *arguments):
    try:
        return work(*arguments)
    except Refusal as refusal:
        return set(refusal.problems)


def comparable(plan):
    """The order of entries, rules and problems means nothing."""
    if isinstance(plan, set):
        return plan
    entries = {
        key: entry._replace(variable=entry.variable._replace(environments=None)) for key, entry in plan[1].items()
    }
    plan = plan._replace(revision=None, stages=None, expires=None)
    return plan._replace(entries=entries, rules=set(plan.rules), problems=set(plan.problems))


def values_of(plan, evaluation):
    context = context_of(plan, evaluation)
    return [(name, value.reveal(), value.secret) for name, value in context.values.items()], set(
        unique(context.warnings)
    )


def opened(source):
    return OpenRevision(1, source, Versions(source))


def encoded(files):
    return {path: None if text is None else text.encode() for path, text in files.items()}


def day(number):
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=number)


@st.composite
def rollouts(draw):
    """An edit that writes or removes one of three rollouts."""
    path = f"environments/Prod/rollouts/{draw(st.sampled_from('pqr'))}.yaml"
    if not (values := draw(some_values(KEYS))):
        return {path: None}
    places = ["", "", "", "job: j", "job: j\ninstance: i", "customer: c", "customer: d\njob: k"]
    first = draw(st.sampled_from(["customers: [c]", "jobs: [j]", "jobs: [k], customers: [d]"]))
    stages = [f"{{from: {day(1)}, {first}}}", f"{{from: {day(2)}}}"][draw(st.integers(0, 1)) :]
    lines = ["set:", *(f"  {line}" for line in values.splitlines()), f"stages: [{', '.join(stages)}]"]
    return {path: "\n".join([*lines, draw(st.sampled_from(places)), draw(st.sampled_from(["", f"until: {day(3)}"]))])}


def timeline_of(revision, environment):
    found = revision.snapshot.rollouts(environment)
    return Timeline(found, revision.versions, dict.fromkeys(found, RolloutProgress()))


def rollouts_at(timeline, selection, now, root_job=None):
    return timeline.stages_for(FetchRequest("p", selection, None), now).for_run(selection, root_job)


@st.composite
def histories(draw):
    """An estate, and edits that take some files of another, change its shape or change a rollout."""
    first, other = draw(estates()), draw(estates())
    taken = st.lists(st.sampled_from(sorted(other)), min_size=1, max_size=2).map(lambda ps: {p: other[p] for p in ps})
    for edit in draw(st.lists(rollouts(), max_size=4)):
        first |= {path: text for path, text in edit.items() if text}
    edits = st.one_of(taken, rollouts(), st.just({}), st.sampled_from(EDITS), st.sampled_from(EDITS))
    return first, draw(st.lists(edits, min_size=3, max_size=7))


@settings(max_examples=25)
@given(histories(), st.sampled_from([40, 100_000]), st.permutations([0, 1, 1, 2, 2, 2, 2, 3]), st.integers(0, 99))
def test_composed_and_kept_results_equal_a_fresh_evaluation(history, cache_size, days, seed):
    chance = Random(seed)
    cache, current, kept = PartCache(cache_size), Snapshot(InMemory(encoded(history[0]))), {}
    for step, edit in enumerate([{}, *history[1]]):
        current = current.edited(encoded(edit))
        revision, fresh = opened(current), Snapshot(InMemory(dict(current.contents)))
        readings, now = {NUMBER: Reading(str(step % 3))}, day(days[step]) + timedelta(seconds=step)
        timelines = {name: timeline_of(revision, name) for name in ("Dev", "Prod")}
        for selection in SELECTIONS:
            root_job = chance.choice([None, None, "j", "k"])
            begun = stages_begun(fresh.rollouts(selection.environment).values(), now, lambda _: RolloutProgress())
            expected = outcome(select_with_rollouts, fresh, selection, begun._replace(job=root_job))
            in_force = rollouts_at(timelines[selection.environment.title()], selection, now, root_job)
            earlier, effect = kept.get(selection, (None, None))
            is_kept = earlier and all(each.are_unchanged(revision.versions) for each in earlier.dependencies)
            if is_kept and effect == in_force.effect_on(earlier.dependencies):
                assert comparable(earlier.plan) == comparable(expected)
            planned = outcome(cache.plan, revision, "p", OWNER, selection, None, in_force)
            if isinstance(expected, set):
                assert planned == expected
                continue
            kept[selection] = planned, in_force.effect_on(planned.dependencies)
            assert comparable(planned.plan) == comparable(expected)
            assert in_force.expiry(planned.plan) == expected.expires
            sent = plan_from_json(json.loads(f'{{"revision":1,{planned.json_members()}}}'))
            assert comparable(sent) == comparable(expected)
            whole = evaluate(expected._replace(readings=readings), Stage.RUN, now)
            composed = cache.evaluate(planned, readings, now)
            assert outcome(values_of, planned.plan, composed) == outcome(values_of, expected, whole)


ESTATE = {
    "schemas/db.yaml": "variables: {host: {default: db}}",
    "schemas/mail.yaml": "variables: {relay: {default: smtp}}",
    "schemas/jobs/load.yaml": "uses: [db, mail]",
    "schemas/jobs/sync.yaml": "uses: [db, mail]",
    "environments/Test.yaml": "",
    "environments/Prod/customers/acme.yaml": "mail.relay: acme",
}


def test_contexts_share_the_parts_that_no_override_touches():
    cache, revision = PartCache(1000), opened(snapshot(ESTATE))
    load, sync, for_acme = (
        cache.plan(revision, "p", OWNER, Selection("Prod", job, customer=customer), None).parts
        for job, customer in (("load", None), ("sync", None), ("sync", "acme"))
    )
    assert load == sync
    assert [part in load for part in for_acme] == [True, False]


def test_a_part_is_planned_again_only_for_the_rollouts_that_set_its_variables():
    stages = f"stages: [{{from: {day(1)}, customers: [acme]}}, {{from: {day(2)}}}]"
    files = ESTATE | {"environments/Prod/rollouts/move.yaml": f"set: {{db.host: new}}\n{stages}"}
    cache, revision = PartCache(1000), opened(snapshot(files))
    timeline = timeline_of(revision, "Prod")

    def parts(selection, now):
        return cache.plan(revision, "p", OWNER, selection, None, rollouts_at(timeline, selection, now)).parts

    before, canary = parts(Selection("Prod", "load"), day(1)), parts(Selection("Prod", "sync", None, "acme"), day(1))
    after = parts(Selection("Prod", "load"), day(2))
    assert after == [canary[0], before[1]] != before


@pytest.mark.parametrize(
    ("edit", "is_kept"),
    [
        ({"environments/Test/customers/new.yaml": ""}, True),
        ({"environments/Prod/customers/new.yaml": ""}, True),
        ({"schemas/jobs/new.yaml": "uses: [db]", "schemas/new.yaml": "variables: {x: {}}"}, True),
        ({"environments/Prod/jobs/sync.yaml": "host: other"}, True),
        ({"environments/Prod/jobs/load.yaml": "host: other"}, False),
        ({"environments/Prod/customers/acme.yaml": None}, False),
    ],
)
def test_a_plan_outlives_the_pushes_that_cannot_affect_it(edit, is_kept):
    before = snapshot(ESTATE)
    planned = PartCache(1000).plan(opened(before), "p", OWNER, Selection("Prod", "load", customer="acme"), None)
    versions = Versions(before.edited(encoded(edit)))
    assert all(each.are_unchanged(versions) for each in planned.dependencies) is is_kept


def test_a_scoped_caller_does_not_get_the_part_that_another_caller_got():
    files = {"environments/Test.yaml": "extends: Prod", "environments/Prod/db.yaml": "host: prod"}
    cache, revision = PartCache(1000), opened(snapshot(ESTATE | files | {"environments/Test/db.yaml": "host: test"}))
    plans = (
        cache.plan(revision, "p", caller, Selection("Test", "load"), None).plan
        for caller in (OWNER, Caller("test", Grant(("runner",), ("Test",))))
    )
    hosts = [[definition.source.data for definition in plan.entries["db.host"].definitions] for plan in plans]
    assert hosts == [["db", "prod", "test"], ["db", "test"]]


def test_the_limit_on_computed_data_holds_for_the_parts_together(monkeypatch):
    monkeypatch.setattr(limits, "COMPUTED_BYTES", 15)
    files = {f"schemas/{name}.yaml": f"variables: {{{name}: {{default: {{expr: '1000000000'}}}}}}" for name in "ab"}
    cache = PartCache(1000)
    planned = cache.plan(opened(snapshot(files | {"environments/Prod.yaml": ""})), "p", OWNER, Selection("Prod"), None)
    assert [problem.code for problem in cache.evaluate(planned, {}, datetime.now(UTC)).problems] == ["limit"]


def test_a_long_chain_of_groups_is_planned_whole():
    files = {
        f"schemas/g{n}.yaml": f"variables: {{v{n}: {{default: {{expr: g{n - 1}.v{n - 1}}}}}}}" for n in range(1, 200)
    }
    files |= {"schemas/g0.yaml": "variables: {v0: {default: x}}", "environments/Prod.yaml": ""}
    planned = PartCache(100_000).plan(opened(snapshot(files)), "p", OWNER, Selection("Prod"), None)
    assert [len(part.plan.entries) for part in planned.parts] == [200]
