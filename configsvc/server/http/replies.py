"""Build the server's replies, and convert a Refusal to an HTTP status and an RFC 9457 problem document.

An error never repeats a value from the request, nor a key of `set`, `env` or `files` that the context does not have.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from starlette.responses import Response

from configsvc.db.errors import COMMIT_UNKNOWN, commit_unknown
from configsvc.model.limits import format_size
from configsvc.model.problems import Problem, Refusal, Status, errors

JSON = b"application/json"
PROBLEM_JSON = "application/problem+json"
PRIVATE = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))
RETRY = "Try again. The server's log has the cause."

_OVERLOADED = "overloaded"
_PARAMETER = re.compile(r"[A-Za-z_-]{1,20}")
_FLAG = re.compile(r"--(set|customer|job|group|qualify|name)\b(?: (?=\S+=VALUE))?")
_NOT_FOUND_KINDS = (
    "environment",
    "job",
    "instance",
    "customer",
    "group",
    "revision",
    "token",
    "trust",
    "allowance",
    "webhook",
    "route",
)
_BY_CODE = {
    "unauthenticated": 401,
    "nothing-published": 404,
    "bad-method": 405,
    "slow-request": 408,
    "head-moved": 409,
    "exists": 409,
    "closed": 409,
    "effect-changed": 409,
    "out-of-date": 409,
    "unknown-change": 404,
    "unknown-run": 404,
    "body-too-large": 413,
    "url-too-long": 414,
    "too-many-logins": 429,
    "server-fault": 500,
}
_BY_STATUS = {Status.INVALID: 422, Status.USAGE: 400, Status.DENIED: 403, Status.UNREACHABLE: 503}
_HEADERS = {
    401: [(b"www-authenticate", b'Bearer realm="configsvc"')],
    429: [(b"retry-after", b"60")],
    503: [(b"retry-after", b"1")],
}
_QUOTING = ("value_error", "assertion_error", "union_tag_invalid", "uuid_parsing")
"""The pydantic error types whose message can contain the input."""


class Reply(NamedTuple):
    status: int
    headers: Sequence[tuple[bytes, bytes]]
    body: bytes = b""

    def response(self) -> Response:
        return Response(self.body, self.status, {name.decode(): value.decode() for name, value in self.headers})


def status_of(refusal: Refusal) -> int:
    problems = errors(refusal.problems)
    if any(map(is_store_failure, problems)):
        return 503
    if named := next((_BY_CODE[p.code] for p in problems if p.code in _BY_CODE), None):
        return named
    # If a problem has a file, then a document names something unknown, not the request.
    if problems and all(p.file is None and p.code.removeprefix("unknown-") in _NOT_FOUND_KINDS for p in problems):
        return 404
    return _BY_STATUS[refusal.status]


def is_store_failure(problem: Problem) -> bool:
    return problem.code.startswith("store-")


def public_problems(refusal: Refusal) -> list[Problem]:
    """Return a refusal's problems in a form that any caller may see."""
    return [_hide_store_details(p) if is_store_failure(p) else p for p in refusal.problems]


def refused(refusal: Refusal) -> Reply:
    """Return the problem document for a refusal."""
    status = status_of(refusal)
    problems = public_problems(refusal)
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": " ".join(dict.fromkeys(str(Refusal(problem)) for problem in errors(problems)[:3])),
        "problems": [problem.record() for problem in errors(problems)],
    }
    headers = [(b"content-type", PROBLEM_JSON.encode()), *PRIVATE, *_HEADERS.get(status, ())]
    return Reply(status, headers, f"{json.dumps(document)}\n".encode())


def bad_request(message: str, hint: str = "/openapi.json describes each route.", code: str = "bad-request") -> Refusal:
    return Refusal(Problem(code, message, hint, status=Status.USAGE))


def malformed(failures: Iterable[Mapping[str, Any]], *place: str) -> Refusal:
    """Convert pydantic's errors to a Refusal. An unknown key may be a secret, so it is shown only if it is one word."""
    problems = []
    for failure in list(failures)[:20]:
        path = (*place, *failure["loc"])
        path = path[:-1] if failure["type"] == "extra_forbidden" else path
        where = " ".join(part for part in path[:2] if isinstance(part, str))
        what = "It is not valid" if failure["type"] in _QUOTING else failure["msg"]
        if failure["type"] == "extra_forbidden":
            name = str(failure["loc"][-1])
            is_plain = _PARAMETER.fullmatch(name) and failure.get("input") != ""
            what = f"There is no parameter `{name}`" if is_plain else "One of the parameters is unknown"
        problems += bad_request(f"In the {where or 'request'}: {what}.").problems
    return Refusal(*problems)


def with_parameters(problem: Problem) -> Problem:
    """Reword a problem to name URL parameters instead of ctx's flags."""

    def reworded(text: str) -> str:
        return _FLAG.sub(lambda flag: "qualify=true" if flag[1] == "qualify" else f"{flag[1]}=", text)

    message = reworded(problem.message) if problem.code == "locked" else problem.message
    return problem._replace(message=message, hint=reworded(problem.hint))


def too_large(limit: int) -> Refusal:
    return bad_request(f"The body is over the limit of {format_size(limit)}.", "Send less.", "body-too-large")


def unavailable(code: str, message: str, hint: str = RETRY) -> Refusal:
    return Refusal(Problem(code, message, hint, status=Status.UNREACHABLE))


def overloaded() -> Refusal:
    """Return the refusal for a request that the worker has no time for. Nothing has been done for it."""
    return unavailable(_OVERLOADED, "The server has more requests than it can answer in time.", "Try again shortly.")


def is_overloaded(refusal: Refusal) -> bool:
    return refusal.problems[0].code == _OVERLOADED


def _hide_store_details(problem: Problem) -> Problem:
    """Hide the database's location, since this reply may go to a caller without a token. The log has it."""
    if problem.code == COMMIT_UNKNOWN:
        return commit_unknown("The server's database").problems[0]
    return unavailable(problem.code, "The server cannot use its database.").problems[0]
