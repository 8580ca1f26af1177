"""Keep a working token for as long as the process lives, for any number of threads.

A token is renewed while Vault allows that. A role logs in again only when its token runs short of time or of uses, and
credentials that Vault refused are not offered again soon, which would lock the role. A token is never revoked: the
database credentials that it read would die with it.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from configsvc.model.problems import Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.credentials import Role, checked_token, chosen_role, given_token
from configsvc.providers.vault.failures import Failure, Reply, timed_out, unexpected
from configsvc.providers.vault.settings import Variables
from configsvc.providers.vault.tokens import USED_UP, Token, Use
from configsvc.providers.vault.transport import Budget, Transport

_RENEW_AFTER = 1 / 3
"""The part of a token's life after which it is renewed."""
_LOOK_UP_AFTER_SECONDS = 30
_LONGEST_RETRY_SECONDS = 60


@dataclass(frozen=True)
class _Refused:
    credentials: dict[str, str] = field(repr=False)
    until: float
    failure: Failure


SharedLogin = Token | _Refused | None
"""The outcome of one process's login, from which other processes can start."""


def is_limited(shared: SharedLogin) -> bool:
    """Return whether this is a token with a limit on its uses, which two processes could not count together."""
    return isinstance(shared, Token) and bool(shared.max_uses)


