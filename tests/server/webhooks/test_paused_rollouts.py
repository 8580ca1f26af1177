"""Webhooks hear once of each pause and each resume of a rollout."""

import json
from contextlib import closing

from configsvc.db.database import Database
from configsvc.server.settings import Settings
from configsvc.server.webhook_sender import WebhookSender
from tests.support.rollout_runs import FILES, NEW, RolloutTimeline, hour, rollout


def test_a_pause_names_its_run_and_a_resume_its_author(new_database_url, receiver):
    with closing(Database(new_database_url("sqlite"))) as database:
        store = RolloutTimeline(database)
        store.project.webhooks.add("chat", "env:CHAT", ["rollout-pause", "rollout-resume"], "etl")
        store.publish(FILES | {NEW: rollout()})
        store.run(0)
        store.now = hour(2)
        failure = store.run(3, ["new"])
        store.run(3, ["new"])
        store.project.rollouts.resume("Production", "new", "bo")
        WebhookSender(database, Settings(), {"CHAT": receiver.url}, lambda: store.now).send("default", "chat")

    paused, resumed = (json.loads(body) for _, _, body in receiver.received)
    assert paused["text"] == (
        "default: The rollout new is paused: load for acme failed with status 3 in Production. "
        f"See: ctx runs diff {failure.run}"
    )
    assert resumed["text"] == "default: bo resumed the rollout new in Production."
    assert [(event["rollout"], event["run"]) for event in (paused, resumed)] == [("new", failure.run)] * 2
