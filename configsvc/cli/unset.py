"""`ctx unset`."""

import click

from configsvc.cli.shared.editing import check_one_file, run_edit
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completer_for
from configsvc.cli.shared.selection import target_options
from configsvc.commands.unset import unset_values
from configsvc.resolve.plan import Selection


@click.command()
@click.argument("names", metavar="GROUP.NAME...", nargs=-1, required=True, shell_complete=completer_for("variables"))
@target_options
def unset(names: tuple[str, ...], selection: Selection) -> None:
    """Remove values from an environment's files. The edit is refused if it adds a validation error.

    \b
    Example:
      ctx unset hr_db.log_level --env Development
    """
    run_edit(lambda: unset_values(workspace(), check_one_file(selection), names))
