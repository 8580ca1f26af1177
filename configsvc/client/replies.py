"""What a server's answer means. Only its problems are ever quoted: any other body may be a proxy's echo of a token."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

from configsvc.model.problems import Problem, Refusal, Status

TOO_MANY_LOGINS = "too-many-logins"
"""It comes as a 429, but only ever to a token that is refused."""
TRY_HTTPS = "If that port speaks TLS, write https:// in CTX_URL."

_RETRIED = (429, 502, 503, 504)
_STATUSES = {400: Status.USAGE, 401: Status.DENIED, 403: Status.DENIED} | dict.fromkeys(_RETRIED, Status.UNREACHABLE)
_FIELDS = set(Problem._fields) - {"status"}
_CHECK_URL = "Check CTX_URL, and any proxy in between."


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    content: bytes


def read_problem(record: Mapping[str, Any], status: Status = Status.INVALID) -> Problem:
    return Problem(**{field: value for field, value in record.items() if field in _FIELDS}, status=status)


def refusal_in(reply: Reply, url: str) -> Refusal | None:
    if 200 <= reply.status < 300 and reply.headers.get("content-type", "").startswith("text/html"):
        return Refusal(Problem("bad-reply", f"{url} answered with a web page.", _CHECK_URL))
    if 200 <= reply.status < 300 or reply.status == 304:
        return None
    if reply.status < 400:
        message = f"{url} answered with a redirect (HTTP {reply.status}), and the token does not follow one."
        return Refusal(Problem("redirect", message, "Set CTX_URL to the server's final address."))
    status = _STATUSES.get(reply.status, Status.INVALID)
    try:
        problems = [read_problem(record, status) for record in json.loads(reply.content)["problems"]]
        if problems and all(isinstance(problem.message, str) for problem in problems):
            return Refusal(*(p._replace(status=Status.DENIED) if p.code == TOO_MANY_LOGINS else p for p in problems))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    message = f"{url} answered HTTP {reply.status}, and not as this service does."
    hint = f"{_CHECK_URL} {TRY_HTTPS}" if reply.status == 400 and url.lower().startswith("http:") else _CHECK_URL
    return Refusal(Problem("bad-reply", message, hint, status=status))


def unreadable() -> Refusal:
    """For an answer that claims success and is not what was asked for."""
    hint = f"{_CHECK_URL} The server and this program may be of different versions."
    return Refusal(Problem("bad-reply", "The server's answer cannot be read.", hint))


@contextmanager
def reading(reply: Reply) -> Iterator[Any]:
    """Gives its JSON, with decimals' digits. A failure to make sense of that is a Refusal."""
    try:
        yield json.loads(reply.content, parse_float=Decimal)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise unreadable() from None
