"""Reading, saving and mending state, in a database and through a server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from threading import Barrier

import pytest

from configsvc.db.backup import backup, restore
from configsvc.db.database import Database
from configsvc.model.access import AuditQuery
from configsvc.model.passwords import MASK
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship
from configsvc.model.state import KEPT_VALUES, StateChange, StateQuery
from configsvc.store.local.project import Project
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.project import RemoteStore
from tests.support.state import FILES, JOB, LOAD, current, save, success
from tests.support.workspaces import encoded

ACME = LOAD._replace(customer="acme")
LAST_ID = StateQuery("Production", "load", name="last_id")


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


def state_for(hosted, *roles, **scope):
    environ = hosted.environ | ({"CTX_TOKEN": hosted.new_token(*roles, **scope)} if roles else {})
    return RemoteStore(Connection(environ, hosted.server.url, hosted.name, 30)).state


@pytest.fixture(params=["direct", "remote"])
def state(request, hosted):
    return hosted.direct.state if request.param == "direct" else state_for(hosted)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url, 60)) as opened:
        Project(opened, "p").push(0, encoded(FILES), Authorship("etl", "Start"))
        yield opened


def refused(call, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **options)
    return caught.value.problems[0]


def shown(listing):
    return [(entry.status, entry.value) for entry in listing.state]


def test_values_come_back_exactly(state):
    until = datetime(2026, 3, 1, 2, 3, 4, 567890, timezone(timedelta(hours=2)))
    cursor = {"date": "not one", "amount": Decimal("1.10"), "ids": [2**70, None, "\0é"]}

    save(state, until=until, last_id=2**63, cursor=cursor)

    assert repr(current(state)) == repr({"cursor": cursor, "last_id": 2**63, "until": until})


def test_json_text_is_parsed_only_when_a_person_types_it(state):
    save(state, cursor="123")
    assert current(state) == {"cursor": "123"}
    state.set(LOAD, {"cursor": "123"}, "ann")
    assert current(state) == {"cursor": 123}


def test_each_owner_has_its_own_state_and_no_revision_is_made(state, hosted):
    owners = [LOAD, ACME, LOAD._replace(environment="Test")]
    for number, owner in enumerate(owners):
        save(state, owner, last_id=number)

    assert [current(state, owner) for owner in owners] == [{"last_id": 0}, {"last_id": 1}, {"last_id": 2}]
    assert current(state, LOAD._replace(environment="PRODUCTION")) == {"last_id": 0}
    assert hosted.direct.head().number == 1


def test_the_later_of_two_overlapping_runs_saves_nothing(state):
    first = success()
    assert state.save(first, [StateChange("last_id", 7, 0)], "etl") == []

    between = state.save(success(), [StateChange("cursor", 1, 0), StateChange("last_id", 5, 0)], "etl")

    assert [(row.name, row.value, row.run) for row in between] == [("last_id", 7, first.run)]
    assert current(state) == {"last_id": 7}


def test_a_repeated_save_succeeds_without_undoing_a_later_one(state):
    report, changes = success(), [StateChange("last_id", 7, 0)]
    state.save(report, changes, "etl")
    save(state, last_id=8)

    assert state.save(report, changes, "etl") == []
    assert current(state) == {"last_id": 8}


def test_a_run_that_started_before_a_reset_does_not_undo_it(state):
    state.reset(LOAD, ["last_id"], "ann")

    assert [row.is_reset for row in state.save(success(), [StateChange("last_id", 7, 0)], "etl")] == [True]
    assert current(state) == {}


@pytest.mark.parametrize(
    ("report", "change", "code"),
    [
        pytest.param({"status": 1}, ("last_id", 1, 0), "usage", id="failed-run"),
        pytest.param({"status": None}, ("last_id", 1, 0), "usage", id="still-running"),
        pytest.param({}, ("until", date(2026, 1, 2), 0), "usage", id="given-twice"),
        pytest.param({}, ("last_id", "soon", 0), "wrong-type", id="wrong-type"),
        pytest.param({}, ("last_id", -1, 0), "below-min", id="constraint"),
        pytest.param({}, ("last_id", None, 0), "missing-value", id="null"),
        pytest.param({}, ("label", "x", 0), "unknown-variable", id="not-state"),
        pytest.param({}, ("last_id", 1, 4), "state-missing", id="store-was-replaced"),
        pytest.param({}, ("cursor", "x" * 70_000, 0), "limit", id="too-large"),
        pytest.param({}, ("cursor", {"password": "hunter22"}, 0), "password-in-state", id="password"),
        pytest.param({"revision": None}, ("url", "ftp://a:hunter22@b", 0), "password-in-state", id="files-password"),
    ],
)
def test_a_bad_save_changes_nothing(hosted, report, change, code):
    state, changes = hosted.direct.state, [StateChange("until", date(2026, 1, 1), 0), StateChange(*change)]

    problem = refused(state.save, success()._replace(**report), changes, "etl")

    assert problem.code == code
    assert "hunter22" not in repr(problem)
    assert current(state) == {}


def test_a_run_from_files_cannot_save_what_a_revision_marks_secret(hosted):
    hosted.publish({"schemas/jobs/load.yaml": JOB + "  key: {secret: true, default: {env: KEY}}\n"})
    changes = [StateChange("key", "hunter22", 0)]

    assert refused(hosted.direct.state.save, success(revision=None), changes, "etl").code == "password-in-state"


def test_mending_is_audited_and_keeps_the_earlier_values(state, hosted):
    assert shown(state.list(LAST_ID)) == [("starting", 0)]
    save(state, last_id=7)

    assert shown(state.set(LOAD, {"job.last_id": "3"}, "ann")) == [("current", 3), ("earlier", 7)]
    assert shown(state.reset(LOAD, ["last_id"], "ann")) == [("starting", 0), ("earlier", 3)]

    assert shown(state.list(LAST_ID)) == [("starting", 0)]
    assert shown(state.list(LAST_ID._replace(history=True))) == [("starting", 0), ("earlier", 3), ("earlier", 7)]
    entries = hosted.direct.admin.audit(AuditQuery(job="load", limit=2))
    assert [(entry.action, entry.detail["name"]) for entry in entries] == [
        ("state-reset", "last_id"),
        ("state-set", "last_id"),
    ]


def test_mending_refuses_a_mistake_as_a_whole(state):
    assert refused(state.set, LOAD, {"until": "2026-01-01", "last_id": "x"}, "ann").code == "wrong-type"
    assert "last_id" in refused(state.set, LOAD, {"lastid": "1"}, "ann").hint
    assert "last_id" in refused(state.reset, LOAD, ["until", "lastid"], "ann").hint
    assert refused(state.set, LOAD._replace(customer="acne"), {"last_id": "1"}, "ann").code == "unknown-customer"
    assert refused(state.list, StateQuery(job="lode")).code == "unknown-job"
    assert state.read(LOAD, None) == []


def test_only_an_admin_mends_in_a_protected_environment(hosted):
    hosted.direct.changes.protect("Production", 1, "etl")
    editor, lowercase = state_for(hosted, "editor"), LOAD._replace(environment="production")

    editor.set(LOAD._replace(environment="Test"), {"last_id": "1"}, "")
    assert refused(editor.set, lowercase, {"last_id": "1"}, "").code == "forbidden"
    assert refused(editor.reset, LOAD, ["last_id"], "").code == "forbidden"
    save(state_for(hosted, "runner", environments=["Production"]), last_id=2)
    assert shown(state_for(hosted).set(LOAD, {"last_id": "3"}, "")) == [("current", 3), ("earlier", 2)]


def test_a_list_stays_within_the_scope(hosted):
    for owner in (LOAD, ACME, LOAD._replace(customer="globex"), LOAD._replace(environment="Test")):
        save(hosted.direct.state, owner, last_id=1)

    def owners(**scope):
        return {entry.owner for entry in state_for(hosted, "viewer", **scope).list(StateQuery()).state}

    assert owners(customers=["acme"]) == {ACME}
    assert owners(environments=["Test"]) == {LOAD._replace(environment="Test")}
    assert owners(jobs=["plain"]) == set()


def test_a_starting_value_from_outside_the_scope_is_hidden(hosted):
    inherited = {"environments/Production/jobs/load.yaml": "last_id: 4711\n"}
    hosted.publish(inherited | {"environments/Test.yaml": "extends: Production\n"})
    query = LAST_ID._replace(environment="Test")

    assert shown(hosted.direct.state.list(query)) == [("starting", 4711)]
    assert shown(state_for(hosted, "viewer", environments=["Test"]).list(query)) == [("starting", None)]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        pytest.param({"environments/Production/customers/acme.yaml": None}, 'no customer "acme"', id="customer"),
        pytest.param({"schemas/jobs/load.yaml": None}, 'no job "load"', id="job"),
        pytest.param(
            {"schemas/jobs/load.yaml": JOB.replace("int, state: true", "int")}, "no state variable", id="variable"
        ),
        pytest.param({path: None for path in FILES if "Production" in path}, "no environment", id="environment"),
    ],
)
def test_stranded_state_is_marked_and_can_be_removed(hosted, change, note):
    state, query = hosted.direct.state, StateQuery(name="last_id")
    save(state, ACME, last_id=7)
    hosted.publish(change)

    (entry,) = (entry for entry in state.list(query).state if entry.version)
    assert entry.status == "stranded"
    assert note in entry.note
    state.reset(ACME, ["last_id"], "ann")
    assert not [entry for entry in state.list(query).state if entry.version]


def test_a_value_that_the_schema_no_longer_accepts_is_marked(hosted):
    save(hosted.direct.state, last_id=7)
    hosted.publish({"schemas/jobs/load.yaml": JOB.replace("min: 0", "max: 5")})

    assert shown(hosted.direct.state.list(LAST_ID)) == [("invalid", 7)]


def test_old_values_are_masked_once_the_variable_is_secret(hosted):
    state = hosted.direct.state
    save(state, cursor="first")
    save(state, cursor="second")
    hosted.publish({"schemas/jobs/load.yaml": JOB.replace("json, state: true", "json, secret: true")})

    assert shown(state.list(StateQuery(name="cursor", history=True))) == [("stranded", MASK), ("earlier", MASK)]
    assert current(state_for(hosted, "viewer")) == {"cursor": MASK}
    assert refused(save, state, cursor="third").code == "password-in-state"


def test_a_limit_never_shows_a_stored_variable_as_starting(hosted):
    state = hosted.direct.state
    save(state, cursor=1, last_id=2, until=datetime(2026, 1, 1, tzinfo=UTC))

    listing = state.list(StateQuery("Production", limit=2))

    assert (shown(listing), listing.more) == ([("current", 1), ("current", 2)], True)
    assert not state.list(StateQuery("Production", limit=3)).more


def test_the_history_is_bounded_and_a_very_old_run_still_loses(database):
    state = Project(database, "p").state
    for number in range(1, KEPT_VALUES + 3):
        state.save(success(), [StateChange("last_id", number, number - 1)], "etl")

    assert [value for _, value in shown(state.list(LAST_ID._replace(history=True)))] == [*range(KEPT_VALUES + 2, 2, -1)]
    assert state.save(success(), [StateChange("last_id", 0, 0)], "etl")


def test_exactly_one_of_simultaneous_runs_saves(database):
    state, together = Project(database, "p").state, Barrier(4)

    def run(number, version):
        changes = [StateChange("last_id", number, version), StateChange("cursor", number, version)]
        together.wait()
        return state.save(success(), changes[:: 1 if number % 2 else -1], "etl")

    with ThreadPoolExecutor(4) as pool:
        for version in range(5):
            (winner,) = (number for number, lost in enumerate(pool.map(run, range(4), [version] * 4)) if not lost)
            assert current(state) == {"cursor": winner, "last_id": winner}


def test_simultaneous_mending_loses_no_change(database):
    state = Project(database, "p").state

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: state.set(LOAD, {"last_id": str(number)}, "ann"), range(12)))

    assert sorted(value for _, value in shown(state.list(LAST_ID._replace(history=True)))) == [*range(12)]


def test_a_backup_keeps_state_with_its_history(database, tmp_path):
    state, query = Project(database, "p").state, StateQuery(history=True)
    save(state, ACME, last_id=7, until=datetime(2026, 1, 1, tzinfo=UTC))
    state.reset(ACME, ["last_id"], "ann")

    backup(database, tmp_path / "backup")
    with closing(Database(f"sqlite:///{tmp_path}/restored.db")) as restored:
        restore(restored, tmp_path / "backup")
        assert Project(restored, "p").state.list(query) == state.list(query)


def test_a_save_records_the_success_also_when_it_loses(database):
    project, winner, loser = Project(database, "p"), success(), success()
    for report in (winner, loser, winner):
        project.state.save(report, [StateChange("last_id", 7, 0)], "etl")

    assert [project.runs.get(report.run).outcome for report in (winner, loser)] == ["succeeded"] * 2
    assert len(project.admin.audit(AuditQuery(action="run"))) == 2


def test_a_run_that_is_recorded_as_failed_moves_nothing(database):
    project, report = Project(database, "p"), success()
    project.runs.record([report._replace(status=1)], "etl")

    assert refused(project.state.save, report, [StateChange("last_id", 7, 0)], "etl").code == "run-ended"
    assert current(project.state) == {}


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(1.5, id="float"),
        pytest.param({"decimal": "x"}, id="bad-decimal"),
        pytest.param({"date": 5}, id="bad-date"),
        pytest.param({"object": [[1, 2]]}, id="number-as-key"),
        pytest.param({"int": "f" * 20_000}, id="huge-number"),
        pytest.param({"decimal": "1e99999"}, id="huge-exponent"),
        pytest.param("\ud800", id="lone-surrogate"),
        pytest.param(json.loads("[" * 200 + "]" * 200), id="deep"),
    ],
)
def test_a_malformed_value_over_http_is_refused(hosted, value):
    report = {"environment": "Production", "job": "load", "run": "5" * 16, "status": 0}
    body = {"report": report, "changes": [{"name": "cursor", "value": value, "replaces": 0}]}

    assert hosted.request("POST", "state/save", json=body).status_code in (400, 422)
    assert current(hosted.direct.state) == {}
