"""Extend a lease, and the token that read it: Vault revokes a lease when its token expires."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from configsvc.model.problems import Status
from configsvc.providers.leases import Renewal
from configsvc.providers.vault.failures import Failure, Reply, unexpected

Send = Callable[[str, object], Reply]
"""A path and a body, or None for a GET."""


@dataclass(frozen=True)
class Lease:
    id: str = field(repr=False)
    token: str = field(repr=False)


def renew(lease_id: str, send: Send) -> Renewal:
    """`send` speaks as the lease's own token. Vault's default policy allows all of this."""
    return min(_renew_token(send), _renew_lease(lease_id, send))


def _renew_token(send: Send) -> Renewal:
    reply = send("auth/token/renew-self", {})
    if reply.status == 200 and isinstance(seconds := reply.get("auth", "lease_duration"), int):
        return Renewal(seconds or math.inf, "the maximum TTL of the Vault token" if _is_capped(reply) else "")
    if reply.status == 400:
        reply = send("auth/token/lookup-self", None)
        if reply.status == 200 and isinstance(seconds := reply.get("data", "ttl"), int):
            return Renewal(seconds, "a Vault token that is not renewable") if seconds else Renewal(math.inf)
    raise _refused(reply, "auth/token/renew-self")


def _renew_lease(lease_id: str, send: Send) -> Renewal:
    reply = send("sys/leases/renew", {"lease_id": lease_id})
    if reply.status == 200 and isinstance(seconds := reply.get("lease_duration"), int):
        return Renewal(seconds, "the maximum TTL of their role" if _is_capped(reply) else "")
    raise _refused(reply, "sys/leases/renew")


def _is_capped(reply: Reply) -> bool:
    return reply.says("capped")


def _refused(reply: Reply, path: str) -> Failure:
    if reply.status == 400 or reply.refuses_token:
        message = "Their lease or its token has expired, was revoked or is not renewable."
        return Failure("vault-lease-gone", message, "Check the TTLs of the database role and of the login.")
    if reply.status == 403:
        hint = f"Have `update` on {path} granted, as Vault's default policy does."
        return Failure("vault-denied", "Vault's policy does not let this login renew them.", hint, Status.DENIED)
    return unexpected(reply, "renewing a lease")
