"""Context tables: read one for an import, and feed one with what jobs would get."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from configsvc.connections.feed import feed_table
from configsvc.connections.feed_plan import Changes, Feed, Wanted
from configsvc.connections.logins import Login, login_of
from configsvc.connections.tables import USUAL_TABLE, ContextTable, Place, session
from configsvc.formats.talend_values import spelled
from configsvc.formats.writing import about
from configsvc.importers.context_rows import Whose, found_in
from configsvc.importers.found import Found, ReadOptions
from configsvc.model.definitions import Reading, inputs
from configsvc.model.documents import PARTIAL
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors, unique, unknown
from configsvc.model.progress import Progress, silently
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import GROUP_NAME, applies
from configsvc.providers import Providers
from configsvc.providers.given import given_url
from configsvc.resolve.context import context_of
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Selection, computed_from, narrowed
from configsvc.resolve.secrecy import secret_keys
from configsvc.sdk.checks import group_login
from configsvc.sdk.planners import DraftPlanner, Planner, Server
from configsvc.sdk.runs import Run
from configsvc.workspace.folder import Workspace, require


class Sync(NamedTuple):
    environment: str
    project: str
    """Ours. It also goes into the project column, unless `table_project` is given."""
    table: str = USUAL_TABLE
    table_project: str | None = None
    jobs: tuple[str, ...] = ()
    """With none, every job; and without any job, the groups."""
    customers: tuple[str, ...] = ()
    shared: bool = False
    """The groups, in rows for no job."""
    secrets: Literal["refuse", "write", "skip"] = "refuse"
    overwrite: bool = False
    dry_run: bool = False


def database_login(
    source: str, environment: str, planner: Callable[[], Planner], run: Run, root: Path, environ: Mapping[str, str]
) -> Login:
    """From a URL, `-`, `env:NAME`, or the name of a group with a `connection:`."""
    if re.fullmatch(GROUP_NAME, source):
        return group_login(planner(), environment, run, source, root)
    try:
        return login_of({"url": given_url(source, environ)})
    except BadValue as failure:
        raise Refusal(failure.problem) from None


def read_table(url: str, options: ReadOptions, workspace: Workspace | None = None, seconds: float = 10.0) -> Found:
    """A group's name is looked up in the workspace's files, which an import works on."""
    if options.environment is None:
        raise Refusal(Problem("needs-environment", "A table names no environment.", "Add --env.", status=Status.USAGE))
    root = workspace.root if workspace else Path()
    run = Run(Providers(options.environ, root, seconds), datetime.now(UTC))
    login = database_login(
        url, options.environment, lambda: DraftPlanner(Snapshot(require(root))), run, root, options.environ
    )
    with session(login, seconds) as connection:
        table = ContextTable(connection, options.table or USUAL_TABLE)
        rows = table.rows()
    spellings: dict[tuple[str, str], str] = {}

    def first(role: str, name: str) -> str:
        return spellings.setdefault((role, table.compared(role, name)), name)

    projects = sorted({first("project", row.place.project) for row in rows} - {""})
    project = first("project", options.project) if options.project else next(iter(projects), "")
    if options.project and project not in projects:
        raise Refusal(unknown("project", options.project, projects, "in the table"))
    if not options.project and len(projects) > 1:
        message = f"The table holds several projects: {', '.join(projects[:20])}."
        raise Refusal(Problem("needs-project", message, "Choose one with --project.", status=Status.USAGE))
    chosen = [
        (bool(p.project), Whose(*map(first, Place._fields[1:4], p[1:4])), p.key, Reading(row.value))
        for row in rows
        if first("project", (p := row.place).project) in ("", project)
    ]
    if not chosen:
        raise Refusal(Problem("empty-table", f"{table.table.name} has no rows.", "Check the URL and --table."))
    found = found_in(chosen, options.environment, options.group or "context")
    if len(chosen) < len(rows):
        found.left_out.append(Problem("other-project", f"Rows of other projects: {len(rows) - len(chosen):,}."))
    return found


def sync_table(
    snapshot: Snapshot,
    planner: Planner,
    run: Run,
    login: Login,
    sync: Sync,
    seconds: float = 10.0,
    progress: Progress = silently,
) -> Changes:
    """Every context is resolved before the database is touched. The snapshot says which jobs and instances exist."""
    environment = snapshot.environment(sync.environment).name
    project = sync.project if sync.table_project is None else sync.table_project
    existing = [job.name for job in snapshot.jobs() if applies(job.environments, environment)]
    jobs = [""] if sync.shared else list(dict.fromkeys(sync.jobs)) or existing or [""]
    customers = dict.fromkeys(sync.customers or [""])
    rows: dict[Place, Wanted] = {}
    problems: list[Problem] = []
    for job in progress(jobs, "Resolving"):
        for instance in ["", *(snapshot.instances(environment, job) if job else ())]:
            for customer in customers:
                selection = Selection(environment, job or None, instance or None, customer or None)
                try:
                    for name, wanted in _context(planner, selection, run, sync, problems):
                        rows[Place(project, job, instance, customer, name)] = wanted
                except Refusal as refusal:
                    problems += refusal.problems
    refuse_errors(problems)
    named = set(jobs)
    # A job that a scoped token cannot see is not a job that was removed.
    is_whole = not (sync.jobs or sync.shared or snapshot.layout.path(PARTIAL.removesuffix(".yaml")))

    def covers(place: Place) -> bool:
        is_named = place.job in named or (is_whole and bool(place.job))
        return is_named and place.project == project and place.customer in customers

    with session(login, seconds) as connection:
        table = ContextTable(connection, sync.table)
        if sync.customers and "customer" not in table.columns and len(customers) > 1:
            message = f"{table.table.name} has no customer column, so it can feed only one customer."
            raise Refusal(Problem("collision", message, "Sync each to a table of its own, with --table."))
        feed = Feed(f"{sync.project}/{environment}", rows, covers, sync.overwrite, sync.table_project is not None)
        changes = feed_table(table, feed, sync.dry_run)
    changes.warnings += unique(problems)
    return changes


def _context(
    planner: Planner, selection: Selection, run: Run, sync: Sync, problems: list[Problem]
) -> Iterator[tuple[str, Wanted]]:
    """No row stands for null, or for what only a run can know. A secret that is not to be written is not read."""
    plan = run.override(planner.plan(selection))
    awaited = {key for key, entry in plan.entries.items() if entry.variable.parameter and not entry.definitions}
    secrets = set() if sync.secrets == "write" else secret_keys(plan.entries, in_order(plan.entries)[0])
    selected = []
    for name, key in plan.selected:
        variable = plan.entries[key].variable
        if not variable.export or (awaited and not awaited.isdisjoint(computed_from(plan.entries, [key]))):
            continue
        if key not in secrets:
            selected.append((name, key))
        elif sync.secrets == "skip":
            yield name, Wanted(None)
        elif plan.entries[key].definitions:
            problems.append(_secret(key, plan.selection.environment))
    rules = [rule for rule in plan.rules if awaited.isdisjoint(computed_from(plan.entries, inputs(rule.check)))]
    plan = planner.checked(narrowed(plan._replace(rules=tuple(rules)), selected))
    server = planner if isinstance(planner, Server) else None
    context = context_of(plan, run.evaluate(plan, list(plan.entries), leases=False, server=server))
    problems += context.warnings
    for name, value in context.values.items():
        try:
            if not value.known:
                message = "Vault makes it for one run, so it would expire in a table."
                raise BadValue("unwritable-value", message, "Add --skip-secrets, and give it to the job at its start.")
            if value.secret and sync.secrets != "write":
                problems.append(_secret(value.variable.key, context.environment))
            elif value.reveal() is not None:
                text = spelled("talend", value.reveal())
                if "\0" in text:
                    raise BadValue("unwritable-value", "A table cannot carry a NUL character.", "Remove it.")
                yield name, Wanted(text, value.secret)
        except BadValue as failure:
            problems.append(about(value, failure.problem))


def _secret(key: str, environment: str) -> Problem:
    message = "It is a secret, and whoever reads the table would see it."
    hint = "Add --skip-secrets to leave secrets out, or --write-secrets to write them in the clear."
    return Problem("holds-secret", message, hint, environment=environment, variable=key, status=Status.USAGE)
