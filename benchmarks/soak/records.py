"""All that a soak saw. Times are seconds on one monotonic clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.soak.oracle import Selection

REPLICAS = ("replica a", "replica b")
POSTGRESQL, VAULT = "PostgreSQL", "Vault"

REFUSED, UNKNOWN = "refused", "unknown"
"""What an editor may be told in place of a revision: that its push did not land, or that it may have."""

UNAVAILABLE, NO_CONNECTION = "unavailable", "no connection"
"""The first stands for HTTP 503, `Status.UNREACHABLE` and exit status 3, each with its problems and no values."""


class Answer(NamedTuple):
    client: str
    selection: Selection
    start: float
    end: float
    revision: int | None
    """None from `ctx export`, which does not say."""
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
    """The one that a plain HTTP client asked. The others have both."""


class Push(NamedTuple):
    client: str
    message: str
    """Its own: no other attempt has it."""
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
    """From `down` until this, it was certainly out."""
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
    """By their names: logs, and all else that may hold no secret."""
    credentials: list[str] = field(default_factory=list)
