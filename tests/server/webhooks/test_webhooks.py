"""Webhooks, against a receiver on loopback. The signature is checked with the manual's own code."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from configsvc.db.database import Database
from configsvc.db.tables import metadata
from configsvc.model.access import AuditQuery
from configsvc.model.revisions import Authorship
from configsvc.server.settings import Settings
from configsvc.server.webhook_sender import ATTEMPTS, WebhookSender
from configsvc.store.local.project import Project
from tests.store.estate import FILES, PROD, push
from tests.support.processes import wait_until
from tests.support.servers import CANARY, running_server
from tests.support.shared import ROOT
from tests.support.workspaces import encoded

MANUAL = {}
exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/webhooks.md").read_text(), re.DOTALL)[1], MANUAL)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def messages(receiver):
    return [json.loads(body) for *_, body in receiver.received]


def publish(project, pool=None, author="etl"):
    files = {PROD: f"host: prodword.example.com\npool: {pool}\n"} if pool else FILES
    head = project.head()
    project.push(head.number if head else 0, encoded(files), Authorship(author, "messageword"))


def test_a_changes_whole_life_is_told_once_by_two_workers_signed_and_without_values(tmp_path, receiver):
    environ = {"CHAT": receiver.url, "CTX_SERVER_WEBHOOK_SECONDS": "0.05", "CTX_SERVER_PUBLIC_URL": "https://ctx.test"}
    with running_server(f"sqlite:///{tmp_path}/store.db", environ, ["--workers=2"]) as server:
        hosted = server.project("hr").publish(FILES)
        secret = hosted.request("POST", "webhooks", json={"name": "chat", "address": "env:CHAT"}).json()["secret"]
        hosted.direct.changes.protect("Production", 1, "etl")
        ana, receiver.statuses = hosted.new_token("editor", name="ana"), [503]
        push(hosted, ana, {PROD: "host: rejectedword\n"})
        hosted.direct.changes.reject(1, "reasonword", "ben")
        push(hosted, ana, {PROD: "host: approvedword\n"})
        assert hosted.request("POST", "changes/2/approve", json={}).ok
        wait_until(lambda: not hosted.direct.webhooks.all()[0].waiting, "all is delivered")

    told = messages(receiver)[1:]
    assert sorted(message["text"] for message in told) == [
        "hr: admin approved change 2 for Production. https://ctx.test/ui/hr/changes/2",
        "hr: ana asks for approval of change 1 for Production. https://ctx.test/ui/hr/changes/1",
        "hr: ana asks for approval of change 2 for Production. https://ctx.test/ui/hr/changes/2",
        "hr: ana published revision 2 for Production. https://ctx.test/ui/hr/changes/2",
        "hr: ben rejected change 1 for Production. https://ctx.test/ui/hr/changes/1",
    ]
    assert messages(receiver)[0] in told
    for path, headers, body in receiver.received:
        assert path == f"/{CANARY}" and b"word" not in body
        assert MANUAL["is_genuine"](secret, headers, body)
        assert not MANUAL["is_genuine"](secret, headers, body + b" ")


def test_what_happened_while_no_server_ran_is_sent_once_by_racing_replicas(database, receiver):
    project = Project(database, "hr")
    project.webhooks.add("all", receiver.url, (), "etl")
    project.webhooks.add("undone", receiver.url, ["rollback"], "etl")
    for pool in (None, 11, 12, 13, 14):
        publish(project, pool, "<!channel>")
    publish(Project(database, "other"))
    project.rollback("1", Authorship("etl", "Back"), None, None)
    assert [webhook.waiting for webhook in project.webhooks.all()] == [6, 1]

    with ThreadPoolExecutor(4) as replicas:
        list(replicas.map(lambda _: WebhookSender(database, Settings(), {}).send("hr", "all"), range(4)))

    told = sorted(messages(receiver), key=lambda message: message["revision"])
    assert [message["event"] for message in told] == ["push"] * 5 + ["rollback"]
    assert told[0]["text"] == "hr: &lt;!channel&gt; published revision 1 for Development, Hiddenenv, Production."


def test_a_redirect_is_not_followed_and_retries_slow_down_and_end(database, receiver):
    project, receiver.statuses = Project(database, "hr"), [307] * 100
    project.webhooks.add("chat", receiver.url, (), "etl")
    publish(project)
    now = datetime.now(UTC)
    courier = WebhookSender(database, Settings(), {}, lambda: now)

    counts = []
    for seconds in (0, 1, 1, 3, 1, *[3600] * ATTEMPTS):
        now += timedelta(seconds=seconds)
        courier.send("hr", "chat")
        counts.append(len(receiver.received))

    assert (counts[:5], counts[-1]) == ([1, 1, 2, 2, 3], ATTEMPTS)
    assert {path for path, *_ in receiver.received} == {f"/{CANARY}"}
    assert [(hook.waiting, hook.last_outcome) for hook in project.webhooks.all()] == [(0, "status 307; given up")]
    assert len(project.admin.audit(AuditQuery(action="webhook-failed"))) == 1


def test_a_delivery_whose_sender_died_is_sent_later(database, receiver):
    project = Project(database, "hr")
    project.webhooks.add("chat", receiver.url.replace("//", "//ci:pass@"), (), "etl")
    publish(project)
    now = datetime.now(UTC)
    database.webhooks("hr").claim("chat", now, now + timedelta(minutes=1))

    for minutes, count in ((0, 0), (2, 1)):
        WebhookSender(database, Settings(), {}, lambda later=now + timedelta(minutes=minutes): later).send("hr", "chat")
        assert len(receiver.received) == count
    assert receiver.received[0][1]["authorization"] == "Basic Y2k6cGFzcw=="


@pytest.mark.parametrize(
    ("environ", "outcome"),
    [({}, "the server has no CHAT"), ({"CHAT": CANARY}, "the server's CHAT is not an https URL")],
)
def test_a_variable_without_an_address_is_named_and_the_event_keeps(database, environ, outcome):
    project = Project(database, "hr")
    project.webhooks.add("chat", "env:CHAT", (), "etl")
    publish(project)

    WebhookSender(database, Settings(), environ).send("hr", "chat")

    assert [(hook.waiting, hook.last_outcome) for hook in project.webhooks.all()] == [(1, outcome)]


def test_the_store_holds_neither_the_path_nor_the_secret(database, receiver):
    _, secret = Project(database, "hr").webhooks.add("chat", receiver.url, (), "etl")

    with database.transactions.reading() as connection:
        rows = repr([connection.execute(select(table)).all() for table in metadata.sorted_tables])

    assert receiver.origin in rows and CANARY not in rows and secret.removeprefix("whsec_") not in rows


@pytest.mark.parametrize("way", ["direct", "through the server"])
def test_the_commands_never_show_a_path(folder, server, receiver, way):
    hosted = server.project()
    direct = {"CTX_DATABASE_URL": server.database_url, "CTX_PROJECT": hosted.name, "CTX_AUTHOR": "etl"}
    env = direct if way == "direct" else hosted.environ
    added = folder.spawn("webhook", "add", "chat", "-", "--event=reject", env=env, input=f"\ufeff{receiver.url}\r\n")
    wrong = [
        ("add", "chat", receiver.url),
        ("add", receiver.url, "chat"),
        ("add", "ci", receiver.url, receiver.url),
        ("add", "ci", f"http://chat.invalid/{CANARY}"),
        ("add", "ci", f"file:///{CANARY}"),
        ("add", "ci", "env:VAULT_ADDR"),
        ("remove", receiver.url),
        ("remove", "chta"),
    ]
    refused = [folder.run("webhook", *arguments, env=env) for arguments in wrong]
    listed = folder.ok("webhook", "list", env=env)
    folder.ok("webhook", "remove", "chat", env=env)

    assert added.out.startswith("whsec_")
    assert [result.status for result in refused] == [1, 2, 2, 2, 2, 2, 2, 1]
    assert listed.out.splitlines()[-1].split() == ["chat", receiver.origin, "reject", "0", "none"]
    assert CANARY not in "".join(result.out + result.err for result in (added, listed, *refused))
    assert folder.ok("webhook", "list", "--format=json", env=env).json == {"webhooks": []}
    assert [entry.action for entry in hosted.direct.admin.audit(AuditQuery(limit=2))] == [
        "webhook-remove",
        "webhook-add",
    ]
