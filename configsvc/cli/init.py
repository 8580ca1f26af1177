"""`ctx init`."""

from pathlib import Path

import click

from configsvc.cli.shared.invocation import directory
from configsvc.cli.shared.options import directory_option
from configsvc.cli.shared.output import say
from configsvc.model.text import counted
from configsvc.workspace.example import start_from_example


@click.command()
@click.argument("target", metavar="[DIR]", type=Path, default=".")
@directory_option
def init(target: Path) -> None:
    """Create a workspace with a small example.

    \b
    Example:
      ctx init demo
    """
    root = directory() / target
    files = start_from_example(root)
    say(f"Wrote {counted(len(files), 'file')} to {root.absolute()}. There, try: ctx export --env Production")
