"""Webhooks hear of runs that fail, are refused or are lost, without a flood."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.db.database import Database
from configsvc.server.run_cleanup import RunCleanup
from configsvc.server.settings import Settings
from configsvc.server.webhook_sender import WebhookSender
from tests.support.runs import Timeline, report, run_id


@pytest.fixture
def store(database_url):
    with closing(Database(database_url)) as database:
        store = Timeline(database)
        store.project.webhooks.add("chat", "env:CHAT", (), "etl")
        store.project.webhooks.add("ci", "env:CI", ["push"], "etl")
        yield store


@pytest.fixture
def sent(store, receiver):
    """Return a function that delivers the events that are due, and returns all so far."""
    sender = WebhookSender(store.database, Settings(), {"CHAT": receiver.url}, lambda: store.now)

    def send():
        sender.send("default", "chat")
        return [json.loads(body) for _, _, body in receiver.received]

    return send


def test_each_failure_is_told_once_to_those_who_asked(store, sent):
    failure = report(2, 3, instance="eu", customer="<!here>", host="etl1")
    store.record(report(1, 0), failure, failure, report(3, 125, job=None, problems=["missing-value"]))

    failed, refused = sent()
    assert failed["text"] == (
        f"default: load/eu for &lt;!here&gt; failed with status 3 in Production. See: ctx runs diff {run_id(2)}"
    )
    assert [failed[key] for key in ("event", "run", "status", "count")] == ["run-failed", run_id(2), 3, 1]
    assert refused["text"].startswith("default: A job was refused in Production.")
    assert [hook.waiting for hook in store.project.webhooks.all()] == [0, 0]


def test_further_failures_of_a_job_are_counted_in_one_event(store, sent):
    for batch in range(5):
        store.runs.record([report(batch * 50 + row, 1) for row in range(50)], "etl")
        store.wait(seconds=30)
    store.record(report(900, 1, job="send"))
    assert [(event["job"], event["count"]) for event in sent()] == [("load", 50), ("send", 1)]

    store.wait(minutes=5)
    store.record(report(901, 1))
    assert [(event["run"], event["count"]) for event in sent()[2:]] == [(run_id(50), 200), (run_id(901), 1)]
    assert "199 more runs of it did not succeed." in sent()[2]["text"]


def test_a_server_reports_a_lost_run_once_its_runner_had_time_to_reach_it(store, sent):
    store.now = datetime.now(UTC) - timedelta(days=91)
    store.record(report(1, 0, job="old"), report(2, 0, job="old"))
    store.now = datetime.now(UTC) - timedelta(minutes=10)
    store.opened("runner").runs.record([report(3, lost_after=180)], "")
    store.wait(hours=1)
    uptime = [0]
    cleanup = RunCleanup(store.database, lambda: uptime[0])

    asyncio.run(cleanup.run())
    assert (sent(), store.listed()) == ([], [3, 2])
    uptime[0] = 100
    asyncio.run(cleanup.run())
    asyncio.run(cleanup.run())
    assert [(event["run"], event["outcome"]) for event in sent()] == [(run_id(3), "lost")]
