"""Tell a database server's time without asking it each time."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

_READ_EVERY_SECONDS = 60
_PROMPT_SECONDS = 0.1


class ServerClock:
    """Follows this machine's monotonic clock, and is corrected by readings of the server's."""

    def __init__(self) -> None:
        self._start: datetime | None = None
        """The server's time when the monotonic clock was 0."""
        self._due = 0.0

    def now(self) -> datetime:
        return self._start + timedelta(seconds=time.monotonic()) if self._start else datetime.now(UTC)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def correct(self, read: Callable[[], datetime]) -> None:
        """Correct the clock by as little as the reading requires, since a busy process may get the reply late."""
        asked = time.monotonic()
        reading = read().astimezone(UTC)
        answered = time.monotonic()
        earliest, latest = (reading - timedelta(seconds=moment) for moment in (answered, asked))
        believed = self._start or datetime.now(UTC) - timedelta(seconds=time.monotonic())
        self._start = min(max(believed, earliest), latest)
        self._due = answered + (_READ_EVERY_SECONDS if answered - asked <= _PROMPT_SECONDS else 1)
