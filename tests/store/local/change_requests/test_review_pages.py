"""What the pages of a change request and of a rollback preview show to a reviewer."""

from configsvc.model.revisions import Authorship
from tests.server.web.test_bad_input import hidden
from tests.server.web.test_groups_jobs_and_values import User, words
from tests.store.local.change_requests.estate import BASE, DEV, PROD


def test_a_request_shows_what_goes_and_then_what_is_protected(served):
    served.push("ann", {DEV: "pool: 3\n", PROD: "pool: 11\n", "schemas/jobs/report.yaml": None})

    page, text = User(served.hosted).open("changes/1"), served.desk("bob").ok("change", "show", "1").out

    titles = [title.text.split()[0] for title in page.select(".differences h2")]
    assert titles[:3] == ["Removed", "Production", "Development"]
    assert "Removed: 1 job. Values: 2 changed" in words(page)
    assert text.index("Removed: 1 job.") < text.index("Production (1)") < text.index("Development (1)")


def test_a_rollback_says_why_it_does_not_wait_and_what_it_replaces(served):
    served.publish({PROD: "pool: 11\n"})
    user = User(served.hosted, served.login("ann")["CTX_TOKEN"])
    before = words(user.open("rollback?to=1"))
    served.store("ann").push(2, {PROD: b"pool: 12\n"}, Authorship("ann", "More"))

    preview = user.open("rollback?to=1")

    assert "needs no approval: it returns each protected environment (Production) to" in before
    assert "would replace" not in before
    assert "This would replace your open change request 2." in words(preview)
    user.browser.post(user.root + "rollback", data={"csrf": user.browser.csrf} | hidden(preview))
    closed = words(user.open("changes/2"))
    assert (closed.count("Replaced by"), "Replaced by revision 3." in closed) == (1, True)
    assert "Change request 2 was replaced by revision 3.\n" in served.desk("ann").ok("change", "show", "2").out


def test_a_rollback_that_is_requested_already_replaces_nothing(served):
    served.publish({PROD: "pool: 11\n", "environments/Production/mail.yaml": "host: other\n"})
    served.rollback(1, "Production", "db")

    user = User(served.hosted, served.login("oncall")["CTX_TOKEN"])
    page = words(user.open("rollback?to=1&env=Production&group=db"))

    assert "Your change request 2 already asks for this" in page
    assert "needs no approval" not in page


def test_a_parent_in_the_way_is_advised_only_to_those_who_may_see_it(served):
    served.publish({BASE: "area: other\n"})
    scoped = served.login("ann", "editor", environments=["Production"])["CTX_TOKEN"]

    page, own = (words(User(served.hosted, t).open("rollback?to=1&env=Production", 422)) for t in (None, scoped))

    assert ("First roll back Base," in page, "every environment" in page) == (True, False)
    assert ("Set the old values" in own, "Base" in own) == (True, False)
