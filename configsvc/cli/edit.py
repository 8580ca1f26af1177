"""`ctx set` and `ctx unset`."""

from collections.abc import Callable

import click

from configsvc.cli.invocation import workspace
from configsvc.cli.options import completing, pairs
from configsvc.cli.output import print_problems, say
from configsvc.cli.selecting import place_options
from configsvc.commands.edit.save import Saved
from configsvc.commands.edit.values import set_values, unset_values
from configsvc.model.problems import Refusal
from configsvc.resolve.plan import Selection


def report(edit: Callable[[], Saved], done: str = "Changed") -> None:
    """Make an edit, and end by saying what became of the files."""
    try:
        saved = edit()
    except Refusal as refusal:
        print_problems(refusal.problems)
        say("Nothing was changed.")
        click.get_current_context().exit(refusal.status)
    print_problems(saved.warnings)
    say(*[f"{done} {file}" for file in saved.files] or ["Nothing changed."])


def _one_file(selection: Selection) -> Selection:
    if selection.instance and selection.customer:
        raise click.UsageError("A customer overrides a job, not one instance of it: leave out --instance.")
    return selection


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
    report(lambda: set_values(workspace(), _one_file(selection), values, new))


@click.command()
@click.argument("names", metavar="GROUP.NAME...", nargs=-1, required=True, shell_complete=completing("variables"))
@place_options
def unset(names: tuple[str, ...], selection: Selection) -> None:
    """Take values out of an environment's files, unless that adds a problem.

    \b
    Example:
      ctx unset hr_db.log_level --env Development
    """
    report(lambda: unset_values(workspace(), _one_file(selection), names))
