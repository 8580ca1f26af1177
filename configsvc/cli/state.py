"""`ctx state`."""

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, name_option, parse_pairs, store_options, timeout_option
from configsvc.cli.shared.output import display_value, local_time, print_json, print_lines, print_table, printable, say
from configsvc.cli.shared.selection import target_options
from configsvc.cli.shared.state_renames import rename_arguments
from configsvc.commands.shared.state_renames import move_state
from configsvc.commands.state import open_state
from configsvc.model.state import MAX_LISTED, RESET, STRANDED, StateEntry, StateListing, StateOwner, StateQuery
from configsvc.model.state_renames import StateRename
from configsvc.model.text import counted
from configsvc.resolve.plan import Selection
from configsvc.resolve.state import owner_of
from configsvc.store import wire

_COLUMNS = ("Environment", "Job", "Instance", "Customer", "Variable", "Value", "Status", "Changed", "By", "Run", "Note")
_ALWAYS_SHOWN = ("Environment", "Job", "Variable", "Value", "Status")


@click.group()
def state() -> None:
    """Show and mend the values that jobs keep between runs, such as watermarks.

    \b
    Example:
      ctx state list
    """


@state.command("list")
@click.argument("name", required=False)
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--job", "job", "Only this job.")
@name_option("--instance", "instance", "Only this instance.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("--history", is_flag=True, help="Also show each variable's earlier values, newest first.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, MAX_LISTED),
    default=1000,
    help="How many values to show. The default is 1000.",
)
@format_option("table", "json")
def list_state(name: str | None, history: bool, limit: int, output: str, **names: str | None) -> None:
    """Show the value that each state variable has for the next run, or only the variable NAME.

    \b
    Examples:
      ctx state list --env Production
      ctx state list --env Production --job load_employees --history
    """
    query = StateQuery(**names, name=name and name.removeprefix("job."), history=history, limit=limit)
    listing = open_state(stores()).list(query)
    if output == "json":
        print_json(wire.to_json(listing))
    elif listing.state:
        rows = [dict(zip(_COLUMNS, _row(entry), strict=True)) for entry in listing.state]
        columns = [column for column in _COLUMNS if column in _ALWAYS_SHOWN or any(row[column] for row in rows)]
        print_table(columns, ([row[column] for column in columns] for row in rows))
    else:
        say("No state variable matches. A job declares one with `state: true`.")
    if output != "json" and any(entry.status == STRANDED for entry in listing.state):
        say("No run gets a stranded value. Give it a new name with `ctx state move`, or use `ctx state reset`.")
    if listing.more:
        say(f"There are more than {limit} values. Narrow the list, or raise --limit.")


@state.command()
@rename_arguments
@store_options
def move(kind: str, old: str, new: str, job: str | None) -> None:
    """Move state to the new name of something that was renamed by hand.

    KIND is environment, job, instance, customer or variable. In a named store, state moves once the new name is
    published. Any state that the new name has is set aside. `ctx rename` does this by itself.

    \b
    Example:
      ctx state move job load_orders load_sales
    """
    rename = StateRename(kind, old, new, job or "")
    if (count := move_state(stores(), rename)) is None:
        say(f"State will move from {rename} when that name is published.")
    else:
        say(f"Moved {counted(count, 'value')} from {rename}.")


@state.command("set")
@click.argument("values", metavar="NAME=VALUE...", nargs=-1, required=True, callback=parse_pairs)
@target_options
@timeout_option
@format_option("text", "json")
def set_state(values: list[tuple[str, str]], selection: Selection, output: str) -> None:
    """Give a job's state variables new values. In a protected environment, only an admin may do so.

    A run that has already started will not overwrite them.

    \b
    Example:
      ctx declare job.loaded_until --job load_employees --type datetime --state --default 2020-01-01
      ctx state set 'loaded_until=2026-12-01 00:00:00' --env Test --job load_employees
    """
    if len(dict(values)) < len(values):
        raise click.UsageError("A variable is given more than once.")
    owner = _owner(selection)
    _print_changes(open_state(stores(), create=True).set(owner, dict(values), author()), output)


@state.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@target_options
@timeout_option
@format_option("text", "json")
def reset(names: tuple[str, ...], selection: Selection, output: str) -> None:
    """Return a job's state variables to their starting values, or remove stranded ones.

    The earlier values stay in the history. In a protected environment, only an admin may do so.

    \b
    Example:
      ctx declare job.last_id --job load_employees --type int --state --default 0
      ctx state reset last_id --env Test --job load_employees
    """
    owner = _owner(selection)
    _print_changes(open_state(stores(), create=True).reset(owner, names, author()), output)


def _owner(selection: Selection) -> StateOwner:
    if not selection.job:
        raise click.UsageError("State belongs to a job, so give --job.")
    return owner_of(selection)


def _print_changes(listing: StateListing, output: str) -> None:
    if output == "json":
        print_json(wire.to_json(listing))
        return
    by_name: dict[str, list[StateEntry]] = {}
    for entry in listing.state:
        by_name.setdefault(entry.name, []).append(entry)
    print_lines(printable(_change(*entries)) for entries in by_name.values())


def _change(new: StateEntry, old: StateEntry | None = None) -> str:
    before = _value(old) if old and old.status != RESET else "(not stored)"
    after = {RESET: "(removed)", "starting": f"{_value(new)} (the starting value)"}.get(new.status, _value(new))
    return f"{new.name} in {new.owner.environment}, {Selection(*new.owner).label}: {before} -> {after}"


def _value(entry: StateEntry) -> str:
    is_unknown = entry.value is None and (entry.note or entry.status == RESET)
    return "-" if is_unknown else display_value(entry.value)


def _row(entry: StateEntry) -> list[str]:
    changed = entry.time and local_time(entry.time)
    cells = (*entry.owner, entry.name, _value(entry), entry.status, changed, entry.actor, entry.run, entry.note)
    return [cell or "" for cell in cells]
