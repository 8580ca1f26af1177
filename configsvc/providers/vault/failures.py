"""Vault's replies, and the problems that a refusing one means whatever was asked.

Vault's own words are searched but never quoted: they can repeat a credential or a database's connection string.
"""

from typing import Any

from configsvc.model.problems import Problem, Status


class Failure(Exception):
    """Carries a problem up to the provider, which returns it."""

    def __init__(self, code: str, message: str, hint: str, status: Status = Status.INVALID) -> None:
        super().__init__(code, message, hint, status)
        self.problem = Problem(code, message, hint, status=status)

    def again(self) -> "Failure":
        """A copy to raise, as a remembered exception would gain a traceback at every raise."""
        return Failure(*self.args)


class Reply:
    """A status and a JSON body of any shape. Its repr shows neither."""

    __slots__ = ("_body", "status")

    def __init__(self, status: int, body: object) -> None:
        self.status = status
        self._body = body

    def get(self, *keys: str) -> Any:
        """What the body holds under these keys, else None."""
        found = self._body
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def says(self, words: str) -> bool:
        return words in f"{self.get('errors')} {self.get('warnings')}".casefold()

    @property
    def refuses_token(self) -> bool:
        return self.status == 403 and self.says("invalid token")

    @property
    def is_upgrading(self) -> bool:
        """A KV v2 mount says so for a moment after it is made or upgraded."""
        return self.status == 400 and self.says("from non-versioned to versioned")

    @property
    def is_capped(self) -> bool:
        """A renewal has reached the maximum TTL. A period can be capped too, and that ends nothing."""
        return self.says("ttl value is capped")

    @property
    def is_turned_away(self) -> bool:
        """Vault itself says that it did not serve the request, and it may well do so in a moment."""
        # The words are those of a Vault Proxy or Agent that lost Vault's reply.
        is_vaults_own = bool(self.get("errors")) and not self.says("failed to get the response")
        return self.status in (412, 429, 473) or self.is_upgrading or (self.status in (500, 503) and is_vaults_own)

    @property
    def is_transient(self) -> bool:
        """This includes what a load balancer answers during a change of leader, when Vault may have done the work."""
        return (self.is_turned_away or self.status in (500, 502, 503, 504)) and not self.says("sealed")


def bad_setting(message: str, hint: str) -> Failure:
    return Failure("vault-setting", message, hint)


def timed_out(address: str, seconds: float) -> Failure:
    hint = "Check VAULT_ADDR and the network, or allow more time."
    return Failure(
        "vault-timeout", f"Vault at {address} did not answer within {seconds:g} s.", hint, Status.UNREACHABLE
    )


def denied(path: str) -> Failure:
    hint = "Check the path, or have `read` on it granted. In a policy, a KV v2 path has data/ after its mount."
    return Failure("vault-denied", f"Vault's policy does not let this login read {path}.", hint, Status.DENIED)


def outage(reply: Reply, address: str) -> Failure | None:
    """The failure that a reply means for every other request too."""
    code, fault, hint = _OUTAGES.get(reply.status, ("", "", ""))
    if reply.status == 503 and reply.says("sealed"):
        code, fault, hint = "vault-sealed", "is sealed", "Ask its operator to unseal it."
    status = Status.INVALID if reply.status == 472 else Status.UNREACHABLE
    return Failure(code, f"Vault at {address} {fault}.", hint, status) if code else None


def unexpected(reply: Reply, task: str) -> Failure:
    """For a reply that the caller has no better words for. `task` is like "reading secret/app"."""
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
    return Failure("vault-bad-reply", f"The reply (HTTP {reply.status}) when {task} is not what Vault gives.", hint)


_OUTAGES = {
    472: ("vault-wrong-cluster", "is a disaster-recovery secondary", "Set VAULT_ADDR to the primary cluster."),
    473: ("vault-standby", "is a standby that did not pass the request on", "Set VAULT_ADDR to the active node."),
    503: ("vault-unavailable", "is out of service", "Try again later, or ask its operator."),
}
