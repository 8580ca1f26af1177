"""`ctx allow`."""

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_problems, print_table
from configsvc.store import wire
from configsvc.store.local.allowances import refuse_private_keys


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@store_options
@name_option("--env", "environment", "The environment. CTX_ENV is ignored.")
@click.option("--remove", is_flag=True, help="Remove these patterns.")
@format_option("table", "json")
def allow(patterns: tuple[str, ...], environment: str | None, remove: bool, output: str) -> None:
    """Allow the server to read secrets and other references for an environment, and list what is allowed.

    \b
    Example:
      ctx allow --env Staging 'vault:secret/staging/*' env:DWH_PASSWORD 'file:/run/secrets/*'
    """
    refuse_private_keys(patterns)
    if (patterns and not environment) or (remove and not patterns):
        raise click.UsageError("Give --env and one or more patterns, or neither to list them.")
    store = stores().open(create=bool(patterns))
    admin = store.admin
    if patterns and environment:
        (admin.disallow if remove else admin.allow)(environment, patterns, author())
        if not remove and store.head():
            from configsvc.commands.allow import unmatched_patterns

            print_problems(unmatched_patterns(stores().snapshot("head"), environment, patterns, admin.allowances()))
    found = [a for a in admin.allowances() if not environment or a.environment.casefold() == environment.casefold()]
    if output == "json":
        print_json(wire.to_json(wire.Allowances(found)))
    else:
        print_table(("Environment", "The server may read"), found)
