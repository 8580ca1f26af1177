"""The records of a soak test. Times are seconds on one monotonic clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.soak.oracle import Selection
from benchmarks.soak.timetable import Timetable

REPLICAS = ("replica a", "replica b")
POSTGRESQL, SESSIONS, VAULT = "PostgreSQL", "PostgreSQL's sessions", "Vault"
RECOVERY_SECONDS = 10
"""A replica whose sessions hang must serve again within two of its default timeouts."""

REFUSED, UNKNOWN = "refused", "unknown"
"""The results of a push that returned no revision: it was not published, or it may have been."""

UNAVAILABLE, NO_CONNECTION = "unavailable", "no connection"
"""The first stands for HTTP 503, `Status.UNREACHABLE` and exit status 3, each with its problems and no values."""

OVERLOADED = "overloaded"


class Answer(NamedTuple):
    client: str
    selection: Selection
    start: float
    end: float
    revision: int | None
    """None for `ctx export` and for an unknown customer, which do not report it."""
    values: Mapping[str, Any]
    at: int | None = None


class Failure(NamedTuple):
    client: str
    start: float
    end: float
    status: str
    said: str
    codes: tuple[str, ...] = ()
    """From `ctx`, which prints only messages, this tells only of an overload."""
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


class Load(NamedTuple):
    """A run of the incremental job. The job adds the run's ID to the trail that it got, and returns that."""

    client: str
    run: str
    start: float
    end: float
    trail: list[str]
    job_status: int
    status: int
    """The exit status of `ctx run`."""
    has_overlapped: bool = False
    """Whether `ctx` said that another run moved the state first."""

    @property
    def is_acknowledged(self) -> bool:
        return self.status == 0 and not self.has_overlapped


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


class Burst(NamedTuple):
    start: float
    end: float


class RevokedUse(NamedTuple):
    """A fetch with a token whose revocation had been acknowledged."""

    time: float
    replica: str
    is_refused: bool


@dataclass
class Records:
    answers: list[Answer] = field(default_factory=list)
    rolled: list[Answer] = field(default_factory=list)
    """The answers for the job that gets the rollouts' values."""
    awaited: list[Answer] = field(default_factory=list)
    """What a watcher of that job held during the last moments of each wait."""
    timetable: Timetable = field(default_factory=Timetable)
    failures: list[Failure] = field(default_factory=list)
    pushes: list[Push] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    trail: list[str] = field(default_factory=list)
    """The incremental job's last state, from PostgreSQL itself."""
    successes: list[str] = field(default_factory=list)
    """The runs that PostgreSQL has recorded as successful."""
    rotations: list[Rotation] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    bursts: list[Burst] = field(default_factory=list)
    revoked_uses: list[RevokedUse] = field(default_factory=list)
    clients: list[str] = field(default_factory=list)
    watchers: list[str] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)
    """The clients that change the store."""
    history: list[str] = field(default_factory=list)
    """The message of each revision after the first, from PostgreSQL itself."""
    memory: list[tuple[float, float]] = field(default_factory=list)
    """The time, and the resident megabytes of the worker that is left alive."""
    texts: dict[str, str] = field(default_factory=dict)
    """The logs and other texts that must not contain a secret, by name."""
    credentials: list[str] = field(default_factory=list)
