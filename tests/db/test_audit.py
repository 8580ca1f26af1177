"""Old fetches leave the audit, and nothing else does."""

from datetime import UTC, datetime, timedelta

from configsvc.db.audit import prune_fetches
from configsvc.model.access import ACTIONS, AuditEntry, AuditQuery, Grant
from configsvc.store.local.project import Project

EDGE = datetime(2020, 3, 4, tzinfo=UTC)


def test_only_older_fetches_go_in_batches_and_from_every_project(database):
    old = EDGE - timedelta(minutes=1)
    kept = {(old, action) for action in ACTIONS if action != "fetch"} | {(EDGE, "fetch")}
    for name in ("one", "two"):
        Project(database, name).admin.create_token("admin", Grant(("admin",)), None, "etl")
        database.audit(name).add(AuditEntry(time, "cron", action) for time, action in kept)
        database.audit(name).add(AuditEntry(old, actor, "fetch") for actor in "ab")

    assert [prune_fetches(database.transactions, EDGE, 3) for _ in range(3)] == [3, 1, 0]
    for name in ("one", "two"):
        assert {(e.time, e.action) for e in database.audit(name).find(AuditQuery(until=EDGE), Grant(()))} == kept
