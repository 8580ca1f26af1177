"""Every form acts once and only on what its page showed, whichever of two replicas on PostgreSQL receives it."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import psycopg
import pytest
from sqlalchemy import func, select, update

from configsvc.db.database import Database
from configsvc.db.submissions import Submission
from configsvc.db.tables import metadata, submissions
from configsvc.model.access import AuditQuery, Grant
from configsvc.model.revisions import Authorship
from configsvc.store.local.project import Project
from tests.server.web.test_groups_jobs_and_values import User, words
from tests.server.web.test_route_security import POSTS, PROJECT, state
from tests.support.browser import sign_in
from tests.support.forms import filled, parsed
from tests.support.processes import wait_until
from tests.support.servers import running_server

FILES = {
    "schemas/app.yaml": "variables: {size: {type: int, default: 1}, name: {default: a}}",
    "environments/Dev/app.yaml": "size: 2",
    "environments/Test/app.yaml": "size: 3",
    "environments/Prod/app.yaml": "size: 4",
}


@pytest.fixture(scope="module")
def server(postgres):
    with running_server(postgres.create_database(), {"CTX_SERVER_TIMEOUT": "30"}) as running:
        yield running


@pytest.fixture(scope="module")
def replica(server):
    with running_server(server.database_url, {"CTX_SERVER_TIMEOUT": "30"}) as running:
        yield running


@pytest.fixture
def project(server):
    """It has two revisions, a token, an allowance, and a request that needs two approvals."""
    hosted = server.project().publish(FILES).publish({"environments/Dev/app.yaml": "size: 5"}).allow("Dev", "env:X")
    hosted.new_token("viewer", name="rot")
    hosted.direct.changes.protect("Prod", 2, "etl")
    hosted.direct.push(2, {"environments/Prod/app.yaml": b"size: 9"}, Authorship("ann", "Grow"))
    return hosted


def protect(environment, approvals):
    return lambda project: project.direct.changes.protect(environment, approvals, "bob")


def publish(environment):
    return lambda project: project.publish({f"environments/{environment}/app.yaml": "size: 77"})


def approve(project):
    project.direct.changes.approve(1, None, "bob")


def approve_twice(project):
    approve(project)
    project.direct.changes.approve(1, None, "cem")


def remake_the_token(project):
    project.direct.admin.revoke_token("rot", "bob")
    project.new_token("viewer", name="rot")


def disallow(project):
    project.direct.admin.disallow("Dev", ["env:X"], "bob")


class Case(NamedTuple):
    route: str
    page: str
    button: str
    typed: dict
    said: str
    """What the answer says."""
    overtaken_by: tuple[Callable, ...] = ()
    """Each of these makes the page out of date."""

    def form(self, user):
        page = user.open(self.page)
        if self.route == "promote":
            page = parsed(filled(page, "Promote everything").send(user.browser))
        return filled(page, self.button, **self.typed)


DEV, PROD, COMPARE = "values/app.size?env=Dev", "values/app.size?env=Prod", "compare?old=Dev&new=Test"
CASES = {
    "save": Case("values/{key}", DEV, "Save", {"text": "6"}, "Published as revision 3", (publish("Dev"),)),
    "remove": Case("values/{key}", DEV, "Remove", {}, "Published as revision 3", (publish("Dev"),)),
    "request": Case("values/{key}", PROD, "Save and request", {"text": "6"}, "Change request 2"),
    "promote": Case("promote", COMPARE, "Publish", {}, "Published.", (publish("Dev"), protect("Test", 1))),
    "roll back": Case("rollback", "rollback?to=1", "Roll back", {}, "Published.", (publish("Test"), protect("Dev", 1))),
    "approve": Case(
        "changes/{id}/approve",
        "changes/1",
        "Approve",
        {"text": "Fine"},
        "Your approval is recorded",
        (approve, approve_twice, protect("Prod", 1)),
    ),
    "reject": Case("changes/{id}/reject", "changes/1", "Reject", {"text": "No"}, "is closed", (approve_twice,)),
    "comment": Case("changes/{id}/comment", "changes/1", "Comment", {"text": "Why?"}, "Your comment is added"),
    "make a token": Case("access/tokens", "access", "Create the token", {"name": "new"}, "The token new was created"),
    "revoke": Case("access/revoke", "access", "Revoke rot", {}, "The token is revoked", (remake_the_token,)),
    "revoke one's own": Case("access/revoke", "access", "Revoke admin", {}, "Sign in"),
    "allow": Case("access/allow", "access", "Allow", {"pattern": "env:Y"}, "The allowance is added"),
    "disallow": Case("access/disallow", "access", "Remove", {}, "The allowance is removed", (disallow,)),
    "protect": Case("access/protect", "access", "Save the", {"env": "Prod"}, "is saved", (protect("Prod", 3),)),
    "sign out": Case("sign-out", "access", "Sign out", {}, "Sign in"),
}
each_form = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def changes_made(project):
    """Returns how often each action is in the audit, the comments and the head."""
    entries = project.direct.admin.audit(AuditQuery(limit=1000))
    actions = sorted(entry.action for entry in entries if entry.action != "denied" for _ in range(entry.times))
    return (
        actions,
        [comment.text for comment in project.direct.changes.get_summary(1).comments],
        project.direct.head().number,
    )


def assert_done_once(project, case, before):
    actions, comments, head = changes_made(project)
    assert len(actions) == len(before[0]) + (case.button != "Comment")
    assert comments == ([case.typed["text"]] if case.page == "changes/1" else [])
    assert head <= before[2] + 1


def assert_answered(reply, case):
    assert reply.status_code == 200, reply.text
    said = words(parsed(reply).main)
    assert case.said in said
    assert "Nothing was" not in said


def locked(project):
    """Returns a connection whose open transaction keeps every form of the project from writing."""
    connection = psycopg.connect(project.server.database_url)
    connection.execute("SELECT 1 FROM ctx_projects WHERE name = %s FOR NO KEY UPDATE", [project.name])
    return connection


def wait_for_writers(project, count):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with psycopg.connect(project.server.database_url, autocommit=True) as connection:
        wait_until(lambda: connection.execute(query).fetchone()[0] == count, "the forms wait to write")


def test_every_route_that_takes_a_form_has_a_case():
    # The preview changes nothing. A login needs a provider, so tests/server/auth/test_logins.py repeats that form.
    left_out = {"promote/preview", "login"}
    assert {path.removeprefix(PROJECT) for path in POSTS} == {case.route for case in CASES.values()} | left_out


def test_a_route_that_does_not_state_what_its_page_showed_cannot_write(project):
    database, before = project.server.database, state(project)
    submission = Submission(database.transactions, project.name, "id", datetime.now(UTC), timedelta(hours=1))

    with pytest.raises(RuntimeError, match="what its page showed"):
        Project(database.through(submission), project.name).admin.allow("Dev", ["env:Y"], "etl")
    assert state(project) == before


@each_form
def test_a_form_that_is_sent_again_says_what_it_did_the_first_time(project, replica, case):
    user = User(project)
    form, before = case.form(user), changes_made(project)

    for url in (project.server.url, replica.url, project.server.url):
        assert_answered(form.send(user.browser, url), case)
    assert_done_once(project, case, before)


@each_form
def test_a_form_that_reaches_two_replicas_at_once_acts_once(project, replica, case):
    user = User(project)
    form, before = case.form(user), changes_made(project)

    with ThreadPoolExecutor(4) as pool:
        with locked(project):
            sent = [pool.submit(form.send, user.browser, url) for url in (project.server.url, replica.url) * 2]
            wait_for_writers(project, 4)
        for reply in sent:
            assert_answered(reply.result(), case)
    assert_done_once(project, case, before)


@pytest.mark.parametrize(
    ("case", "overtake"),
    [
        pytest.param(case, one, id=f"{name} {n}")
        for name, case in CASES.items()
        for n, one in enumerate(case.overtaken_by)
    ],
)
def test_a_form_from_a_page_that_is_out_of_date_changes_nothing(project, replica, case, overtake):
    user = User(project)
    form = case.form(user)
    overtake(project)
    before = state(project)

    reply = form.send(user.browser, replica.url)

    assert (reply.status_code, state(project)) == (409, before)
    assert parsed(reply).select("[role=alert]")


@pytest.mark.parametrize("name", ["approve", "protect", "revoke", "save", "promote"])
def test_of_two_people_who_act_on_the_same_state_at_once_the_second_is_told(project, replica, name):
    users = [User(project, project.new_token("admin", name=person)) for person in ("bea", "cem")]
    forms = [CASES[name].form(user) for user in users]
    forms[1].fields.update({"save": {"text": "7"}, "protect": {"approvals": "3"}}.get(name, {}))

    with ThreadPoolExecutor(2) as pool, locked(project):
        urls = (project.server.url, replica.url)
        sent = [pool.submit(form.send, user.browser, url) for form, user, url in zip(forms, users, urls, strict=True)]
        wait_for_writers(project, 2)

    assert sorted(reply.result().status_code for reply in sent) == [200, 409]
    assert project.direct.head().number == (3 if name in ("save", "promote") else 2)


def test_a_replica_that_dies_before_its_change_leaves_the_form_to_another(project):
    user, case = User(project), CASES["comment"]
    form, before = case.form(user), changes_made(project)
    with running_server(project.server.database_url) as doomed, ThreadPoolExecutor(1) as pool, locked(project):
        lost = pool.submit(form.send, user.browser, doomed.url)
        wait_for_writers(project, 1)
        doomed.kill()
        assert lost.exception()

    assert_answered(form.send(user.browser), case)
    assert_done_once(project, case, before)


def test_a_repeat_whose_first_answer_was_never_recorded_says_that_it_was_done(project):
    user, case = User(project), CASES["comment"]
    form, before = case.form(user), changes_made(project)
    form.send(user.browser)
    with project.server.database.transactions.writing() as connection:
        connection.execute(update(submissions).values(location=None))

    with running_server(project.server.database_url, {"CTX_SERVER_TIMEOUT": "1"}) as impatient:
        assert "was applied when it was first sent" in form.send(user.browser, impatient.url).text
    assert_done_once(project, case, before)


def test_the_same_words_from_a_new_page_or_other_words_from_the_same_page_are_no_repeat(project):
    user = User(project)
    first = user.open("changes/1")

    for page, text in [(first, "Yes"), (first, "No"), (user.open("changes/1"), "Yes")]:
        assert not parsed(filled(page, "Comment", text=text).send(user.browser)).select(".repeated")
    assert parsed(filled(first, "Comment", text="No").send(user.browser)).select(".repeated")
    assert changes_made(project)[1] == ["Yes", "No", "Yes"]


def test_a_repeat_shows_the_same_token_which_the_store_never_holds(project, replica):
    user = User(project)
    form = CASES["make a token"].form(user)

    (token,) = {parsed(form.send(user.browser, url)).select_one(".token").text for url in ("", replica.url)}

    form.fields["name"] = "other"
    assert parsed(form.send(user.browser)).select_one(".token").text == token
    assert re.fullmatch(r"ctx_[\w-]{43}", token)
    assert project.request("GET", "diff?old=Dev@1", token).ok
    with project.server.database.transactions.reading() as connection:
        assert token[4:] not in repr([connection.execute(select(table)).all() for table in metadata.sorted_tables])
    project.direct.admin.revoke_token("new", "bob")
    again = form.send(user.browser).text
    assert (token in again, "already created the token new, which is revoked" in again) == (False, True)
    assert [item.name for item in project.direct.admin.tokens()] == ["admin", "rot", "new"]
    assert token not in CASES["make a token"].form(user).send(user.browser).text


def test_the_record_of_a_submission_is_deleted_once_its_sign_in_must_have_ended(database_url):
    start, life = datetime.now(UTC), timedelta(hours=8)
    with closing(Database(database_url)) as database:
        for hours in (0, 7, 9):
            submission = Submission(database.transactions, "p", f"id{hours}", start + timedelta(hours=hours), life)
            submission.check = lambda: None
            Project(database.through(submission), "p").admin.create_token(f"t{hours}", Grant(("viewer",)), None, "etl")
        with database.transactions.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(submissions)) == 2


@pytest.mark.parametrize("name", ["save", "promote", "roll back", "approve", "reject", "comment", "make a token"])
def test_a_double_click_in_chromium(tab, project, name):
    """The store is held until both clicks have arrived, so the browser abandons the first answer."""
    case = CASES[name]
    sign_in(tab, project, path=case.page)
    if name == "promote":
        with tab.expect_navigation():
            tab.get_by_role("button", name="Promote everything").click()
    tab.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    for field, text in case.typed.items():
        tab.locator(f"[name={field}]:visible").fill(text)
    button = tab.get_by_role("button", name=case.button)
    button.hover()
    before = changes_made(project)

    with tab.expect_event("load"), locked(project):
        for click in (1, 2):
            tab.mouse.down(click_count=click)
            tab.mouse.up(click_count=click)
            wait_for_writers(project, click)

    assert case.said in tab.locator("main").inner_text()
    assert_done_once(project, case, before)
    if name == "make a token":
        assert project.request("GET", "diff?old=Dev@1", tab.locator(".token").inner_text()).ok
