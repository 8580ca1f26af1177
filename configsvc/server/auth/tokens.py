"""One request, and who makes it: by today's tokens, with a limit on how often an address may fail."""

import re
import time
from base64 import b64decode
from collections import Counter
from datetime import UTC, datetime

from starlette.types import Receive, Scope

from configsvc.model.access import Caller
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection
from configsvc.server.freshness import Freshness, ProjectState
from configsvc.server.http.replies import unavailable
from configsvc.store.local.administration import token_hash

PROJECT = re.compile(r"\w[\w.-]{0,99}")
_ADDRESSES = 10_000


class RequestContext:
    """What is known of a request so far, for the audit and the log."""

    __slots__ = (
        "actor",
        "address",
        "headers",
        "project",
        "receive",
        "refusal",
        "route",
        "selection",
        "status",
        "token",
    )

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.receive = receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.address: str = scope["client"][0]
        self.token = _token(self.headers, scope["path"].startswith("/spring/"))
        self.route = "other"
        self.project: str | None = None
        """Only one that exists."""
        self.actor: str | None = None
        self.selection: Selection | None = None
        self.refusal: Refusal | None = None
        self.status = 0
        """0 until the reply has begun."""

    async def hang_up(self) -> None:
        """Returns when the caller has gone."""
        while (await self.receive())["type"] != "http.disconnect":
            pass


class Authenticator:
    def __init__(self, freshness: Freshness, failures_a_minute: int) -> None:
        self._freshness = freshness
        self._limit = failures_a_minute
        self._failures: Counter[str] = Counter()
        self._minute = 0.0

    async def admit(self, visit: RequestContext, project: str) -> tuple[ProjectState, Caller]:
        if not visit.token:
            raise self.failed(visit, "This needs a token.", "Send it as `Authorization: Bearer TOKEN`.")
        standing = await self._freshness.standing(project) if PROJECT.fullmatch(project) else None
        token = standing.access.tokens.get(token_hash(visit.token)) if standing else None
        visit.project = project if standing else None
        if standing is None or token is None:
            # Only of the whole store: said of one project, it would tell anyone which projects exist.
            if not (standing and standing.access.tokens) and not await self._freshness.has_tokens():
                message = "The server's store holds no token at all, so it cannot judge this one."
                raise unavailable("no-tokens", message, "Check which store it serves, or run `ctx token create` there.")
            raise self.failed(visit, "This project has no such token.", "Check the token and the project's name.")
        visit.actor = token.name
        if (state := token.state(datetime.now(UTC))) != "active":
            # It is no guess, so no limit applies: its runner must hear the verdict.
            message, hint = f"The token {token.name} is {state}.", "Ask an admin for a new one."
            raise Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))
        return standing, token.caller

    def failed(self, visit: RequestContext, message: str, hint: str) -> Refusal:
        """A good token is never held back: behind a proxy, one runner's mistake would lock out all the others."""
        if (minute := time.time() // 60) != self._minute:
            self._minute, self._failures = minute, Counter()
        address = visit.address if visit.address in self._failures or len(self._failures) < _ADDRESSES else ""
        self._failures[address] += 1
        if self._failures[address] > self._limit:
            message = f"{message} More than {self._limit} logins from this address have failed in a minute."
            return Refusal(Problem("too-many-logins", message, hint, status=Status.DENIED))
        return Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


def _token(headers: dict[bytes, bytes], is_spring: bool) -> str:
    """Basic is for Spring's routes alone, which only read: a browser sends it again to whichever page asks."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return given.strip().decode("latin-1")
    if is_spring and scheme.lower() == b"basic":
        try:
            return b64decode(given).partition(b":")[2].decode("latin-1")
        except ValueError:
            return ""
    return headers.get(b"x-config-token", b"").decode("latin-1") if is_spring else ""