class Login:
    def __init__(
        self, variables: Variables, transport: Transport, clock: Callable[[], float], shared: SharedLogin = None
    ) -> None:
        self._variables = variables
        self._transport = transport
        self._clock = clock
        self._role = chosen_role(variables)
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._token = shared if isinstance(shared, Token) else None
        self._refused = shared if isinstance(shared, _Refused) else None

    def token(self, budget: Budget, use: Use) -> Token:
        """The token for one request, which is counted against its uses."""
        with self._locked(budget):
            token = self._of_role(self._role, budget, use) if self._role else self._given(budget, use)
            return self.spend(token, use)

    def spend(self, token: Token, use: Use = Use.COUNTED) -> Token:
        with self._counting:
            token.spend(use)
        return token

    def renew(self, budget: Budget) -> None:
        """Renew the token if there is one and its time has come. Raises if that is worth trying again."""
        token = self._token
        if token and self._clock() >= token.renew_at:
            with self._locked(budget):
                self._renew(token, budget)

    def keep_alive(self, budget: Budget) -> Token:
        """Get the first token, or renew the present one. Nobody is waiting for a secret, so none is replaced."""
        with self._locked(budget):
            if self._role:
                token = self._token or self._of_role(self._role, budget, Use.FREE)
            elif (token := self._given(budget, Use.FREE)).text:
                self._look_up(token, budget)
        self.renew(budget)
        return token

    def share(self, budget: Budget) -> SharedLogin:
        """Log in for other processes. Only one of them may take a token that `is_limited`."""
        if self._role is None:
            return None
        with suppress(Failure):
            return self.keep_alive(budget)
        return self._refused

    @contextmanager
    def _locked(self, budget: Budget) -> Iterator[None]:
        if not self._lock.acquire(timeout=budget.deadline.remaining()):
            raise timed_out(self._transport.address, budget.deadline.seconds)
        try:
            yield
        finally:
            self._lock.release()

    def _given(self, budget: Budget, use: Use) -> Token:
        text, source = given_token(self._variables)
        if self._token is None or self._token.text != text:
            # A command that is over in a moment spends no use on renewing, and a proxy renews its own token.
            self._token = Token(text, source, renew_at=self._clock() + _LOOK_UP_AFTER_SECONDS if text else math.inf)
        token = self._token
        if use is Use.LEASE:
            self._look_up(token, budget)
            if token.max_uses:
                # Any other process that has this token, such as a child job, could spend the last use.
                message = (
                    f"The Vault token from {source} has a limit on its uses (num_uses), "
                    "and its last use would revoke the database credentials."
                )
                hint = "Use a token without that limit, or let ctx log in with VAULT_ROLE_ID and VAULT_SECRET_ID."
                raise Failure(USED_UP, message, hint, Status.DENIED)
        return token

    def _of_role(self, role: Role, budget: Budget, use: Use) -> Token:
        held = self._token
        if held and held.is_fit_for(use, self._clock()):
            return held
        try:
            if budget.login_failure:
                raise budget.login_failure.again()
            self._token = self._log_in(role, budget)
            return self._token
        except Failure as failure:
            budget.login_failure = failure.again()
            if held is None or held.expires <= self._clock():
                raise
            if held.can_spend(use):
                return held
            if failure.problem.status is Status.DENIED:
                raise held.too_few_uses(f" {failure.problem.message}") from None
            raise

    def _log_in(self, role: Role, budget: Budget) -> Token:
        credentials, now = role.credentials(), self._clock()
        if self._refused and self._refused.credentials == credentials and now < self._refused.until:
            raise self._refused.failure.again()
        reply = self._transport.send(budget, role.path, body=credentials)
        text, seconds = reply.get("auth", "client_token"), reply.get("auth", "lease_duration")
        if reply.status == 200 and text and isinstance(text, str) and isinstance(seconds, int):
            source = f"the {role.name} login"
            token = Token(checked_token(text, source), source, is_looked_up=True)
            _describe(token, reply, "auth", seconds, seconds, now)
            return token
        if reply.status in (400, 401, 403, 404) and reply.get("errors") is not None:
            message = f"Vault refused the {role.name} login at {role.path}."
            failure = Failure("vault-login-refused", message, role.hint, Status.DENIED)
            self._refused = _Refused(credentials, now + role.refusal_seconds, failure)
            raise failure.again()
        raise unexpected(reply, f"logging in with {role.name}")

    def _look_up(self, token: Token, budget: Budget) -> None:
        """This costs a use, so it waits until a lease or a long life makes the answer matter."""
        if token.is_looked_up:
            return
        now = self._clock()
        reply = self._transport.send(budget, "auth/token/lookup-self", lambda: token.text)
        seconds, ttl = reply.get("data", "ttl"), reply.get("data", "period") or reply.get("data", "creation_ttl")
        if reply.status == 200 and isinstance(seconds, int) and isinstance(ttl, int):
            _describe(token, reply, "data", seconds, ttl, now)
        elif reply.is_transient:
            raise unexpected(reply, "looking up the token")
        elif token.text:
            token.renew_at = now  # Its policy may allow renewing although it does not allow asking.
        token.is_looked_up = True

    def _renew(self, token: Token, budget: Budget) -> None:
        # Half the time is left for the reads, which may work although renewing does not.
        budget, now = Budget(Deadline(budget.deadline.remaining() / 2)), self._clock()
        if now < token.renew_at:
            return
        try:
            self._look_up(token, budget)
            if now < token.renew_at:
                return
            if not token.can_spend(Use.COUNTED):
                token.renew_at = math.inf
                return
            reply = self._transport.send(budget, "auth/token/renew-self", lambda: self.spend(token).text, body={})
            if reply.is_transient:
                raise unexpected(reply, "renewing the token")
        except Failure:
            token.renew_at = self._clock() + min(max((token.expires - now) / 10, 1), _LONGEST_RETRY_SECONDS)
            raise
        token.renew_at = math.inf
        if reply.status == 200 and isinstance(seconds := reply.get("auth", "lease_duration"), int):
            token.expires = now + seconds
            if not reply.is_capped:
                token.ttl, token.renew_at = seconds, now + seconds * _RENEW_AFTER


def _describe(token: Token, reply: Reply, section: str, seconds: int, ttl: int, now: float) -> None:
    """Note what the reply to a login or a lookup says. A `ttl` of 0 means that the token never expires."""
    uses = reply.get(section, "num_uses")
    token.accessor = str(reply.get(section, "accessor") or "")
    token.max_uses = abs(uses) if isinstance(uses, int) else 0  # A lookup that took the last use gives -1.
    token.uses, token.renew_at = int(uses == -1), math.inf
    if ttl:
        token.ttl, token.expires = ttl, now + seconds
        if token.text and reply.get(section, "renewable"):
            token.renew_at = token.expires - ttl * (1 - _RENEW_AFTER)
