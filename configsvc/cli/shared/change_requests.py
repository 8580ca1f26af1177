"""Describe change requests, for `change`, `protect`, `push` and `rollback`."""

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

_EXIT_WAITING = 5


def exit_waiting(request: ChangeRequest, fields: dict[str, Data] | None) -> NoReturn:
    """Report that a change is waiting for approval, and exit. If `fields` is given, print JSON with them."""
    link = stores().link(f"changes/{request.id}")
    if fields is not None:
        print_json(fields | {"id": request.id, "url": link, "request": wire.to_json(request)})
    else:
        print_lines(map(printable, filter(None, [request_status(request), link])))
    say(f"Nothing is published yet. Someone else reviews it with `ctx change show {request.id}`.")
    raise click.exceptions.Exit(_EXIT_WAITING)


def scope_note() -> str:
    """Return a qualifier for an empty list, since a server omits what is outside the token's scope."""
    return " that this token may see" if stores().connection else ""


def request_status(request: ChangeRequest) -> str:
    """Describe the state of a request in one sentence."""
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
