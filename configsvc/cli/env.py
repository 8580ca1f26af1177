"""`ctx env add`, `rename` and `remove`."""

import click

from configsvc.cli.shared.editing import run_edit
from configsvc.cli.shared.invocation import directory, stores, workspace
from configsvc.cli.shared.options import completer_for, directory_option, name_option, store_options
from configsvc.cli.shared.output import say
from configsvc.commands import env as environments
from configsvc.workspace.folder import Workspace, find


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

    Outside a workspace, this starts one in the current folder.

    \b
    Example:
      ctx env add Training --extends Test
    """
    found = find(directory())
    run_edit(lambda: environments.add(found or Workspace(directory().absolute()), name, environment, description))
    if not found:
        say(f"Started a workspace in {directory().absolute()}.")


@env.command()
@click.argument("old", shell_complete=completer_for("environments"))
@click.argument("new")
@store_options
def rename(old: str, new: str) -> None:
    """Rename an environment and update every mention of it in the files.

    \b
    Example:
      ctx env rename Test Acceptance
    """
    run_edit(lambda: environments.rename(stores(), old, new))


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
