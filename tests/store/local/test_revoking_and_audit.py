"""Revoking, allowing and reading the audit log, directly on a database and through a server."""

from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from configsvc.cli.main import ctx
from configsvc.model.access import AuditEntry, AuditQuery
from tests.support.remote_runner import FILES
from tests.support.team import Desk


@pytest.fixture
def hosted(server):
    values = "host: one\npassword: {vault: secret/prod/db#password}\n"
    return server.project().publish(FILES | {"environments/Prod/db.yaml": values})


@pytest.fixture(params=["database", "server"])
def admin(request, tmp_path, hosted):
    direct = {"CTX_DATABASE_URL": hosted.server.database_url, "CTX_PROJECT": hosted.name}
    return Desk(tmp_path / "desk", hosted.environ if request.param == "server" else direct, "admin")


def test_a_leaked_token_is_revoked_once_and_never_shown(admin, hosted):
    leaked = hosted.new_token("viewer", name="ci")

    first = admin.ok("token", "revoke", leaked)
    successor = hosted.new_token("viewer", name="ci")
    second = admin.ok("token", "revoke", leaked)
    slips = [admin.run("token", "revoke", *given) for given in ([leaked[:-3]], [leaked[4:].strip("-")], ["ci", leaked])]

    assert (first.err, second.err) == ("Revoked ci.\n", "The token ci is revoked already.\n")
    assert [hosted.request("GET", "head", token).status_code for token in (leaked, successor)] == [401, 200]
    assert len(hosted.direct.admin.audit(AuditQuery(action="token-revoke"))) == 1
    assert [(slip.status, leaked[8:30] in slip.err) for slip in slips] == [(1, False), (1, False), (2, False)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_last_admin_is_revoked_from_standard_input_with_a_warning(hosted, encoding):
    given = f"{hosted.token}\r\n".encode(encoding)

    result = CliRunner().invoke(ctx, ["token", "revoke", "-"], input=given, env=hosted.environ)

    assert (result.exit_code, "last admin" in result.stderr) == (0, True), result.stderr


def test_a_pattern_that_matches_nothing_is_warned_of(admin):
    assert admin.ok("allow", "--env", "prod", "vault:secret/prod/*", "env:SERVER_*").err == ""
    assert "vault:secret/prod/db#password" in admin.ok("allow", "--env", "prod", "vault:secret/data/prod/*").err


@pytest.mark.parametrize(
    ("flag", "name", "meant"),
    [
        ("--env", "Prd", "Prod"),
        ("--action", "fetches", "fetch"),
        ("--job", "laod", "load"),
        ("--actor", "admn", "admin"),
    ],
)
def test_a_misspelt_filter_is_refused(admin, flag, name, meant):
    result = admin.run("audit", flag, name)

    assert (result.status, f'"{meant}"' in result.err) == (1, True)
    admin.ok("audit", flag, meant, "--until", "1h")


def test_counted_entries_stand_between_the_pushes(admin, hosted):
    minute = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=5)
    entries = [AuditEntry(minute + timedelta(seconds=n), "a", "push", "Gone", revision=n) for n in (5, 6)]
    entries += [AuditEntry(minute, "a", "fetch", "Gone", revision=n) for n in (5, 6)]
    hosted.server.database.audit(hosted.name).add(entries)

    def found(*flags):
        listed = admin.ok("audit", "--env=Gone", "--format=json", *flags).json["entries"]
        return [(entry["action"], entry["revision"]) for entry in listed]

    assert found("--since=1h") == [("fetch", 6), ("push", 6), ("fetch", 5), ("push", 5)]
    assert found("-n1") == found(f"--since={minute + timedelta(seconds=30)}")[:1] == [("fetch", 6)]
    assert found("-n3") == found()[:3]
    assert found("--since=1m") == []
    assert f"{minute.astimezone():%H:%M}  " in admin.ok("audit", "--action=fetch").out


def test_a_jobs_log_is_not_cut_short_by_other_jobs(hosted):
    for port in range(2, 8):
        hosted.publish({"environments/Prod/jobs/other.yaml": f"port: {port}\n"})

    reply = hosted.request("GET", "revisions?limit=1", hosted.new_token("viewer", jobs=["load"]))

    assert len(reply.json()["revisions"]) == 1
