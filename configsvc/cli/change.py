"""`ctx change`."""

import click

from configsvc.cli.shared.change_requests import request_status, scope_note
from configsvc.cli.shared.invocation import author, stores, stores_with_progress
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_lines, print_problems, print_table, printable, say
from configsvc.model.change_requests import (
    MAX_LISTED_REQUESTS,
    MAX_REQUEST_ID,
    MIN_EFFECT_LENGTH,
    OPEN,
    STATES,
    ChangeRequest,
)
from configsvc.store import wire

_id_argument = click.argument("id", type=click.IntRange(1, MAX_REQUEST_ID))


@click.group()
def change() -> None:
    """Review changes to protected environments that are waiting for approval.

    \b
    Example:
      ctx change list
    """


@change.command("list")
@click.option("--state", type=click.Choice(STATES), help="Only requests in this state.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, MAX_LISTED_REQUESTS),
    default=50,
    metavar="N",
    help="How many requests to show. The default is 50.",
)
@store_options
@format_option("table", "json")
def list_changes(state: str | None, limit: int, output: str) -> None:
    """List change requests, newest first.

    \b
    Example:
      ctx change list --state open
    """
    found = stores().store.changes.list(state, limit)
    if output == "json":
        print_json(wire.to_json(wire.ChangeRequests(found)))
    elif found:
        print_table(("ID", "State", "Approvals", "Environments", "Author", "Time", "Description"), map(_row, found))
    else:
        say(f"There are no {state + ' ' if state else ''}change requests{scope_note()}.")


@change.command()
@_id_argument
@store_options
@format_option("text", "json")
def show(id: int, output: str) -> None:
    """Show a request: what it would change now, the affected jobs, and its problems, approvals and comments.

    \b
    Example:
      ctx change show 1
    """
    from configsvc.cli.shared.diff_output import print_diff
    from configsvc.review.diff.outline import with_environments_first

    with stores_with_progress() as found:
        request = found.store.changes.get(id)
    if output == "json":
        print_json(wire.to_json(wire.Review(*request)))
        return
    written = f", written by {', '.join(request.authors[1:])}" if request.authors[1:] else ""
    lines = [request_status(request), f"Pushed by {request.author} at {local_time(request.created)}{written}."]
    lines += _quoted(request.description)
    for name, time, lapsed, cause in request.approvals:
        remark = f" (lapsed: {cause})" if cause else " (lapsed)" * lapsed
        lines.append(f"Approved by {name} at {local_time(time)}{remark}.")
    for name, time, text in request.comments:
        lines += [f"Comment by {name} at {local_time(time)}:", *_quoted(text)]
    print_lines(map(printable, [*lines, ""]))
    if not request.diff.is_empty:
        print_diff(
            with_environments_first(request.environments, request.diff),
            "without the request",
            "with the request",
            unfold=True,
        )
    print_problems(request.problems)
    if request.effect:
        say(f"To approve exactly this: ctx change approve {id} --effect {request.effect[: 2 * MIN_EFFECT_LENGTH]}")
    elif request.state == OPEN:
        say(f"It cannot be approved. Its author can correct it and push again, or `ctx change reject {id}` closes it.")


@change.command()
@_id_argument
@click.option(
    "--effect", metavar="DIGEST", help="The digest from `ctx change show`. The default is the change as first pushed."
)
@store_options
@format_option("text", "json")
def approve(id: int, effect: str | None, output: str) -> None:
    """Approve someone else's request. It is published when it has enough approvals.

    \b
    Example:
      ctx change approve 1
    """
    with stores_with_progress() as found:
        request = found.store.changes.approve(id, effect, author())
    print_problems(request.problems)
    _report(request, output)


@change.command()
@_id_argument
@click.option("-m", "--message", default="", help="The reason.")
@store_options
@format_option("text", "json")
def reject(id: int, message: str, output: str) -> None:
    """Reject a request, or withdraw your own.

    \b
    Example:
      ctx change reject 1 -m "Not before the month's close"
    """
    _report(stores().store.changes.reject(id, message, author()), output)


@change.command()
@_id_argument
@click.option("-m", "--message", required=True, help="The comment.")
@store_options
@format_option("text", "json")
def comment(id: int, message: str, output: str) -> None:
    """Comment on a request.

    \b
    Example:
      ctx change comment 1 -m "Can the database take that many?"
    """
    _report(stores().store.changes.comment(id, message, author()), output)


def _report(request: ChangeRequest, output: str) -> None:
    if output == "json":
        print_json(wire.to_json(request))
    else:
        print_lines([printable(request_status(request))])


def _row(request: ChangeRequest) -> list[str]:
    approvals = f"{len(request.approved_by)} of {request.required}"
    who = [request.author, local_time(request.created)]
    return [str(request.id), request.state, approvals, ", ".join(request.environments), *who, request.subject]


def _quoted(text: str) -> list[str]:
    """Prefix each line, so that a user's text cannot be mistaken for an approval or a part of the diff."""
    return [f"  > {line}" for line in text.strip().splitlines()]
