"""`ctx move`."""

import click

from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completer_for, directory_option, name_option
from configsvc.cli.shared.refactoring import dry_run_option, run_refactoring
from configsvc.commands import refactor


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=completer_for("variables"))
@directory_option
@name_option("--to", "group", "The group to move them to, which may be new.", required=True)
@name_option("--job", "jobs", "Move this job's own variables. Repeat it for each job.", multiple=True)
@dry_run_option
def move(names: tuple[str, ...], group: str, jobs: tuple[str, ...], dry_run: bool) -> None:
    """Move variables into a group.

    Each NAME is GROUP.NAME, or with --job a variable that each of those jobs declares. Variables of one name become
    one, and values that differ become overrides. The change is refused unless every job, run alone, gets what it
    got before. A warning says what a parent run would pass differently.

    \b
    Example:
      ctx move common.outbox --to folders
    """
    run_refactoring(lambda: refactor.move(workspace(), names, group, jobs, dry_run), dry_run)
