"""Authenticate a request by its token, and limit how often one address may fail."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from cachetools import TTLCache

from configsvc.model.access import EXPIRY_WARNING, PERSON, WORKLOAD, Caller, Token
from configsvc.model.jwts import JWT_PREFIX
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.http.replies import unavailable
from configsvc.server.http.request_context import RequestContext
from configsvc.server.state_tracker import ProjectState, StateTracker

PROJECT = re.compile(r"\w[\w.-]{0,99}")
_MAX_ADDRESSES = 10_000
_WARNING_SECONDS = EXPIRY_WARNING.total_seconds()
_MAX_RESOLVED, _RESOLVED_SECONDS = 20_000, 60
_LONGEST_RUN = timedelta(days=7)
_FIRST_REPORT = timedelta(minutes=1)
"""How long after its fetch a run may take to report its start."""

Resolver: TypeAlias = Callable[[ProjectState, RequestContext], Awaitable[Token | None]]
"""Says whom a bearer stands for that is not in the table of tokens, or returns None if it is unknown.

The result is reused while the access stamp stays the same, so whatever revokes a bearer must renew the stamp.
"""


def require_active(token: Token) -> None:
    """Refuse a revoked or expired token. That is no guess, so it is not rate limited."""
    if (state := token.state(datetime.now(UTC))) != "active":
        message, hint = f"The token {token.name} is {state}.", "Ask an admin for a new one."
        if token.name.startswith(PERSON):
            message, hint = "Your login has expired.", "Run `ctx login`."
        elif token.name.startswith(WORKLOAD):
            hint = "Get a new one from the platform. ctx reads CTX_IDENTITY_TOKEN_FILE for each request."
        raise Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


class Authenticator:
    def __init__(
        self, state_tracker: StateTracker, failures_per_minute: int, resolvers: Mapping[str, Resolver]
    ) -> None:
        """`resolvers` has the resolver for each prefix of a bearer's text."""
        self._resolvers = resolvers
        self._resolved: TTLCache[tuple[str, str, str], Token] = TTLCache(_MAX_RESOLVED, _RESOLVED_SECONDS)
        self._state_tracker = state_tracker
        self._limit = failures_per_minute
        self._failures: Counter[str] = Counter()
        self._minute = 0.0
        self.uses: dict[tuple[str, str], float] = {}
        """When each stored token was last accepted, by project and hash, until that is written."""

    async def authenticate(self, request_context: RequestContext, project: str) -> tuple[ProjectState, Caller]:
        """Return the project's current state and the caller, or refuse the request's token."""
        if not request_context.token:
            raise self.failed(
                request_context, "This request needs a token.", "Send it as `Authorization: Bearer TOKEN`."
            )
        state = await self._state_tracker.current(project) if PROJECT.fullmatch(project) else None
        token = state.access.tokens.get(request_context.token_hash) if state else None
        request_context.project = project if state else None
        is_stored = token is not None
        if state and token is None:
            token = await self._resolve(state, request_context)
        if state is None or token is None:
            # This is checked for the whole store. Checking one project would tell anyone which projects exist.
            if (
                not (state and (state.access.tokens or state.access.trusts))
                and not await self._state_tracker.has_tokens()
            ):
                message = "The server's store has no tokens, so it cannot check this one."
                raise unavailable("no-tokens", message, "Check which store it serves, or run `ctx token create` there.")
            if request_context.token.startswith(JWT_PREFIX):
                hint = "Check the project's name and `ctx trust list`. The server's log has the cause."
                raise self.failed(request_context, "No trust of this project accepts this JWT.", hint)
            raise self.failed(
                request_context, "This project has no such token.", "Check the token and the project's name."
            )
        request_context.actor, request_context.credential = token.name, token
        if request_context.continues_run and token.expires and token.name.startswith(WORKLOAD):
            # A run may outlast its JWT, which not every platform can replace.
            overdue = datetime.now(UTC) - token.expires
            if overdue < _LONGEST_RUN:
                return state, token.caller._replace(has_expired=overdue > _FIRST_REPORT)
        require_active(token)
        if is_stored:
            now = self.uses[project, request_context.token_hash] = time.time()
            if token.expires and token.expires.timestamp() - now <= _WARNING_SECONDS:
                expiry = token.expires.isoformat() + ("; replaced" if token.replaced else "")
                request_context.expiry_header = b"ctx-token-expires", expiry.encode()
        return state, token.caller

    async def _resolve(self, state: ProjectState, request_context: RequestContext) -> Token | None:
        key = state.project, state.access.stamp, request_context.token_hash
        if token := self._resolved.get(key):
            return token
        resolver = next((r for prefix, r in self._resolvers.items() if request_context.token.startswith(prefix)), None)
        try:
            token = await resolver(state, request_context) if resolver else None
        except Refusal as refusal:
            if (problem := refusal.problems[0]).code != "unauthenticated":
                raise
            raise self.failed(request_context, problem.message, problem.hint) from None
        if token:
            self._resolved[key] = token
        return token

    def failed(self, request_context: RequestContext, message: str, hint: str) -> Refusal:
        """Count a failed login and return its refusal.

        Valid tokens are never limited: behind a proxy, one runner's mistake would lock out all the others.
        """
        if (minute := time.time() // 60) != self._minute:
            self._minute, self._failures = minute, Counter()
        address = (
            request_context.address
            if request_context.address in self._failures or len(self._failures) < _MAX_ADDRESSES
            else ""
        )
        self._failures[address] += 1
        if self._failures[address] > self._limit:
            message = f"{message} More than {self._limit} logins from this address have failed in a minute."
            return Refusal(Problem("too-many-logins", message, hint, status=Status.DENIED))
        return Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))
