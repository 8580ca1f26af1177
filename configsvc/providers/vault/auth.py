"""Log in to Vault and keep a working token for as long as the process runs, for any number of threads.

A token is renewed while Vault allows it. A role logs in again only when its token is running out of time or uses.
Credentials that Vault refused are not retried soon, since that would lock the role. A token is never revoked, because
Vault would also revoke the database credentials that it read. `auth_methods.py` has what differs between the auth
methods and a configured token.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from configsvc.model.problems import Status
from configsvc.model.vault_logins import needs_cache
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.adapter import Budget, Request, Transport
from configsvc.providers.vault.auth_methods import (
    Credentials,
    Role,
    checked_token,
    configured_role,
    configured_token,
    unwrap,
)
from configsvc.providers.vault.errors import Failure, Reply, timed_out, unexpected
from configsvc.providers.vault.settings import Variables

MOUNTS_API = "sys/internal/ui/mounts"
"""Says which mount holds a path. hvac has no method for it."""

_RENEW_AFTER = 1 / 3
"""The fraction of a token's TTL after which it is renewed."""
_LOOK_UP_AFTER_SECONDS = 30
_LONGEST_RETRY_SECONDS = 60
_REFUSED = "vault-login-refused"
_BACKEND_DOWN = ("error connecting to host", "error making request")
"""Vault says this, with the status of a refusal, if it cannot reach the LDAP server or STS."""
_UNANSWERED_SECONDS = 60
"""The wait after a second attempt with an unproven password gets no answer. Each further one doubles it."""


class Use(Enum):
    """How a request counts against a token's limit of uses (num_uses)."""

    FREE = auto()
    """Vault does not count mount lookups."""
    COUNTED = auto()
    LEASE = auto()
    """The request is counted, and it creates credentials that depend on the token."""


@dataclass(eq=False)
class Token:
    """A token and its two limits, time and uses. At either, Vault revokes it and the credentials that it read."""

    text: str = field(repr=False)
    """Empty if a Vault Proxy or Agent adds its own."""
    source: str
    accessor: str = field(default="", repr=False)
    """Identifies the token to another process without letting that process use it."""
    ttl: float = math.inf
    """How many seconds a login or a full renewal gives it."""
    expires: float = math.inf
    renew_at: float = math.inf
    is_looked_up: bool = False
    max_uses: int | None = None
    """0 for no limit, and None if it is unknown."""
    uses: int = 0
    has_leases: bool = False
    was_refused: bool = False

    @property
    def is_used_up(self) -> bool:
        return bool(self.max_uses) and self.uses >= (self.max_uses or 0)

    def is_fresh_for(self, use: Use, now: float) -> bool:
        """Return whether half the TTL is left and, if leases will need renewing, half the uses."""
        if self.was_refused or self.expires - now < self.ttl / 2:
            return False
        if self.max_uses and (self.has_leases or use is Use.LEASE):
            return self.uses < self.max_uses / 2
        return not self.is_used_up

    def can_spend(self, use: Use) -> bool:
        """Return whether a use is available. The last is never spent while credentials depend on the token."""
        if not self.max_uses or use is Use.FREE:
            return not self.is_used_up
        return self.max_uses - self.uses > (self.has_leases or use is Use.LEASE)

    def spend(self, use: Use) -> None:
        if not self.can_spend(use):
            raise self.too_few_uses()
        self.uses += use is not Use.FREE
        self.has_leases |= use is Use.LEASE

    def too_few_uses(self, more: str = "") -> Failure:
        message = f"The Vault token from {self.source} has a limit on its uses (num_uses), and too few are left.{more}"
        hint = "Set token_num_uses=0 on the role that issues it, or create the token without -use-limit."
        return Failure("vault-token-uses", message, hint, Status.DENIED)


SharedLogin = Token | dict[str, Any] | None
"""The token or the refusal from one process's login, from which other processes can start."""


def has_use_limit(shared: SharedLogin) -> bool:
    """Return whether this is a token with a limit on its uses, which two processes could not count together."""
    return isinstance(shared, Token) and bool(shared.max_uses)


