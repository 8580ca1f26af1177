"""Authenticate a request by its token, and limit how often one address may fail."""

import re
import time
from collections import Counter
from datetime import UTC, datetime

from configsvc.model.access import Caller, Token
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.http.replies import unavailable
from configsvc.server.http.request_context import RequestContext
from configsvc.server.state_tracker import ProjectState, StateTracker

PROJECT = re.compile(r"\w[\w.-]{0,99}")
_MAX_ADDRESSES = 10_000


def require_active(token: Token) -> None:
    """Refuse a revoked or expired token. That is no guess, so it is not rate limited."""
    if (state := token.state(datetime.now(UTC))) != "active":
        message, hint = f"The token {token.name} is {state}.", "Ask an admin for a new one."
        raise Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


class Authenticator:
    def __init__(self, state_tracker: StateTracker, failures_per_minute: int) -> None:
        self._state_tracker = state_tracker
        self._limit = failures_per_minute
        self._failures: Counter[str] = Counter()
        self._minute = 0.0

    async def authenticate(self, request_context: RequestContext, project: str) -> tuple[ProjectState, Caller]:
        """Return the project's current state and the caller, or refuse the request's token."""
        if not request_context.token:
            raise self.failed(
                request_context, "This request needs a token.", "Send it as `Authorization: Bearer TOKEN`."
            )
        state = await self._state_tracker.current(project) if PROJECT.fullmatch(project) else None
        token = state.access.tokens.get(request_context.token_hash) if state else None
        request_context.project = project if state else None
        if state is None or token is None:
            # This is checked for the whole store. Checking one project would tell anyone which projects exist.
            if not (state and state.access.tokens) and not await self._state_tracker.has_tokens():
                message = "The server's store has no tokens, so it cannot check this one."
                raise unavailable("no-tokens", message, "Check which store it serves, or run `ctx token create` there.")
            raise self.failed(
                request_context, "This project has no such token.", "Check the token and the project's name."
            )
        request_context.actor = token.name
        require_active(token)
        return state, token.caller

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
