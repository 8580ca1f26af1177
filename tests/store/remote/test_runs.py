"""Runs through a real server."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from configsvc.model.access import AuditQuery
from configsvc.model.problems import Refusal
from configsvc.model.runs import Input, Result, RunDetails, RunQuery
from tests.store.estate import codes
from tests.store.remote.test_project import remote
from tests.support.runs import NOON, numbers, report, run_id

VALUES = ["2026-01-02", date(2026, 1, 2), datetime(2026, 1, 2, 3), NOON, Decimal("1.50"), 2**70, True, None]
VALUES += ["\0\udcff é", {"date": [Decimal("1E+3")]}]


@pytest.fixture
def hosted(server):
    return server.project()


def test_details_come_back_exactly(hosted):
    inputs = [Input("set", f"job.v{n}", value) for n, value in enumerate(VALUES)]
    inputs += [Input("reference", "vault:a#b", omitted="secret", version=version) for version in (3, "3")]
    inputs += [Input("load", "job.a", "x", file="a.env", line=2), Input("reference", "env:A", unset=True)]
    results = (Result({f"v{n}": value for n, value in enumerate(VALUES)}, ("hidden",)),)
    details = RunDetails(NOON, tuple(inputs), results, 2, "a" * 64, run_id(9), True)
    runs = remote(hosted).runs

    runs.record([report(1, 0, details=details, host="etl1"), report(2, 1, parent=run_id(1))], "")

    assert repr(runs.get(run_id(1)).details) == repr(details)
    assert runs.last_success(run_id(2)) == hosted.direct.runs.get(run_id(1))
    assert runs.last_success(run_id(1)) is None
    assert runs.list(RunQuery()) == hosted.direct.runs.list(RunQuery())
    assert numbers(runs.list(RunQuery(failed=True, since=datetime.now(UTC) - timedelta(hours=1)))) == [2]


def test_reports_beyond_the_limits_of_one_request_are_all_recorded(hosted):
    dense = RunDetails(NOON, [Input("set", f"job.v{n}", [0] * 15_000) for n in range(10)])
    long = RunDetails(NOON, [Input("set", f"job.v{n}", "x" * 60_000) for n in range(8)])
    reports = [report(n, 0, details=dense if n == 0 else long if n < 11 else None) for n in range(1100)]

    remote(hosted).runs.record(reports, "")

    assert len(hosted.direct.runs.list(RunQuery(limit=2000))) == 1100
    assert {given.omitted for given in hosted.direct.runs.get(run_id(0)).details.inputs} == {None, "too-large"}


def test_a_report_of_release_0_2_0_is_recorded_and_audited_as_before(hosted):
    start = {"environment": "Production", "job": "load", "instance": None, "customer": None, "groups": []}
    start |= {"revision": 1, "run": run_id(1), "parent": None, "line": None, "overridden": ["db.host"]}
    start |= {"status": None, "milliseconds": None, "problems": []}

    assert hosted.request("POST", "runs", json={"runs": [start, start | {"status": 3, "milliseconds": 5}]}).ok

    run, common = hosted.direct.runs.get(run_id(1)), {"run": run_id(1), "overridden": ["db.host"]}
    assert (run.outcome, run.actor, run.details) == ("failed", "admin", None)
    assert [(entry.action, entry.detail) for entry in hosted.direct.admin.audit(AuditQuery(limit=2))] == [
        ("run", common | {"status": 3, "milliseconds": 5}),
        ("run-start", common),
    ]


def post(hosted, value, name="job.a"):
    details = {"now": NOON.isoformat(), "inputs": [{"source": "set", "name": name, "value": value}]}
    return hosted.request(
        "POST", "runs", json={"runs": [{"environment": "Test", "run": run_id(1), "details": details}]}
    )


def test_a_password_from_another_client_is_not_stored(hosted):
    assert post(hosted, "canary", "db.password").ok

    assert hosted.direct.runs.get(run_id(1)).details.inputs == (Input("set", "db.password", omitted="password"),)


@pytest.mark.parametrize(
    "value",
    [1.5, {"date": "canary"}, {"decimal": "canary"}, {"int": 1}, {"object": [[1, 2]]}, {"canary": 1}],
    ids=["float", "date", "decimal", "int", "key", "untagged"],
)
def test_a_malformed_value_is_refused_without_being_quoted(hosted, value):
    reply = post(hosted, value)

    assert (reply.status_code, codes(reply), "canary" in reply.text) == (400, ["bad-request"], False)
    assert hosted.direct.runs.list(RunQuery()) == []


def test_a_runner_finds_no_run_outside_its_scope(hosted):
    hosted.direct.runs.record([report(1, 0), report(2, 0, environment="Test")], "etl")
    token = hosted.new_token("runner", environments=["Test"])
    runs = remote(hosted._replace(environ=hosted.environ | {"CTX_TOKEN": token})).runs

    assert numbers(runs.list(RunQuery())) == [2]
    with pytest.raises(Refusal, match="There is no run"):
        runs.get(run_id(1))


def test_ctx_runs_keep_shows_and_sets_the_retention(hosted, folder):
    viewer = hosted.environ | {"CTX_TOKEN": hosted.new_token("viewer")}

    assert "kept for 90 days" in folder.ok("runs", "keep", env=viewer).out
    assert "needs the role admin" in folder.run("runs", "keep", "1", env=viewer).err
    folder.ok("runs", "keep", "7", env=hosted.environ)
    assert folder.ok("runs", "keep", "--format=json", env=viewer).json == {"days": 7}