class Login:
    """The process's current token, which is either configured or obtained by logging in with a role."""

    def __init__(
        self, variables: Variables, transport: Transport, clock: Callable[[], float], shared: SharedLogin = None
    ) -> None:
        self._variables = variables
        self._transport = transport
        self._clock = clock
        self._role = configured_role(variables, transport)
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._token = shared if isinstance(shared, Token) else None
        self._last_login = shared if isinstance(shared, dict) else {}

    def token(self, budget: Budget, use: Use) -> Token:
        """Return the token for one request, and count that use."""
        with self._locked(budget):
            token = self._role_token(self._role, budget, use) if self._role else self._configured_token(budget, use)
            return self.spend(token, use)

    def spend(self, token: Token, use: Use = Use.COUNTED) -> Token:
        with self._counting:
            token.spend(use)
        return token

    def renew(self, budget: Budget) -> None:
        """Renew the token if that is due. Raise Failure if the renewal failed and is worth retrying."""
        token = self._token
        if token and self._clock() >= token.renew_at:
            with self._locked(budget):
                self._renew(token, budget)

    def keep_alive(self, budget: Budget) -> Token:
        """Get the first token, or renew the current one. It is not replaced, since nobody is waiting for a secret."""
        with self._locked(budget):
            if self._role:
                token = self._token or self._role_token(self._role, budget, Use.FREE)
            elif (token := self._configured_token(budget, Use.FREE)).text:
                self._look_up(token, budget)
        self.renew(budget)
        return token

    def share(self, budget: Budget) -> SharedLogin:
        """Log in on behalf of other processes. Only one of them may take a token that has a limit on its uses."""
        if self._role is None:
            return None
        with suppress(Failure):
            return self.keep_alive(budget)
        return self._last_login

    def unwrap(self, budget: Budget) -> None:
        """Unwrap the secret ID, if it is wrapped, without logging in."""
        if self._role and self._role.is_wrapped:
            unwrap(self._role, budget)

    @contextmanager
    def _locked(self, budget: Budget) -> Iterator[None]:
        if not self._lock.acquire(timeout=budget.deadline.remaining()):
            raise timed_out(self._transport.settings.address, budget.deadline.seconds)
        try:
            yield
        finally:
            self._lock.release()

    def _configured_token(self, budget: Budget, use: Use) -> Token:
        text, source = configured_token(self._variables)
        if self._token is None or self._token.text != text:
            # A short command spends no use on renewing, and a proxy renews its own token.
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
                raise Failure("vault-token-uses", message, hint, Status.DENIED)
        return token

    def _role_token(self, role: Role, budget: Budget, use: Use) -> Token:
        current = self._token
        if current and current.is_fresh_for(use, self._clock()):
            return current
        try:
            if budget.login_failure:
                raise budget.login_failure.copy()
            self._token = self._log_in(role, budget, use)
            return self._token
        except Failure as failure:
            budget.login_failure, current = failure.copy(), self._token
            if current is None or current.expires <= self._clock():
                raise
            if current.can_spend(use):
                return current
            if failure.problem.status is Status.DENIED:
                raise current.too_few_uses(f" {failure.problem.message}") from None
            raise

    def _log_in(self, role: Role, budget: Budget, use: Use) -> Token:
        """Log in, unless an earlier login with these credentials left a fresh token or a refusal that still stands."""
        credentials = role.method.credentials(role, budget)
        with self._earlier_login(role, credentials, budget) as entry:
            if entry.get("token") not in (None, self._token and self._token.text):
                self._look_up(other := Token(entry["token"], f"the {role.method.name} login"), budget)
                if other.max_uses == 0:
                    self._token = other  # It is better than none, should the login fail.
                    if other.is_fresh_for(use, self._clock()):
                        return other
            if self._clock() < entry.get("until", -math.inf):
                code, message, hint, status = entry["failure"]
                raise Failure(code, message, hint, Status(status))
            if "unanswered" in entry and "token" not in entry:
                self._check_vault_answers(budget)
            try:
                token = self._send_login(role, credentials, budget)
            except Failure as failure:
                seconds, problem = role.method.refusal_seconds, failure.problem
                if problem.code == _REFUSED:
                    entry.update(until=self._clock() + seconds, failure=failure.args)
                elif role.method.has_password and "token" not in entry and failure.may_have_been_processed:
                    entry["unanswered"] = count = entry.get("unanswered", 0) + 1
                    if count > 1:
                        seconds = min(seconds, _UNANSWERED_SECONDS * 2 ** (count - 2))
                        hint = f"The password may be wrong, so ctx waits {seconds:g} s before it sends it again."
                        waiting = problem.code, problem.message, hint, problem.status
                        entry.update(until=self._clock() + seconds, failure=waiting)
                raise
            entry["token"] = None if token.max_uses else token.text  # Processes cannot count uses together.
            return token

    def _earlier_login(
        self, role: Role, credentials: Credentials, budget: Budget
    ) -> AbstractContextManager[dict[str, Any]]:
        """Give the outcome of the last login with these credentials, by any client that has to share it."""
        if needs_cache(self._variables.environ):
            from configsvc.providers.vault.login_cache import LoginCache

            return LoginCache(self._variables, self._transport.settings).entry(budget.deadline, role.mount, credentials)
        digest = hashlib.sha256(ascii(credentials).encode()).digest()
        if self._last_login.get("credentials") != digest:
            self._last_login = {"credentials": digest}
        return nullcontext(self._last_login)

    def _check_vault_answers(self, budget: Budget) -> None:
        """Raise Failure during an outage, so that it uses up none of the attempts with a password."""
        if (reply := self._transport.send(budget, lambda vault: vault.read(MOUNTS_API))).is_transient:
            raise unexpected(reply, "preparing to log in")

    def _send_login(self, role: Role, credentials: Credentials, budget: Budget) -> Token:
        method, now = role.method, self._clock()
        reply = self._transport.send(budget, method.request(role, budget, credentials), once=method.has_password)
        text, seconds = reply.get("auth", "client_token"), reply.get("auth", "lease_duration")
        if reply.status == 200 and text and isinstance(text, str) and isinstance(seconds, int):
            source = f"the {method.name} login"
            token = Token(checked_token(text, source), source, is_looked_up=True)
            _record_limits(token, reply, "auth", seconds, seconds, now)
            return token
        raise _login_failure(role, reply)

    def _look_up(self, token: Token, budget: Budget) -> None:
        """Ask Vault for the token's limits. That costs a use, so it is done only for a lease or a long run."""
        if token.is_looked_up:
            return
        now = self._clock()
        reply = self._transport.send(budget, lambda vault: vault.auth.token.lookup_self(), lambda: token.text)
        seconds, ttl = reply.get("data", "ttl"), reply.get("data", "period") or reply.get("data", "creation_ttl")
        if reply.status == 200 and isinstance(seconds, int) and isinstance(ttl, int):
            _record_limits(token, reply, "data", seconds, ttl, now)
        elif reply.is_transient:
            raise unexpected(reply, "looking up the token")
        elif token.text:
            token.renew_at = now  # Its policy may allow renewing even though it denies lookups.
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
            reply = self._transport.send(
                budget, lambda vault: vault.auth.token.renew_self(), lambda: self.spend(token).text
            )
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


