"""Runs through a real server."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from configsvc.model.access import AuditQuery
from configsvc.model.problems import Refusal
from configsvc.model.runs import Delivery, Input, Result, RunDetails, RunQuery
from tests.store.estate import codes
from tests.store.remote.test_project import remote
from tests.support.released import released_ctx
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
    inputs += [Input("reference", "env:B", "x", read_by=("db:host",))]
    results = (Result({f"v{n}": value for n, value in enumerate(VALUES)}, ("hidden",)),)
    delivery = Delivery("mount", mounts=("a.txt=talend:=",), mount_dir_var="DIR")
    details = RunDetails(NOON, tuple(inputs), results, 2, "a" * 64, run_id(9), delivery, incomplete=True)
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


def test_the_runs_of_a_0_2_0_runner_are_recorded_and_audited(hosted, tmp_path):
    hosted.publish({"environments/Dev.yaml": "", "schemas/jobs/load.yaml": "variables: {n: {type: int, default: 1}}"})
    ctx = released_ctx(tmp_path, hosted.environ | {"CTX_TOKEN": hosted.new_token("runner", environments=["Dev"])})
    command = ("run", "--env", "Dev", "--job", "load", "--set")

    failed = ctx(*command, "n=3", "--", "sh", "-c", "exit $n")
    refused = ctx(*command, "n=many", "--", "true")

    assert (failed.returncode, failed.stderr, refused.returncode) == (3, "", 125)
    runs = [hosted.direct.runs.get(run.id) for run in hosted.direct.runs.list(RunQuery(job="load"))]
    assert [(run.outcome, run.status, run.revision, run.details) for run in runs] == [
        ("refused", 125, 1, None),
        ("failed", 3, 1, None),
    ]
    entries = [entry for entry in hosted.direct.admin.audit(AuditQuery()) if entry.action.startswith("run")]
    assert [(entry.action, entry.detail.get("status"), entry.detail.get("overridden")) for entry in entries] == [
        ("run", 125, None),
        ("run", 3, ["job.n"]),
        ("run-start", None, ["job.n"]),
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
