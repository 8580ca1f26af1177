"""Write the contexts of jobs to a database table, for `ctx sync table`."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.commands.shared.rollout_stages import timeline
from configsvc.commands.shared.stores import Stores
from configsvc.connections.context_table import DEFAULT_TABLE, ContextTable, RowKey, session
from configsvc.connections.table_sync import Changes, DesiredRows, DesiredValue, SharedRowPolicy, sync_rows
from configsvc.documents.contents import PARTIAL
from configsvc.documents.snapshot import Snapshot
from configsvc.formats.talend.values import java_text
from configsvc.formats.writing import problem_for
from configsvc.model.definitions import inputs
from configsvc.model.logins import Login
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors, unique
from configsvc.model.progress import Progress, silently
from configsvc.model.rollouts import StagesBegun
from configsvc.model.variables import applies
from configsvc.resolve.context import context_of
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Selection, computed_from, restrict_plan
from configsvc.resolve.secrecy import secret_keys


class Sync(NamedTuple):
    """The options of a table sync."""

    environment: str
    project: str
    """The store's project. It is also written to the project column, unless `table_project` is given."""
    table: str = DEFAULT_TABLE
    table_project: str | None = None
    jobs: tuple[str, ...] = ()
    """Empty means every job, or the groups if there are no jobs."""
    customers: tuple[str, ...] = ()
    shared: bool = False
    """Write the groups' values, in rows that name no job."""
    secrets: Literal["refuse", "write", "skip"] = "refuse"
    overwrite: bool = False
    dry_run: bool = False
    prune: bool = False
    job_wins: bool = False
    folder: Path | None = None
    """Distinguishes workspaces whose project has no name."""


def stages_to_sync(
    stores: Stores, snapshot: Snapshot, environment: str, is_draft: bool, at: str | None
) -> tuple[StagesBegun | None, list[Problem]]:
    """Return the stages that all rows get, and a warning for each rollout that will change what is in force."""
    if not (rollouts := snapshot.rollouts(environment)):
        return None, []
    found, warnings = timeline(stores, snapshot, environment, is_draft, at=at), []
    for rollout in rollouts.values():
        schedule, progress = rollout.schedule, found.progress(rollout)
        time = schedule.next_change(found.time, progress)
        if time or 0 < schedule.stages_begun(found.time, progress) < len(schedule.stages):
            message = f"The rows have the values of this moment, and do not follow the rollout {rollout.name}."
            hint = f"Sync again at {time:%Y-%m-%d %H:%M} UTC." if time else "Sync again when its next stage begins."
            warnings.append(Problem("rollout-not-followed", message, hint, rollout.file, warning=True))
    return found.stages, warnings