class Session:
    """The requests of one read. They share a deadline, and try at most one new token after Vault refuses one."""

    def __init__(self, transport: Transport, login: Login, deadline: Deadline) -> None:
        self.namespace = (transport.settings.namespace or "").strip("/")
        self._transport = transport
        self._login = login
        self._budget = Budget(deadline)
        self._lock = threading.Lock()
        self._tried_renewal = False
        self._first_refused: Token | None = None

    def send(self, request: Request, use: Use = Use.COUNTED) -> Reply:
        """Send a request. A bad token raises Failure, so a 403 in the reply always comes from a policy."""
        return self.send_with_token(request, use)[0]

    def send_with_token(self, request: Request, use: Use) -> tuple[Reply, Token]:
        """Send a request as `send` does, and also return the token that was used."""
        with self._lock, suppress(Failure):  # The token may stay valid for long without the renewal.
            if not self._tried_renewal:
                self._tried_renewal = True
                self._login.renew(self._budget)
        sent: list[Token] = []

        def next_token() -> str:
            sent.append(self._login.token(self._budget, use))
            return sent[-1].text

        has_retried = False
        while True:
            reply = self._transport.send(self._budget, request, next_token, creates=use is Use.LEASE)
            token = sent[-1]
            if reply.status != 403 and (token.text or reply.status not in (401, 404)):
                return reply, token
            if token.is_used_up and use is Use.FREE:
                continue  # Another thread spent the last use first.
            if not reply.refuses_token and (token.is_used_up or self.is_accepted(token)):
                return reply, token
            with self._lock:
                self._first_refused = self._first_refused or token
            if has_retried or token is not self._first_refused:
                raise (self._budget.login_failure or token_refused(token)).copy()
            token.was_refused = has_retried = True

    def is_accepted(self, token: Token) -> bool:
        """Return whether the token is valid. OpenBao and older Vaults answer a bad token like a forbidden path.

        Every valid token may list its mounts, whatever its policy, and that does not count as a use.
        """
        reply = self._transport.send(self._budget, lambda vault: vault.read(MOUNTS_API), lambda: token.text)
        if token.text or reply.mentions("permission denied"):
            return not (reply.status == 403 and reply.mentions("permission denied"))
        # A caller without a token is shown only the public mounts, and not their accessors.
        mounts = reply.get("data", "secret")
        return isinstance(mounts, dict) and any(reply.get("data", "secret", path, "accessor") for path in mounts)


