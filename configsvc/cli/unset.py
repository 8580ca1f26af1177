"""`ctx unset`."""

import click

from configsvc.cli.shared.editing import check_one_file, run_edit
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completer_for
from configsvc.cli.shared.selection import several_targets_options
from configsvc.commands.unset import unset_values
from configsvc.resolve.plan import Selection


@click.command()
@click.argument("names", metavar="GROUP.NAME...", nargs=-1, required=True, shell_complete=completer_for("variables"))
@several_targets_options
def unset(names: tuple[str, ...], selections: list[Selection]) -> None:
    """Remove values from the files of one or more environments. The edit is refused if it adds a validation error.

    \b
    Example:
      ctx unset hr_db.log_level --env Development
    """
    run_edit(lambda: unset_values(workspace(), list(map(check_one_file, selections)), names))
