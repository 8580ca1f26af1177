"""`ctx webhook`."""

import sys

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_lines, print_table, say
from configsvc.model.encoding import decode
from configsvc.model.webhooks import EVENTS, Webhook
from configsvc.store import wire

_MAX_INPUT_BYTES = 8192


@click.group()
def webhook() -> None:
    """Manage webhooks, which notify chat or CI of change requests, revisions and failed runs. They send no values.

    \b
    Example:
      ctx webhook list
    """


@webhook.command()
@click.argument("given", nargs=-1, metavar="NAME URL|env:VARIABLE|-")
@store_options
@click.option("--event", "events", type=click.Choice(EVENTS), multiple=True, help="Only this event. Can be repeated.")
@format_option("text", "json")
def add(given: tuple[str, ...], events: tuple[str, ...], output: str) -> None:
    """Add a webhook and print its signing secret once.

    A chat service's URL is a secret. Name an OS variable on the server that holds it, or use - to read it from standard
    input.

    \b
    Example:
      ctx webhook add chat env:CHAT_URL --event request --event push
    """
    if given[1:] == ("-",):
        given = (given[0], *decode(sys.stdin.buffer.read(_MAX_INPUT_BYTES)).split())
    if len(given) != 2:  # click's own message would quote the extra arguments, which may be secret.
        raise click.UsageError("Give a name and one address.")
    added, secret = stores().open(create=True).webhooks.add(given[0], given[1], events, author())
    if output == "json":
        print_json(wire.to_json(wire.AddedWebhook(added, secret)))
    else:
        print_lines([secret])
    say(f"`ctx serve` will notify {added.shown} of: {', '.join(added.events)}. The secret cannot be shown again.")


@webhook.command("list")
@store_options
@format_option("table", "json")
def list_webhooks(output: str) -> None:
    """List the webhooks and the result of their last delivery. The paths of their URLs are hidden.

    \b
    Example:
      ctx webhook list
    """
    found = stores().store.webhooks.all()
    if output == "json":
        print_json(wire.to_json(wire.Webhooks(found)))
    else:
        print_table(("Name", "Address", "Events", "Waiting", "Last attempt"), map(_row, found))


@webhook.command()
@click.argument("name")
@store_options
def remove(name: str) -> None:
    """Remove a webhook and its undelivered events.

    \b
    Example:
      ctx webhook add trial env:TRIAL_URL
      ctx webhook remove trial
    """
    stores().store.webhooks.remove(name, author())
    say(f"Removed {name}.")


def _row(item: Webhook) -> list[str]:
    last = f"{local_time(item.last_time)}, {item.last_outcome}" if item.last_time else "none"
    return [item.name, item.shown, ", ".join(item.events), str(item.waiting), last]
