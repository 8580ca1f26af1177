"""`ctx merge`."""

import click

from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completer_for, directory_option, name_option
from configsvc.cli.shared.refactoring import dry_run_option, run_refactoring
from configsvc.commands import refactor


@click.command()
@click.argument("groups", nargs=-1, required=True, metavar="GROUP...", shell_complete=completer_for("groups"))
@directory_option
@name_option("--into", "group", "The group that remains, which may be new.", required=True)
@dry_run_option
def merge(groups: tuple[str, ...], group: str, dry_run: bool) -> None:
    """Merge groups into one.

    Variables of one name become one, and values that differ become overrides. The change is refused unless every job,
    run alone, gets what it got before. A warning says what a parent run would pass differently.

    \b
    Example:
      ctx merge common --into hr_db
    """
    run_refactoring(lambda: refactor.merge(workspace(), groups, group, dry_run), dry_run)
