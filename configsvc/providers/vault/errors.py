"""Classify Vault's replies, and build the errors that any request can end in.

Vault's error text is searched but never quoted, since it can contain a credential or a database connection string.
"""

from typing import Any

from configsvc.model.problems import Problem, Status

_OUTAGES = {
    472: ("vault-wrong-cluster", "is a disaster-recovery secondary", "Set VAULT_ADDR to the primary cluster."),
    473: ("vault-standby", "is a standby that did not forward the request", "Set VAULT_ADDR to the active node."),
    503: ("vault-unavailable", "is out of service", "Try again later, or ask its operator."),
}


class Failure(Exception):
    """Carries a problem up to the provider, which returns it in place of a value."""

    def __init__(self, code: str, message: str, hint: str, status: Status = Status.INVALID) -> None:
        super().__init__(code, message, hint, status)
        self.problem = Problem(code, message, hint, status=status)

    def copy(self) -> "Failure":
        """Return a new exception to raise. The traceback of a stored one would grow with every raise."""
        return Failure(*self.args)

    @property
    def may_have_been_processed(self) -> bool:
        """Return whether Vault may have acted on the request although it failed."""
        return self.problem.code in ("vault-reply-lost", "vault-timeout", "vault-error")


class Reply:
    """An HTTP status and a JSON body of any shape. The repr shows neither."""

    __slots__ = ("_body", "status")

    def __init__(self, status: int, body: object) -> None:
        self.status = status
        self._body = body

    def get(self, *keys: str) -> Any:
        """Return the value under these nested keys, or None."""
        found = self._body
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def mentions(self, words: str) -> bool:
        return words in f"{self.get('errors')} {self.get('warnings')}".casefold()

    @property
    def is_refusal(self) -> bool:
        """Return whether Vault itself refused the request, and not something in front of it."""
        return self.status in (400, 401, 403, 404) and self.get("errors") is not None

    @property
    def refuses_token(self) -> bool:
        return self.status == 403 and self.mentions("invalid token")

    @property
    def is_upgrading(self) -> bool:
        # A KV v2 mount answers like this for a moment after it is created or upgraded.
        return self.status == 400 and self.mentions("from non-versioned to versioned")

    @property
    def is_capped(self) -> bool:
        """Return whether a renewal reached the maximum TTL. A capped period is different: it can still be renewed."""
        return self.mentions("ttl value is capped")

    @property
    def was_not_processed(self) -> bool:
        """Return whether Vault itself says that it did not process the request, but may do so shortly."""
        # This text comes from a Vault Proxy or Agent that lost Vault's reply.
        is_vaults_own = bool(self.get("errors")) and not self.mentions("failed to get the response")
        return self.status in (412, 429, 473) or self.is_upgrading or (self.status in (500, 503) and is_vaults_own)

    @property
    def is_transient(self) -> bool:
        """Return whether a retry may succeed. After a load balancer's error, Vault may already have done the work."""
        return (self.was_not_processed or self.status in (500, 502, 503, 504)) and not self.mentions("sealed")


def bad_setting(message: str, hint: str) -> Failure:
    return Failure("vault-setting", message, hint)


def timed_out(address: str, seconds: float) -> Failure:
    hint = "Check VAULT_ADDR and the network, or raise --timeout."
    return Failure(
        "vault-timeout", f"Vault at {address} did not answer within {seconds:g} s.", hint, Status.UNREACHABLE
    )


def denied(path: str) -> Failure:
    hint = "Check the path, or ask for `read` access to it. In a policy, a KV v2 path has data/ after its mount."
    return Failure("vault-denied", f"Vault's policy does not let this login read {path}.", hint, Status.DENIED)


def outage(reply: Reply, address: str) -> Failure | None:
    """Return the failure if this reply means that every other request would fail too."""
    code, fault, hint = _OUTAGES.get(reply.status, ("", "", ""))
    if reply.status == 503 and reply.mentions("sealed"):
        code, fault, hint = "vault-sealed", "is sealed", "Ask its operator to unseal it."
    status = Status.INVALID if reply.status == 472 else Status.UNREACHABLE
    return Failure(code, f"Vault at {address} {fault}.", hint, status) if code else None


def unexpected(reply: Reply, task: str) -> Failure:
    """Return the failure for a reply that has no more specific one. `task` reads like "reading secret/app"."""
    if reply.status == 412 or reply.is_upgrading:
        fault = "mount was being upgraded" if reply.is_upgrading else "node had not caught up with its cluster"
        message = f"The Vault {fault} when {task}."
        return Failure("vault-not-ready", message, "Try again shortly.", Status.UNREACHABLE)
    if reply.status == 429:
        hint = "Try again later, or ask Vault's operator to raise the quota."
        return Failure("vault-rate-limited", f"Vault's quota refused {task}.", hint, Status.UNREACHABLE)
    if reply.status >= 500:
        hint = "Vault's log has the cause. For database credentials, check that Vault can reach the database."
        return Failure("vault-error", f"Vault failed with HTTP {reply.status} when {task}.", hint, Status.UNREACHABLE)
    hint = "Check that VAULT_ADDR is Vault's API, with the right one of http:// and https://, and VAULT_NAMESPACE."
    return Failure("vault-bad-reply", f"The reply (HTTP {reply.status}) when {task} is not a valid Vault reply.", hint)
