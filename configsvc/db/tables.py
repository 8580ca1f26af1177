"""The tables as the newest migration leaves them, and their column types.

The types return exactly what they were given, and accept the same values on either database. A backup copies the
tables that are declared here.
"""

import re
import zlib
from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TypeDecorator,
    text,
)

from configsvc.model.problems import Problem, Refusal

# PostgreSQL has no NUL in text, and UTF-8 has no surrogates. Each is stored as the SUB character and four hex digits.
_UNSTORABLE = re.compile("[\x00\x1a\ud800-\udfff]")
_ESCAPE = re.compile("\x1a([0-9a-f]{4})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
WRONG_TYPE = "a value is not of its column's type"


class Damaged(Exception):
    """A stored value that nothing here could have written. SQLite lets any column hold any type."""


class AnyText(TypeDecorator[str]):
    """Any Python string. One that is part of a key has a limit, since PostgreSQL's index entries have one."""

    impl = Text
    cache_ok = True

    def __init__(self, what: str = "", max_bytes: int | None = None) -> None:
        super().__init__()
        self.what = what
        self.max_bytes = max_bytes

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        stored = _UNSTORABLE.sub(lambda match: f"\x1a{ord(match[0]):04x}", value)
        if self.max_bytes and len(stored.encode()) > self.max_bytes:
            message = f"{self.what} is over the store's limit of {self.max_bytes} bytes."
            raise Refusal(Problem("limit", message, "Use a shorter one."))
        return stored

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        try:
            if value is None or "\x1a" not in value:
                return value
        except TypeError:
            raise Damaged(WRONG_TYPE) from None
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, so that no setting of a server or session can shift it. It is read in UTC."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        try:
            return None if value is None else _EPOCH + value * _MICROSECOND
        except (TypeError, OverflowError):
            raise Damaged(WRONG_TYPE) from None


class Compressed(TypeDecorator[bytes]):
    """Bytes in zlib's format, whose checksum also makes a damaged document fail to be read."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        try:
            return None if value is None else zlib.decompress(value)
        except (TypeError, zlib.error):
            raise Damaged("a document fails its checksum") from None


metadata = MetaData()

_NAME = AnyText("A name", 512)
_PATH = AnyText("A document's path", 2048)


def _revision_foreign_key() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["project", "revision"], ["ctx_revisions.project", "ctx_revisions.number"])


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


projects = Table(
    "ctx_projects",
    metadata,
    Column("name", _NAME, primary_key=True),
    Column("head", Integer, nullable=False),
)

revisions = Table(
    "ctx_revisions",
    metadata,
    Column("project", _NAME),
    Column("number", Integer),
    Column("digest", Text, nullable=False),
    Column("time", Instant, nullable=False),
    Column("author", AnyText, nullable=False),
    Column("message", AnyText, nullable=False),
    Column("git_commit", AnyText),
    Column("git_author", AnyText),
    PrimaryKeyConstraint("project", "number"),
    ForeignKeyConstraint(["project"], ["ctx_projects.name"]),
    Index("ctx_revisions_by_time", "project", "time", "number"),
    Index("ctx_revisions_by_digest", "digest", "project"),
)

blobs = Table(
    "ctx_blobs",
    metadata,
    Column("project", _NAME),
    Column("hash", _NAME),
    Column("content", Compressed, nullable=False),
    PrimaryKeyConstraint("project", "hash"),
)

documents = Table(
    "ctx_documents",
    metadata,
    Column("project", _NAME),
    Column("path", _PATH),
    Column("hash", _NAME, nullable=False),
    Column("first_revision", Integer, nullable=False),
    Column("last_revision", Integer),
    Column("anchor", Integer, nullable=False),
    PrimaryKeyConstraint("path", "project", "last_revision"),
    ForeignKeyConstraint(["project", "hash"], ["ctx_blobs.project", "ctx_blobs.hash"]),
    Index("ctx_documents_by_anchor", "anchor", "project", "first_revision", "last_revision"),
)

group_versions = Table(
    "ctx_group_versions",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("group_name", _NAME),
    Column("version", Integer),
    Column("revision", Integer, nullable=False),
    Column("environment", AnyText, nullable=False),
    PrimaryKeyConstraint("folded_environment", "group_name", "project", "version"),
    _revision_foreign_key(),
    Index("ctx_group_versions_by_revision", "revision", "project"),
    Index("ctx_group_versions_by_environment", "folded_environment", "project", "revision"),
    Index("ctx_group_versions_by_group", "group_name", "project", "revision"),
)

last_changes = Table(
    "ctx_last_changes",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("group_name", _NAME),
    Column("variable", AnyText("A variable's name", 1024)),
    Column("revision", Integer, nullable=False),
    PrimaryKeyConstraint("project", "folded_environment", "group_name", "variable"),
    _revision_foreign_key(),
)

secrets = Table(
    "ctx_secrets",
    metadata,
    Column("project", _NAME),
    Column("variable", AnyText("A variable's name", 2048)),
    PrimaryKeyConstraint("project", "variable"),
)
"""The variables that a revision has marked secret, under all their names."""

renames = Table(
    "ctx_renames",
    metadata,
    Column("project", _NAME),
    Column("variable", AnyText("A variable's name", 2048)),
    Column("revision", Integer),
    Column("others", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "variable", "revision"),
)
"""The other names of a variable, as a JSON list. They become secret when it does."""

sources = Table(
    "ctx_sources",
    metadata,
    Column("project", _NAME),
    Column("git_commit", _NAME),
    Column("revision", Integer, nullable=False),
    PrimaryKeyConstraint("git_commit", "project"),
    _revision_foreign_key(),
    Index("ctx_sources_by_revision", "project", "revision"),
)

tags = Table(
    "ctx_tags",
    metadata,
    Column("project", _NAME),
    Column("name", _NAME),
    Column("revision", Integer, nullable=False),
    Column("time", Instant, nullable=False),
    Column("author", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "name"),
    _revision_foreign_key(),
    Index("ctx_tags_by_revision", "revision", "project"),
)

access = Table(
    "ctx_access",
    metadata,
    Column("project", _NAME, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("etag_key", Text, nullable=False),
)
"""The stamp is random, since a restore would repeat a counter. It changes with tokens, allowances, tags or rollouts."""

tokens = Table(
    "ctx_tokens",
    metadata,
    Column("project", _NAME),
    Column("hash", _NAME),
    Column("name", _NAME, nullable=False),
    Column("rights", AnyText, nullable=False),
    Column("created", Instant, nullable=False),
    Column("creator", AnyText, nullable=False),
    Column("expires", Instant),
    Column("revoked", Instant),
    Column("replaced", Instant),
    Column("last_used", Instant),
    Column("announced", Instant),
    PrimaryKeyConstraint("project", "hash"),
)
"""`announced` is when webhooks were told that the token expires soon."""

trusts = Table(
    "ctx_trusts",
    metadata,
    Column("project", _NAME),
    Column("name", _NAME),
    Column("accepted", AnyText, nullable=False),
    Column("rights", AnyText, nullable=False),
    Column("created", Instant, nullable=False),
    Column("creator", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "name"),
)

allowances = Table(
    "ctx_allowances",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("pattern", AnyText("A pattern", 1024)),
    Column("environment", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "folded_environment", "pattern"),
)

audit = Table(
    "ctx_audit",
    metadata,
    Column("project", _NAME),
    Column("time", Instant),
    Column("identity", _NAME),
    Column("actor", AnyText, nullable=False),
    Column("action", Text, nullable=False),
    Column("folded_environment", AnyText),
    Column("environment", AnyText),
    Column("job", AnyText),
    Column("instance", AnyText),
    Column("customer", AnyText),
    Column("revision", Integer),
    Column("detail", AnyText, nullable=False),
    Column("times", BigInteger, nullable=False),
    PrimaryKeyConstraint("project", "time", "identity"),
)

sign_ins = Table(
    "ctx_sign_ins",
    metadata,
    Column("project", _NAME),
    Column("hash", _NAME),
    Column("name", AnyText, nullable=False),
    Column("expires", Instant, nullable=False),
    Column("token_hash", Text),
    Column("groups", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "hash"),
)

people = Table(
    "ctx_people",
    metadata,
    Column("project", _NAME),
    Column("name", AnyText("A name", 1024)),
    Column("subject", AnyText, nullable=False),
    Column("aliases", AnyText, nullable=False),
    Column("groups", AnyText, nullable=False),
    Column("rights", AnyText, nullable=False),
    Column("revoked", Instant),
    PrimaryKeyConstraint("project", "name"),
)
"""The latest identity, groups and rights of each person who has signed in with OpenID Connect."""

submissions = Table(
    "ctx_submissions",
    metadata,
    Column("project", _NAME),
    Column("id", _NAME),
    Column("expires", Instant, nullable=False),
    Column("location", AnyText),
    PrimaryKeyConstraint("project", "id"),
)
"""The forms that were carried out, each with the address of the page that shows its result."""

webhooks = Table(
    "ctx_webhooks",
    metadata,
    Column("project", _NAME),
    Column("name", _NAME),
    Column("shown", AnyText, nullable=False),
    Column("sealed", Text, nullable=False),
    Column("salt", Text, nullable=False),
    Column("events", Text, nullable=False),
    Column("created", Instant, nullable=False),
    Column("creator", AnyText, nullable=False),
    Column("last_time", Instant),
    Column("last_outcome", AnyText),
    PrimaryKeyConstraint("project", "name"),
)

deliveries = Table(
    "ctx_deliveries",
    metadata,
    Column("project", _NAME),
    Column("webhook", _NAME),
    Column("id", _NAME),
    Column("event", AnyText, nullable=False),
    Column("due", Instant, nullable=False),
    Column("attempts", Integer, nullable=False),
    PrimaryKeyConstraint("project", "webhook", "id"),
    Index("ctx_deliveries_by_due", "due"),
)
"""The webhook events that have not been delivered yet."""

protections = Table(
    "ctx_protections",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("environment", AnyText, nullable=False),
    Column("approvals", Integer, nullable=False),
    Column("since", Integer, nullable=False),
    PrimaryKeyConstraint("project", "folded_environment"),
)

requests = Table(
    "ctx_requests",
    metadata,
    Column("project", _NAME),
    Column("id", Integer),
    Column("state", Text, nullable=False),
    Column("description", AnyText, nullable=False),
    Column("author", AnyText, nullable=False),
    Column("created", Instant, nullable=False),
    Column("git_commit", AnyText),
    Column("git_author", AnyText),
    Column("required", Integer, nullable=False),
    Column("revision", Integer),
    Column("closed_by", AnyText),
    Column("reason", AnyText),
    Column("parent", Integer, nullable=False),
    Column("source", AnyText),
    Column("action", Text, nullable=False),
    Column("effect", Text, nullable=False),
    Column("extent", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "id"),
)

request_documents = Table(
    "ctx_request_documents",
    metadata,
    Column("project", _NAME),
    Column("request", Integer),
    Column("path", _PATH),
    Column("content", Compressed),
    PrimaryKeyConstraint("project", "request", "path"),
)
"""The documents that a request changes in its parent revision. Null content deletes the document."""

request_notes = Table(
    "ctx_request_notes",
    metadata,
    Column("project", _NAME),
    Column("request", Integer),
    Column("number", Integer),
    Column("author", AnyText, nullable=False),
    Column("time", Instant, nullable=False),
    Column("effect", Text),
    Column("text", AnyText, nullable=False),
    Column("token_hash", Text),
    PrimaryKeyConstraint("project", "request", "number"),
)

_STATE_NAME = AnyText("A name", 400)

state = Table(
    "ctx_state",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _STATE_NAME),
    Column("job", _STATE_NAME),
    Column("instance", _STATE_NAME),
    Column("customer", _STATE_NAME),
    Column("name", _STATE_NAME),
    Column("version", BigInteger),
    Column("environment", AnyText, nullable=False),
    Column("value", AnyText),
    Column("time", Instant, nullable=False),
    Column("actor", AnyText, nullable=False),
    Column("run", Text),
    PrimaryKeyConstraint("project", "folded_environment", "job", "instance", "customer", "name", "version"),
)
"""Each change to a job's state variable. The instance and customer are empty if it has none. A reset has no value."""

state_renames = Table(
    "ctx_state_renames",
    metadata,
    Column("project", _NAME),
    Column("id", Integer),
    Column("kind", Text, nullable=False),
    Column("old", AnyText, nullable=False),
    Column("new", AnyText, nullable=False),
    Column("within", AnyText, nullable=False),
    Column("revision", Integer),
    Column("time", Instant, nullable=False),
    Column("actor", AnyText, nullable=False),
    PrimaryKeyConstraint("project", "id"),
)
"""The renames that state has followed, and without a revision those that wait to be published."""

_RUN_RANGE = "project", "folded_environment", "is_failure", "started"

runs = Table(
    "ctx_runs",
    metadata,
    Column("project", _NAME),
    Column("id", _NAME),
    Column("started", Instant, nullable=False),
    Column("folded_environment", _NAME, nullable=False),
    Column("environment", AnyText, nullable=False),
    Column("job", _NAME),
    Column("instance", _NAME),
    Column("customer", _NAME),
    Column("groups", AnyText, nullable=False),
    Column("series", Text, nullable=False),
    Column("revision", Integer),
    Column("outcome", Text, nullable=False),
    Column("is_failure", Integer, nullable=False),
    Column("status", BigInteger),
    Column("milliseconds", BigInteger, nullable=False),
    Column("host", AnyText),
    Column("actor", AnyText, nullable=False),
    Column("parent", _NAME),
    Column("line", Integer),
    Column("problems", AnyText, nullable=False),
    Column("lost_at", Instant),
    Column("is_kept", Integer, nullable=False),
    Column("details", AnyText),
    PrimaryKeyConstraint("project", "id"),
    Index("ctx_runs_by_environment", *_RUN_RANGE),
    Index("ctx_runs_by_job", "job", *_RUN_RANGE),
    _partial_index("ctx_runs_by_instance", "instance IS NOT NULL", "instance", "job", *_RUN_RANGE),
    _partial_index("ctx_runs_by_customer", "customer IS NOT NULL", "customer", *_RUN_RANGE),
    _partial_index("ctx_runs_by_pair", "customer IS NOT NULL", "customer", "job", *_RUN_RANGE),
    _partial_index("ctx_runs_by_parent", "parent IS NOT NULL", "parent", "project", "started"),
    Index("ctx_runs_by_series", "series", "project", "outcome", "started"),
    Index("ctx_runs_by_age", "is_kept", "project", "started"),
    _partial_index("ctx_runs_running", "lost_at IS NOT NULL", "project", "lost_at"),
    _partial_index("ctx_runs_kept", "is_kept = 1", "series", "project", "is_kept"),
)
"""`series` is a hash of the selection. Only a running job has `lost_at`, the time by which it must report again."""

run_settings = Table(
    "ctx_run_settings",
    metadata,
    Column("project", _NAME, primary_key=True),
    Column("days", Integer, nullable=False),
)

failure_periods = Table(
    "ctx_failure_periods",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("job", _NAME),
    Column("ends", Instant, nullable=False),
    PrimaryKeyConstraint("project", "folded_environment", "job"),
)
"""The time until which a job's further failures are counted in one webhook event."""

rollout_versions = Table(
    "ctx_rollout_versions",
    metadata,
    Column("project", _NAME),
    Column("folded_environment", _NAME),
    Column("name", _NAME),
    Column("digest", Text),
    Column("environment", AnyText, nullable=False),
    Column("rollout", Text, nullable=False),
    Column("position", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("values_digest", Text, nullable=False),
    Column("start", Instant, nullable=False),
    Column("schedule", Text, nullable=False),
    PrimaryKeyConstraint("project", "folded_environment", "name", "digest"),
    Index("ctx_rollout_versions_by_rollout", "rollout", "project"),
)
"""The versions of a rollout share the ID in `rollout`. The one with the highest position is its current one."""

rollout_pauses = Table(
    "ctx_rollout_pauses",
    metadata,
    Column("project", _NAME),
    Column("rollout", Text),
    Column("number", Integer),
    Column("paused", Instant, nullable=False),
    Column("resumed", Instant),
    Column("stages", Integer),
    Column("run", Text, nullable=False),
    PrimaryKeyConstraint("project", "rollout", "number"),
)

rollout_successes = Table(
    "ctx_rollout_successes",
    metadata,
    Column("project", _NAME),
    Column("rollout", Text),
    Column("values_digest", Text),
    Column("stages", Integer),
    Column("run", Text),
    Column("time", Instant, nullable=False),
    PrimaryKeyConstraint("project", "rollout", "values_digest", "stages", "run"),
)
"""The successes that stages have waited for. They outlast their runs."""

rollout_runs = Table(
    "ctx_rollout_runs",
    metadata,
    Column("project", _NAME),
    Column("run", _NAME),
    Column("rollout", Text),
    Column("values_digest", Text, nullable=False),
    Column("stages", Integer, nullable=False),
    Column("from_files", Integer, nullable=False),
    PrimaryKeyConstraint("project", "run", "rollout"),
    Index("ctx_rollout_runs_by_rollout", "rollout", "project"),
)
"""The rollouts whose values each kept run got."""
