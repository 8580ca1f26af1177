"""`token`, `allow`, `audit` and `backup`, directly on a database and through a server."""

from datetime import datetime, timedelta

import pytest

from tests.store.estate import DEV, DEVELOPMENT, desk
from tests.support.stand_in import Answer, running_stand_in
from tests.support.team import Desk


@pytest.fixture(params=["database", "server"])
def admin(request, tmp_path, hosted):
    direct = {"CTX_DATABASE_URL": hosted.server.database_url, "CTX_PROJECT": hosted.name}
    return Desk(tmp_path / "desk", hosted.environ if request.param == "server" else direct, "admin")


def report(desk, *args):
    return desk.ok(*args, "--format", "json").json


def test_a_token_is_shown_once_works_and_ends(admin, hosted):
    text = admin.ok(
        "token", "create", "nightly", "--role", "viewer", "--env", "production", "--job", "load"
    ).out.strip()
    assert hosted.request("GET", "head", text).ok

    admin.ok("token", "revoke", "nightly")

    listed = report(admin, "token", "list")["tokens"][1]
    life = datetime.fromisoformat(listed["expires"]) - datetime.fromisoformat(listed["created"])
    assert hosted.request("GET", "head", text).status_code == 401
    assert (listed["state"], listed["environments"], listed["jobs"]) == ("revoked", ["Production"], ["load"])
    assert (listed["creator"], life) == ("admin", timedelta(days=90))
    assert text not in admin.ok("token", "list").both + admin.ok("audit").both
    assert report(admin, "token", "create", "nightly", "--role", "viewer", "--expires", "never")["expires"] is None


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ("create a --role runner", 2, "needs --env"),
        ("create a --role admin --env Production", 2, "cannot have a scope"),
        ("create a/b --role viewer", 2, "name"),
        ("create a --role viewer --expires 0s", 2, "30d"),
        ("create a --role viewer --env Prodution", 1, '"Production"'),
        ("create a --role viewer --job laod", 1, '"load"'),
        ("create admin --role viewer", 1, "already"),
        ("revoke admn", 1, '"admin"'),
    ],
)
def test_a_token_that_would_mislead_is_refused(admin, args, status, said):
    result = admin.run("token", *args.split())

    assert (result.status, result.out, said in result.err) == (status, "", True), result.err


def test_a_misspelt_field_does_not_make_a_token_without_a_scope(hosted):
    reply = hosted.request("POST", "tokens", json={"name": "a", "roles": ["editor"], "environment": ["Development"]})

    assert (reply.status_code, len(hosted.direct.admin.tokens())) == (400, 1)


def test_allowances_are_added_listed_and_removed(admin):
    admin.ok("allow", "--env", "production", "env:A", "env:A", "vault:secret/a b&c/*")

    left = report(admin, "allow", "--env", "PRODUCTION", "--remove", "vault:secret/a b&c/*")

    assert left == report(admin, "allow") == {"allowances": [{"environment": "Production", "pattern": "env:A"}]}
    for refused in (["Production", "--remove", "env:B"], ["Production", "secret/*"], ["Prod", "env:A"]):
        assert admin.run("allow", "--env", *refused).status == 1


def test_the_audit_says_who_changed_what(admin, hosted):
    admin.ok("allow", "--env", "Production", "env:A")
    hosted.publish({DEV: "host: two\n"})

    def found(*flags):
        return [
            (entry["actor"], entry["action"], entry["revision"]) for entry in report(admin, "audit", *flags)["entries"]
        ]

    assert found("--env", "production") == [("admin", "allow", None), ("etl", "push", 1)]
    assert found("--action", "push", "-n", "1", "--since", "2020-01-01") == [("etl", "push", 2)]
    assert found("--until", "2020-01-01") == found("--action", "tag") == []
    assert "env:A" in admin.ok("audit").out
    assert admin.run("audit", "--since", "soon").status == 2


def test_a_servers_backup_holds_one_project_and_restores(tmp_path, hosted, server):
    other = server.project().publish({"schemas/g.yaml": "variables: {otherprojectword: {default: a}}"})
    admin, elsewhere = desk(tmp_path / "desk", hosted), Desk(tmp_path / "desk", {}, "ops")
    restored = {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/new.db", "CTX_PROJECT": hosted.name}

    assert report(admin, "backup", "b") == {"projects": {hosted.name: 1}}
    elsewhere.ok("restore", "b", env=restored)

    assert elsewhere.ok("log", "--format", "json", env=restored).json == report(admin, "log")
    assert other.name.encode() not in hosted.request("GET", "backup").content
    assert (admin.root / "b").stat().st_mode & 0o077 == 0
    assert report(admin, "audit", "--action", "backup")["entries"][0]["actor"] == "admin"
    assert "CTX_DATABASE_URL" in admin.run("restore", "b").err


def test_a_backup_that_fails_leaves_the_last_one(tmp_path, hosted, server):
    admin = desk(tmp_path / "desk", hosted)
    admin.ok("backup", "b")
    before, whole = admin.tree(), hosted.request("GET", "backup").content

    statuses = [admin.run("backup", "b", env=server.project().environ).status]
    statuses += [desk(admin.root, hosted, "editor", **DEVELOPMENT).run("backup", "b").status]
    for content in (b"", whole[: len(whole) // 2]):
        with running_stand_in(lambda _, content=content: Answer(200, content)) as proxy:
            statuses += [admin.run("backup", "b", env={"CTX_URL": proxy.address}).status]

    assert (statuses, admin.tree()) == ([1, 4, 1, 1], before)
