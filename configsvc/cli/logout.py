"""`ctx logout`."""

import click

from configsvc.cli.shared.invocation import stores_at
from configsvc.cli.shared.options import not_empty, store_options
from configsvc.cli.shared.output import say
from configsvc.commands.login.flow import log_out


@click.command()
@click.argument("url", required=False, callback=not_empty)
@store_options
def logout(url: str | None) -> None:
    """End the login that `ctx login` made, on this machine and on the server.

    URL is the server's address, by default CTX_URL. Tokens, your approvals and your browser's sign-in are not affected.

    \b
    Example:
      ctx logout https://ctx.example.com
    """
    stores = stores_at(url)
    outcome = "Logged out of" if log_out(stores) else "You were not logged in to"
    say(f"{outcome} {stores.location}, project {stores.project}.")
