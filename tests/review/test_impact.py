"""Impact names exactly the contexts whose plan holds the subject."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.model.definitions import inputs
from configsvc.resolve.plan import computed_from
from configsvc.resolve.select import select
from configsvc.review import impact as search
from configsvc.review.impact import impact
from tests.support.estates import KEYS, estates, every_selection
from tests.support.workspaces import snapshot

FILES = {
    "schemas/db.yaml": """
        variables:
          password: {secret: true}
          url: {default: {template: "x:${password}"}}
          low: {type: int, default: 1}
          high: {type: int, default: 2}
          key: {default: {file: "${env:KEYS}/db.pem"}}
        rules: [{check: low < high}]
    """,
    "schemas/jobs/whole.yaml": "uses: [db]",
    "schemas/jobs/by_url.yaml": "uses: [db.url]",
    "schemas/jobs/by_low.yaml": "uses: [db.low]\nload: false",
    "environments/Dev/db.yaml": "password: {vault: secret/dev/db#password}",
}


def found(subject, more=None):
    return impact(snapshot(FILES | {f"environments/{stem}.yaml": text for stem, text in (more or {}).items()}), subject)


@pytest.mark.parametrize(
    ("subject", "jobs"),
    [
        pytest.param("db", ["by_low", "by_url", "whole"], id="a group"),
        pytest.param("db.password", ["by_url", "whole"], id="through a template"),
        pytest.param("password", ["by_url", "whole"], id="a bare name"),
        pytest.param("vault:secret/dev/db", ["by_url", "whole"], id="a secret"),
        pytest.param("vault:secret/dev/db#password", ["by_url", "whole"], id="its key"),
        pytest.param("vault:secret/dev/*", ["by_url", "whole"], id="its folder"),
        pytest.param("vault:secret/dev/db#user", [], id="another key"),
        pytest.param("vault:secret/dev/d", [], id="the start of its name"),
        pytest.param("env:KEYS", ["whole"], id="an OS variable in a path"),
        pytest.param("file:${env:KEYS}/db.pem", ["whole"], id="a file"),
    ],
)
def test_the_jobs_that_depend_on_a_subject(subject, jobs):
    assert found(subject).jobs == jobs


def test_rules_and_loads_are_told_apart_from_values():
    by_rule = found("db.high").runners
    by_load = found("env:DIR", {"Dev": "load: [{file: '${env:DIR}/a.txt'}]"}).runners

    assert [(runner.job, runner.through) for runner in by_rule] == [("by_low", "rule"), ("whole", "value")]
    assert [(runner.job, runner.through) for runner in by_load] == [("by_url", "load"), ("whole", "load")]


def test_an_override_cuts_a_dependency_and_an_instance_restores_it():
    more = {"Dev/jobs/by_url": "url: plain", "Dev/jobs/by_url/i": "url: {template: '${db.password}'}"}

    assert [runner[1:3] for runner in found("db.password", more).runners] == [("by_url", "i"), ("whole", None)]


def test_a_secret_is_not_inherited():
    more = {"Child": "extends: Dev", "Child/db": "password: {env: P}"}

    assert {runner.environment for runner in found("vault:secret/dev/db", more).runners} == {"Dev"}


def test_customers_are_named_where_they_differ():
    more = {f"Dev/customers/{name}": f"db.password: {{vault: secret/own/{name}#p}}" for name in "ab"}
    own, shared = found("vault:secret/own", more), found("vault:secret/dev", more)

    assert {runner[4:6] for runner in own.runners} == {(("a", "b"), ())}
    assert {runner[4:6] for runner in shared.runners} == {((), ("a", "b"))}
    assert [(dependent.customer, dependent.via) for dependent in own.variables] == [
        ("a", ("vault:secret/own/a#p",)),
        ("b", ("vault:secret/own/b#p",)),
        (None, ("db.password",)),
    ]


def test_customers_that_are_alike_need_not_override_the_same_variables():
    more = {f"Dev/customers/{name}": "db.key: {template: '${low}'}\n" for name in "ab"}
    more["Dev/customers/a"] += "db.low: 0"

    assert [(d.variable, d.customer) for d in found("db.low", more).variables] == [("db.key", "a"), ("db.key", "b")]


def test_more_customers_of_a_kind_cost_no_more_plans(monkeypatch):
    plans, plan_for = [], search.plan_for
    monkeypatch.setattr(search, "plan_for", lambda *arguments: plans.append(1) or plan_for(*arguments))

    def cost(customers):
        plans.clear()
        found("vault:secret/c", {f"Dev/customers/c{n}": f"db.password: {{vault: secret/c/{n}#p}}" for n in customers})
        return len(plans)

    assert cost(range(1)) == cost(range(50))


@settings(max_examples=120)
@given(estates(), st.sampled_from([*KEYS, "job.own"]))
def test_it_agrees_with_a_walk_of_every_context(files, key):
    estate = snapshot(files)
    runners, variables = set(), set()
    for selection in every_selection():
        entries = select(estate, selection).entries
        if key in entries and selection.job:
            runners.add(selection[:4])
        for name, entry in entries.items():
            if key in computed_from(entries, inputs(entry.source)):
                variables.add((selection.environment, name, entry.winner.origin))

    result = impact(estate, key)

    assert {(d.environment, d.variable, d.origin) for d in result.variables} == variables
    assert {
        (*runner[:3], customer)
        for runner in result.runners
        for customer in runner.only_customers or {None, "c", "d"} - set(runner.except_customers)
    } == runners


def test_json_needs_no_vault(example):
    result = example.ok("impact", "vault:secret/staging/hr", "--env", "staging", "--format", "json").json

    assert result["jobs"] == ["export_payroll", "load_employees"]
    assert [runner["instance"] for runner in result["runners"]] == [None, None, "weekly"]
    assert [(v["variable"], v["file"], v["line"]) for v in result["variables"]] == [
        ("hr_db.password", "environments/Staging/hr_db.yaml", 3)
    ]


def test_an_empty_result_is_stated(example):
    assert example.ok("impact", "env:UNUSED")[1:3] == ("", "Nothing depends on env:UNUSED.\n")


@pytest.mark.parametrize(
    ("subject", "files", "status", "message"),
    [
        pytest.param("hr_db.hots", {}, 1, 'Did you mean "hr_db.host"', id="misspelt"),
        pytest.param("vault:", {}, 2, "vault:MOUNT/PATH", id="no path"),
        pytest.param("valut:a/b", {}, 2, "vault:MOUNT/PATH", id="no such kind"),
        pytest.param("hr_db", {"schemas/jobs/broken.yaml": "uses: ["}, 1, "broken.yaml", id="a job cannot be read"),
    ],
)
def test_an_unknown_name_or_a_broken_document_is_refused(example, subject, files, status, message):
    result = example.write(files).run("impact", subject)

    assert (result.status, result.out) == (status, "")
    assert message in result.err
