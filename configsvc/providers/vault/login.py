"""Keep a working token for as long as the process lives, for any number of threads.

A role logs in again ahead of its token's expiry, and credentials that Vault refused are not offered again soon, which
would lock the role. A token is never revoked: the database credentials that it read would die with it.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from configsvc.model.problems import Status
from configsvc.providers.vault.credentials import Role, checked_token, chosen_role, given_token
from configsvc.providers.vault.failures import Failure, Reply, timed_out, unexpected
from configsvc.providers.vault.settings import Variables
from configsvc.providers.vault.transport import Budget, Transport

DOUBT_AFTER_SECONDS = 60


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    source: str
    issued: float = 0
    seconds: float = math.inf


@dataclass(frozen=True)
class _Refused:
    credentials: dict[str, str] = field(repr=False)
    until: float
    failure: Failure


class Login:
    def __init__(self, variables: Variables, transport: Transport, clock: Callable[[], float]) -> None:
        self._variables = variables
        self._transport = transport
        self._clock = clock
        self._role = chosen_role(variables)
        self._lock = threading.Lock()
        self._token: Token | None = None
        self._refused: _Refused | None = None

    def token(self, budget: Budget) -> Token:
        if self._role is None:
            return Token(*given_token(self._variables))
        held = self._token
        # Replaced at half its life, so that credentials read with it last for at least the other half.
        if held and self._age(held) < held.seconds / 2:
            return held
        try:
            return self._replace(held, self._role, budget)
        except Failure:
            if held and self._age(held) < held.seconds:
                return held
            raise

    def after_refusal(self, token: Token, reply: Reply, budget: Budget) -> Token:
        """The token to try after a 403: the same one if another would do no better."""
        if self._role is None:
            return self.token(budget)
        if reply.refuses_token:
            return self._replace(token, self._role, budget)
        # Not every Vault says when the token is the cause. Doubting only an old one keeps a denied path from
        # costing a login at every read.
        if self._age(token) < DOUBT_AFTER_SECONDS:
            return token
        try:
            return self._replace(token, self._role, budget)
        except Failure:
            return token

    def _age(self, token: Token) -> float:
        return self._clock() - token.issued

    def _replace(self, stale: Token | None, role: Role, budget: Budget) -> Token:
        if not self._lock.acquire(timeout=budget.deadline.remaining()):
            raise timed_out(self._transport.address, budget.deadline.seconds)
        try:
            if self._token is None or self._token is stale:
                self._token = self._log_in(role, budget)
            return self._token
        finally:
            self._lock.release()

    def _log_in(self, role: Role, budget: Budget) -> Token:
        credentials, now = role.credentials(), self._clock()
        if self._refused and self._refused.credentials == credentials and now < self._refused.until:
            raise self._refused.failure.again()
        reply = self._transport.send(budget, role.path, body=credentials)
        text, seconds = reply.get("auth", "client_token"), reply.get("auth", "lease_duration")
        if reply.status == 200 and text and isinstance(text, str) and isinstance(seconds, int):
            source = f"the {role.name} login"
            return Token(checked_token(text, source), source, now, seconds or math.inf)
        if reply.status in (400, 401, 403, 404) and reply.get("errors") is not None:
            message = f"Vault refused the {role.name} login at {role.path}."
            failure = Failure("vault-login-refused", message, role.hint, Status.DENIED)
            self._refused = _Refused(credentials, now + role.refusal_seconds, failure)
            raise failure.again()
        raise unexpected(reply, f"logging in with {role.name}")
