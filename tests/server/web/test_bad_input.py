"""Pages neither do more than they show nor drop what was typed, over HTTP."""

import json

import pytest

from configsvc.model.data import as_json
from configsvc.model.revisions import Authorship, Published
from configsvc.store.wire import from_json, to_json
from tests.server.web.test_groups_jobs_and_values import DB, FILES, User, _parsed, published, words


@pytest.fixture
def project(server):
    return server.project().publish(FILES).allow("Prod", "env:SERVER_SECRET")


def post(user, path, status=200, **fields):
    return _parsed(user.browser.post(user.root + path, data={"csrf": user.browser.csrf} | fields), status)


def hidden(page):
    return {field["name"]: field["value"] for field in page.select("main form[method=post] input[type=hidden]")}


def requested(project):
    project.direct.changes.protect("Prod", 1, "etl")
    changes = {DB: FILES[DB].replace("high: 10", "high: 11").encode()}
    project.direct.push(project.direct.head().number, changes, Authorship("ann", "Raise it"))


def test_promoting_everything_keeps_to_the_group_filter(project):
    project.publish(
        {
            "schemas/mail.yaml": "variables:\n  port: {default: a}\n",
            "environments/Stage/mail.yaml": "port: b\n",
            "environments/Stage/db.yaml": FILES["environments/Stage/db.yaml"] + "low: 2\n",
        }
    )
    user = User(project)
    page = user.open("compare?old=Stage&new=Prod&group=MAI")
    assert "Promote everything in mail…" in words(page)
    preview = post(user, "promote/preview", **hidden(page), everything="true")
    assert "db.low" not in words(preview)
    post(user, "promote", **hidden(preview))
    assert "b" in published(project, "environments/Prod/mail.yaml")
    assert published(project) == FILES[DB]


def test_a_promotion_says_that_it_removes_an_override(project):
    project.publish({"environments/Stage/db.yaml": FILES["environments/Stage/db.yaml"] + "high: 12\n"})
    user = User(project)
    page = post(user, "promote/preview", old="Stage", new="Prod", names=["db.high///", "db.high/load//"])
    assert "for job load; override removed" in words(page)
    assert "for job load; override only in Prod" in words(user.open("compare?old=Prod&new=Stage"))
    preview = project.direct.preview(2, {"environments/Prod/jobs/load.yaml": None})
    diff = from_json(Published, json.loads(as_json(to_json(preview)))).diff
    assert {c.variable for c in diff.changes if c.override_removed} == {"db.high"}


def test_a_request_in_conflict_shows_what_it_asked_for(project):
    requested(project)
    project.direct.changes.protect("Prod", 0, "etl")
    project.publish({DB: FILES[DB].replace("high: 10", "high: 15")})
    page = words(User(project).open("changes/1"))
    assert "db.high 10 11" in page
    assert "make the change again" in page
    assert "Pull" not in page
    assert "Approve and publish" not in page


@pytest.mark.parametrize(("decision", "state"), [("approve", "approved"), ("reject", "rejected")])
def test_a_typed_comment_goes_with_the_decision(project, decision, state):
    requested(project)
    user = User(project)
    page = user.open("changes/1")
    assert page.select_one(f"[formaction$={decision}]").find_parent("form").select("[name=text]")
    stale = post(user, "changes/1/approve", 409, effect="0" * 64, text="Seen")
    assert stale.select_one("[name=text]").text == "Seen"
    post(user, f"changes/1/{decision}", **hidden(page), text="Seen")
    request = project.direct.changes.get_summary(1)
    assert (request.state, [comment.text for comment in request.comments]) == (state, ["Seen"])


def test_a_save_after_the_sign_in_has_ended_says_that_nothing_was_saved(project):
    user = User(project)
    assert "Nothing was saved" not in words(post(user, "sign-out"))
    assert "Nothing was saved" in words(user.save("db.high?env=Prod", text="11"))


@pytest.mark.parametrize("text", ["", "a ", " a"], ids=["emptied", "trailing space", "leading space"])
def test_a_likely_slip_is_saved_only_with_escapes(project, text):
    user = User(project)
    assert "Written with escapes" in words(user.save("db.folder?env=Prod", 422, text=text).select_one("#problems"))
    assert project.direct.head().number == 1
    page = user.save("db.folder?env=Prod", text=f'"{text}"', escaped="true")
    assert page.textarea.text.strip() == f'"{text}"'
    assert project.direct.head().number == 2


def test_the_button_says_when_saving_requests_approval(project):
    project.direct.changes.protect("Prod", 1, "etl")
    user = User(project)
    buttons = [user.open(f"values/db.high?env={name}").select_one(".edit .primary").text for name in ("Prod", "Stage")]
    assert buttons == ["Save and request approval", "Save"]


def test_the_audit_finds_a_name_in_any_letter_case(project):
    User(project, project.new_token("editor", name="Émile")).save("db.high?env=Prod", text="11")
    user = User(project)
    assert "Émile" in words(user.open("audit?actor=éMILE").tbody)


def test_a_refusal_names_no_flag(project):
    page = words(post(User(project), "access/tokens", 400, name="night", roles="runner"))
    assert "needs an environment" in page
    assert "--env" not in page
