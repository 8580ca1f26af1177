"""Each chat service gets a body that it posts."""

import json
from contextlib import closing

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from configsvc.server.settings import Settings
from configsvc.server.webhook_sender import WebhookSender
from configsvc.store.local.project import Project
from tests.review.diff.test_rollouts import FILES, MOVE
from tests.server.webhooks.test_webhooks import MANUAL, publish
from tests.support.workspaces import encoded

LINK = "https://ctx.test/ui/hr/history"
SENTENCE = "hr: ana@example.com published revision 1 for Development, Hiddenenv, Production."
TEAMS = "/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sig=x"
GOOGLE_CHAT, DISCORD, SLACK = "/v1/spaces/AAAA/messages?key=k&token=t", "/api/webhooks/123/abc", "/services/T0/B0/x"


@pytest.fixture
def sent(tmp_path, receiver):
    def send(path, author="ana@example.com", public_url="https://ctx.test"):
        with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
            project = Project(database, "hr")
            _, secret = project.webhooks.add("chat", "env:CHAT", (), "etl")
            publish(project, author=author)
            WebhookSender(database, Settings(public_url=public_url), {"CHAT": receiver.origin + path}).send(
                "hr", "chat"
            )
        [(_, headers, body)] = receiver.received
        assert MANUAL["is_genuine"](secret, headers, body)
        return json.loads(body)

    return send


@pytest.mark.parametrize(
    "path", [TEAMS, f"/powerautomate/automations/direct{TEAMS}"], ids=["logic-apps", "power-platform"]
)
@pytest.mark.parametrize("public_url", ["https://ctx.test", None])
def test_teams_gets_an_adaptive_card_beside_the_events_fields(sent, path, public_url):
    body = sent(path, public_url=public_url)

    [attachment] = body["attachments"]
    card = attachment["content"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert (card["type"], card["body"][0]["inlines"]) == ("AdaptiveCard", [{"type": "TextRun", "text": SENTENCE}])
    assert [action["url"] for action in card["actions"]] == ([LINK] if public_url else [])
    assert (body["event"], body["revision"]) == ("push", 1)


def test_an_event_names_the_rollouts_that_its_change_edits(tmp_path, receiver):
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        project = Project(database, "hr")
        project.webhooks.add("chat", "env:CHAT", (), "etl")
        project.push(0, encoded(FILES | MOVE), Authorship("ana", "Start"))
        WebhookSender(database, Settings(), {"CHAT": receiver.origin + SLACK}).send("hr", "chat")

    body = json.loads(receiver.received[0][2])
    assert body["rollouts"] == [{"environment": "Prod", "name": "move", "kind": "added"}]
    assert body["text"] == "hr: ana published revision 1 for Copy, Prod. Rollouts: move added."


def test_google_chat_gets_no_field_that_it_would_refuse(sent):
    assert sent(GOOGLE_CHAT) == {"text": f"{SENTENCE} {LINK}"}


@pytest.mark.parametrize("path", [DISCORD, "/api/v10/webhooks/123/abc?thread_id=4"])
def test_discord_gets_content_without_mentions(sent, path):
    assert sent(path) == {"content": f"{SENTENCE} {LINK}", "allowed_mentions": {"parse": []}}


def test_a_long_name_fits_discords_limit(sent):
    assert len(sent(DISCORD, "@" * 3000)["content"]) <= 2000


@pytest.mark.parametrize("path", [SLACK, "/hooks/abc", f"{DISCORD}/slack", "/ci"])
def test_other_receivers_get_the_documented_fields_and_no_card(sent, path):
    body = sent(path)

    assert body.keys() == {
        "id",
        "event",
        "time",
        "project",
        "actor",
        "environments",
        "request",
        "revision",
        "url",
        "text",
    }
    assert body["text"] == f"{SENTENCE} {LINK}"


@pytest.mark.parametrize("path", [SLACK, GOOGLE_CHAT])
def test_a_name_is_neither_a_mention_nor_a_link(sent, path):
    text = sent(path, "<users/all> <!here> @channel [review](http://localhost)")["text"]

    assert [markup for markup in ("<", "@channel", "](") if markup in text] == []
