"""State in schemas and plans: what may be declared, which value wins, and what is refused."""

import json
from datetime import date

import pytest

from configsvc.model.definitions import Assignment, Layer, Origin, Reading
from configsvc.model.state import StateOwner, StateValue
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.plan_json import plan_from_json, plan_to_json
from configsvc.resolve.run_overrides import apply_overrides
from configsvc.resolve.select import select
from configsvc.resolve.state import with_state
from configsvc.resolve.validate import validate
from tests.support.workspaces import NOW, codes, snapshot

JOB = """
    variables:
      last_id: {type: int, state: true, default: 1, min: 0}
      query: {default: {template: "id > ${last_id}"}}
      table: {default: orders}
"""


def estate(job=JOB, **more):
    return snapshot({"schemas/jobs/load.yaml": job, "environments/Dev.yaml": "", **more})


def plan_of(*args, **more):
    return select(estate(*args, **more), Selection("Dev", "load"))


def row(value, name="last_id", is_reset=False):
    return StateValue(StateOwner("Dev", "load"), name, 4, value, is_reset, NOW, "etl")


def given(plan, text):
    return apply_overrides(plan, [Assignment("last_id", Reading(text), Origin(Layer.SET))])


def value(plan, key="job.query"):
    values, problems = evaluate(plan, Stage.RUN, NOW)
    assert problems == []
    return values[key].reveal()


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        pytest.param("schemas/g.yaml", "variables: {n: {state: true, default: a}}", "job's own", id="in-a-group"),
        pytest.param("schemas/jobs/j.yaml", "returns: {n: {state: true}}", "job's own", id="a-result"),
        pytest.param(
            "schemas/jobs/j.yaml",
            "variables: {n: {state: true, secret: true, required: false}}",
            "cannot be secret",
            id="secret",
        ),
        pytest.param(
            "schemas/jobs/j.yaml", "variables: {n: {state: true, locked: true, default: a}}", "locked", id="locked"
        ),
        pytest.param("schemas/jobs/j.yaml", "variables: {n: {state: true}}", "first run", id="no-starting-value"),
        pytest.param(
            "schemas/jobs/j.yaml",
            "variables: {n: {state: true, type: int, min: 1, default: 0}}",
            "1",
            id="invalid-starting-value",
        ),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(path, text, said):
    found = validate(estate(**{path: text}), ())

    assert any(said in problem.message and problem.file == path and not problem.warning for problem in found), found


def test_validation_leaves_a_rule_over_state_to_the_run():
    job = JOB + "    rules: [{check: last_id > 5}]\n"

    assert validate(estate(job), ()) == []
    assert codes(evaluate(with_state(plan_of(job), [row(5)]), Stage.RUN, NOW).problems) == ["rule-broken"]


def test_a_run_never_takes_the_starting_value_without_looking():
    values, problems = evaluate(plan_of(), Stage.RUN, NOW)

    assert (codes(problems), values["job.query"].known) == (["state-not-read"], False)


@pytest.mark.parametrize(
    ("rows", "expected", "version"),
    [
        pytest.param([], "id > 7", 0, id="first-run"),
        pytest.param([row(20)], "id > 20", 4, id="stored"),
        pytest.param([row(None, is_reset=True)], "id > 7", 4, id="reset"),
        pytest.param([row("x", name="table")], "id > 7", 0, id="a-variable-that-is-no-longer-state"),
    ],
)
def test_a_stored_value_wins_over_the_files(rows, expected, version):
    plan = with_state(plan_of(**{"environments/Dev/jobs/load.yaml": "last_id: 7"}), rows)

    assert (value(plan), value(plan, "job.table")) == (expected, "orders")
    assert plan.state_versions == {"job.last_id": version}


def test_a_given_value_wins_in_either_order():
    assert value(with_state(given(plan_of(), "3"), [row(20)])) == "id > 3"
    assert value(given(with_state(plan_of(), [row(20)]), "3")) == "id > 3"


def test_only_state_that_is_still_unknown_is_needed():
    plan = plan_of()

    assert list(filter(plan.lacks_state, plan.entries)) == ["job.last_id"]
    assert [each.needs_state for each in (plan, given(plan, "3"), with_state(plan, []))] == [True, False, False]


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        pytest.param("type: json", "12", id="json-text-that-looks-like-a-number"),
        pytest.param("type: date, format: '%d/%m/%Y'", date(2026, 3, 4), id="date-with-an-input-format"),
        pytest.param("type: list", ["a,b", "c"], id="list-with-a-comma"),
    ],
)
def test_a_stored_value_is_not_parsed_again(options, stored):
    plan = plan_of(f"variables: {{last_id: {{state: true, required: false, {options}}}}}")

    assert value(with_state(plan, [row(stored)]), "job.last_id") == stored


def test_a_stored_value_that_the_schema_now_forbids_says_how_to_mend_it():
    (problem,) = evaluate(with_state(plan_of(), [row(-1)]), Stage.RUN, NOW).problems

    assert (problem.variable, "ctx state set" in problem.hint) == ("job.last_id", True)


def test_only_state_needs_the_newer_plan_format():
    plan = plan_of("{variables: {name: {default: a, record: false}}, returns: {who: {record: false}, n: {}}}")
    sent = plan_to_json(plan)

    assert (plan_to_json(plan_of())["format"], sent["format"]) == (2, 1)
    assert '"record"' not in json.dumps(sent)
    assert plan_from_json(sent) == plan
