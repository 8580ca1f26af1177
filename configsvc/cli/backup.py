"""`ctx backup` and `ctx restore`."""

from pathlib import Path

import click

from configsvc.cli.invocation import working
from configsvc.cli.options import format_option, store_options
from configsvc.cli.output import print_json, say
from configsvc.model.text import counted
from configsvc.sdk import backups


def _report(done: str, heads: dict[str, int], output: str) -> None:
    if output == "json":
        print_json({"projects": dict(heads)})
    else:
        say(done, *(f"  {project}: {counted(head, 'revision')}" for project, head in heads.items()))


@click.command()
@click.argument("file", type=Path)
@store_options
@format_option("text", "json")
def backup(file: Path, output: str) -> None:
    """Write the whole store, with all its projects, to one private file. A server gives only your project.

    \b
    Example:
      ctx backup store.backup
    """
    with working() as stores:
        heads = backups.backup(stores, file)
    _report(f"Wrote {file}.", heads, output)


@click.command()
@click.argument("file", type=Path)
@store_options
@format_option("text", "json")
def restore(file: Path, output: str) -> None:
    """Fill an empty store, SQLite or PostgreSQL, from a backup.

    \b
    Example:
      ctx backup store.backup
      ctx init elsewhere
      ctx -C elsewhere restore store.backup
    """
    with working() as stores:
        heads = backups.restore(stores, file)
    _report(f"Restored {file} into {stores.location}.", heads, output)
