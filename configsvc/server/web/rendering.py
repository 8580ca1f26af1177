"""Turn a template into a page. All text is escaped, and a page may load nothing but the stylesheet."""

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

from configsvc.commands.edit.values import NULL, PLAIN
from configsvc.documents.value_reader import VALUE_KINDS
from configsvc.model.definitions import Definition, Literal, describe, is_withheld
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.text import counted
from configsvc.review.diff.display import spelled, visible
from configsvc.server.http import replies
from configsvc.server.web.paging import Paged, paged
from configsvc.store.local import permissions

# Problems are worded for the command line. On a page, they advise what can be done in a browser.

_HINTS = {
    "conflict": "It cannot be approved. Reject or withdraw it, and make the change again if it is still wanted.",
    "effect-changed": "This is what it would do now.",
    "nothing-published": "Publish the files with `ctx push`.",
    "per-customer": "Open the value for one customer.",
    "shared-change": "Roll back every environment, or set the old values on their pages. Compare shows them.",
    "unknown-change": "Changes lists those that reach a protected environment within your scope.",
    "unmarked-secret": (
        "A schema cannot be changed here. In the files, add `secret: true` and a reference, "
        "or `secret: false` if it is no secret, and push."
    ),
}


def for_a_page(problem: Problem) -> Problem:
    message = problem.message.replace("token needs --env.", "token needs an environment.")
    return problem._replace(message=message, hint=_HINTS.get(problem.code, problem.hint))


def _value_form_styles() -> bytes:
    """Return the CSS that hides the help and the fields of the kinds that are not selected. Pages have no scripts."""
    shown_for = {kind: [kind] for kind in (PLAIN, *VALUE_KINDS, NULL)}
    for kind, options in VALUE_KINDS.items():
        for option in options:
            shown_for.setdefault(option, []).append(kind)
    checked = {name: ", ".join(f"[value={kind}]:checked" for kind in kinds) for name, kinds in shown_for.items()}
    return "".join(
        f".edit:not(:has({selected})) .for-{name} {{ display: none; }}\n" for name, selected in checked.items()
    ).encode()


STYLESHEET = files(__package__).joinpath("static/style.css").read_bytes() + _value_form_styles()


def page(request: Request, template: str, status: int = 200, **context: object) -> Response:
    """A template also has `project`, `signed` (None before a sign-in), `may`, `link`, `here` and `paged`."""
    signed = getattr(request.state, "signed", None)
    query = {name: value for name, value in request.query_params.items() if name != "repeated"}

    def some(items: list[object], size: int = 50) -> Paged[object]:
        return paged(request, items, size)

    common = {
        "request": request,
        "project": request.path_params.get("project"),
        "signed": signed,
        "may": lambda action: signed is not None and permissions.may(signed.caller, action),
        "link": partial(link, request),
        "here": lambda **changed: _address(quote(request.scope["path"]), query | changed),
        "paged": some,
    }
    text = _TEMPLATES.get_template(template).render(common | context)
    return HTMLResponse(text.encode(errors="replace"), status)


def link(request: Request, /, *segments: object, **query: object) -> str:
    """The address of a page of this project. Parameters that are None or empty are left out."""
    path = "/".join(quote(str(segment), safe="") for segment in segments)
    return _address(f"/ui/{quote(request.path_params['project'], safe='')}/{path}", query)


def redirect(request: Request, /, *segments: object, **query: object) -> Response:
    return RedirectResponse(link(request, *segments, **query), HTTPStatus.SEE_OTHER)


def error_page(request: Request, refusal: Refusal) -> Response:
    status = replies.status_of(refusal)
    problems = replies.public_problems(refusal)
    return page(request, "error.html", status, code=status, problems=errors(problems))


def fingerprint(*facts: object) -> str:
    """Returns a digest of what a page shows, which its form sends back in the hidden field `shown`."""
    return sha256(ascii(facts).encode()).hexdigest()[:32]


def _address(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _defined(definition: Definition) -> str:
    source = definition.source
    return (
        spelled(without_passwords(source.data))
        if isinstance(source, Literal) and not is_withheld(definition)
        else visible(describe(definition))
    )


def _moment(time: datetime) -> str:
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
    "defined": _defined,
    "spelled": spelled,
    "visible": visible,
    "counted": counted,
    "moment": _moment,
    "for_a_page": for_a_page,
}
_TEMPLATES.globals |= {
    "fingerprint": fingerprint,
    "style_version": sha256(STYLESHEET).hexdigest()[:12],
    **{name: getattr(permissions, name) for name in ("VIEW", "EDIT", "ADMINISTER")},
}
