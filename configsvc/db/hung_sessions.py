"""Give up on PostgreSQL sessions that hang, without cutting off statements that are merely slow.

TCP does not notice a stopped backend, or a proxy that drops bytes, because their machines still acknowledge. So the
client measures how long the server has been silent:

- The start of a transaction must be answered within the timeout.
- A later statement gets 1.5 times the timeout, so that the server's own lock timeout comes first.
- In a transaction that may be slow, the silence starts anew whenever another session sees the statement running.
  A backend that was stopped in the middle of a statement looks the same, and is waited for.
  So is a statement for as long as other sessions are refused, or connect but get no answer: a pooler with no session
  to spare behaves like that while the statement is running.

A connection that is given up is closed, which makes SQLAlchemy replace all the older connections in its pool.
"""

import math
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime
from typing import Any, NamedTuple

import psycopg

from configsvc.db.pooling import PoolableConnection

_SHORTEST_LIMIT = 1.0
"""In seconds. A very short timeout is meant for locks, and would fail ordinary statements on a busy machine."""
_SUSPECT_SHARE = 0.1
"""Sessions tend to hang together. Once one has, the others get only this share of the timeout to answer again."""

# Behind a pooler, the backend may have gone on to another transaction. With track_activities off, the result is NULL.
_IS_STALLED = """
    SELECT state LIKE 'idle%%' OR wait_event_type = 'Client' OR xact_start <> %s FROM pg_stat_activity WHERE pid = %s
"""
_TERMINATE = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE xact_start = %s AND pid = %s"


class ServerTransaction(NamedTuple):
    """Identifies a transaction in pg_stat_activity."""

    start: datetime
    pid: int


class SessionMonitor:
    """Opens the connections of one store, and checks on a silent one through a new session."""

    def __init__(self, options: Mapping[str, Any], timeout: float) -> None:
        self._options = options
        self._timeout = timeout
        self.last_hang = -math.inf
        """When a connection was last found to hang, on the monotonic clock."""

    def connect(self) -> "MonitoredConnection":
        connection = MonitoredConnection.open(self._options, self._timeout)
        connection.monitor = self
        return connection

    def may_be_running(self, transaction: ServerTransaction) -> bool:
        """Return whether the server may still be working on a statement of this transaction."""
        try:
            return self._query(_IS_STALLED, transaction) not in ([], [(True,)])
        except psycopg.errors.ConnectionTimeout:
            return False
        except psycopg.Error:
            return True  # A server or a pooler that has no session to spare is busy, not hung.

    def terminate(self, transaction: ServerTransaction) -> None:
        """End a transaction on the server, which may never learn that its client left, to release its locks."""
        with suppress(psycopg.Error):
            self._query(_TERMINATE, transaction)

    def _query(self, query: str, transaction: ServerTransaction) -> list[Any]:
        with closing(PoolableConnection.open(self._options, self._timeout)) as connection:
            connection.autocommit = True
            return connection.query_alone(query, transaction)


class MonitoredConnection(PoolableConnection):
    monitor: SessionMonitor
    _slow: ServerTransaction | None = None
    _last_checked = _last_seen_running = -math.inf

    def allow_slow_statements(self, transaction: ServerTransaction) -> None:
        """Wait for each statement of this transaction for as long as the server is working on it."""
        self._slow = transaction

    def commit(self) -> None:
        try:
            super().commit()
        finally:
            self._slow = None

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._slow = None

    def _should_give_up(self, silent_since: float, is_starting: bool) -> bool:
        if is_starting and self._last_answered < self.monitor.last_hang:
            # This does not count as a hang, or a queue at a busy pooler would keep every connection under suspicion.
            return time.monotonic() - silent_since >= self._timeout * _SUSPECT_SHARE
        is_hung = super()._should_give_up(silent_since, True) if is_starting else self._is_statement_hung(silent_since)
        if is_hung:
            self.monitor.last_hang = time.monotonic()
            if self._slow:
                self.monitor.terminate(self._slow)
        return is_hung

    def _is_statement_hung(self, silent_since: float) -> bool:
        since, timeout = max(silent_since, self._last_seen_running), max(self._timeout, _SHORTEST_LIMIT)
        if not self._slow:
            return time.monotonic() - since >= timeout * 1.5
        if self._last_checked > since:
            # The statement may have ended just before the check, with its result still on the way.
            return time.monotonic() - self._last_checked >= timeout / 2
        if time.monotonic() - since >= timeout:
            is_running = self.monitor.may_be_running(self._slow)
            self._last_checked = time.monotonic()
            if is_running:
                self._last_seen_running = self._last_checked
        return False