def sync_table(
    snapshot: Snapshot,
    planner: Planner,
    run: Run,
    login: Login,
    sync: Sync,
    seconds: float = 10.0,
    progress: Progress = silently,
) -> Changes:
    """Resolve every context, and only then update the table. The snapshot lists the jobs and instances."""
    environment = snapshot.environment(sync.environment).name
    project = sync.project if sync.table_project is None else sync.table_project
    existing = [job.name for job in snapshot.jobs() if applies(job.environments, environment)]
    jobs = [""] if sync.shared else list(dict.fromkeys(sync.jobs)) or existing or [""]
    customers = dict.fromkeys(sync.customers or [""])
    rows: dict[RowKey, DesiredValue] = {}
    nulls: list[RowKey] = []
    problems: list[Problem] = []
    for job in progress(jobs, "Resolving"):
        for instance in ["", *(snapshot.instances(environment, job) if job else ())]:
            for customer in customers:
                selection = Selection(environment, job or None, instance or None, customer or None)
                try:
                    for name, wanted in _context(planner, selection, run, sync, problems):
                        place = RowKey(project, job, instance, customer, name)
                        if wanted is None:
                            nulls.append(place)
                        else:
                            rows[place] = wanted
                except Refusal as refusal:
                    problems += refusal.problems
    refuse_errors(problems)
    named = set(jobs)
    # A job that a scoped token cannot see is not a job that was removed.
    is_whole = not (sync.jobs or sync.shared or snapshot.layout.path(PARTIAL.removesuffix(".yaml")))

    def is_removed_job(place: RowKey) -> bool:
        return is_whole and place.job not in named and bool(place.job) and is_selected(place)

    def is_selected(place: RowKey) -> bool:
        return place.project == project and place.customer in customers

    def covers(place: RowKey) -> bool:
        return (place.job in named and is_selected(place)) or (sync.prune and is_removed_job(place))

    def of_groups(names: Collection[str]) -> dict[str, DesiredValue]:
        try:
            found = _context(planner, Selection(environment), run, sync, [], names)
            return {name: wanted for name, wanted in found if wanted and wanted.text is not None}
        except Refusal:
            return {}  # The groups have no single value without a job, so the shared row is refused instead.

    owner = f"{sync.project}/{environment}" + (f" in {sync.folder}" if sync.folder else "")
    sharing = SharedRowPolicy(of_groups if is_whole and not sync.customers else None, sync.prune, sync.job_wins)
    with session(login, seconds) as connection:
        table = ContextTable(connection, sync.table)
        if sync.customers and "customer" not in table.columns and len(customers) > 1:
            message = f"{table.table.name} has no customer column, so it can feed only one customer."
            raise Refusal(Problem("collision", message, "Sync each to a table of its own, with --table."))
        desired = DesiredRows(owner, rows, covers, sync.overwrite, sync.table_project is not None, nulls, sharing)
        changes = sync_rows(table, desired, sync.dry_run)
    if gone := sorted(
        {claim.place.job for claim in changes.claims if claim.owner == owner and is_removed_job(claim.place)}
    ):
        message = f"Rows were kept for jobs that this workspace does not have: {', '.join(gone)}."
        problems.append(Problem("rows-kept", message, "To delete those rows, add --prune.", warning=True))
    if skipped := sorted({place.key for place, wanted in rows.items() if wanted.text is None}):
        message = f"These secrets are skipped, and their rows are unchanged: {', '.join(skipped)}."
        problems.append(Problem("secrets-skipped", message, warning=True))
    changes.warnings += unique(problems)
    return changes


def _context(
    planner: Planner,
    selection: Selection,
    run: Run,
    sync: Sync,
    problems: list[Problem],
    only: Collection[str] | None = None,
) -> Iterator[tuple[str, DesiredValue | None]]:
    """Yield each name with its row, or with None for null. Values that only a run can know are skipped.

    A secret that will not be written is not read.
    """
    plan = run.override(planner.plan(selection))
    parameters = {key for key, entry in plan.entries.items() if entry.variable.parameter and not entry.definitions}
    secrets = set() if sync.secrets == "write" else secret_keys(plan.entries, evaluation_order(plan.entries)[0])
    selected = []
    for name, key in plan.selected:
        variable = plan.entries[key].variable
        if only is not None and name not in only:
            continue
        if not variable.export or (parameters and not parameters.isdisjoint(computed_from(plan.entries, [key]))):
            continue
        if key not in secrets:
            selected.append((name, key))
        elif sync.secrets == "skip":
            yield name, DesiredValue(None)
        elif plan.entries[key].definitions:
            problems.append(_secret_problem(key, plan.selection.environment))
    rules = [rule for rule in plan.rules if parameters.isdisjoint(computed_from(plan.entries, inputs(rule.check)))]
    plan = planner.checked(restrict_plan(plan._replace(rules=tuple(rules)), selected))
    server = planner if isinstance(planner, Server) else None
    context = context_of(plan, run.evaluate(plan, list(plan.entries), leases=False, server=server))
    problems += context.warnings
    for name, value in context.values.items():
        try:
            if not value.known:
                message = "Vault creates this credential for one run, so it would expire in a table."
                raise BadValue("unwritable-value", message, "Add --skip-secrets, and give it to the job at its start.")
            if value.secret and sync.secrets != "write":
                problems.append(_secret_problem(value.variable.key, context.environment))
            elif value.reveal() is None:
                yield name, None
            else:
                text = java_text("talend", value.reveal())
                if "\0" in text:
                    raise BadValue("unwritable-value", "A table cannot carry a NUL character.", "Remove it.")
                yield name, DesiredValue(text, value.secret)
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))


def _secret_problem(key: str, environment: str) -> Problem:
    message = "It is a secret, and whoever reads the table would see it."
    hint = "Add --skip-secrets to leave secrets out, or --write-secrets to write them in the clear."
    return Problem("holds-secret", message, hint, environment=environment, variable=key, status=Status.USAGE)
