"""`ctx sync table`."""

import os
from typing import TYPE_CHECKING

import click

from configsvc.cli.shared.invocation import directory, new_run, stores, stores_with_progress
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import display_value, print_json, print_lines, print_problems, print_table
from configsvc.model.data import Data
from configsvc.model.definitions import MASK

if TYPE_CHECKING:
    from configsvc.connections.table_sync import Changes


@click.group()
def sync() -> None:
    """Write contexts to a place that jobs already read them from.

    \b
    Example:
      ctx sync table env:CONTEXT_DB --env Production --skip-secrets
    """


@sync.command()
@click.argument("url")
@name_option("--env", "environment", "The environment. The default is CTX_ENV.", envvar="CTX_ENV", required=True)
@name_option("--job", "jobs", "Only this job. Can be repeated.", multiple=True)
@name_option("--customer", "customers", "Write this customer's rows instead. Can be repeated.", multiple=True)
@click.option("--shared", is_flag=True, help="Write the groups' values as shared rows, instead of rows for each job.")
@click.option(
    "--table",
    "name",
    default="talend_context",
    metavar="[SCHEMA.]NAME",
    help="The table. The default is talend_context.",
)
@click.option(
    "--project", metavar="NAME", help="The value of the project column. The default is the workspace's project."
)
@click.option("--skip-secrets", is_flag=True, help="Do not write or change the rows of secrets.")
@click.option("--write-secrets", is_flag=True, help="Write secrets in clear text.")
@click.option("--overwrite", is_flag=True, help="Take over these variables' rows even if someone else wrote them.")
@click.option("--prune", is_flag=True, help="Delete the rows of removed jobs, and shared rows that contradict a job's.")
@click.option("--job-wins", is_flag=True, help="Assume that the jobs' queries prefer a job's row to a shared one.")
@click.option("--dry-run", is_flag=True, help="Show what would change, then roll the transaction back.")
@click.option("--at", metavar="REVISION|TAG|TIME", help="Read this published version.")
@click.option("--draft", is_flag=True, help="Read the local files even if a store is configured.")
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
    """Write each job's context to a database table in one transaction. Only rows that ctx wrote are changed.

    URL is a JDBC or SQLAlchemy URL, or the name of a group with a `connection:`. Other users can see a process's
    arguments, so pass a URL that has a password as env:NAME, or use - to read it from standard input.

    \b
    Examples:
      ctx sync table env:CONTEXT_DB --env Production --skip-secrets --dry-run
      ctx sync table env:CONTEXT_DB --env Production --job load_employees --write-secrets
    """
    from configsvc.commands.shared.database_login import database_login
    from configsvc.commands.sync_table import Sync, stages_to_sync, sync_table

    if skip_secrets and write_secrets:
        raise click.UsageError("Give --skip-secrets or --write-secrets, not both.")
    if shared and jobs:
        raise click.UsageError("Give --job or --shared, not both.")
    if at == "" or (at and draft):
        raise click.UsageError("Give --at with a value, or --draft.")
    asked, is_draft = at, stores().reads_files(at, draft)
    if not is_draft:
        at = str(stores().revision(at or "head").number)  # Pin it, so a concurrent push cannot mix revisions.
    options = Sync(environment, stores().project, name, project, jobs, customers, shared, "refuse", overwrite, dry_run)
    options = options._replace(secrets="write" if write_secrets else "skip" if skip_secrets else "refuse")
    root = workspace.root if (workspace := stores().workspace) else directory()
    is_unnamed = stores().project == "default" and not stores().is_named
    options = options._replace(prune=prune, job_wins=job_wins, folder=root.resolve() if is_unnamed else None)
    run, seconds = new_run(), click.get_current_context().meta["timeout"]
    with stores_with_progress() as found:
        snapshot = found.snapshot(at, draft)
        stages, warnings = stages_to_sync(found, snapshot, environment, is_draft, asked)
        planner = found.live_planner(at, draft, when=stages)
        login = database_login(url, environment, lambda: planner, run, root, os.environ)
        changes = sync_table(snapshot, planner, run, login, options, seconds, found.progress)
    changes.warnings += warnings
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
        cells = ([kind, *place, "" if value is None else display_value(value)] for kind, place, value in rows)
        print_table(["Row", "Project", "Job", "Instance", "Customer", "Key", "Value"], cells)
    counts = f"{len(changes.added)} added, {len(changes.changed)} changed, {len(changes.removed)} removed"
    print_lines([f"{counts}, {changes.unchanged} unchanged." + " This was a dry run: nothing is written." * dry_run])
