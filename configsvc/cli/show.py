"""`ctx show`."""

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import completer_for, format_option, store_options
from configsvc.cli.shared.output import display_value, print_json, print_table
from configsvc.cli.shared.selection import version_options
from configsvc.commands.shared.rollout_stages import timeline
from configsvc.commands.show import Cell
from configsvc.commands.show import show as group_grid
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data


@click.command()
@click.argument("group", shell_complete=completer_for("groups"))
@store_options
@version_options
@format_option("table", "json")
def show(snapshot: Snapshot, group: str, output: str) -> None:
    """Show a group's variables in each environment. References are shown but not read.

    \b
    Example:
      ctx show hr_db
    """
    given = click.get_current_context().params
    is_draft = stores().reads_files(given["at"], given["draft"])
    grid = group_grid(snapshot, group, lambda name: timeline(stores(), snapshot, name, is_draft, at=given["at"]).stages)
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
    notes = ["fallback"] if cell.definition and cell.definition.origin.is_fallback else []
    notes += [f"rollout {name}"] if cell.definition and (name := cell.definition.origin.rollout) else []
    notes += [f"from {source}"] if source not in (None, environment) else []
    return display_value(cell.value) + (f" ({', '.join(notes)})" if notes else "")
