"""`ctx protect` and `ctx change`, and what a push or a rollback says when it has to wait."""

from typing import NoReturn

import click

from configsvc.cli.invocation import author, stores, working
from configsvc.cli.options import completing, format_option, store_options
from configsvc.cli.output import local_time, print_json, print_lines, print_problems, print_table, printable, say
from configsvc.model.change_requests import (
    LAST_REQUEST,
    MOST_APPROVALS,
    MOST_LISTED,
    OPEN,
    REPLACED,
    SHORTEST_EFFECT,
    STATES,
    ChangeRequest,
)
from configsvc.model.data import Data
from configsvc.model.text import counted
from configsvc.store import wire

_WAITING = 5

_id_argument = click.argument("id", type=click.IntRange(1, LAST_REQUEST))


def exit_waiting(request: ChangeRequest, facts: dict[str, Data] | None) -> NoReturn:
    """With `facts`, as JSON."""
    link = stores().link(f"changes/{request.id}")
    if facts is not None:
        print_json(facts | {"id": request.id, "url": link, "request": wire.to_json(request)})
    else:
        print_lines(map(printable, filter(None, [_standing(request), link])))
    say(f"Nothing is published yet. Someone else reviews it with `ctx change show {request.id}`.")
    raise click.exceptions.Exit(_WAITING)


@click.command()
@click.argument("environment", required=False, shell_complete=completing("environments"))
@click.option(
    "--approvals", type=click.IntRange(0, MOST_APPROVALS), metavar="N", help="1 by default. 0 lifts the protection."
)
@store_options
@format_option("table", "json")
def protect(environment: str | None, approvals: int | None, output: str) -> None:
    """Make changes that reach an environment wait for approval. Without one, list those that are protected.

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
            say(f"No environment{_within_scope()} is protected.")


@click.group()
def change() -> None:
    """Review the changes that wait to reach a protected environment.

    \b
    Example:
      ctx change list
    """


@change.command("list")
@click.option("--state", type=click.Choice(STATES), help="Only these.")
@click.option("-n", "--limit", type=click.IntRange(1, MOST_LISTED), default=50, metavar="N", help="50 by default.")
@store_options
@format_option("table", "json")
def list_changes(state: str | None, limit: int, output: str) -> None:
    """List change requests, the newest first.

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
        say(f"There are no {state + ' ' if state else ''}change requests{_within_scope()}.")


@change.command()
@_id_argument
@store_options
@format_option("text", "json")
def show(id: int, output: str) -> None:
    """Show a request: what it would change now, which jobs that affects, its problems, approvals and comments.

    \b
    Example:
      ctx change show 1
    """
    from configsvc.cli.diff import print_diff
    from configsvc.review.diff.outline import led_by

    with working() as found:
        request = found.store.changes.get(id)
    if output == "json":
        print_json(wire.to_json(wire.Review(*request)))
        return
    written = f", written by {', '.join(request.authors[1:])}" if request.authors[1:] else ""
    lines = [_standing(request), f"Pushed by {request.author} at {local_time(request.created)}{written}."]
    lines += _quoted(request.description)
    for name, time, lapsed, cause in request.approvals:
        remark = f" (lapsed: {cause})" if cause else " (lapsed)" * lapsed
        lines.append(f"Approved by {name} at {local_time(time)}{remark}.")
    for name, time, text in request.comments:
        lines += [f"Comment by {name} at {local_time(time)}:", *_quoted(text)]
    print_lines(map(printable, [*lines, ""]))
    if not request.diff.is_empty:
        print_diff(led_by(request.environments, request.diff), "before", "after", unfold=True)
    print_problems(request.problems)
    if request.effect:
        say(f"To approve exactly this: ctx change approve {id} --effect {request.effect[: 2 * SHORTEST_EFFECT]}")
    elif request.state == OPEN:
        say(f"It cannot be approved. Its author can correct it and push again, or `ctx change reject {id}` closes it.")


@change.command()
@_id_argument
@click.option("--effect", metavar="DIGEST", help="The one that `show` gave. By default, the one first pushed.")
@store_options
@format_option("text", "json")
def approve(id: int, effect: str | None, output: str) -> None:
    """Approve someone else's request. The last approval that it needs publishes it.

    \b
    Example:
      ctx change approve 1
    """
    with working() as found:
        request = found.store.changes.approve(id, effect, author())
    print_problems(request.problems)
    _report(request, output)


@change.command()
@_id_argument
@click.option("-m", "--message", default="", help="Why.")
@store_options
@format_option("text", "json")
def reject(id: int, message: str, output: str) -> None:
    """Close a request without publishing it, or withdraw your own.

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


def _within_scope() -> str:
    """A server leaves out what the token's scope does not cover."""
    return " that this token may see" if stores().connection else ""


def _report(request: ChangeRequest, output: str) -> None:
    if output == "json":
        print_json(wire.to_json(request))
    else:
        print_lines([printable(_standing(request))])


def _standing(request: ChangeRequest) -> str:
    subject = f"Change request {request.id}"
    if request.state == OPEN:
        where = f" for {', '.join(request.environments)}" if request.environments else ""
        return (
            f"{subject}{where} is waiting, with {len(request.approved_by)} of {counted(request.required, 'approval')}."
        )
    if request.revision:
        return f"{subject} is approved, and published as revision {request.revision}."
    if request.state == REPLACED:
        return f"{subject} was {(request.reason or '').lower()}"
    reason = f' Reason: "{request.reason}"' if request.reason else ""
    return f"{subject} was {request.state} by {request.closed_by}.{reason}"


def _row(request: ChangeRequest) -> list[str]:
    approvals = f"{len(request.approved_by)} of {request.required}"
    who = [request.author, local_time(request.created)]
    return [str(request.id), request.state, approvals, ", ".join(request.environments), *who, request.subject]


def _quoted(text: str) -> list[str]:
    """Marked, so that no line of it can pass for an approval or a part of the diff."""
    return [f"  > {line}" for line in text.strip().splitlines()]
