"""`--max-stale` gives old values only in an outage, only to whom they were given, and says how old they are."""

import os
import stat
from datetime import UTC, datetime, timedelta

import pytest

import configsvc
from configsvc.commands.shared import offline_cache
from configsvc.db.database import Database
from configsvc.db.errors import Failure
from configsvc.model.problems import Refusal
from tests.support.processes import wait_until
from tests.support.servers import CANARY
from tests.support.stand_in import HANG_UP, Answer

STALE = "--max-stale=24h"


@pytest.fixture
def later(monkeypatch):
    return lambda **time: monkeypatch.setattr(offline_cache, "_now", lambda: datetime.now(UTC) + timedelta(**time))


def test_old_values_never_pass_for_current(runner, later):
    first = runner.export(STALE)
    runner.project.publish({"environments/Prod/db.yaml": "host: two\npassword: {env: SERVER_SECRET}\n"})
    runner.cut_off()
    later(hours=3, minutes=5)

    plain, old = runner.export(), runner.export(STALE)

    assert (first.err, plain.status, plain.out) == ("", 3, "")
    assert (old.status, old.json["host"], old.out) == (0, "one", first.out)
    assert old.err.count("3 h 5 min old (revision 1)") == 1


@pytest.mark.parametrize(("hours", "reason"), [(25, "1 d 1 h old"), (-2, "clock has gone back")])
def test_an_answer_of_the_wrong_age_is_not_used(runner, later, hours, reason):
    runner.export(STALE)
    runner.cut_off()
    later(hours=hours)

    result = runner.export(STALE)

    assert (result.status, result.out) == (3, "")
    assert reason in result.err


def test_the_runners_own_half_is_never_old(runner):
    runner.export(STALE, "--set=day=2026-02-01", "--set=host=mine", env={"SERVER_FOLDER": "/old"})
    runner.cut_off()

    found = runner.export(STALE, "--set=day=2026-02-02", env={"SERVER_FOLDER": "/new"}).json

    assert (found["day"], found["host"], found["folder"]) == ("2026-02-02", "one", "/new")
    assert runner.export(STALE, "--set=port=1").status == 1


def test_what_is_kept_is_private_and_encrypted(runner):
    runner.export(STALE)

    (file,) = runner.kept()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert not [word for word in (CANARY, "db.host", "Prod") if word.encode() in file.read_bytes()]


def test_only_the_same_login_and_selection_get_it(runner):
    runner.export(STALE)
    token = runner.project.new_token("runner", environments=["Prod"])
    runner.cut_off()

    others = [runner.export(STALE, env={name: text}) for name, text in [("CTX_TOKEN", token), ("CTX_PROJECT", "other")]]
    others += [runner.export(STALE, flag) for flag in ("--job=other", "--env=Test", "--customer=acme", "--at=1")]

    assert {(result.status, result.out) for result in others} == {(3, "")}
    assert runner.export(STALE).status == 0


@pytest.mark.parametrize("spoil", [lambda own, other: other, lambda own, other: own[:-1], lambda own, other: b""])
def test_a_swapped_or_damaged_file_is_not_used(runner, spoil):
    runner.export(STALE)
    (file,) = runner.kept()
    runner.export(STALE, "--job=other")
    (other,) = set(runner.kept()) - {file}
    file.write_bytes(spoil(file.read_bytes(), other.read_bytes()))
    runner.cut_off()

    assert runner.export(STALE).status == 3


@pytest.mark.parametrize("flags", [[STALE], []])
def test_a_revoked_token_loses_all_that_was_kept(runner, flags):
    runner.export(STALE)
    runner.export(STALE, "--job=other")
    assert len(runner.kept()) == 2
    runner.project.direct.admin.revoke_token("nightly", "etl")

    assert runner.export(*flags).status == 4
    assert runner.kept() == []


@pytest.mark.parametrize("flags", [[STALE], []])
def test_a_refused_selection_is_dropped_and_no_other(runner, flags):
    runner.export(STALE)
    runner.export(STALE, "--job=other")
    runner.project.publish({"schemas/jobs/load.yaml": None})
    assert (runner.export(*flags).status, runner.export(*flags, "--env=Test").status) == (1, 4)
    runner.cut_off()

    assert (runner.export(STALE).status, runner.export(STALE, "--job=other").status) == (3, 0)


@pytest.mark.parametrize("flags", [[STALE], []])
def test_a_deleted_secret_does_not_come_back(vault_runner, vault, flags):
    path = f"secret/{vault.unique()}"
    vault.write(path, {"password": CANARY})
    vault_runner.project.publish({"environments/Prod/db.yaml": f"host: one\npassword: {{vault: {path}#password}}\n"})
    assert vault_runner.export(STALE).status == 0
    vault.call("DELETE", vault.api_path(path))
    wait_until(lambda: vault_runner.export(*flags).status == 1, "the server has forgotten the secret")
    vault_runner.cut_off()

    assert vault_runner.export(STALE).out == ""


