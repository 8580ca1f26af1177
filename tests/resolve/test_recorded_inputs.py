"""A revision's plan and a run's recorded inputs give the run's values again."""

import pytest

from configsvc.model.definitions import Layer
from configsvc.model.runs import CELL, LOAD, OPTED_OUT, PARENT, REFERENCE, ROW, SECRET, SET, STATE, Input, RunDetails
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection, unread_references
from configsvc.resolve.recorded_inputs import NOT_RECORDED, with_inputs
from configsvc.resolve.select import select
from tests.support.workspaces import NOW, codes, one_group, snapshot

FILES = one_group("""
    pool: {type: int, default: 1}
    host: {default: {env: HOST, default: local}}
    url: {default: {template: "${host}/${pool}"}}
    password: {secret: true, default: {env: PASSWORD}}
""")


def replayed(*inputs):
    plan = with_inputs(select(snapshot(FILES), Selection("Dev")), RunDetails(NOW, inputs))
    return plan, evaluate(plan, Stage.RUN, NOW)


@pytest.mark.parametrize(("source", "layer"), [(SET, Layer.SET), (LOAD, Layer.LOAD), (PARENT, Layer.PARENT)])
def test_an_input_is_converted_and_keeps_its_layer(source, layer):
    _, (values, _) = replayed(Input(source, "g.pool", "7"), Input(REFERENCE, "env:HOST", "db1"))

    assert (values["g.pool"].reveal(), values["g.pool"].definition.origin.layer) == (7, layer)
    assert values["g.url"].reveal() == "db1/7"


def test_an_os_variable_that_was_unset_has_its_default():
    _, (values, _) = replayed(Input(REFERENCE, "env:HOST", unset=True))

    assert values["g.url"].reveal() == "local/1"


def test_an_omitted_value_is_unknown_and_not_the_one_from_the_files():
    _, (values, problems) = replayed(Input(ROW, "g.pool", omitted=CELL), Input(REFERENCE, "env:HOST", "db1"))

    assert [key for key, value in values.items() if value.known] == ["g.host"]
    assert (codes(problems), problems[0].variable) == ([NOT_RECORDED], "g.pool")


def test_omitted_references_stay_unread():
    plan, _ = replayed(
        Input(REFERENCE, "env:HOST", omitted=OPTED_OUT), Input(REFERENCE, "env:PASSWORD", omitted=SECRET)
    )

    assert sorted(map(str, unread_references(plan, plan.entries))) == ["env:HOST", "env:PASSWORD"]


def test_a_value_that_replaced_a_secret_is_secret():
    _, (values, _) = replayed(Input(SET, "g.password", "canary-4711"), Input(SET, "g.host", omitted=SECRET))

    assert [key for key, value in sorted(values.items()) if value.secret] == ["g.host", "g.password", "g.url"]


@pytest.mark.parametrize(
    ("inputs", "value", "problems"),
    [
        pytest.param([Input(STATE, "job.mark", 7, version=3)], 7, [], id="stored"),
        pytest.param([Input(STATE, "job.mark", unset=True)], 1, [], id="starting-value"),
        pytest.param([], None, ["state-not-read"], id="not-recorded"),
    ],
)
def test_state_is_as_the_run_saw_it(inputs, value, problems):
    files = {
        "schemas/jobs/j.yaml": "variables: {mark: {type: int, state: true, default: 1}}",
        "environments/Dev.yaml": "",
    }
    plan = with_inputs(select(snapshot(files), Selection("Dev", "j")), RunDetails(NOW, inputs))
    values, found = evaluate(plan, Stage.RUN, NOW)

    assert (values["job.mark"].reveal(), codes(found)) == (value, problems)
