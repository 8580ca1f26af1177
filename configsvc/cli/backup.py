"""`ctx backup`."""

from pathlib import Path

import click

from configsvc.cli.shared.invocation import stores_with_progress
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, say
from configsvc.cli.shared.signals import exiting_on_termination
from configsvc.commands.backup import backup as back_up
from configsvc.model.text import counted


def project_line(project: str, head: int) -> str:
    return f"  {project}: {counted(head, 'revision')}"


@click.command()
@click.argument("file", type=Path)
@store_options
@format_option("text", "json")
def backup(file: Path, output: str) -> None:
    """Back up all projects of the store to one private file. Through a server, only your project is backed up.

    \b
    Example:
      ctx backup store.backup
    """
    with exiting_on_termination(), stores_with_progress() as stores:
        heads = back_up(stores, file)
    if output == "json":
        print_json({"projects": dict(heads)})
    else:
        say(f"Wrote {file}.", *(project_line(project, head) for project, head in heads.items()))