def test_a_server_that_is_lost_between_the_two_requests_is_an_outage_too(runner):
    runner.export(STALE)
    runner.interfere = lambda request: request.method == "POST" and HANG_UP

    result = runner.export(STALE)

    assert (result.json["password"], "old" in result.err) == (CANARY, True)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        pytest.param(Answer(502, b"Bad gateway"), 0, id="proxy-without-a-server"),
        pytest.param(Answer(503, {"problems": [{"code": "store-unreachable", "message": "."}]}), 0, id="no-database"),
        pytest.param(
            Answer(503, {"problems": [{"code": "overloaded", "message": "."}]}, [("Retry-After", "60")]),
            0,
            id="overload",
        ),
        pytest.param(Answer(503, {"problems": [{"code": "vault-sealed", "message": "."}]}), 3, id="sealed-vault"),
        pytest.param(Answer(404, b"No such page"), 1, id="lost-route"),
    ],
)
def test_other_failures_drop_nothing(runner, answer, status):
    runner.export(STALE)
    runner.interfere = lambda request: answer

    assert (runner.export(STALE).status, len(runner.kept())) == (status, 1)


def test_leased_credentials_are_not_kept(vault_runner, leases):
    assert vault_runner.export(STALE).status == 0
    vault_runner.cut_off()

    result = vault_runner.export(STALE)

    assert (result.status, result.out, leases()) == (3, "", 1)
    assert "Leased credentials" in result.err


def test_a_cache_that_cannot_be_written_is_a_warning(runner):
    result = runner.export(STALE, env={"CTX_CACHE_DIR": os.devnull})

    assert (result.status, result.err.count("cannot be cached")) == (0, 1)


def test_a_database_can_be_stood_in_for_too(runner, monkeypatch, caplog):
    runner.environ |= {"CTX_URL": "", "CTX_DATABASE_URL": runner.project.server.database_url, "SERVER_SECRET": "old"}
    configsvc.fetch(max_stale="1h", **runner.options)
    runner.environ["SERVER_SECRET"] = "new"

    def unreachable(*arguments):
        raise Failure.UNREACHABLE.of("The store", "it is down")

    monkeypatch.setattr(Database, "__init__", unreachable)
    context = configsvc.fetch(max_stale=timedelta(hours=1), **runner.options)

    assert (context["host"], context["password"], context.revision) == ("one", "new", 1)
    assert [warning.code for warning in context.warnings] == ["stale"]
    assert "old (revision 1)" in caplog.text
    with pytest.raises(Refusal):
        configsvc.fetch(**runner.options)


def test_a_token_refused_among_many_others_is_no_outage(runner):
    runner.export(STALE)
    asked = len(runner.relay.requests)
    runner.interfere = lambda request: Answer(429, {"problems": [{"code": "too-many-logins", "message": "."}]})

    assert (runner.export(STALE).status, runner.kept(), len(runner.relay.requests)) == (4, [], asked + 1)


LATER_RUNS = {
    "export": lambda runner: runner.export(),
    "another-spelling": lambda runner: runner.export("--env=PROD"),
    "get": lambda runner: runner.run("get", "password", "--job=load", "--reveal"),
    "pinned": lambda runner: runner.export(f"--at={runner.project.direct.head().number}"),
    "watch": lambda runner: next(configsvc.watch(**runner.options)),
}


@pytest.mark.parametrize("run", LATER_RUNS)
def test_it_never_goes_back_behind_what_the_runner_has_seen(runner, run):
    runner.export(STALE)
    runner.project.publish({"environments/Prod/db.yaml": "host: two\npassword: {env: SERVER_SECRET}\n"})
    LATER_RUNS[run](runner)
    runner.cut_off()

    result = runner.export(STALE, "--env=prod")

    assert (result.status, result.out) == (3, "") if run in ("get", "pinned") else result.json["host"] == "two"


@pytest.mark.parametrize("run", ["export", "get", "pinned"])
def test_a_secret_whose_allowance_was_withdrawn_does_not_come_back(runner, run):
    runner.export(STALE)
    runner.project.direct.admin.disallow("Prod", ["env:SERVER_SECRET"], "etl")
    assert "`ctx allow`" in LATER_RUNS[run](runner).err
    runner.cut_off()

    assert runner.export(STALE).out == ""


def test_a_rotated_secret_reaches_every_kept_answer_of_the_selection(runner, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("old")
    runner.project.publish({"environments/Prod/db.yaml": f"host: one\npassword: {{file: {secret}}}\n"})
    runner.project.allow("Prod", f"file:{secret}")
    runner.export(STALE)
    secret.write_text("new")
    wait_until(lambda: LATER_RUNS["get"](runner).out.strip() == "new", "the server reads the new secret")
    runner.cut_off()

    assert (runner.export(STALE).json["password"], len(runner.kept())) == ("new", 1)
