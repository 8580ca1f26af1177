"""Rotating a token, its last use, and the warnings before it expires."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

import configsvc
from configsvc.model.access import AuditQuery
from tests.support.processes import wait_until
from tests.support.team import Desk

FILES = {"schemas/db.yaml": "variables: {host: {default: one}}", "environments/Prod.yaml": ""}


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


@pytest.fixture(params=["database", "server"])
def admin(request, tmp_path, hosted):
    direct = {"CTX_DATABASE_URL": hosted.server.database_url, "CTX_PROJECT": hosted.name}
    return Desk(tmp_path / "desk", hosted.environ if request.param == "server" else direct, "admin")


def runner(hosted, name="ci", **life):
    return hosted.new_token("runner", name=name, life=timedelta(**life) if life else None, environments=["Prod"])


def fetch(hosted, token):
    return hosted.request("GET", "environments/Prod/context", token)


def statuses(hosted, *tokens):
    return [fetch(hosted, token).status_code for token in tokens]


def named(hosted, name="ci"):
    return [token for token in hosted.direct.admin.tokens() if token.name == name]


def test_both_tokens_work_during_the_overlap_and_revoking_the_name_ends_both(admin, hosted):
    old = runner(hosted, days=30)

    rotated = admin.ok("token", "rotate", "ci")
    new, (first, second) = rotated.out.strip(), named(hosted)

    assert statuses(hosted, old, new) == [200, 200]
    assert (first.expires - second.created, second.expires - second.created) == (timedelta(1), timedelta(30))
    assert first.grant == second.grant
    assert "replaced" in admin.ok("token", "list").out
    (entry,) = hosted.direct.admin.audit(AuditQuery(action="token-rotate"))
    assert entry.detail["name"] == "ci"
    assert new not in repr(entry) + rotated.err
    admin.ok("token", "revoke", "ci")
    assert statuses(hosted, old, new) == [401, 401]
    assert "revoked" in admin.run("token", "rotate", "ci").err


def test_no_overlap_ends_every_earlier_token(admin, hosted):
    first = runner(hosted)
    second = admin.ok("token", "rotate", "ci").out.strip()
    third = admin.ok("token", "rotate", "ci", "--overlap=0", "--format=json").json

    assert statuses(hosted, first, second, third["token"]) == [401, 401, 200]
    assert third["expires"] is None


def test_revoking_the_old_text_spares_the_new_token(admin, hosted):
    old = runner(hosted)
    new = admin.ok("token", "rotate", "ci").out.strip()

    admin.ok("token", "revoke", old)

    assert statuses(hosted, old, new) == [401, 200]


def test_an_overlap_never_extends_a_token(admin, hosted):
    old = runner(hosted, microseconds=1)

    admin.ok("token", "rotate", "ci", "--overlap=7d")

    assert statuses(hosted, old) == [401]


def test_a_mistake_changes_nothing_and_shows_no_token(admin, hosted):
    old = runner(hosted)

    runs = [admin.run("token", "rotate", *given) for given in (["cj"], [old], ["ci", old], ["ci", "--overlap=never"])]

    assert [(run.status, old in run.both) for run in runs] == [(1, False), (1, False), (2, False), (2, False)]
    assert len(named(hosted)) == 1


def test_the_last_use_is_listed_and_leaves_the_stamp_alone(admin, hosted):
    used, _ = runner(hosted), runner(hosted, "idle")
    access = hosted.server.database.access(hosted.name)
    stamp, start = access.state().stamp, datetime.now(UTC).replace(second=0, microsecond=0)

    fetch(hosted, used)
    wait_until(lambda: named(hosted)[0].last_used, "the use is written")

    listed = {token["name"]: token["last_used"] for token in admin.ok("token", "list", "--format=json").json["tokens"]}
    assert start <= datetime.fromisoformat(listed["ci"]) <= datetime.now(UTC)
    assert (listed["idle"], access.state().stamp) == (None, stamp)


@pytest.mark.parametrize(("days", "count"), [(13, 1), (15, 0)])
def test_ctx_and_python_warn_once_from_14_days_before(hosted, folder, caplog, days, count):
    environ = hosted.environ | {"CTX_TOKEN": runner(hosted, days=days)}

    got = folder.ok("get", "host", "--env=Prod", env=environ)
    ran = folder.spawn("run", "--env=Prod", "--", "true", env=environ)
    with caplog.at_level(logging.WARNING, "configsvc"):
        configsvc.fetch("Prod", environ=environ)

    assert (got.out, ran.status) == ("one\n", 0)
    assert [len(text.splitlines()) for text in (got.err, ran.err, caplog.text)] == [count] * 3
    assert [text.count("ctx token rotate") for text in (got.err, ran.err, caplog.text)] == [count] * 3
    assert ("ctx-token-expires" in hosted.request("GET", "rollouts", environ["CTX_TOKEN"]).headers) == bool(count)


def test_a_replaced_token_is_not_told_to_rotate_again(hosted, folder):
    environ = hosted.environ | {"CTX_TOKEN": runner(hosted, days=30)}
    hosted.direct.admin.rotate_token("ci", timedelta(1), "etl")

    warning = folder.ok("get", "host", "--env=Prod", env=environ).err

    assert ("use the new one" in warning, "ctx token rotate" in warning) == (True, False)


def test_metrics_count_expiring_tokens_until_they_are_rotated(hosted):
    def metrics():
        lines = hosted.request("GET", f"/metrics?project={hosted.name}").text.splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if line.startswith("ctx_token")}

    assert metrics() == {"ctx_tokens_expiring": 0}
    runner(hosted, days=20)
    hosted.direct.admin.rotate_token("ci", timedelta(1), "etl")
    assert metrics()["ctx_tokens_expiring"] == 0
    runner(hosted, "soon", days=3)

    found = metrics()

    assert found["ctx_tokens_expiring"] == 1
    assert found["ctx_token_next_expiry_timestamp_seconds"] == pytest.approx(
        named(hosted, "soon")[0].expires.timestamp(), abs=1
    )
