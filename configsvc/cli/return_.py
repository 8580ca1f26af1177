"""`ctx return`."""

import os

import click

from configsvc.cli.shared.options import parse_pairs
from configsvc.runner.tree import returns
from configsvc.runner.tree.record import require_current


@click.command("return")
@click.argument("results", nargs=-1, required=True, metavar="NAME=VALUE...", callback=parse_pairs)
def return_row(results: list[tuple[str, str]]) -> None:
    """Report one row of results, or new values for the job's state variables. Use it inside `ctx run`.

    Results are checked against the job's `returns`. State is saved if the job exits with 0.

    \b
    Example:
      ctx run --env Production --job load_employees --returns rows.jsonl -- ctx return nb_line=3
    """
    returns.add(require_current(os.environ), results)
