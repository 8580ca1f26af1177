"""`ctx unset`."""

import click

from configsvc.cli.shared.editing import check_one_file, report
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completing
from configsvc.cli.shared.selection import place_options
from configsvc.commands.unset import unset_values
from configsvc.resolve.plan import Selection


@click.command()
@click.argument("names", metavar="GROUP.NAME...", nargs=-1, required=True, shell_complete=completing("variables"))
@place_options
def unset(names: tuple[str, ...], selection: Selection) -> None:
    """Take values out of an environment's files, unless that adds a problem.

    \b
    Example:
      ctx unset hr_db.log_level --env Development
    """
    report(lambda: unset_values(workspace(), check_one_file(selection), names))
