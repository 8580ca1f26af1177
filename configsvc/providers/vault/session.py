"""The requests of one read: they share a deadline, one login, and at most one more after a 403."""

import threading
from collections.abc import Callable
from functools import partial

from configsvc.model.problems import Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.failures import Failure, Reply
from configsvc.providers.vault.login import Login, Token
from configsvc.providers.vault.transport import Budget, Transport


class Session:
    def __init__(self, transport: Transport, login: Login, deadline: Deadline) -> None:
        self.namespace = transport.namespace
        self._transport = transport
        self._login = login
        self._budget = Budget(deadline)
        self._first = _Once()
        self._second = _Once()

    def send(self, path: str, *, body: object = None) -> Reply:
        """Raises unless the token is good, so a 403 that comes back is the policy's. A GET must be harmless."""
        return self.send_as(path, body=body, harmless=body is None)[0]

    def send_as(
        self, path: str, *, body: object = None, version: int | None = None, harmless: bool
    ) -> tuple[Reply, Token]:
        """Also gives the token that got the reply."""
        send = partial(self._transport.send, self._budget, path, body=body, version=version, harmless=harmless)
        token = first = self._first.get(lambda: self._login.token(self._budget))
        reply = send(token.text)
        if reply.status == 403:
            token = self._second.get(lambda: self._login.after_refusal(first, reply, self._budget))
            if token.text != first.text:
                reply = send(token.text)
        if reply.refuses_token:
            message = f"Vault does not accept the token from {token.source}: it is wrong, expired or revoked."
            hint = "Get a new one, and check that VAULT_ADDR and VAULT_NAMESPACE are where it was issued."
            raise Failure("vault-bad-token", message, hint, Status.DENIED)
        return reply, token


class _Once:
    """One attempt to get a token, whose outcome every thread shares."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcome: Token | Failure | None = None

    def get(self, attempt: Callable[[], Token]) -> Token:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = attempt()
                except Failure as failure:
                    self._outcome = failure.again()
        if isinstance(self._outcome, Failure):
            raise self._outcome.again()
        return self._outcome
