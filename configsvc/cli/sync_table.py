"""`ctx sync table`."""

import os
from typing import TYPE_CHECKING

import click

from configsvc.cli.shared.invocation import directory, new_run, stores, working
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, print_table, shown
from configsvc.model.data import Data
from configsvc.model.definitions import MASK

if TYPE_CHECKING:
    from configsvc.connections.table_sync import Changes


@click.group()
def sync() -> None:
    """Publish contexts to where jobs already read them.

    \b
    Example:
      ctx sync table env:CONTEXT_DB --env Production --skip-secrets
    """


@sync.command()
@click.argument("url")
@name_option("--env", "environment", "The environment. Also CTX_ENV.", envvar="CTX_ENV", required=True)
@name_option("--job", "jobs", "Only this job. Repeatable.", multiple=True)
@name_option("--customer", "customers", "Write this customer's rows instead. Repeatable.", multiple=True)
@click.option("--shared", is_flag=True, help="Write the groups in rows for no job, instead of the jobs.")
@click.option("--table", "name", default="talend_context", metavar="[SCHEMA.]NAME", help="By default talend_context.")
@click.option("--project", metavar="NAME", help="For the project column. The default is the workspace's project.")
@click.option("--skip-secrets", is_flag=True, help="Leave the rows of secrets alone.")
@click.option("--write-secrets", is_flag=True, help="Write secrets, in the clear.")
@click.option("--overwrite", is_flag=True, help="Take over these variables' rows, although others wrote them.")
@click.option("--prune", is_flag=True, help="Delete the rows of removed jobs, and shared rows that contradict a job's.")
@click.option("--job-wins", is_flag=True, help="Say that the jobs' queries prefer a job's row to a shared one.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and roll it back.")
@click.option("--at", metavar="REVISION|TAG|TIME", help="Read what was published then.")
@click.option("--draft", is_flag=True, help="Read the files, although a store is named.")
@store_options
@format_option("text", "json")
def table(
    url: str,
    environment: str,
    jobs: tuple[str, ...],
    customers: tuple[str, ...],
    shared: bool,
    name: str,
    project: str | None,
    skip_secrets: bool,
    write_secrets: bool,
    overwrite: bool,
    prune: bool,
    job_wins: bool,
    dry_run: bool,
    at: str | None,
    draft: bool,
    output: str,
) -> None:
    """Write each job's context to the table that it loads, in one transaction, touching only rows that ctx wrote.

    URL is a JDBC or SQLAlchemy URL, or a group with a `connection:`. Others can see a process's arguments, so give a
    URL with a password as env:NAME, or as - on standard input.

    \b
    Examples:
      ctx sync table env:CONTEXT_DB --env Production --skip-secrets --dry-run
      ctx sync table env:CONTEXT_DB --env Production --job load_employees --write-secrets
    """
    from configsvc.commands.shared.database_login import database_login
    from configsvc.commands.sync_table import Sync, sync_table

    if skip_secrets and write_secrets:
        raise click.UsageError("Give --skip-secrets or --write-secrets, not both.")
    if shared and jobs:
        raise click.UsageError("Give --job or --shared, not both.")
    if at == "" or (at and draft):
        raise click.UsageError("Give --at with a value, or --draft.")
    if not stores().reads_files(at, draft):
        at = str(stores().revision(at or "head").number)  # A push meanwhile must not mix two revisions.
    wish = Sync(environment, stores().project, name, project, jobs, customers, shared, "refuse", overwrite, dry_run)
    wish = wish._replace(secrets="write" if write_secrets else "skip" if skip_secrets else "refuse")
    root = workspace.root if (workspace := stores().workspace) else directory()
    is_unnamed = stores().project == "default" and not stores().is_named
    wish = wish._replace(prune=prune, job_wins=job_wins, folder=root.resolve() if is_unnamed else None)
    run, seconds = new_run(), click.get_current_context().meta["timeout"]
    with working() as found:
        snapshot, planner = found.snapshot(at, draft), found.live_planner(at, draft)
        login = database_login(url, environment, lambda: planner, run, root, os.environ)
        changes = sync_table(snapshot, planner, run, login, wish, seconds, found.progress)
    _print(changes, dry_run, output)


def _print(changes: "Changes", dry_run: bool, output: str) -> None:
    written = {"added": changes.added, "changed": changes.changed}
    rows = [(kind, place, MASK if new.secret else new.text) for kind in written for place, new in written[kind].items()]
    rows += [("removed", place, None) for place in changes.removed]
    print_problems(changes.warnings)
    if output == "json":
        records: list[Data] = [{"kind": kind, **place._asdict(), "value": value} for kind, place, value in rows]
        print_json({"dry_run": dry_run, "changes": records, "unchanged": changes.unchanged})
        return
    if rows:
        cells = ([kind, *place, "" if value is None else shown(value)] for kind, place, value in rows)
        print_table(["Row", "Project", "Job", "Instance", "Customer", "Key", "Value"], cells)
    counts = f"{len(changes.added)} added, {len(changes.changed)} changed, {len(changes.removed)} removed"
    print_lines([f"{counts}, {changes.unchanged} unchanged." + " This was a dry run: nothing is written." * dry_run])
