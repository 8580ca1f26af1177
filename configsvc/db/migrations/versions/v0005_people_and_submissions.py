"""Add people from OpenID Connect, the token behind an approval, submitted forms, and the names of secrets."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, PrimaryKeyConstraint, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("ctx_request_notes", Column("token_hash", Text))
    op.create_table(
        "ctx_people",
        Column("project", Text),
        Column("name", Text),
        Column("subject", Text, nullable=False),
        Column("aliases", Text, nullable=False),
        Column("groups", Text, nullable=False),
        Column("rights", Text, nullable=False),
        Column("revoked", BigInteger),
        PrimaryKeyConstraint("project", "name"),
    )
    op.create_table(
        "ctx_submissions",
        Column("project", Text),
        Column("id", Text),
        Column("expires", BigInteger, nullable=False),
        Column("location", Text),
        PrimaryKeyConstraint("project", "id"),
    )
    op.create_table(
        "ctx_secrets",
        Column("project", Text),
        Column("variable", Text),
        PrimaryKeyConstraint("project", "variable"),
    )
    op.create_table(
        "ctx_renames",
        Column("project", Text),
        Column("variable", Text),
        Column("revision", Integer),
        Column("others", Text, nullable=False),
        PrimaryKeyConstraint("project", "variable", "revision"),
    )
    op.create_table(
        "ctx_state",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("job", Text),
        Column("instance", Text),
        Column("customer", Text),
        Column("name", Text),
        Column("version", BigInteger),
        Column("environment", Text, nullable=False),
        Column("value", Text),
        Column("time", BigInteger, nullable=False),
        Column("actor", Text, nullable=False),
        Column("run", Text),
        PrimaryKeyConstraint("project", "folded_environment", "job", "instance", "customer", "name", "version"),
    )
