"""`ctx whoami`."""

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_lines, printable
from configsvc.commands.login import whoami as command
from configsvc.store import wire


@click.command()
@store_options
@format_option("text", "json")
def whoami(output: str) -> None:
    """Show the name and rights that the server gives your login, token or workload.

    Without a server, show the author's name that your changes get.

    \b
    Example:
      ctx whoami
    """
    identity, place = command.whoami(stores()), {"store": stores().location, "project": stores().project}
    if output == "json":
        print_json({**wire.to_json(identity), **place})
        return
    facts = {"name": identity.name, "kind": identity.kind, **place}
    facts |= {field: ", ".join(names) or "all" for field, names in identity.grant._asdict().items()}
    facts["expires"] = local_time(identity.expires) if identity.expires else "never"
    print_lines(f"{label:<14}{printable(text)}" for label, text in facts.items())
