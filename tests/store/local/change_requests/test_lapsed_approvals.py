"""An approval counts only while the approver could still give it."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from configsvc.db.tables import request_notes
from configsvc.model.access import Grant
from configsvc.store.local.project import Project
from tests.store.local.change_requests.estate import PROD, refusal


@pytest.fixture
def half_approved(served):
    served.direct.changes.protect("Production", 2, "root")
    served.push("ann", {PROD: "pool: 11\n"})
    assert served.approve("bob", 1).approved_by == ["bob"]
    return served


def causes(request):
    return [approval.cause for approval in request.approvals]


def test_a_revoked_tokens_approval_lapses_and_stays_lapsed_in_the_record(half_approved):
    office, cy = half_approved, half_approved.desk("cy")
    office.direct.admin.revoke_token("bob", "root")

    assert "0 of 2" in cy.ok("change", "list").out
    assert "(lapsed: the token was revoked)" in cy.ok("change", "show", "1").out
    assert [office.approve(name, 1).revision for name in ("cy", "dee")] == [None, 2]

    office.direct.admin.revoke_token("cy", "root")
    assert office.direct.changes.get(1).approved_by == office.direct.changes.list()[0].approved_by == ["cy", "dee"]


@pytest.mark.parametrize("is_old_store", [False, True], ids=["by-hash", "recorded-by-name-alone"])
def test_a_token_remade_under_the_same_name_has_to_approve_again(half_approved, server, is_old_store):
    office = half_approved
    if is_old_store:
        with server.database.transactions.writing() as connection:
            connection.execute(update(request_notes).filter_by(project=office.hosted.name).values(token_hash=None))
    assert office.direct.changes.get(1).approved_by == ["bob"]
    office.direct.admin.revoke_token("bob", "root")
    del office.tokens["bob"]

    assert office.store("bob").changes.get(1).approved_by == []
    assert causes(office.approve("bob", 1)) == ["the token was revoked", None]
    assert office.approve("cy", 1).revision == 2


def test_an_expired_tokens_approval_lapses(served, server):
    served.direct.changes.protect("Production", 2, "root")
    served.push("ann", {PROD: "pool: 11\n"})
    served.tokens["temp"] = served.direct.admin.create_token("temp", Grant(("approver",)), timedelta(hours=1), "")[1]
    served.approve("temp", 1)
    tomorrow = Project(server.database, served.hosted.name, clock=lambda: datetime.now(UTC) + timedelta(days=1))

    request = tomorrow.changes.approve(1, None, "cy")

    assert (request.revision, causes(request)) == (None, ["the token has expired", None])


def test_a_token_that_is_revoked_while_its_approval_is_checked_publishes_nothing(served, server):
    served.push("ann", {PROD: "pool: 11\n"})
    token, _ = served.direct.admin.create_token("bob", Grant(("approver",)), None, "root")
    admitted = Project(server.database, served.hosted.name, token.caller)
    served.direct.admin.revoke_token("bob", "root")
    served.login("bob", "approver")

    assert (refusal(admitted.changes.approve, 1, None, ""), served.head) == ("forbidden", 1)


def test_an_approval_through_the_database_does_not_depend_on_a_token_of_that_name(half_approved):
    half_approved.direct.admin.revoke_token("bob", "root")

    assert half_approved.direct.changes.approve(1, None, "bob").approved_by == ["bob"]


@pytest.mark.parametrize("ending", ["rejected", "replaced"])
def test_a_closed_request_keeps_its_approvals_as_they_were(half_approved, ending):
    office = half_approved
    office.direct.admin.revoke_token("bob", "root")
    office.approve("cy", 1)
    office.direct.changes.reject(1, "", "root") if ending == "rejected" else office.push("ann", {PROD: "pool: 12\n"})
    office.direct.admin.revoke_token("cy", "root")

    request = office.direct.changes.get(1)

    assert (request.state, causes(request)) == (ending, ["the token was revoked", None])
