"""Queue the webhook events for runs that failed, were refused or are lost.

A job's first failure in an environment is sent at once. Those of the next five minutes are counted in one more event,
so that a batch with thousands of failing rows does not flood a chat.
"""

import json
import secrets
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, insert, select, update

from configsvc.db.backend import Backend
from configsvc.db.tables import deliveries, failure_periods, webhooks
from configsvc.model.data import as_json
from configsvc.model.revisions import content_hash
from configsvc.model.runs import RecordedRun
from configsvc.model.webhooks import RUN_FAILED

_PERIOD = timedelta(minutes=5)
_COMMIT_TIME = timedelta(seconds=15)
"""An event waits this long after its period, for the transactions that still add to it."""


def queue_failures(
    backend: Backend, connection: Connection, project: str, failures: Collection[RecordedRun], now: datetime
) -> None:
    if not failures:
        return
    hooks = connection.execute(select(webhooks.c.name, webhooks.c.events).filter_by(project=project))
    names = [name for name, events in hooks if RUN_FAILED in json.loads(events)]
    by_job: dict[tuple[str, str], list[RecordedRun]] = defaultdict(list)
    for run in failures if names else ():
        by_job[run.environment.casefold(), run.job or ""].append(run)
    for (environment, job), failed in sorted(by_job.items()):
        key = {"project": project, "folded_environment": environment, "job": job}
        event = _event(project, min(failed, key=lambda run: run.started), len(failed), now)
        if ends := _current_period(backend, connection, key, now):
            id, due = content_hash(ascii([key, ends]).encode())[:32], ends + _COMMIT_TIME
        else:
            id, due = secrets.token_hex(16), now
        for name in names:
            _add(connection, {"project": project, "webhook": name, "id": id}, event, due)


def _current_period(backend: Backend, connection: Connection, key: dict[str, str], now: datetime) -> datetime | None:
    """Lock a job's period, and return its end. If there is none, begin one and return None."""
    connection.execute(backend.insert(failure_periods).on_conflict_do_nothing(), key | {"ends": now})
    ends: datetime = connection.execute(select(failure_periods.c.ends).filter_by(**key).with_for_update()).scalar_one()
    if ends > now:
        return ends
    connection.execute(update(failure_periods).filter_by(**key).values(ends=now + _PERIOD))
    return None


def _add(connection: Connection, key: dict[str, str], event: dict[str, Any], due: datetime) -> None:
    """Queue an event, or add its count to the one that is waiting."""
    if text := connection.scalar(select(deliveries.c.event).filter_by(**key)):
        waiting = json.loads(text)
        waiting["count"] += event["count"]
        connection.execute(update(deliveries).filter_by(**key).values(event=as_json(waiting)))
    else:
        connection.execute(insert(deliveries), key | {"event": as_json(event), "due": due, "attempts": 0})


def _event(project: str, first: RecordedRun, count: int, now: datetime) -> dict[str, Any]:
    return {
        "event": RUN_FAILED,
        "time": now,
        "actor": first.actor,
        "revision": first.revision,
        "request": None,
        "project": project,
        "environments": [first.environment],
        "run": first.id,
        **{name: getattr(first, name) for name in ("job", "instance", "customer", "outcome", "status", "host")},
        "count": count,
    }
