"""`ctx runs keep`."""

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, print_lines
from configsvc.model.runs import MAX_KEEP_DAYS
from configsvc.model.text import counted


@click.command()
@click.argument("days", required=False, type=click.IntRange(1, MAX_KEEP_DAYS))
@store_options
@format_option("text", "json")
def keep(days: int | None, output: str) -> None:
    """Show for how many days runs are kept, or set it as an admin. Older runs are then deleted.

    \b
    Examples:
      ctx runs keep
      ctx runs keep 365
    """
    if days is None:
        days = stores().store.runs.days_kept()
    else:
        stores().open(create=True).runs.keep(days, author())
    if output == "json":
        print_json({"days": days})
    else:
        print_lines([f"Runs are kept for {counted(days, 'day')}, and each job's last success for good."])
