"""Render templates as pages, and build links between them. All text is escaped."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from configsvc.commands.shared.value_form import NULL, PLAIN
from configsvc.documents.value_reader import value_kinds
from configsvc.model.definitions import Definition, Literal, describe, is_withheld
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.text import counted
from configsvc.review.diff.display import format_value, visible
from configsvc.server.http import replies
from configsvc.server.web.paging import Paged, paged
from configsvc.store.local import permissions

# Problems are worded for the command line. These hints say instead what can be done in a browser.
_HINTS = {
    "conflict": "It cannot be approved. Reject or withdraw it, and make the change again if it is still wanted.",
    "effect-changed": "This is what it would do now.",
    "nothing-published": "Publish the files with `ctx push`.",
    "per-customer": "Open the value for one customer.",
    "shared-change": "Roll back every environment, or set the old values on their pages. Compare shows them.",
    "unknown-change": "The Changes page lists the requests that affect a protected environment within your scope.",
    "unmarked-secret": (
        "A schema cannot be changed here. In the files, add `secret: true` and a reference, "
        "or `secret: false` if it is not a secret, and push."
    ),
}


def _reword_for_browser(problem: Problem) -> Problem:
    message = problem.message.replace("token needs --env.", "token needs an environment.")
    return problem._replace(message=message, hint=_HINTS.get(problem.code, problem.hint))


def _value_form_styles() -> bytes:
    """Return the CSS that hides the help and the fields of the kinds that are not selected. Pages have no scripts."""
    shown_for = {kind: [kind] for kind in (PLAIN, *value_kinds(), NULL)}
    for kind, options in value_kinds().items():
        for option in options:
            shown_for.setdefault(option, []).append(kind)
    checked = {name: ", ".join(f"[value={kind}]:checked" for kind in kinds) for name, kinds in shown_for.items()}
    return "".join(
        f".edit:not(:has({selected})) .for-{name} {{ display: none; }}\n" for name, selected in checked.items()
    ).encode()


STYLESHEET = files(__package__).joinpath("static/style.css").read_bytes() + _value_form_styles()


def page(request: Request, template: str, status: int = 200, **context: object) -> Response:
    """Render a template. It also gets `project`, `session` (None before sign-in), `may`, `link`, `here` and `paged`."""
    session = getattr(request.state, "session", None)
    query = {name: value for name, value in request.query_params.items() if name != "repeated"}

    def paginate(items: list[object], size: int = 50) -> Paged[object]:
        return paged(request, items, size)

    common = {
        "request": request,
        "project": request.path_params.get("project"),
        "session": session,
        "may": lambda action: session is not None and permissions.may(session.caller, action),
        "link": partial(link, request),
        "here": lambda **changed: _url(quote(request.scope["path"]), query | changed),
        "paged": paginate,
    }
    text = _TEMPLATES.get_template(template).render(common | context)
    return HTMLResponse(text.encode(errors="replace"), status)


def link(request: Request, /, *segments: object, **query: object) -> str:
    """Return the URL of a page of this project. Parameters that are None or empty are left out."""
    path = "/".join(quote(str(segment), safe="") for segment in segments)
    return _url(f"/ui/{quote(request.path_params['project'], safe='')}/{path}", query)


def redirect(request: Request, /, *segments: object, **query: object) -> Response:
    return RedirectResponse(link(request, *segments, **query), HTTPStatus.SEE_OTHER)


def error_page(request: Request, refusal: Refusal) -> Response:
    status = replies.status_of(refusal)
    problems = replies.public_problems(refusal)
    return page(request, "error.html", status, code=status, problems=errors(problems))


def fingerprint(*facts: object) -> str:
    """Return a digest of what a page shows, which its form sends back in the hidden field `shown`."""
    return sha256(ascii(facts).encode()).hexdigest()[:32]


def _url(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _format_definition(definition: Definition) -> str:
    source = definition.source
    return (
        format_value(without_passwords(source.data))
        if isinstance(source, Literal) and not is_withheld(definition)
        else visible(describe(definition))
    )


def _format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "defined": _format_definition,
    "format_value": format_value,
    "visible": visible,
    "counted": counted,
    "moment": _format_time,
    "for_a_page": _reword_for_browser,
}
_TEMPLATES.globals |= {
    "fingerprint": fingerprint,
    "style_version": sha256(STYLESHEET).hexdigest()[:12],
    **{name: getattr(permissions, name) for name in ("VIEW", "EDIT", "ADMINISTER")},
}
