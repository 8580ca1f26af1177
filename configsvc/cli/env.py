"""`ctx env add`, `rename` and `remove`."""

import click

from configsvc.cli.shared.editing import run_edit
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completer_for, directory_option, name_option
from configsvc.commands import env as environments


@click.group()
def env() -> None:
    """Add, rename or remove an environment.

    \b
    Example:
      ctx env add Training --extends Test
    """


@env.command()
@click.argument("name")
@directory_option
@name_option("--extends", "environment", "The environment to inherit values from.")
@click.option("--description", help="A description of the environment.")
def add(name: str, environment: str | None, description: str | None) -> None:
    """Add an environment, and list the values that it still needs.

    \b
    Example:
      ctx env add Training --extends Test
    """
    run_edit(lambda: environments.add(workspace(), name, environment, description))


@env.command()
@click.argument("old", shell_complete=completer_for("environments"))
@click.argument("new")
@directory_option
def rename(old: str, new: str) -> None:
    """Rename an environment and update every mention of it in the files.

    \b
    Example:
      ctx env rename Test Acceptance
    """
    run_edit(lambda: environments.rename(workspace(), old, new))


@env.command()
@click.argument("name", shell_complete=completer_for("environments"))
@directory_option
def remove(name: str) -> None:
    """Delete an environment's files. This is refused while an `extends` or an `environments` list names it.

    \b
    Example:
      ctx env remove Staging
    """
    run_edit(lambda: environments.remove(workspace(), name), "Removed")
