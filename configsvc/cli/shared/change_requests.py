"""`ctx change-requests`."""

from typing import NoReturn

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.output import print_json, print_lines, printable, say
from configsvc.model.change_requests import (
    OPEN,
    REPLACED,
    ChangeRequest,
)
from configsvc.model.data import Data
from configsvc.model.text import counted
from configsvc.store import wire

_WAITING = 5


def exit_waiting(request: ChangeRequest, facts: dict[str, Data] | None) -> NoReturn:
    """With `facts`, as JSON."""
    link = stores().link(f"changes/{request.id}")
    if facts is not None:
        print_json(facts | {"id": request.id, "url": link, "request": wire.to_json(request)})
    else:
        print_lines(map(printable, filter(None, [request_status(request), link])))
    say(f"Nothing is published yet. Someone else reviews it with `ctx change show {request.id}`.")
    raise click.exceptions.Exit(_WAITING)


def scope_note() -> str:
    """A server leaves out what the token's scope does not cover."""
    return " that this token may see" if stores().connection else ""


def request_status(request: ChangeRequest) -> str:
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
