"""Ask a project's server, or whichever of its replicas answers within the timeout.

The token goes only to the URLs given: no redirect is followed, and no proxy variable is read. A request that is not
repeatable is never sent again once it may have arrived.
"""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from configsvc.client import settings
from configsvc.client.replies import TOO_MANY_LOGINS, TRY_HTTPS, Reply, refusal_in
from configsvc.client.settings import Replica
from configsvc.model.problems import Problem, Refusal, Status

if TYPE_CHECKING:
    from ssl import SSLContext

    from configsvc.client.exchange import Failed, Request

__all__ = ["NO_REPLY", "Connection", "Reply", "segment"]

NO_REPLY = "no-reply"
"""The code of a request that is not repeatable, and may or may not have been carried out."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_SHORTEST_ATTEMPT = 0.05
_OF_A_TOKEN = ("no-token", "unauthenticated", TOO_MANY_LOGINS, "forbidden", "unknown-token")


def segment(name: str) -> str:
    """A name as one step of a path."""
    return quote(name, safe="", errors="replace")


class Connection:
    def __init__(self, environ: Mapping[str, str], urls: str, project: str, timeout: float) -> None:
        self.project = project
        self.timeout = timeout
        self._environ = environ
        self._replicas = settings.read_replicas(urls)
        settings.refuse_plain_http(self._replicas, environ)
        self.urls = tuple(replica.url for replica in self._replicas)

    @property
    def token(self) -> str:
        """Read anew each time, so that a file can be rotated under a long watch."""
        try:
            return settings.read_token(self._environ)
        except Refusal as refusal:
            raise self._naming(", ".join(self.urls), refusal) from None

    def request(
        self,
        method: str,
        path: str,
        query: Iterable[tuple[str, str | int | None]] = (),
        body: bytes | Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        repeatable: bool = True,
        wait: float = 0,
    ) -> Reply:
        """A success or a 304; anything else is raised as a Refusal.

        `path` is below the project, with its names quoted by `segment`. A parameter that is None is left out. `body`
        is JSON, or a mapping to send as JSON. `wait` is how long the server may take on top of the timeout.
        """
        from configsvc.client.exchange import Request

        given = urlencode([(name, value) for name, value in query if value is not None], errors="replace")
        target = f"/v1/projects/{segment(self.project)}/{path.lstrip('/')}{given and '?'}{given}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {self.token}", "Connection": "close", **(headers or {})}
        if content is not None:
            sent["Content-Type"] = "application/json"
        with ExitStack() as exchanges:
            return self._ask(Request(method, target, content, sent), repeatable, wait, exchanges)

    def _ask(self, request: "Request", repeatable: bool, wait: float, exchanges: ExitStack) -> Reply:
        """A replica that is slower than its share is not asked again, and its reply counts until the time is up."""
        from configsvc.client.exchange import Exchange, Failed

        left, pause = _Budget(self.timeout, wait), _FIRST_PAUSE
        replicas, failures, silent = list(self._replicas), dict[Replica, list[Problem]](), dict[Replica, Exchange]()
        while replicas:
            for untried, replica in zip(range(len(replicas), 0, -1), list(replicas), strict=True):
                share = max(left.seconds / untried, _SHORTEST_ATTEMPT)
                to_answer = (share if repeatable else max(share, left.seconds)) + wait
                tls, started = self._tls if replica.is_secure else None, time.monotonic()
                exchange = silent.pop(replica, None) or Exchange(replica, tls, share, request)
                exchanges.callback(exchange.close)
                try:
                    reply = exchange.reply(share, to_answer)
                except Failed as failure:
                    if failure.may_have_arrived and not repeatable:
                        raise Refusal(_no_reply(replica, str(failure), failure)) from None
                    # The last attempt is cut short by the deadline, so an earlier one tells more.
                    failures.setdefault(replica, [_unreachable(replica, failure)])
                    if failure.is_lasting:
                        replicas.remove(replica)
                    if failure.may_come:
                        silent[replica] = exchange
                    left.spend(time.monotonic() - started, on_waiting=failure.may_have_arrived)
                    continue
                refusal = refusal_in(reply, replica.url)
                if refusal is None or refusal.status is not Status.UNREACHABLE:
                    self._replicas = [replica, *(other for other in self._replicas if other != replica)]
                    if refusal:
                        raise self._naming(replica.url, refusal)
                    return reply
                if not repeatable and reply.status != 429:
                    raise Refusal(_no_reply(replica, f"it answered HTTP {reply.status}"), *refusal.problems)
                failures[replica] = refusal.problems
                left.spend(time.monotonic() - started, on_waiting=True)
            if replicas and left.seconds > pause:
                time.sleep(pause)
                left.spend(pause, on_waiting=False)
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                replicas = [replica for replica, exchange in silent.items() if exchange.has_reply]
        raise Refusal(*(problem for problems in failures.values() for problem in problems))

    def _naming(self, url: str, refusal: Refusal) -> Refusal:
        """Says which server a token's trouble is with, since it may not be the store that the user has in mind."""
        where = f"The server is {url}, project {self.project}."
        if self._environ.get("CTX_DATABASE_URL"):
            where += " CTX_URL beats CTX_DATABASE_URL: unset it to use the database."
        return Refusal(
            *(p._replace(hint=f"{p.hint} {where}".lstrip()) if p.code in _OF_A_TOKEN else p for p in refusal.problems)
        )

    @cached_property
    def _tls(self) -> "SSLContext":
        return settings.tls_context(self._environ)


class _Budget:
    """The time that is left. A replica that fails late in a wait leaves the others their whole share of the timeout."""

    def __init__(self, seconds: float, wait: float) -> None:
        self.seconds = seconds
        self._unspent_wait = wait

    def spend(self, seconds: float, on_waiting: bool) -> None:
        waited = min(seconds, self._unspent_wait) if on_waiting else 0
        self._unspent_wait -= waited
        self.seconds -= seconds - waited


def _unreachable(replica: Replica, failure: "Failed") -> Problem:
    if failure.is_lasting:
        hint = "Check CTX_URL. A private authority's certificate goes in CTX_CA_FILE."
        return Problem("untrusted-server", f"The server {replica.url} cannot be used: {failure}.", hint)
    message = f"The server {replica.url} cannot be reached: {failure}."
    return Problem(
        "unreachable", message, _or_https("Check CTX_URL, or try again.", failure), status=Status.UNREACHABLE
    )


def _or_https(hint: str, failure: "Failed | None") -> str:
    return f"{hint} {TRY_HTTPS}" if failure and failure.may_want_tls else hint


def _no_reply(replica: Replica, reason: str, failure: "Failed | None" = None) -> Problem:
    message = f"The request was sent to {replica.url}, but {reason}. It may or may not have been carried out."
    return Problem(NO_REPLY, message, _or_https("`ctx audit` shows what was done.", failure), status=Status.UNREACHABLE)
