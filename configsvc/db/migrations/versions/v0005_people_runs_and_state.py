"""Add people from OpenID Connect, submitted forms, the names of secrets, runs, state and the progress of rollouts."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, PrimaryKeyConstraint, Text, text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add_runs()
    _add_rollouts()
    for name in ("replaced", "last_used", "announced"):
        op.add_column("ctx_tokens", Column(name, BigInteger))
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
        "ctx_trusts",
        Column("project", Text),
        Column("name", Text),
        Column("accepted", Text, nullable=False),
        Column("rights", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("creator", Text, nullable=False),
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
        "ctx_state_renames",
        Column("project", Text),
        Column("id", Integer),
        Column("kind", Text, nullable=False),
        Column("old", Text, nullable=False),
        Column("new", Text, nullable=False),
        Column("within", Text, nullable=False),
        Column("revision", Integer),
        Column("time", BigInteger, nullable=False),
        Column("actor", Text, nullable=False),
        PrimaryKeyConstraint("project", "id"),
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


def _add_runs() -> None:
    op.create_index("ctx_revisions_by_digest", "ctx_revisions", ["digest", "project"])
    op.create_table(
        "ctx_runs",
        Column("project", Text),
        Column("id", Text),
        Column("started", BigInteger, nullable=False),
        Column("folded_environment", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("job", Text),
        Column("instance", Text),
        Column("customer", Text),
        Column("groups", Text, nullable=False),
        Column("series", Text, nullable=False),
        Column("revision", Integer),
        Column("outcome", Text, nullable=False),
        Column("is_failure", Integer, nullable=False),
        Column("status", BigInteger),
        Column("milliseconds", BigInteger, nullable=False),
        Column("host", Text),
        Column("actor", Text, nullable=False),
        Column("parent", Text),
        Column("line", Integer),
        Column("problems", Text, nullable=False),
        Column("lost_at", BigInteger),
        Column("is_kept", Integer, nullable=False),
        Column("details", Text),
        PrimaryKeyConstraint("project", "id"),
    )
    run_range = ["project", "folded_environment", "is_failure", "started"]
    for name, columns, condition in (
        ("by_environment", run_range, None),
        ("by_job", ["job", *run_range], None),
        ("by_instance", ["instance", "job", *run_range], text("instance IS NOT NULL")),
        ("by_customer", ["customer", *run_range], text("customer IS NOT NULL")),
        ("by_pair", ["customer", "job", *run_range], text("customer IS NOT NULL")),
        ("by_parent", ["parent", "project", "started"], text("parent IS NOT NULL")),
        ("by_series", ["series", "project", "outcome", "started"], None),
        ("by_age", ["is_kept", "project", "started"], None),
        ("running", ["project", "lost_at"], text("lost_at IS NOT NULL")),
        ("kept", ["series", "project", "is_kept"], text("is_kept = 1")),
    ):
        op.create_index(f"ctx_runs_{name}", "ctx_runs", columns, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "ctx_run_settings", Column("project", Text, primary_key=True), Column("days", Integer, nullable=False)
    )
    op.create_table(
        "ctx_failure_periods",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("job", Text),
        Column("ends", BigInteger, nullable=False),
        PrimaryKeyConstraint("project", "folded_environment", "job"),
    )


def _add_rollouts() -> None:
    op.create_table(
        "ctx_rollout_versions",
        Column("project", Text),
        Column("folded_environment", Text),
        Column("name", Text),
        Column("digest", Text),
        Column("environment", Text, nullable=False),
        Column("rollout", Text, nullable=False),
        Column("position", Integer, nullable=False),
        Column("state", Text, nullable=False),
        Column("values_digest", Text, nullable=False),
        Column("start", BigInteger, nullable=False),
        Column("schedule", Text, nullable=False),
        PrimaryKeyConstraint("project", "folded_environment", "name", "digest"),
    )
    op.create_table(
        "ctx_rollout_pauses",
        Column("project", Text),
        Column("rollout", Text),
        Column("number", Integer),
        Column("paused", BigInteger, nullable=False),
        Column("resumed", BigInteger),
        Column("stages", Integer),
        Column("run", Text, nullable=False),
        PrimaryKeyConstraint("project", "rollout", "number"),
    )
    op.create_table(
        "ctx_rollout_successes",
        Column("project", Text),
        Column("rollout", Text),
        Column("values_digest", Text),
        Column("stages", Integer),
        Column("run", Text),
        Column("time", BigInteger, nullable=False),
        PrimaryKeyConstraint("project", "rollout", "values_digest", "stages", "run"),
    )
    op.create_table(
        "ctx_rollout_runs",
        Column("project", Text),
        Column("run", Text),
        Column("rollout", Text),
        Column("values_digest", Text, nullable=False),
        Column("stages", Integer, nullable=False),
        Column("from_files", Integer, nullable=False),
        PrimaryKeyConstraint("project", "run", "rollout"),
    )
    for table in ("ctx_rollout_versions", "ctx_rollout_runs"):
        op.create_index(f"{table}_by_rollout", table, ["rollout", "project"])
