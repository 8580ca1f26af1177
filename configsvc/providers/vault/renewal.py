"""Extend a lease, and the token that read it: Vault revokes a lease when its token expires."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from configsvc.model.problems import Status
from configsvc.providers.leases import GONE, Renewal
from configsvc.providers.vault.failures import Failure, Reply, unexpected
from configsvc.providers.vault.tokens import Token

Send = Callable[[str, object], Reply]
"""A path and a body, or None for a GET."""


@dataclass(frozen=True)
class Lease:
    id: str = field(repr=False)
    token: Token


def renew(lease_id: str, send: Send, accessor: str = "") -> Renewal:
    """`accessor` names the lease's token, unless `send` speaks as that token."""
    try:
        token = _renew_token(send, accessor)
    finally:
        lease = _renew_lease(lease_id, send)  # The token may well have long to live as it is.
    return min(token, lease)


def _renew_token(send: Send, accessor: str) -> Renewal:
    whose, body = ("accessor", {"accessor": accessor}) if accessor else ("self", {})
    reply = send(f"auth/token/renew-{whose}", body)
    if reply.status == 200 and isinstance(seconds := reply.get("auth", "lease_duration"), int):
        return Renewal(seconds, "the maximum TTL of the Vault token" if reply.is_capped else "")
    if reply.status == 400 and not accessor:
        reply = send("auth/token/lookup-self", None)
        if reply.status == 200 and isinstance(seconds := reply.get("data", "ttl"), int):
            if not reply.get("data", "expire_time"):
                return Renewal(math.inf)
            return Renewal(seconds, "a Vault token that is not renewable")
    raise _refused(reply, f"auth/token/renew-{whose}")


def _renew_lease(lease_id: str, send: Send) -> Renewal:
    reply = send("sys/leases/renew", {"lease_id": lease_id})
    if reply.status == 200 and isinstance(seconds := reply.get("lease_duration"), int):
        return Renewal(seconds, "the maximum TTL of their role" if reply.is_capped else "")
    raise _refused(reply, "sys/leases/renew")


def _refused(reply: Reply, path: str) -> Failure:
    if reply.status == 400 and reply.says("failed to renew entry") and not reply.says("past the max ttl"):
        message = "Vault could not extend them in the database."
        return Failure("vault-error", message, "Check that Vault can reach it.", Status.UNREACHABLE)
    if reply.status == 400 or reply.refuses_token or reply.says("invalid accessor"):
        message = "Their lease or its token has expired, was revoked or is not renewable."
        return Failure(GONE, message, "Check the TTLs of the database role and of the login.")
    if reply.status == 403:
        message = "Vault's policy does not let the login that read them renew them."
        return Failure("vault-renewal-denied", message, f"Have `update` on {path} granted.", Status.DENIED)
    return unexpected(reply, "renewing a lease")
