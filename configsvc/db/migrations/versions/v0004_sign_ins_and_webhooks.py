"""Sign-ins to the pages, webhooks, and what those have yet to be told."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, PrimaryKeyConstraint, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "ctx_sign_ins",
        Column("project", Text),
        Column("hash", Text),
        Column("name", Text, nullable=False),
        Column("expires", BigInteger, nullable=False),
        Column("token_hash", Text),
        Column("groups", Text, nullable=False),
        PrimaryKeyConstraint("project", "hash"),
    )
    op.create_table(
        "ctx_webhooks",
        Column("project", Text),
        Column("name", Text),
        Column("shown", Text, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("salt", Text, nullable=False),
        Column("events", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("creator", Text, nullable=False),
        Column("last_time", BigInteger),
        Column("last_outcome", Text),
        PrimaryKeyConstraint("project", "name"),
    )
    op.create_table(
        "ctx_deliveries",
        Column("project", Text),
        Column("webhook", Text),
        Column("id", Text),
        Column("event", Text, nullable=False),
        Column("due", BigInteger, nullable=False),
        Column("attempts", Integer, nullable=False),
        PrimaryKeyConstraint("project", "webhook", "id"),
    )
    op.create_index("ctx_deliveries_by_due", "ctx_deliveries", ["due"])
