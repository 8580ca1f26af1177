"""Tokens, allowances and the audit."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, PrimaryKeyConstraint, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "ctx_access",
        Column("project", Text, primary_key=True),
        Column("stamp", Text, nullable=False),
        Column("etag_key", Text, nullable=False),
    )
    op.create_table(
        "ctx_tokens",
        Column("project", Text),
        Column("hash", Text),
        Column("name", Text, nullable=False),
        Column("rights", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("creator", Text, nullable=False),
        Column("expires", BigInteger),
        Column("revoked", BigInteger),
        PrimaryKeyConstraint("project", "hash"),
    )
    op.create_table(
        "ctx_allowances",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("pattern", Text),
        Column("environment", Text, nullable=False),
        PrimaryKeyConstraint("project", "folded_environment", "pattern"),
    )
    op.create_table(
        "ctx_audit",
        Column("project", Text),
        Column("time", BigInteger),
        Column("identity", Text),
        Column("actor", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("folded_environment", Text),
        Column("environment", Text),
        Column("job", Text),
        Column("instance", Text),
        Column("customer", Text),
        Column("revision", Integer),
        Column("detail", Text, nullable=False),
        Column("times", BigInteger, nullable=False),
        PrimaryKeyConstraint("project", "time", "identity"),
    )
