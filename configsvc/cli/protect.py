"""`ctx protect`."""

import click

from configsvc.cli.shared.change_requests import scope_note
from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import completer_for, format_option, store_options
from configsvc.cli.shared.output import print_json, print_table, say
from configsvc.model.change_requests import (
    MAX_APPROVALS,
)
from configsvc.model.text import counted
from configsvc.store import wire


@click.command()
@click.argument("environment", required=False, shell_complete=completer_for("environments"))
@click.option(
    "--approvals",
    type=click.IntRange(0, MAX_APPROVALS),
    metavar="N",
    help="How many approvals to require. The default is 1, and 0 removes the protection.",
)
@store_options
@format_option("table", "json")
def protect(environment: str | None, approvals: int | None, output: str) -> None:
    """Require approval for changes that affect an environment. Without an environment, list the protected ones.

    \b
    Examples:
      ctx protect Production --approvals 2
      ctx protect
    """
    changes = stores().store.changes
    if environment is not None:
        if approvals is None:
            # Protecting again must not lower the number.
            current = {item.environment.casefold(): item.approvals for item in changes.protections()}
            approvals = current.get(environment.casefold(), 1)
        changes.protect(environment, approvals, author())
        needs = f"need {counted(approvals, 'approval')}" if approvals else "no longer need approval"
        say(f"Changes to {environment} {needs}.")
    elif approvals is not None:
        raise click.UsageError("Name the environment that --approvals is for.")
    if output == "json":
        print_json(wire.to_json(wire.Protections(changes.protections())))
    elif environment is None:
        rows = [(item.environment, str(item.approvals), str(item.since)) for item in changes.protections()]
        if rows:
            print_table(("Environment", "Approvals", "Since revision"), rows)
        else:
            say(f"No environment{scope_note()} is protected.")