def _login_failure(role: Role, reply: Reply) -> Failure:
    login = f"the {role.method.name} login at auth/{role.mount}/login"
    if reply.get("auth", "mfa_requirement"):
        hint = "Run `vault login` and use its token, or log in as an identity that is exempt from MFA."
        return Failure(_REFUSED, f"Vault requires MFA for {login}, and ctx does not support it.", hint, Status.DENIED)
    if any(map(reply.mentions, _BACKEND_DOWN)):
        message = f"Vault cannot reach the service that checks {login}."
        return Failure("vault-login-unavailable", message, "Try again, or ask Vault's operator.", Status.UNREACHABLE)
    # Vault answers 500 if it can make no alias of a user name or a certificate.
    if reply.is_refusal or reply.mentions("failed to determine alias") or reply.mentions("missing name in alias"):
        return Failure(_REFUSED, f"Vault refused {login}.", role.method.hint, Status.DENIED)
    return unexpected(reply, f"logging in with {role.method.name}")


def token_refused(token: Token) -> Failure:
    if not token.text:
        hint = (
            "Run `vault login`, or set VAULT_TOKEN, or VAULT_ROLE_ID and VAULT_SECRET_ID, or the variables of another "
            "auth method. A Vault Proxy or Agent needs use_auto_auth_token and a login that works."
        )
        message = "A value comes from Vault, but there is no way to log in."
        return Failure("vault-no-login", message, hint, Status.DENIED)
    message = (
        f"Vault does not accept the token from {token.source}: "
        "it is wrong, expired or revoked, or has reached its limit of uses (num_uses)."
    )
    hint = "Get a new one, and check that VAULT_ADDR and VAULT_NAMESPACE are where it was issued."
    return Failure("vault-bad-token", message, hint, Status.DENIED)


def _record_limits(token: Token, reply: Reply, section: str, seconds: int, ttl: int, now: float) -> None:
    """Store the limits from a login or lookup reply in the token. A `ttl` of 0 means that the token never expires."""
    uses = reply.get(section, "num_uses")
    token.accessor = str(reply.get(section, "accessor") or "")
    token.max_uses = abs(uses) if isinstance(uses, int) else 0  # A lookup that took the last use gives -1.
    token.uses, token.renew_at = int(uses == -1), math.inf
    if ttl:
        token.ttl, token.expires = ttl, now + seconds
        if token.text and reply.get(section, "renewable"):
            token.renew_at = token.expires - ttl * (1 - _RENEW_AFTER)
