"""Open connections and transactions. The database is migrated on first use, and its errors become refusals."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import Connection, exc, func, inspect, select

from configsvc.db import migrate
from configsvc.db.backend import Backend
from configsvc.db.clock import ServerClock
from configsvc.db.errors import Failure, commit_unknown
from configsvc.db.tables import Damaged
from configsvc.model.problems import Refusal


class Transactions:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._is_current = False
        self._clock = ServerClock()

    def now(self) -> datetime:
        """Return the time by the database's clock, which all users of the store share."""
        if not self._is_current:
            with self._connected():
                pass
        return self._clock.now()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Open a connection on which each statement sees everything committed before it.

        A statement that is silent for much longer than the timeout counts as hung, so a slow one needs a snapshot.
        """
        with self._connected() as connection:
            yield connection

    @contextmanager
    def snapshot(self, *, is_quick: bool = False) -> Iterator[Connection]:
        """Open a read transaction in which all statements see the same state. They may be slow, unless `is_quick`."""
        with self._connected() as connection:
            self.backend.begin_snapshot(connection)
            if not is_quick:
                self.backend.allow_slow_statements(connection)
            migrate.known_format(connection)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Open a write transaction, which commits durably when the block ends and rolls back if it raises."""
        with self._connected() as connection:
            self.backend.begin_writing(connection)
            # A later release may have migrated the store since this process opened it.
            migrate.known_format(connection)
            yield connection
            try:
                connection.commit()
            except exc.DBAPIError as failure:
                if failure.connection_invalidated:
                    raise commit_unknown(self.backend.name) from None
                raise

    def close(self) -> None:
        self.backend.engine.dispose()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn this database's exceptions into refusals."""
        try:
            yield
        except Exception as failure:
            refusal = self._explain(failure)
            if refusal is None:
                raise
            try:
                raise refusal from None
            finally:
                # `from None` only hides the driver's exception, which holds the password or a statement's values.
                refusal.__context__ = None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with self.explaining(), self.backend.engine.connect() as connection:
            if not self._is_current:
                self._migrate(connection)
            elif self._clock.is_due:
                self._read_clock(connection)
            yield connection

    def _migrate(self, connection: Connection) -> None:
        if not migrate.is_current(connection):
            connection.rollback()
            self.backend.begin_writing(connection)
            self.backend.lock_schema(connection)
            # Another process may have done it during the wait.
            if not migrate.is_current(connection):
                self._upgrade(connection)
        connection.commit()
        self._read_clock(connection)
        self._is_current = True

    def _upgrade(self, connection: Connection) -> None:
        from configsvc.db.revision_times import restore_own_times
        from configsvc.db.secret_marks import mark_history

        was = migrate.known_format(connection) if inspect(connection).has_table(migrate.VERSION_TABLE) else None
        migrate.upgrade(connection)
        # These read documents and use today's tables, which a migration cannot rely on.
        if was and was < "0005":
            restore_own_times(connection)
            mark_history(self.backend, connection)

    def _read_clock(self, connection: Connection) -> None:
        if connection.dialect.name != "sqlite":
            self._clock.correct(lambda: connection.execute(select(func.clock_timestamp())).scalar_one())
            connection.rollback()

    def _explain(self, failure: BaseException) -> Refusal | None:
        if isinstance(failure, exc.StatementError) and failure.orig:
            failure = failure.orig
        if isinstance(failure, Refusal):
            return failure
        if isinstance(failure, exc.TimeoutError):
            return Failure.LOCKED.of(self.backend.name, "all connections to it stayed in use")
        if isinstance(failure, Damaged):
            return Failure.DAMAGED.of(self.backend.name, str(failure))
        return self.backend.explain(failure)
