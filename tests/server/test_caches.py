"""What a worker holds in memory is neither lost nor dropped early."""

import asyncio
import weakref
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

from configsvc.db.database import Database
from configsvc.model.access import AuditQuery, Grant
from configsvc.model.revisions import Authorship
from configsvc.server.audit import AuditBuffer, Event
from configsvc.server.http.body_limits import BodyReader
from configsvc.server.settings import BODY_BYTES, PUSH_BYTES
from configsvc.store.local.snapshot_cache import open_revision
from tests.support.workspaces import NOW


def test_an_audit_batch_outlives_any_failure(tmp_path):
    async def flush_twice(ledger):
        ledger.count("p", "cron", Event("fetch"))
        with patch("configsvc.db.audit.add_entries", side_effect=MemoryError):
            await ledger.flush()
        await ledger.flush()

    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        asyncio.run(flush_twice(AuditBuffer(database)))
        assert [entry.times for entry in database.audit("p").find(AuditQuery(), Grant(("admin",)))] == [1]


def test_large_bodies_take_turns_and_hold_up_no_small_one(monkeypatch):
    monkeypatch.setattr("configsvc.server.http.body_limits.BODY_SECONDS", 0.005)  # Shorter than the wait for a turn.
    bodies, held, seen = BodyReader(), [], []

    async def send(size):
        pieces = asyncio.Queue()
        for piece in (b" " * (size - 1), b" "):
            pieces.put_nowait({"type": "http.request", "body": piece, "more_body": pieces.empty()})
        async with bodies.reading(SimpleNamespace(headers={}, receive=pieces.get), PUSH_BYTES, PUSH_BYTES) as body:
            held.append(len(body))
            await asyncio.sleep(0.01)
            seen.append(sorted(held))
            held.remove(len(body))

    async def send_all():
        await asyncio.gather(*map(send, [BODY_BYTES + 1, BODY_BYTES + 2, BODY_BYTES]))

    asyncio.run(send_all())
    assert seen[0] == [BODY_BYTES, BODY_BYTES + 1]
    assert seen[-1] == [BODY_BYTES + 2]


def test_a_large_project_keeps_fewer_revisions_whose_schemas_differ(tmp_path):
    def still_kept(project, edited):
        history, kept = database.history(project), weakref.WeakSet()
        documents = {f"environments/Test/jobs/job{n}.yaml": b"" for n in range(10_000)}
        for parent in range(6):
            changes = {edited: b"# %d" % parent} | ({} if parent else documents)
            history.commit(parent, changes, Authorship("etl", "Change"), [], NOW)
            kept.add(open_revision(history, parent + 1).snapshot)
        return len(kept)

    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        assert (still_kept("a", "environments/Test/db.yaml"), still_kept("b", "schemas/db.yaml")) == (4, 2)
