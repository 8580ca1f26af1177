"""`ctx runs`."""

from datetime import datetime

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, name_option, not_empty, period_options, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, say
from configsvc.cli.shared.run_output import as_data, diff_lines, print_run, print_runs
from configsvc.commands.runs.diff import diff
from configsvc.commands.runs.find import find_run, misspelt_names
from configsvc.commands.runs.show import show
from configsvc.model.runs import MAX_KEEP_DAYS, MAX_LISTED, RunQuery
from configsvc.model.text import counted


@click.group()
def runs() -> None:
    """See which jobs ran, what each run got, and how it differed from the last success.

    A RUN is a run's ID, the start of one, or `last` for the newest.

    \b
    Example:
      ctx runs list --failed
    """


@runs.command("list")
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--job", "job", "Only this job.")
@name_option("--instance", "instance", "Only this instance.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("--failed", is_flag=True, help="Only runs that failed, were refused or are lost.")
@period_options
@click.option("--parent", metavar="RUN", callback=not_empty, help="Only the children of this run.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, MAX_LISTED - 1),
    default=50,
    help="How many runs to show. The default is 50.",
)
@format_option("table", "json")
def list_runs(
    failed: bool,
    since: datetime | None,
    until: datetime | None,
    parent: str | None,
    limit: int,
    output: str,
    **names: str | None,
) -> None:
    """List runs, newest first.

    \b
    Example:
      ctx runs list --env Production --failed --since 24h
    """
    parent = parent and find_run(stores(), parent).id
    query = RunQuery(failed=failed, since=since, until=until, parent=parent, limit=limit + 1, **names)
    found = stores().store.runs.list(query)
    print_problems([] if found else misspelt_names(stores(), query))
    if output == "json":
        print_json({"runs": as_data(found[:limit]), "more": len(found) > limit})
    elif found:
        print_runs(found[:limit])
        say(*["There are older runs. To see them, raise --limit or add --until."] * (len(found) > limit))
    elif stores().is_absent and not stores().is_named:
        say("Runs are recorded once there is a store. `ctx push` creates one.")
    else:
        say(f"There are no such runs in {stores().location}.")


@runs.command("show")
@click.argument("name", metavar="RUN", callback=not_empty)
@store_options
@format_option("text", "json")
def show_run(name: str, output: str) -> None:
    """Show every value that a run got and where it came from, with its children and its results.

    No secret is read: it is shown as its reference, with the version that the run got.

    \b
    Example:
      ctx run --env Production --job archive_files --set keep_days=7 -- printenv keep_days
      ctx runs show last
    """
    shown = show(stores(), name)
    if output == "json":
        print_json(as_data(shown))
    else:
        print_run(shown)
    print_problems(shown.warnings)


@runs.command("diff")
@click.argument("name", metavar="RUN", callback=not_empty)
@click.argument("other", required=False, callback=not_empty)
@store_options
@format_option("text", "json")
def diff_runs(name: str, other: str | None, output: str) -> None:
    """Show what a run got that another did not, and the cause of each difference.

    By default, OTHER is the last success of the same environment, job, instance and customer.

    \b
    Example:
      ctx run --env Production --job archive_files -- printenv keep_days
      ctx run --env Production --job archive_files --set keep_days=7 -- printenv keep_days
      ctx runs diff last
    """
    found = diff(stores(), name, other)
    if output == "json":
        print_json(as_data(found))
    else:
        print_lines(diff_lines(found))
    print_problems(found.warnings)


@runs.command()
@click.argument("days", required=False, type=click.IntRange(1, MAX_KEEP_DAYS))
@store_options
@format_option("text", "json")
def keep(days: int | None, output: str) -> None:
    """Show for how many days runs are kept, or set it as an admin. Older runs are then deleted.

    \b
    Examples:
      ctx runs keep
      ctx runs keep 365
    """
    if days is None:
        days = stores().store.runs.days_kept()
    else:
        stores().open(create=True).runs.keep(days, author())
    if output == "json":
        print_json({"days": days})
    else:
        print_lines([f"Runs are kept for {counted(days, 'day')}, and each job's last success for good."])
