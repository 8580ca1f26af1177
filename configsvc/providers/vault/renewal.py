"""Renew a lease together with the token that read it, since Vault revokes a lease when its token expires."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from configsvc.model.problems import Status
from configsvc.providers.leases import GONE, Renewal
from configsvc.providers.vault.adapter import Request
from configsvc.providers.vault.auth import Token
from configsvc.providers.vault.errors import Failure, Reply, unexpected

Send = Callable[[Request], Reply]


@dataclass(frozen=True)
class Lease:
    id: str = field(repr=False)
    token: Token


def renew(lease_id: str, send: Send, accessor: str = "") -> Renewal:
    """Renew both, and return the earlier expiry. `accessor` names the lease's token if `send` uses another one."""
    try:
        token = _renew_token(send, accessor)
    finally:
        lease = _renew_lease(lease_id, send)  # The token may stay valid for long without its renewal.
    return min(token, lease)


def _renew_token(send: Send, accessor: str) -> Renewal:
    reply = send(lambda vault: vault.auth.token.renew_accessor(accessor) if accessor else vault.auth.token.renew_self())
    if reply.status == 200 and isinstance(seconds := reply.get("auth", "lease_duration"), int):
        return Renewal(seconds, "the maximum TTL of the Vault token" if reply.is_capped else "")
    if reply.status == 400 and not accessor:
        reply = send(lambda vault: vault.auth.token.lookup_self())
        if reply.status == 200 and isinstance(seconds := reply.get("data", "ttl"), int):
            if not reply.get("data", "expire_time"):
                return Renewal(math.inf)
            return Renewal(seconds, "a Vault token that is not renewable")
    raise _refused(reply, "auth/token/renew-accessor" if accessor else "auth/token/renew-self")


def _renew_lease(lease_id: str, send: Send) -> Renewal:
    reply = send(lambda vault: vault.sys.renew_lease(lease_id))
    if reply.status == 200 and isinstance(seconds := reply.get("lease_duration"), int):
        return Renewal(seconds, "the maximum TTL of their role" if reply.is_capped else "")
    raise _refused(reply, "sys/leases/renew")


def _refused(reply: Reply, path: str) -> Failure:
    if reply.status == 400 and reply.mentions("failed to renew entry") and not reply.mentions("past the max ttl"):
        message = "Vault could not extend them in the database."
        return Failure("vault-error", message, "Check that Vault can reach it.", Status.UNREACHABLE)
    if reply.status == 400 or reply.refuses_token or reply.mentions("invalid accessor"):
        message = "Their lease or its token has expired, was revoked or is not renewable."
        return Failure(GONE, message, "Check the TTLs of the database role and of the login.")
    if reply.status == 403:
        message = "Vault's policy does not let the login that read them renew them."
        return Failure("vault-renewal-denied", message, f"Ask for `update` on {path}.", Status.DENIED)
    return unexpected(reply, "renewing a lease")
