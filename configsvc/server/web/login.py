"""The page on which a person confirms `ctx login`, and gets the code for it."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from configsvc.db.submissions import AlreadySubmitted
from configsvc.model.browser_login import DIGEST, code_for
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.auth.logins import add_code
from configsvc.server.http.browser_security import SIGN_IN
from configsvc.server.http.dependencies import WorkerFor
from configsvc.server.web.rendering import link, page
from configsvc.server.web.sessions import SessionFor

router = APIRouter(prefix="/ui/{project}/login")

_NOT_RECENT = Problem(
    "stale-form",
    "To confirm a login, you must have signed in with your organization in the last few minutes.",
    "Run `ctx login` again.",
    status=Status.DENIED,
)

Challenge = Annotated[str, Query(pattern=f"^{DIGEST}$")]
Port = Annotated[int | None, Query(ge=1024, le=65535)]
"""The port on which `ctx` waits for the code. The host is always loopback, so a link cannot send the code away."""


@router.get("")
def ask(request: Request, session: SessionFor, worker: WorkerFor, challenge: Challenge, port: Port = None) -> Response:
    server, here = worker.logins.public_url, link(request, "login", challenge=challenge, port=port)
    if not worker.logins.is_recent(session.find_sign_in()):
        return RedirectResponse(f"{SIGN_IN}/provider?{urlencode({'project': session.name, 'next': here})}", 303)
    return page(request, "login.html", server=server, action=here, code=None)


@router.post("")
def confirm(
    request: Request, session: SessionFor, worker: WorkerFor, challenge: Challenge, port: Port = None
) -> Response:
    """Issue the code. A browser shows only the last response to a form, so a repeated form shows the same code."""
    code = code_for(session.secret, worker.logins.public_url)
    person = session.find_sign_in()
    if person is None:
        raise Refusal(_NOT_RECENT)
    session.only_if(lambda: worker.logins.is_recent(session.find_sign_in()), _NOT_RECENT)
    with suppress(AlreadySubmitted):
        add_code(session.database, session.name, person, code, challenge)
    request.state.answers_repeat = True
    # This is not a redirect, since the content security policy keeps a form's redirects on this server.
    onward = port and f"http://127.0.0.1:{port}/?{urlencode({'state': challenge, 'code': code})}"
    response = page(request, "login.html", code=code, onward=onward)
    if onward:
        response.headers["refresh"] = f"0; url={onward}"
    return response
