"""`ctx env add`, `rename` and `remove`."""

import click

from configsvc.cli.shared.editing import report
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import completing, directory_option, name_option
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
@click.option("--description", help="What it is for.")
def add(name: str, environment: str | None, description: str | None) -> None:
    """Add an environment, and list the values that it still needs.

    \b
    Example:
      ctx env add Training --extends Test
    """
    report(lambda: environments.add(workspace(), name, environment, description))


@env.command()
@click.argument("old", shell_complete=completing("environments"))
@click.argument("new")
@directory_option
def rename(old: str, new: str) -> None:
    """Rename an environment, wherever the files mention it.

    \b
    Example:
      ctx env rename Test Acceptance
    """
    report(lambda: environments.rename(workspace(), old, new))


@env.command()
@click.argument("name", shell_complete=completing("environments"))
@directory_option
def remove(name: str) -> None:
    """Delete an environment's files, unless an `extends` or an `environments` list names it.

    \b
    Example:
      ctx env remove Staging
    """
    report(lambda: environments.remove(workspace(), name), "Removed")
