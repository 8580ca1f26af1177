"""`ctx declare`."""

from typing import Any

import click

from configsvc.cli.shared.editing import run_edit
from configsvc.cli.shared.invocation import workspace
from configsvc.cli.shared.options import directory_option, name_option
from configsvc.commands.declare import declare as declare_variable
from configsvc.documents.schema_reader import ITEM_TYPES, OPTIONS
from configsvc.model.types import TYPES


@click.command()
@click.argument("name", metavar="GROUP.NAME")
@directory_option
@name_option("--job", "job", "Declare NAME as this job's own variable.")
@click.option("--type", type=click.Choice(list(TYPES)), metavar="TYPE", help=f"One of {', '.join(TYPES)}.")
@click.option("--items", type=click.Choice(ITEM_TYPES), metavar="TYPE", help="The type of a list's items.")
@click.option("--default", metavar="VALUE", help="The default, written as for ctx set.")
@click.option("--description", help="What it is for.")
@click.option("--secret/--no-secret", default=None, help="Whether it must come from a reference, and is masked.")
@click.option("--required/--optional", default=None, help="Whether it must have a value. By default, it must.")
@click.option("--parameter", is_flag=True, default=None, help="It can be supplied at run time.")
@click.option("--state", is_flag=True, default=None, help="With --job: it keeps the value that the last run returned.")
@click.option("--record/--no-record", default=None, help="Whether runs record its value. By default, they do.")
@click.option("--per-environment", is_flag=True, default=None, help="It is not inherited from a parent environment.")
@click.option("--per-customer", is_flag=True, default=None, help="Each customer must set it.")
@click.option("--choice", "choices", multiple=True, metavar="VALUE", help="An allowed value. Can be repeated.")
@click.option("--min", metavar="VALUE", help="The smallest value allowed.")
@click.option("--max", metavar="VALUE", help="The largest value allowed.")
@click.option("--pattern", metavar="RE2", help="A pattern that the whole value must match.")
@click.option("--export-as", metavar="NAME", help="The name that jobs get.")
@click.option("--new", is_flag=True, help="Add the group even if its name looks like a typo.")
def declare(name: str, job: str | None, new: bool, **given: Any) -> None:
    """Add a variable to a group, which may be new, and list the values that it still needs.

    \b
    Examples:
      ctx declare hr_db.fetch_size --type int --default 500 --min 1
      ctx declare dry_run --job load_employees --type bool --default false
    """
    options = {option: given[option] for option in OPTIONS if given.get(option) not in (None, ())}
    run_edit(lambda: declare_variable(workspace(), name, options, job, new))
