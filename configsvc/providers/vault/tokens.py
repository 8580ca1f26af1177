"""A Vault token, and what is known of its two limits: its time to live and its number of uses.

Vault revokes a token at the end of either, and with it all the database credentials that the token read.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from configsvc.model.problems import Status
from configsvc.providers.vault.failures import Failure

USED_UP = "vault-token-uses"


class Use(Enum):
    """What a request does to its token."""

    FREE = auto()
    """Vault does not count questions about mounts."""
    COUNTED = auto()
    LEASE = auto()
    """It is counted, and it creates credentials that depend on the token."""


@dataclass(eq=False)
class Token:
    text: str = field(repr=False)
    """Empty if a Vault Proxy or Agent is to add its own."""
    source: str
    accessor: str = field(default="", repr=False)
    """Names the token to another process, which cannot use it to act as the token."""
    ttl: float = math.inf
    """How many seconds a login or a full renewal gives it."""
    expires: float = math.inf
    renew_at: float = math.inf
    is_looked_up: bool = False
    max_uses: int | None = None
    """0 for no limit, and None if Vault has not told."""
    uses: int = 0
    has_leases: bool = False
    was_refused: bool = False

    @property
    def is_used_up(self) -> bool:
        return bool(self.max_uses) and self.uses >= (self.max_uses or 0)

    def is_fit_for(self, use: Use, now: float) -> bool:
        """Whether it has half its life left and, where leases will need renewing, half its uses."""
        if self.was_refused or self.expires - now < self.ttl / 2:
            return False
        if self.max_uses and (self.has_leases or use is Use.LEASE):
            return self.uses < self.max_uses / 2
        return not self.is_used_up

    def can_spend(self, use: Use) -> bool:
        """The last use is never spent while credentials depend on the token."""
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
        return Failure(USED_UP, message, hint, Status.DENIED)
