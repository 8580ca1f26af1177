"""Authenticate a request by its token, and limit how often one address may fail."""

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
_MAX_ADDRESSES = 10_000


class RequestContext:
    """What is known about a request so far, for the audit and the log."""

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
        """Set only if the project exists."""
        self.actor: str | None = None
        self.selection: Selection | None = None
        self.refusal: Refusal | None = None
        self.status = 0
        """0 until the reply has begun."""

    async def hang_up(self) -> None:
        """Wait until the client disconnects."""
        while (await self.receive())["type"] != "http.disconnect":
            pass


class Authenticator:
    def __init__(self, freshness: Freshness, failures_per_minute: int) -> None:
        self._freshness = freshness
        self._limit = failures_per_minute
        self._failures: Counter[str] = Counter()
        self._minute = 0.0

    async def admit(self, visit: RequestContext, project: str) -> tuple[ProjectState, Caller]:
        """Return the project's current state and the caller, or refuse the request's token."""
        if not visit.token:
            raise self.failed(visit, "This request needs a token.", "Send it as `Authorization: Bearer TOKEN`.")
        standing = await self._freshness.standing(project) if PROJECT.fullmatch(project) else None
        token = standing.access.tokens.get(token_hash(visit.token)) if standing else None
        visit.project = project if standing else None
        if standing is None or token is None:
            # This is checked for the whole store. Checking one project would tell anyone which projects exist.
            if not (standing and standing.access.tokens) and not await self._freshness.has_tokens():
                message = "The server's store has no tokens, so it cannot check this one."
                raise unavailable("no-tokens", message, "Check which store it serves, or run `ctx token create` there.")
            raise self.failed(visit, "This project has no such token.", "Check the token and the project's name.")
        visit.actor = token.name
        if (token_state := token.state(datetime.now(UTC))) != "active":
            # A revoked or expired token is not a guess, so it is not rate limited: its runner must see the reason.
            message, hint = f"The token {token.name} is {token_state}.", "Ask an admin for a new one."
            raise Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))
        return standing, token.caller

    def failed(self, visit: RequestContext, message: str, hint: str) -> Refusal:
        """Count a failed login and return its refusal.

        Valid tokens are never limited: behind a proxy, one runner's mistake would lock out all the others.
        """
        if (minute := time.time() // 60) != self._minute:
            self._minute, self._failures = minute, Counter()
        address = visit.address if visit.address in self._failures or len(self._failures) < _MAX_ADDRESSES else ""
        self._failures[address] += 1
        if self._failures[address] > self._limit:
            message = f"{message} More than {self._limit} logins from this address have failed in a minute."
            return Refusal(Problem("too-many-logins", message, hint, status=Status.DENIED))
        return Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


def _token(headers: dict[bytes, bytes], is_spring: bool) -> str:
    """Return the request's token. Only Spring's read-only routes accept Basic, which browsers resend automatically."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return given.strip().decode("latin-1")
    if is_spring and scheme.lower() == b"basic":
        try:
            return b64decode(given).partition(b":")[2].decode("latin-1")
        except ValueError:
            return ""
    return headers.get(b"x-config-token", b"").decode("latin-1") if is_spring else ""
