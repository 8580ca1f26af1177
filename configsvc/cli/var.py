"""`ctx var`."""

import os
import sys

import click

from configsvc.cli.shared.options import format_option, parse_pairs
from configsvc.cli.shared.output import print_bytes, print_json
from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import MASK
from configsvc.model.encoding import decode
from configsvc.runner.tree import variables
from configsvc.runner.tree.record import require_current

_scope_option = click.option(
    "--scope",
    type=click.Choice(variables.SCOPES),
    default="job",
    help="Which job the variable belongs to. The default is this job.",
)


@click.group()
def var() -> None:
    """Get and set the variables that a job shares with its parent and child jobs. Use it inside `ctx run`.

    \b
    Example:
      ctx run --env Production --job archive_files -- sh -c 'ctx var set mycount=3; ctx var get mycount'
    """


@var.command("get")
@click.argument("name")
@_scope_option
@format_option("text", "json")
@click.option("--reveal", is_flag=True, help="Print a secret in clear text.")
@click.option("--mask", is_flag=True, help="Replace a secret with asterisks.")
def get_variable(name: str, scope: str, output: str, reveal: bool, mask: bool) -> None:
    """Print a variable. If it is not set, print the value with that name in the run's context.

    \b
    Example:
      ctx run --env Production --job archive_files -- ctx var get keep_days
    """
    if reveal and mask:
        raise click.UsageError("Give --reveal or --mask, not both.")
    found = variables.get(require_current(os.environ), name, scope)
    if found.secret and not (reveal or mask):
        raise click.UsageError(f"{name} is a secret. Add --reveal to print it or --mask to hide it.")
    data = MASK if found.secret and mask else found.value.reveal()
    if output == "json":
        print_json(data)
    elif data is not None:
        print_bytes(f"{as_text(data)}\n".encode())


@var.command("set")
@click.argument("texts", nargs=-1, required=True, metavar="NAME=VALUE...")
@_scope_option
@click.option("--stdin", is_flag=True, help="Read a secret for NAME from standard input, without the final newline.")
@click.pass_context
def set_variable(context: click.Context, texts: tuple[str, ...], scope: str, stdin: bool) -> None:
    """Set variables for this job, its parent, its grandparent or the whole job tree.

    \b
    Example:
      ctx run --env Production --job archive_files -- ctx var set mycount=3 --scope root
    """
    if stdin and (len(texts) > 1 or "=" in texts[0]):
        raise click.UsageError("With --stdin, give one NAME and no value.")
    node = require_current(os.environ)
    given = [(texts[0], _read_secret())] if stdin else parse_pairs(context, context.command.params[0], texts)
    variables.put(node, given, scope, secret=stdin)


def _read_secret() -> str:
    content = sys.stdin.buffer.read(4 * limits.VALUE_BYTES + 16)  # Enough to exceed the limit in any encoding.
    text = decode(content)
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")
