"""Every use of a database goes through here: it is migrated first, and whatever it fails with becomes a Refusal."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, exc

from configsvc.model.problems import Refusal
from configsvc.store import schema
from configsvc.store.backend import Backend
from configsvc.store.columns import Damaged
from configsvc.store.failures import Failure


class Transactions:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._is_current = False

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Each statement sees all that was committed before it."""
        with self._connected() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All statements see the same state."""
        with self._connected() as connection:
            self.backend.begin_snapshot(connection)
            schema.known_format(connection)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Durable once the block has ended, and undone if it raises."""
        with self._connected() as connection:
            self.backend.begin_writing(connection)
            # A later release may have migrated the store since this process opened it.
            schema.known_format(connection)
            yield connection
            connection.commit()

    def close(self) -> None:
        self.backend.engine.dispose()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns this database's failures into refusals."""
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
            yield connection

    def _migrate(self, connection: Connection) -> None:
        if not schema.is_current(connection):
            connection.rollback()
            self.backend.begin_writing(connection)
            self.backend.lock_schema(connection)
            # Another process may have done it during the wait.
            if not schema.is_current(connection):
                schema.upgrade(connection)
        connection.commit()
        self._is_current = True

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
