"""The tables as the newest migration leaves them. A backup holds every table that is declared here."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
)

from configsvc.store.columns import AnyText, Compressed, Instant

metadata = MetaData()

_NAME = AnyText("A name", 512)
_PATH = AnyText("A document's path", 2048)


def _of_a_revision() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["project", "revision"], ["ctx_revisions.project", "ctx_revisions.number"])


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
    _of_a_revision(),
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
    _of_a_revision(),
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
    _of_a_revision(),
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
    _of_a_revision(),
    Index("ctx_tags_by_revision", "revision", "project"),
)

access = Table(
    "ctx_access",
    metadata,
    Column("project", _NAME, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("etag_key", Text, nullable=False),
)
"""The stamp is drawn anew for each change to tokens, allowances or tags. A count would recur after a restore."""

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
    PrimaryKeyConstraint("project", "hash"),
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
"""What the OpenID provider last said of each person who has signed in."""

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
"""What webhooks have yet to be told."""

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
"""What a request changes in its parent. Without content, it deletes the document."""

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
