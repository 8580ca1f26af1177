"""A restore lists the access that it brings back, and can revoke it."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.db.database import Database
from configsvc.db.people import People
from configsvc.db.sign_ins import SignIn
from configsvc.model.access import AuditQuery, Grant, Person
from configsvc.store.local.project import Project


@pytest.fixture
def backed_up(example):
    """Returns the text of the token `leaked`, which is revoked only after the backup."""
    example.ok("push", "-m", "Start")
    leaked = example.ok("token", "create", "leaked", "--role", "approver").out.strip()
    example.ok("token", "create", "retired", "--role", "viewer")
    example.ok("token", "revoke", "retired")
    example.ok("token", "create", "early", "--role", "admin", env={"CTX_PROJECT": "unpublished"})
    example.ok("allow", "--env", "Production", "env:HR_PASSWORD")
    example.ok("webhook", "add", "chat", "http://127.0.0.1:9/secretpath")
    example.ok("protect", "Production", "--approvals", "3")
    example.ok("set", "hr_db.port=2", "--env", "Production")
    assert example.run("push", "-m", "Two").status == 5
    with closing(Database(f"sqlite:///{example.root}/.ctx/store.db")) as database:
        now, token = datetime.now(UTC), Project(database, "default").admin.tokens()[0]
        person = Person("oidc:ben", "ben", (), ("release",), Grant(("approver",)))
        People(database.transactions, "default").record(person, is_entering=True)
        database.sign_ins("default").begin("key", SignIn(person.name, now + timedelta(hours=8), None), now)
        Project(database, "default", token.caller).changes.approve(1, None, "")
        Project(database, "default").changes.approve(1, None, person.name)
    example.ok("backup", "store.backup")
    example.ok("token", "revoke", "leaked")
    return leaked


def test_it_names_what_is_in_force_again_and_ends_sign_ins(example, backed_up, database_url):
    said = example.ok("restore", "store.backup", env={"CTX_DATABASE_URL": database_url}).err

    assert [line.strip() for line in said.splitlines() if line.startswith(" ")] == [
        "default: 1 revision",
        "live token leaked (approver)",
        "the server may read env:HR_PASSWORD for Production",
        "webhook chat to http://127.0.0.1:9, with 3 events to send",
        "Production needs 3 approvals",
        "open change request 1, with 2 approvals",
        "unpublished: 0 revisions",
        "live token early (admin)",
        "no environment is protected",
    ]
    assert "--revoke-tokens" in said and backed_up not in said and "secretpath" not in said
    with closing(Database(database_url)) as database:
        assert database.sign_ins("default").find("key", datetime.now(UTC)) is None


def test_it_revokes_the_tokens_of_every_project_and_the_approvals_lapse(example, backed_up, database_url):
    arguments = "restore", "store.backup", "--revoke-tokens", "--format", "json"

    report = example.ok(*arguments, env={"CTX_DATABASE_URL": database_url, "CTX_AUTHOR": "ops"}).json

    assert report["projects"] == {"default": 1}
    assert {name: found["tokens"] for name, found in report["access"].items()} == {"default": [], "unpublished": []}
    assert [approval["lapsed"] for approval in report["access"]["default"]["requests"][0]["approvals"]] == [True, True]
    with closing(Database(database_url)) as database:
        admin = Project(database, "default").admin
        assert [token.state(datetime.now(UTC)) for token in admin.tokens()] == ["revoked", "revoked"]
        assert [(e.action, e.detail) for e in admin.audit(AuditQuery(actor="ops"))] == [
            ("token-revoke", {"name": "leaked"})
        ]
