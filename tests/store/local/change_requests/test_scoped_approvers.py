"""An approver needs a scope that covers a protected environment, and sees nothing of the others."""

import json

import pytest

from configsvc.model.revisions import Authorship
from configsvc.store.wire import to_json
from tests.server.web.test_groups_jobs_and_values import User, words
from tests.store.local.change_requests.estate import DEV, FILES, PROD, SCHEMA, edited, refusal, renamed
from tests.support.workspaces import encoded

HIDDEN = "environments/Hiddenenv/db.yaml"
WIDE = {PROD: "pool: 11\n", HIDDEN: "area: hiddenvalue\n", "environments/Hiddenenv/customers/hiddencustomer.yaml": ""}


@pytest.fixture
def office(served):
    served.push("setup", {"environments/Hiddenenv.yaml": "extends: Production\n", HIDDEN: "area: hiddenold\n"})
    served.login("bob", "approver", environments=["production"])
    return served


def everything_seen(office, id=1):
    token, desk = office.tokens["bob"], office.desk("bob")
    replies = [office.hosted.request("GET", path, token).text for path in ("changes", f"changes/{id}")]
    pages = [words(User(office.hosted, token).open(path)) for path in ("changes", f"changes/{id}")]
    shown = desk.ok("change", "show", str(id))
    return "\n".join([*replies, *pages, shown.out, shown.err])


def assert_nothing_hidden(text):
    assert [word for word in ("Hiddenenv", "hiddenv", "hiddenold", "hiddenc", "hiddentext") if word in text] == []


@pytest.mark.parametrize(
    "files",
    [{PROD: "pool: 11\n"}, WIDE, edited("5432", "5433"), edited("default: 1}", "default: 1, max: 3}")],
    ids=["inherited-by-a-child", "files-of-both", "a-shared-default", "a-shared-constraint"],
)
def test_they_approve_a_change_that_also_reaches_unprotected_environments(office, files):
    office.store("ann").push(office.head, encoded(files), Authorship("ann", "hiddentext"))
    office.direct.changes.comment(1, "hiddentext", "ann")
    bob = office.store("bob").changes
    bob.comment(1, "My own words", "")

    before = everything_seen(office)
    approved = office.hosted.request("POST", "changes/1/approve", office.tokens["bob"], json={})

    assert "My own words" in before and "outside your scope, which are not shown" in before
    assert "Nothing waits" not in before
    assert (approved.json()["revision"], approved.json()["compared"]) == (3, ["Production"])
    assert_nothing_hidden(before + approved.text + everything_seen(office))
    assert office.direct.open_revision().snapshot.contents[next(iter(files))] == encoded(files)[next(iter(files))]


def test_an_empty_list_speaks_only_of_their_scope(office):
    office.push("ann", {PROD: "pool: 11\n"})
    office.login("dev", "approver", environments=["Development"])
    desk = office.desk("dev")

    assert desk.ok("protect").err == "No environment that this token may see is protected.\n"
    assert desk.ok("change", "list").err == "There are no change requests that this token may see.\n"


def test_the_affected_jobs_are_those_of_their_part(office):
    override = "db.pool: 20\n"
    office.push(
        "ann",
        {"environments/Production/jobs/load.yaml": override, "environments/Development/jobs/report.yaml": override},
    )

    assert office.store("bob").changes.get(1).diff.jobs == ("load",)
    assert office.direct.changes.get(1).diff.jobs == ("load", "report")


def test_an_approver_for_one_job_approves_what_a_child_inherits(office):
    office.login("cy", "approver", environments=["Production"], jobs=["load"])
    office.push("ann", {"environments/Production/jobs/load.yaml": "db.pool: 20\n"})
    office.push("ann", {PROD: "pool: 11\n"})

    assert (office.approve("cy", 1).revision, refusal(office.approve, "cy", 2)) == (3, "unknown-change")


def test_a_conflict_outside_their_scope_stops_the_approval_and_is_not_shown(office):
    office.push("ann", WIDE)
    office.push("dee", {HIDDEN: "area: other\n"})

    assert refusal(office.approve, "bob", 1) == "invalid-elsewhere"
    assert_nothing_hidden(everything_seen(office))


def test_they_reject_and_do_not_read_the_reasons_of_others(office):
    office.push("ann", WIDE)
    office.push("dee", WIDE)
    office.direct.changes.reject(2, "hiddentext", "root")

    rejected = office.store("bob").changes.reject(1, "Too many", "")

    assert (rejected.state, rejected.reason) == ("rejected", "Too many")
    assert_nothing_hidden(everything_seen(office, 2) + json.dumps(to_json(rejected), default=str))


def test_their_approval_does_not_count_for_another_environment_that_becomes_protected(office):
    office.direct.changes.protect("Production", 2, "root")
    office.push("ann", {PROD: "pool: 11\n"})
    office.approve("bob", 1)

    office.direct.changes.protect("Hiddenenv", 2, "root")

    waiting = office.approve("cy", 1)
    assert (waiting.state, waiting.approved_by, waiting.required) == ("open", ["bob", "cy"], 3)
    office.direct.changes.protect("Hiddenenv", 0, "root")
    assert office.approve("bob", 1).revision == 3


@pytest.fixture
def two_protected(office):
    office.direct.changes.protect("Hiddenenv", 1, "root")
    office.login("eve", "approver", environments=["Hiddenenv"])
    office.store("ann").push(office.head, encoded(WIDE), Authorship("ann", "hiddentext"))
    return office


def test_two_protected_environments_each_take_their_own_approver(two_protected):
    office = two_protected
    office.login("cy", "approver", environments=["Production"])
    before = everything_seen(office)

    first, second = office.approve("bob", 1), office.approve("cy", 1)

    assert "Nothing waits" not in before and "Approve and publish" not in before
    assert_nothing_hidden(before + everything_seen(office))
    assert [(one.state, len(one.approved_by), one.required) for one in (first, second)] == [
        ("open", 1, 2),
        ("open", 2, 3),
    ]
    assert "Approve and publish" in words(User(office.hosted, office.tokens["eve"]).open("changes/1"))
    assert office.approve("eve", 1).revision == 3


def test_an_environment_whose_approver_is_revoked_waits_again(two_protected):
    office = two_protected
    office.approve("eve", 1)
    office.direct.admin.revoke_token("eve", "root")

    assert office.approve("bob", 1).state == "open"


def test_a_request_that_reaches_nothing_protected_any_more_takes_a_scope_for_all_of_it(office):
    office.push("ann", {PROD: "pool: 11\n", DEV: "pool: 3\n"})
    office.direct.changes.protect("Production", 0, "root")

    assert refusal(office.approve, "bob", 1) == "unknown-change"


def test_a_rename_takes_a_scope_for_the_new_name_which_becomes_protected(served):
    served.login("bob", "approver", environments=["Production"])
    served.push("ann", renamed("Live"))

    assert refusal(served.approve, "bob", 1) == "forbidden"
    assert served.direct.open_revision().snapshot.contents[SCHEMA].decode() == FILES[SCHEMA]
