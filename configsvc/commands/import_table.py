"""Read one project's rows from a context table, for `ctx import table`."""

from datetime import UTC, datetime
from pathlib import Path

from configsvc.commands.shared.database_login import database_login
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import DraftPlanner
from configsvc.connections.context_table import DEFAULT_TABLE, ContextTable, RowKey, session
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.context_table import RowOwner, read_table_rows
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, Refusal, Status, unknown
from configsvc.providers.registry import Providers
from configsvc.workspace.folder import Workspace, require


def read_table(url: str, options: ReadOptions, workspace: Workspace | None = None, seconds: float = 10.0) -> Found:
    """Read the table. If `url` is a group's name, it is looked up in the workspace's files and not in the store."""
    if options.environment is None:
        raise Refusal(Problem("needs-environment", "A table names no environment.", "Add --env.", status=Status.USAGE))
    root = workspace.root if workspace else Path()
    run = Run(Providers(options.environ, root, seconds), datetime.now(UTC))
    login = database_login(
        url, options.environment, lambda: DraftPlanner(Snapshot(require(root))), run, root, options.environ
    )
    with session(login, seconds) as connection:
        table = ContextTable(connection, options.table or DEFAULT_TABLE)
        rows = table.rows()
    spellings: dict[tuple[str, str], str] = {}

    def first(role: str, name: str) -> str:
        return spellings.setdefault((role, table.normalize(role, name)), name)

    projects = sorted({first("project", row.place.project) for row in rows} - {""})
    project = first("project", options.project) if options.project else next(iter(projects), "")
    if options.project and project not in projects:
        raise Refusal(unknown("project", options.project, projects, "in the table"))
    if not options.project and len(projects) > 1:
        message = f"The table holds several projects: {', '.join(projects[:20])}."
        raise Refusal(Problem("needs-project", message, "Choose one with --project.", status=Status.USAGE))
    chosen = [
        (bool(p.project), RowOwner(*map(first, RowKey._fields[1:4], p[1:4])), p.key, Reading(row.value))
        for row in rows
        if first("project", (p := row.place).project) in ("", project)
    ]
    if not chosen:
        raise Refusal(Problem("empty-table", f"{table.table.name} has no rows.", "Check the URL and --table."))
    found = read_table_rows(chosen, options.environment, options.group or "context")
    if len(chosen) < len(rows):
        found.left_out.append(Problem("other-project", f"Rows of other projects: {len(rows) - len(chosen):,}."))
    return found
