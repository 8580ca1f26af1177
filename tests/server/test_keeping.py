"""What a worker holds in memory is neither lost nor dropped early."""

import asyncio
import time
from contextlib import closing
from unittest.mock import patch

from configsvc.model.access import AuditQuery, Grant
from configsvc.server.events import Event
from configsvc.server.ledger import Ledger
from configsvc.server.sharing import forget_at
from configsvc.store.audit import Audit
from configsvc.store.database import Database


def test_an_audit_batch_outlives_any_failure(tmp_path):
    async def flush_twice(ledger):
        ledger.count("p", "cron", Event("fetch"))
        with patch.object(Audit, "add", side_effect=MemoryError):
            await ledger.flush()
        await ledger.flush()

    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        asyncio.run(flush_twice(Ledger(database)))
        assert [entry.times for entry in database.audit("p").find(AuditQuery(), Grant(("admin",)))] == [1]


def test_an_entrys_expiry_leaves_its_successor():
    cache = {"kept": "old", "expired": "old"}

    async def replace():
        for key in cache:
            forget_at(time.monotonic(), cache, key)
        cache["kept"] = "new"
        while "expired" in cache:
            await asyncio.sleep(0)

    asyncio.run(replace())
    assert cache == {"kept": "new"}
