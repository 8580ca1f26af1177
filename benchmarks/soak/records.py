"""The records of a soak test. Times are seconds on one monotonic clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.soak.oracle import Selection

REPLICAS = ("replica a", "replica b")
POSTGRESQL, SESSIONS, VAULT = "PostgreSQL", "PostgreSQL's sessions", "Vault"
RECOVERY_SECONDS = 10
"""A replica whose sessions hang must serve again within two of its default timeouts."""

REFUSED, UNKNOWN = "refused", "unknown"
"""The results of a push that returned no revision: it was not published, or it may have been."""

UNAVAILABLE, NO_CONNECTION = "unavailable", "no connection"
"""The first stands for HTTP 503, `Status.UNREACHABLE` and exit status 3, each with its problems and no values."""


class Answer(NamedTuple):
    client: str
    selection: Selection
    start: float
    end: float
    revision: int | None
    """None for `ctx export`, which does not report it."""
    values: Mapping[str, Any]
    at: int | None = None


class Failure(NamedTuple):
    client: str
    start: float
    end: float
    status: str
    said: str
    codes: tuple[str, ...] = ()
    """Empty from `ctx`, which prints only messages."""
    needs_vault: bool = False
    replica: str | None = None
    """The replica that a plain HTTP client called. The other clients use both."""


class Push(NamedTuple):
    client: str
    message: str
    """Unique to this attempt."""
    slot: str
    start: float
    end: float
    outcome: int | str


class Rotation(NamedTuple):
    path: str
    version: int
    start: float
    end: float


class Outage(NamedTuple):
    part: str
    how: str
    start: float
    down: float
    rising: float
    """The service was certainly down from `down` until this time."""
    end: float


@dataclass
class Records:
    answers: list[Answer] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    pushes: list[Push] = field(default_factory=list)
    rotations: list[Rotation] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    clients: list[str] = field(default_factory=list)
    watchers: list[str] = field(default_factory=list)
    history: list[str] = field(default_factory=list)
    """The message of each revision after the first, from PostgreSQL itself."""
    memory: list[tuple[float, float]] = field(default_factory=list)
    """The time, and the resident megabytes of the worker that is left alive."""
    texts: dict[str, str] = field(default_factory=dict)
    """The logs and other texts that must not contain a secret, by name."""
    credentials: list[str] = field(default_factory=list)
