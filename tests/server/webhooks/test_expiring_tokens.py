"""Webhooks hear once of each token that expires soon, however many servers look."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.db.database import Database
from configsvc.db.token_upkeep import announce_expiring, record_uses
from configsvc.model.access import Grant
from configsvc.server.settings import Settings
from configsvc.server.webhook_sender import WebhookSender
from configsvc.store.local.administration import token_hash
from configsvc.store.local.project import Project
from tests.support.processes import wait_until
from tests.support.servers import running_server

VIEWER = Grant(("viewer",), ("Prod",))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_token_is_announced_once(new_database_url, receiver, kind):
    with closing(Database(new_database_url(kind))) as database:
        project, start = Project(database, "default"), datetime.now(UTC)
        days = {"due": 30, "later": 40, "gone": 10, "revoked": 30, "rotated": 30}
        texts = {name: project.admin.create_token(name, VIEWER, timedelta(n), "etl")[1] for name, n in days.items()}
        project.admin.revoke_token("revoked", "etl")
        project.admin.rotate_token("rotated", timedelta(25), "etl")
        project.admin.revoke_token(project.admin.rotate_token("rotated", timedelta(25), "etl").text, "etl")
        for used in (start, start - timedelta(1)):
            record_uses(database.transactions, "default", {token_hash(texts["due"]): used})
        now = start + timedelta(17)
        announce_expiring(database.transactions, now)  # There is no webhook yet.
        project.webhooks.add("chat", "env:CHAT", [], "etl")

        with ThreadPoolExecutor(4) as servers:
            list(servers.map(announce_expiring, [database.transactions] * 8, [now] * 8))
        WebhookSender(database, Settings(), {"CHAT": receiver.url}, lambda: now).send("default", "chat")

    (event,) = (json.loads(body) for _, _, body in receiver.received)
    assert (event["event"], event["name"], event["environments"]) == ("token-expiring", "due", ["Prod"])
    assert datetime.fromisoformat(event["last_used"]) == start
    assert event["text"].startswith(f"default: The token due expires on {event['expires'][:10]}")


def test_a_server_announces_by_itself(new_database_url, receiver):
    url = new_database_url("sqlite")
    with closing(Database(url)) as database:
        project = Project(database, "default")
        project.admin.create_token("due", VIEWER, timedelta(3), "etl")
        project.webhooks.add("chat", "env:CHAT", ["token-expiring"], "etl")

    with running_server(url, {"CHAT": receiver.url, "CTX_SERVER_WEBHOOK_SECONDS": "0.1"}):
        wait_until(lambda: receiver.received, "the event arrives")

    assert [json.loads(body)["name"] for _, _, body in receiver.received] == ["due"]
