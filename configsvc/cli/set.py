"""`ctx set`."""

import click

from configsvc.cli.shared.editing import check_one_file, run_edit, values_argument
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.selection import several_targets_options
from configsvc.commands.set import set_values
from configsvc.resolve.plan import Selection


@click.command("set")
@values_argument
@several_targets_options
@click.option("--new", is_flag=True, help="Add the customer or instance even if its name looks like a typo.")
def set_command(values: list[tuple[str, str]], selections: list[Selection], new: bool) -> None:
    """Set values in the files of one or more environments. The edit is refused if it adds a validation error.

    A value is literal text, or a reference, template or expression in the same syntax as in the files.

    \b
    Examples:
      ctx set hr_db.pool_max=8 --env Development --env Test
      ctx set batch_size=200 --env Test --job load_employees
      ctx set 'hr_db.password={vault: secret/test/hr#password}' --env Test
    """
    run_edit(lambda: set_values(workspace(), list(map(check_one_file, selections)), values, new))
