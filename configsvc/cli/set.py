"""`ctx set`."""

import click

from configsvc.cli.shared.editing import check_one_file, report
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completing, pairs
from configsvc.cli.shared.selection import place_options
from configsvc.commands.set import set_values
from configsvc.resolve.plan import Selection


@click.command("set")
@click.argument(
    "values",
    metavar="GROUP.NAME=VALUE...",
    nargs=-1,
    required=True,
    callback=pairs,
    shell_complete=completing("variables"),
)
@place_options
@click.option("--new", is_flag=True, help="Add the customer or instance, although its name is close to another's.")
def set_command(values: list[tuple[str, str]], selection: Selection, new: bool) -> None:
    """Set values in an environment's files, unless that adds a problem.

    A value is literal text, or one of the other kinds written as in the files.

    \b
    Examples:
      ctx set hr_db.pool_max=8 --env Test
      ctx set batch_size=200 --env Test --job load_employees
      ctx set 'hr_db.password={vault: secret/test/hr#password}' --env Test
    """
    report(lambda: set_values(workspace(), check_one_file(selection), values, new))
