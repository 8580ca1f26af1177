"""What the store leaves out of a report, whatever the runner sent."""

from decimal import Decimal

import pytest

from configsvc.model.runs import Input, Result, RunDetails
from configsvc.store import wire
from configsvc.store.run_details import DETAILS_BYTES, recordable
from tests.support.runs import NOON, report


def recorded(inputs=(), results=()):
    return recordable(report(1, details=RunDetails(NOON, inputs, results))).details


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        pytest.param("db.password", "canary", "password", id="by-name"),
        pytest.param("env:API_TOKEN", "canary", "password", id="reference-by-name"),
        pytest.param("db.url", "postgresql://etl:canary@db/hr", "password", id="in-a-url"),
        pytest.param("job.login", [{"password": "canary"}], "password", id="in-json"),
        pytest.param("job.note", "ctx_" + "canary7" * 7, "password", id="own-token"),
        pytest.param("job.text", "canary" * 12_000, "too-large", id="long"),
        pytest.param("job.tree", nested(40), "too-large", id="deep"),
        pytest.param("job.number", Decimal("1e999999999"), "too-large", id="digits"),
    ],
)
def test_a_value_is_left_out_of_inputs_and_results(name, value, reason):
    details = recorded([Input("set", name, value)], [Result({name: value, "rows": 3})])

    assert details.inputs == (Input("set", name, omitted=reason),)
    assert details.results == (Result({"rows": 3}, (name,)),)


def test_the_working_folder_is_not_taken_for_a_password():
    folder = Input("reference", "env:PWD", "/srv/jobs")

    assert recorded([folder]).inputs == (folder,)


def test_a_value_that_is_marked_as_omitted_is_not_kept():
    details = recorded([Input("set", "job.a", "canary", "opted-out")], [Result({"a": "canary"}, ["a"])])

    assert "canary" not in wire.to_text(details)


def test_a_password_in_a_reference_or_a_path_is_masked():
    url = "https://etl:canary@files.test/a"

    assert "canary" not in wire.to_text(recorded([Input("reference", f"file:{url}", file=url, version=url)]))


def test_the_largest_inputs_and_the_last_results_give_way():
    inputs = [Input("set", f"job.v{n}", "x" * (n * 3000)) for n in range(20)]

    details = recorded(inputs, [Result({"name": "x" * 1000})] * 100)

    assert [given.name for given in details.inputs if given.omitted == "too-large"] == ["job.v19"]
    assert 0 < len(details.results) == 100 - details.more_results < 100
    assert len(wire.to_text(details)) <= DETAILS_BYTES


def test_a_run_whose_inputs_cannot_all_be_named_has_no_details():
    assert recorded([Input("set", f"job.{'v' * 1000}{n}") for n in range(600)]) is None
