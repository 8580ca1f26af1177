"""Projects, their revisions and documents, and what is recorded about each revision."""

from alembic import op
from sqlalchemy import BigInteger, Column, ForeignKeyConstraint, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "0001"
down_revision = None


def _of_a_revision() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["project", "revision"], ["ctx_revisions.project", "ctx_revisions.number"])


def upgrade() -> None:
    op.create_table(
        "ctx_projects",
        Column("name", Text, primary_key=True),
        Column("head", Integer, nullable=False),
    )
    op.create_table(
        "ctx_revisions",
        Column("project", Text),
        Column("number", Integer),
        Column("digest", Text, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("author", Text, nullable=False),
        Column("message", Text, nullable=False),
        Column("git_commit", Text),
        Column("git_author", Text),
        PrimaryKeyConstraint("project", "number"),
        ForeignKeyConstraint(["project"], ["ctx_projects.name"]),
    )
    op.create_index("ctx_revisions_by_time", "ctx_revisions", ["project", "time", "number"])
    op.create_table(
        "ctx_blobs",
        Column("project", Text),
        Column("hash", Text),
        Column("content", LargeBinary, nullable=False),
        PrimaryKeyConstraint("project", "hash"),
    )
    op.create_table(
        "ctx_documents",
        Column("project", Text),
        Column("path", Text),
        Column("hash", Text, nullable=False),
        Column("first_revision", Integer, nullable=False),
        Column("last_revision", Integer),
        Column("anchor", Integer, nullable=False),
        PrimaryKeyConstraint("path", "project", "last_revision"),
        ForeignKeyConstraint(["project", "hash"], ["ctx_blobs.project", "ctx_blobs.hash"]),
    )
    op.create_index(
        "ctx_documents_by_anchor", "ctx_documents", ["anchor", "project", "first_revision", "last_revision"]
    )
    op.create_table(
        "ctx_group_versions",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("group_name", Text),
        Column("version", Integer),
        Column("revision", Integer, nullable=False),
        Column("environment", Text, nullable=False),
        PrimaryKeyConstraint("folded_environment", "group_name", "project", "version"),
        _of_a_revision(),
    )
    op.create_index("ctx_group_versions_by_revision", "ctx_group_versions", ["revision", "project"])
    op.create_index(
        "ctx_group_versions_by_environment", "ctx_group_versions", ["folded_environment", "project", "revision"]
    )
    op.create_index("ctx_group_versions_by_group", "ctx_group_versions", ["group_name", "project", "revision"])
    op.create_table(
        "ctx_last_changes",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("group_name", Text),
        Column("variable", Text),
        Column("revision", Integer, nullable=False),
        PrimaryKeyConstraint("project", "folded_environment", "group_name", "variable"),
        _of_a_revision(),
    )
    op.create_table(
        "ctx_sources",
        Column("project", Text),
        Column("git_commit", Text),
        Column("revision", Integer, nullable=False),
        PrimaryKeyConstraint("git_commit", "project"),
        _of_a_revision(),
    )
    op.create_index("ctx_sources_by_revision", "ctx_sources", ["project", "revision"])
    op.create_table(
        "ctx_tags",
        Column("project", Text),
        Column("name", Text),
        Column("revision", Integer, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("author", Text, nullable=False),
        PrimaryKeyConstraint("project", "name"),
        _of_a_revision(),
    )
    op.create_index("ctx_tags_by_revision", "ctx_tags", ["revision", "project"])
