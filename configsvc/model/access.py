"""Records of access control and the audit log: roles, tokens, people and allowances. None of them holds a secret."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.data import Data

RUNNER, VIEWER, EDITOR, APPROVER, ADMIN = ROLES = ("runner", "viewer", "editor", "approver", "admin")

PERSON = "oidc:"
"""The prefix of the name of a person who signed in with OpenID Connect. A token's name cannot contain a colon."""
WORKLOAD = "trust:"
"""The prefix of the name of a workload that logged in with its platform's JWT: `trust:TRUST:SUBJECT`."""

EXPIRY_WARNING = timedelta(days=14)
"""How long before a token expires that the warnings begin."""

COUNTED_ACTIONS = ("fetch", "lease", "denied", "failed")
"""The actions whose audit entries are aggregated per minute."""
ACTIONS = (
    *COUNTED_ACTIONS,
    "push",
    "rollback",
    "request",
    "approve",
    "reject",
    "protect",
    "tag",
    "backup",
    "token-create",
    "token-revoke",
    "token-rotate",
    "trust-add",
    "trust-remove",
    "allow",
    "disallow",
    "sign-in",
    "sign-out",
    "webhook-add",
    "webhook-remove",
    "webhook-failed",
    "state-set",
    "state-reset",
    "state-rename",
    "state-rename-cancel",
    "state-move",
    "run-start",
    "run",
    "runs-keep",
    "rollout-pause",
    "rollout-resume",
)


def token_in(text: str) -> str | None:
    """Find a token or a login's credential in the text, which may be a pasted header or assignment."""
    found = re.search(r"ctx_(login_)?[\w-]{43}", text, re.ASCII)
    return found[0] if found else None


class Grant(NamedTuple):
    """Roles within a scope. An empty list of names means no restriction."""

    roles: tuple[str, ...]
    environments: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    customers: tuple[str, ...] = ()

    @property
    def is_scoped(self) -> bool:
        return bool(self.environments) or self.is_narrow

    @property
    def is_narrow(self) -> bool:
        """Return whether it is restricted to certain jobs or customers."""
        return bool(self.jobs or self.customers)

    def covers(self, environment: str) -> bool:
        return not self.environments or environment.casefold() in map(str.casefold, self.environments)


class Caller(NamedTuple):
    name: str | None
    """None for someone with direct access to the database, who gives an author's name with each change."""
    grant: Grant
    token_created: datetime | None = None
    """Distinguishes the caller's token from an earlier or later one with the same name."""
    has_expired: bool = False
    """The caller is a workload whose JWT has expired, so it may only finish the runs that it began."""


OWNER = Caller(None, Grant((ADMIN,)))


class Token(NamedTuple):
    name: str
    grant: Grant
    created: datetime
    creator: str
    expires: datetime | None = None
    revoked: datetime | None = None
    replaced: datetime | None = None
    """When it was rotated. It works until it expires."""
    last_used: datetime | None = None
    """The minute in which a server last accepted it. Only a list of tokens has this."""

    @property
    def caller(self) -> Caller:
        return Caller(self.name, self.grant, self.created)

    def state(self, now: datetime) -> str:
        return "revoked" if self.revoked else "expired" if self.expires and self.expires <= now else "active"

    def shown_state(self, now: datetime) -> str:
        return "replaced" if self.replaced and self.state(now) == "active" else self.state(now)


class RotatedToken(NamedTuple):
    token: Token
    text: str
    """The new token's text, which cannot be shown again."""
    old_expires: datetime
    """When the token that it replaces stops working."""


class Person(NamedTuple):
    """A person who signed in with OpenID Connect, as the identity provider last described them."""

    name: str
    subject: str
    aliases: tuple[str, ...]
    """Their other names and email addresses. These may be unverified, so use them only to deny access."""
    groups: tuple[str, ...]
    grant: Grant = Grant(())
    """The roles that those groups had in the project at the time."""
    revoked: datetime | None = None
    """When an admin last ended their sessions."""


class Revocation(NamedTuple):
    name: str
    was: str
    """The token's previous state. Only an active token is changed."""
    was_last_admin: bool


class Allowance(NamedTuple):
    """A pattern of references that the server may read for an environment, such as `vault:secret/prod/*`."""

    environment: str
    pattern: str


class AuditEntry(NamedTuple):
    time: datetime
    """Truncated to the minute for the actions that are counted, such as `fetch`."""
    actor: str
    action: str
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    revision: int | None = None
    detail: Mapping[str, Data] = MappingProxyType({})
    times: int = 1
    """The number of identical events that this entry represents."""


class AuditQuery(NamedTuple):
    environment: str | None = None
    job: str | None = None
    customer: str | None = None
    actor: str | None = None
    action: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int = 100
    first_revision: int | None = None
    last_revision: int | None = None
