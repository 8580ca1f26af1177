"""`ctx get`."""

from functools import partial

import click

from configsvc.cli.export import secret_handling
from configsvc.cli.shared.options import completer_for, format_option, mask_option, now_option, reveal_option
from configsvc.cli.shared.output import print_bytes, print_json, print_problems
from configsvc.cli.shared.selection import Request, request_options
from configsvc.commands.export import Secrets
from configsvc.commands.get import get as get_value
from configsvc.model.data import as_text


@click.command()
@click.argument("name", metavar="[GROUP.]NAME", shell_complete=completer_for("variables"))
@partial(request_options, masks=lambda options: options["mask"])
@now_option
@format_option("text", "json")
@reveal_option
@mask_option
def get(request: Request, name: str, output: str, reveal: bool, mask: bool) -> None:
    """Print one value, reading only the references that it needs.

    In text format, a null value prints nothing, not even a newline.

    \b
    Example:
      ctx get hr_db.jdbc_url --env Production
    """
    context = get_value(*request, name, secret_handling(reveal, mask, Secrets.REFUSE))
    print_problems(context.warnings)
    (value,) = context.values.values()
    if output == "json":
        print_json(value.reveal())
    elif value.reveal() is not None:
        print_bytes(f"{as_text(value.reveal())}\n".encode())
