"""`ctx rollback`."""

import os

import click

from configsvc.cli.pull import print_pulled
from configsvc.cli.shared.change_requests import exit_waiting
from configsvc.cli.shared.diff_output import print_diff
from configsvc.cli.shared.invocation import stores_with_progress
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_problems, say
from configsvc.commands import rollback as rollbacks
from configsvc.commands.shared.author import authorship
from configsvc.model.data import Data
from configsvc.model.diff import Diff
from configsvc.review.rollback.scope import RollbackScope
from configsvc.store import wire


@click.command()
@click.argument("revision")
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--group", "group", "Only this group.")
@name_option("--job", "job", "Only this job.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("-m", "--message", default="", help="The reason for the rollback.")
@click.option("--dry-run", is_flag=True, help="Show the changes and whether they need approval, without publishing.")
@format_option("text", "json")
def rollback(
    revision: str,
    environment: str | None,
    group: str | None,
    job: str | None,
    customer: str | None,
    message: str,
    dry_run: bool,
    output: str,
) -> None:
    """Publish a new revision with the content of an earlier revision, tag or time. In a workspace, also pull it.

    \b
    Examples:
      ctx rollback 1 --env Production --dry-run
      ctx rollback 1 --env Production
      ctx rollback 1 --env Production --job load_employees
    """
    if os.environ.get("CTX_ENV") and not environment:
        raise click.UsageError("CTX_ENV is set: give --env to roll back one environment, or unset it for all.")
    scope = RollbackScope(environment, group, job, customer)
    if dry_run:
        _preview(revision, scope, output)
        return
    with stores_with_progress() as stores:
        by = authorship(os.environ, stores.workspace, message)
        target, published, pulled, warnings = rollbacks.rollback(stores, revision, by, scope)
    number = published.revision.number
    fields: dict[str, Data] = {
        "revision": number,
        "new": published.is_new,
        "target": target,
        **wire.to_json(published.diff),
    }
    if published.request:
        print_problems(warnings)
        exit_waiting(published.request, fields if output == "json" else None)
    if output == "json":
        print_json(fields)
    elif published.is_new and published.is_diff_known:
        print_diff(published.diff, f"@{number - 1}", f"@{number}")
    say(
        f"Published revision {number}."
        if published.is_new
        else f"Nothing to roll back: revision {number} is still current.",
        "A rollback restores sealed secrets. Other references read what their store, OS variable or file holds now.",
    )
    print_problems(warnings)
    if pulled:
        print_pulled(pulled)


def _preview(revision: str, scope: RollbackScope, output: str) -> None:
    with stores_with_progress() as stores:
        head, target, preview = rollbacks.preview(stores, revision, scope)
    diff, protected = (preview.diff, preview.protected) if preview else (Diff(), ())
    print_problems(preview.warnings if preview else ())
    if output == "json":
        fields: dict[str, Data] = {"revision": head, "new": False, "target": target, **wire.to_json(diff)}
        print_json(fields | {"dry_run": True, "protected": list(protected)})
    elif preview:
        print_diff(diff, f"@{head}", "after")
        waits = f"wait for approval, as it affects {', '.join(protected)}" if protected else "be published at once"
        say(f"Nothing is published. Without --dry-run, this would {waits}.")
    else:
        say(f"Nothing to roll back: revision {head} is still current.")
