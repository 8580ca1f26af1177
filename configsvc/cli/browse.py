"""`ctx list` and `ctx show`."""

import click

from configsvc.cli.options import completing, format_option, name_option, store_options
from configsvc.cli.output import print_json, print_table, say, shown
from configsvc.cli.selecting import version_options
from configsvc.commands import browse
from configsvc.commands.browse import Cell
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data, as_text


@click.command("list")
@click.argument("kind", type=click.Choice(browse.LISTABLE, case_sensitive=False))
@store_options
@version_options
@name_option("--env", "environment", "Only those that exist in this environment.")
@format_option("table", "json")
def list_command(snapshot: Snapshot, kind: str, environment: str | None, output: str) -> None:
    """List the environments, groups, jobs or customers.

    \b
    Example:
      ctx list jobs
    """
    records = browse.listed(snapshot, kind, environment)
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


@click.command()
@click.argument("group", shell_complete=completing("groups"))
@store_options
@version_options
@format_option("table", "json")
def show(snapshot: Snapshot, group: str, output: str) -> None:
    """Show a group's variables by environment. References are shown, not read.

    \b
    Example:
      ctx show hr_db
    """
    grid = browse.show(snapshot, group)
    if output == "json":
        variables: dict[str, Data] = {
            variable.name: {
                "type": variable.type,
                "secret": variable.secret,
                "description": variable.description,
                "environments": {name: _record(cell) for name, cell in cells.items()},
            }
            for variable, cells in grid.rows
        }
        print_json({"group": group, "environments": list(grid.environments), "variables": variables})
        return
    rows = [
        [variable.name, variable.type, *(_cell(cells.get(name), name) for name in grid.environments)]
        for variable, cells in grid.rows
    ]
    print_table(["Variable", "Type", *grid.environments], rows)


def _record(cell: Cell) -> Data:
    origin = cell.definition.origin if cell.definition else None
    return {"state": cell.state, "value": cell.value, "file": origin and origin.file, "line": origin and origin.line}


def _cell(cell: Cell | None, environment: str) -> str:
    if cell is None:
        return "-"
    if cell.state not in ("value", "unread"):
        return f"({cell.state})"
    source = cell.definition.origin.environment if cell.definition else None
    return shown(cell.value) + (f" (from {source})" if source not in (None, environment) else "")
