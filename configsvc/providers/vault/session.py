"""The requests of one read. They share a deadline, and try at most one other token after Vault has refused one."""

import threading
from contextlib import suppress

from configsvc.model.problems import Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.failures import Failure, Reply
from configsvc.providers.vault.login import Login
from configsvc.providers.vault.tokens import Token, Use
from configsvc.providers.vault.transport import Budget, Transport

MOUNTS = "sys/internal/ui/mounts"


class Session:
    def __init__(self, transport: Transport, login: Login, deadline: Deadline) -> None:
        self.namespace = transport.namespace
        self._transport = transport
        self._login = login
        self._budget = Budget(deadline)
        self._lock = threading.Lock()
        self._has_begun = False
        self._first_refused: Token | None = None

    def send(self, path: str, *, body: object = None, use: Use = Use.COUNTED) -> Reply:
        """Raises unless the token is good, so a 403 that comes back is the policy's."""
        return self.send_as(path, body=body, use=use)[0]

    def send_as(self, path: str, *, body: object = None, version: int | None = None, use: Use) -> tuple[Reply, Token]:
        """Like `send`, and also gives the token that got the reply."""
        self._renew_once()
        sent: list[Token] = []

        def next_token() -> str:
            sent.append(self._login.token(self._budget, use))
            return sent[-1].text

        has_retried = False
        while True:
            reply = self._transport.send(
                self._budget, path, next_token, body=body, version=version, creates=use is Use.LEASE
            )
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
                raise (self._budget.login_failure or refused(token)).again()
            token.was_refused = has_retried = True

    def is_accepted(self, token: Token) -> bool:
        """OpenBao and older Vaults answer a dead token as they do a forbidden path.

        Every live token may list its mounts, whatever its policy, and that does not count as a use.
        """
        reply = self._transport.send(self._budget, MOUNTS, lambda: token.text)
        if token.text or reply.says("permission denied"):
            return not (reply.status == 403 and reply.says("permission denied"))
        # A caller without a token is shown only the public mounts, and not their accessors.
        mounts = reply.get("data", "secret")
        return isinstance(mounts, dict) and any(reply.get("data", "secret", path, "accessor") for path in mounts)

    def _renew_once(self) -> None:
        with self._lock, suppress(Failure):  # The token may have long to live as it is.
            if not self._has_begun:
                self._has_begun = True
                self._login.renew(self._budget)


def refused(token: Token) -> Failure:
    if not token.text:
        hint = (
            "Run `vault login`, or set VAULT_TOKEN, or VAULT_ROLE_ID and VAULT_SECRET_ID, or "
            "CTX_VAULT_KUBERNETES_ROLE. A Vault Proxy or Agent needs use_auto_auth_token and a login that works."
        )
        message = "A value comes from Vault, but there is no way to log in."
        return Failure("vault-no-login", message, hint, Status.DENIED)
    message = (
        f"Vault does not accept the token from {token.source}: "
        "it is wrong, expired or revoked, or has reached its limit of uses (num_uses)."
    )
    hint = "Get a new one, and check that VAULT_ADDR and VAULT_NAMESPACE are where it was issued."
    return Failure("vault-bad-token", message, hint, Status.DENIED)
