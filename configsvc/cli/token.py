"""`ctx token`."""

import sys
from datetime import UTC, datetime, timedelta

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import Duration, format_option, name_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_lines, print_problems, print_table, say
from configsvc.commands.shared.times import read_duration
from configsvc.model.access import ROLES, Grant
from configsvc.model.encoding import decode
from configsvc.model.problems import Problem
from configsvc.store import wire

_MAX_INPUT_BYTES = 4096


@click.group()
def token() -> None:
    """Create, list, rotate and revoke access tokens for the server.

    \b
    Example:
      ctx token list
    """


@token.command()
@click.argument("name")
@store_options
@click.option(
    "--role", "roles", type=click.Choice(ROLES), multiple=True, required=True, help="A role to grant. Can be repeated."
)
@name_option("--env", "environments", "Only this environment. Can be repeated.", multiple=True)
@name_option("--job", "jobs", "Only this job. Can be repeated.", multiple=True)
@name_option("--customer", "customers", "Only this customer. Can be repeated.", multiple=True)
@click.option(
    "--expires", "life", type=Duration(), default="90d", help="The lifetime, such as 12h or never. The default is 90d."
)
@format_option("text", "json")
def create(name: str, life: timedelta | None, output: str, **grant: tuple[str, ...]) -> None:
    """Create a token and print it once. The store saves only its hash.

    \b
    Example:
      ctx token create nightly --role runner --env Production --job load_employees --expires 30d
    """
    created, text = stores().open(create=True).admin.create_token(name, Grant(**grant), life, author())
    if output == "json":
        print_json(wire.to_json(wire.CreatedToken(created, text)))
    else:
        print_lines([text])
    expiry = f"expires {local_time(created.expires)}" if created.expires else "never expires"
    say(f"The token {name} {expiry}. It cannot be shown again.")


@token.command("list")
@store_options
@format_option("table", "json")
def list_tokens(output: str) -> None:
    """List the tokens, with their last use on a server. Their secret text is not shown.

    \b
    Example:
      ctx token list
    """
    tokens, now = stores().store.admin.tokens(), datetime.now(UTC)
    if output == "json":
        print_json({"tokens": [wire.to_json(item) | {"state": item.state(now)} for item in tokens]})
        return
    print_table(
        ("Name", "State", "Roles", "Environments", "Jobs", "Customers", "Expires", "Last used"),
        [
            (
                t.name,
                t.shown_state(now),
                *(", ".join(n) or "all" for n in t.grant),
                local_time(t.expires) if t.expires else "never",
                local_time(t.last_used) if t.last_used else "",
            )
            for t in tokens
        ],
    )


def _read_overlap(_context: click.Context, _option: click.Parameter, text: str) -> timedelta:
    overlap = timedelta(0) if text == "0" else read_duration(text)
    if overlap is None:
        raise click.BadParameter("write it like 0, 15m, 24h or 7d.")
    return overlap


@token.command()
@click.argument("given", nargs=-1, metavar="NAME")
@store_options
@click.option(
    "--overlap",
    default="1d",
    metavar="DURATION",
    callback=_read_overlap,
    help="How long the old token still works, such as 7d or 0. The default is 1d.",
)
@format_option("text", "json")
def rotate(given: tuple[str, ...], overlap: timedelta, output: str) -> None:
    """Replace a token by one with the same name, rights and lifetime, and print it once.

    \b
    Example:
      ctx token create weekly --role viewer
      ctx token rotate weekly --overlap 7d
    """
    if len(given) != 1:  # click's own message would quote the extra arguments, which may be secret.
        raise click.UsageError("Give one token's name.")
    rotated = stores().store.admin.rotate_token(given[0], overlap, author())
    if output == "json":
        print_json(wire.to_json(rotated))
    else:
        print_lines([rotated.text])
    expiry = f"expires {local_time(rotated.token.expires)}" if rotated.token.expires else "never expires"
    say(f"The new token {expiry}, and cannot be shown again. The old one's end is {local_time(rotated.old_expires)}.")


@token.command()
@click.argument("given", nargs=-1, metavar="NAME|TOKEN|-")
@store_options
def revoke(given: tuple[str, ...]) -> None:
    """Revoke a token on all replicas immediately.

    Give the token's name or its text. Use - to read it from standard input, which keeps it out of the shell history. A
    person's name, such as oidc:ana@example.com, ends that person's sign-ins. In both cases, their approvals of open
    change requests stop counting.

    \b
    Example:
      ctx token create trial --role viewer
      ctx token revoke trial
    """
    if given == ("-",):
        given = tuple(decode(sys.stdin.buffer.read(_MAX_INPUT_BYTES)).split())
    if len(given) != 1 or not given[0]:  # click's own message would quote the extra arguments, which may be secret.
        raise click.UsageError("Give one token, by its name or its text.")
    name, old_state, was_last_admin = stores().store.admin.revoke_token(given[0], author())
    say(f"Revoked {name}." if old_state == "active" else f"The token {name} is {old_state} already.")
    if was_last_admin:
        hint = "To create another, use the database: run `ctx token create NAME --role admin` without CTX_URL."
        print_problems([Problem("last-admin", "That was the last admin's token.", hint, warning=True)])
