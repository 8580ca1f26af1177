"""`ctx list`."""

import click

from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_table, say
from configsvc.cli.shared.selection import version_options
from configsvc.commands.list import LISTABLE, list_records
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data, as_text


@click.command("list")
@click.argument("kind", type=click.Choice(LISTABLE, case_sensitive=False))
@store_options
@version_options
@name_option("--env", "environment", "List only what exists in this environment.")
@format_option("table", "json")
def list_command(snapshot: Snapshot, kind: str, environment: str | None, output: str) -> None:
    """List the environments, groups, jobs or customers.

    \b
    Example:
      ctx list jobs
    """
    records = list_records(snapshot, kind, environment)
    if output == "json":
        print_json({kind: list(records)})
    elif records:
        print_table([key.capitalize() for key in records[0]], [[*map(_text, record.values())] for record in records])
    else:
        say(f"There are no {kind}.")


def _text(data: Data) -> str:
    if isinstance(data, list):
        return ", ".join(map(as_text, data))
    return "" if data is None else " ".join(as_text(data).split())
