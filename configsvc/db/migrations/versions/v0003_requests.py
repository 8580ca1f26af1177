"""Protected environments and change requests."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "ctx_protections",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("environment", Text, nullable=False),
        Column("approvals", Integer, nullable=False),
        Column("since", Integer, nullable=False),
        PrimaryKeyConstraint("project", "folded_environment"),
    )
    op.create_table(
        "ctx_requests",
        Column("project", Text),
        Column("id", Integer),
        Column("state", Text, nullable=False),
        Column("description", Text, nullable=False),
        Column("author", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("git_commit", Text),
        Column("git_author", Text),
        Column("required", Integer, nullable=False),
        Column("revision", Integer),
        Column("closed_by", Text),
        Column("reason", Text),
        Column("parent", Integer, nullable=False),
        Column("source", Text),
        Column("action", Text, nullable=False),
        Column("effect", Text, nullable=False),
        Column("extent", Text, nullable=False),
        PrimaryKeyConstraint("project", "id"),
    )
    op.create_table(
        "ctx_request_documents",
        Column("project", Text),
        Column("request", Integer),
        Column("path", Text),
        Column("content", LargeBinary),
        PrimaryKeyConstraint("project", "request", "path"),
    )
    op.create_table(
        "ctx_request_notes",
        Column("project", Text),
        Column("request", Integer),
        Column("number", Integer),
        Column("author", Text, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("effect", Text),
        Column("text", Text, nullable=False),
        PrimaryKeyConstraint("project", "request", "number"),
    )
