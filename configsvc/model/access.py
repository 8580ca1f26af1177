"""Who may do what in a project, and the record of what they did. Nothing here holds a secret or a token's text."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.data import Data

RUNNER, VIEWER, EDITOR, APPROVER, ADMIN = ROLES = ("runner", "viewer", "editor", "approver", "admin")

PERSON = "oidc:"
"""Starts the name of someone whom an OpenID provider vouched for. No token's name has a colon."""

COUNTED_ACTIONS = ("fetch", "lease", "denied", "failed")
"""Their entries are counted by the minute."""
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
    "allow",
    "disallow",
    "sign-in",
    "sign-out",
    "webhook-add",
    "webhook-remove",
    "webhook-failed",
    "run-start",
    "run",
)


def token_in(text: str) -> str | None:
    """Also from a pasted header or assignment."""
    found = re.search(r"ctx_[\w-]{43}", text, re.ASCII)
    return found[0] if found else None


class Grant(NamedTuple):
    """Roles within a scope. An empty list of names is no restriction."""

    roles: tuple[str, ...]
    environments: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    customers: tuple[str, ...] = ()

    @property
    def is_scoped(self) -> bool:
        return bool(self.environments) or self.is_narrow

    @property
    def is_narrow(self) -> bool:
        """Restricted to jobs or customers."""
        return bool(self.jobs or self.customers)

    def covers(self, environment: str) -> bool:
        return not self.environments or environment.casefold() in map(str.casefold, self.environments)


class Caller(NamedTuple):
    name: str | None
    """None for someone who has the database itself, and says who they are with each change."""
    grant: Grant
    token_created: datetime | None = None
    """Tells the caller's token from an earlier or a later one with the same name."""


OWNER = Caller(None, Grant((ADMIN,)))


class Token(NamedTuple):
    name: str
    grant: Grant
    created: datetime
    creator: str
    expires: datetime | None = None
    revoked: datetime | None = None

    @property
    def caller(self) -> Caller:
        return Caller(self.name, self.grant, self.created)

    def state(self, now: datetime) -> str:
        return "revoked" if self.revoked else "expired" if self.expires and self.expires <= now else "active"


class Person(NamedTuple):
    """Someone whom an OpenID provider vouched for, as it last described them."""

    name: str
    subject: str
    aliases: tuple[str, ...]
    """Their other names and addresses. These may be unverified, so they can be a reason to refuse but not to allow."""
    groups: tuple[str, ...]
    grant: Grant = Grant(())
    """What those groups gave in the project at the time."""
    revoked: datetime | None = None
    """When an admin last ended their sign-ins."""


class Revocation(NamedTuple):
    name: str
    was: str
    """The token's state before. Only an active one is changed."""
    was_last_admin: bool


class Allowance(NamedTuple):
    """References that the server may read for an environment, such as `vault:secret/prod/*`."""

    environment: str
    pattern: str


class AuditEntry(NamedTuple):
    time: datetime
    """For fetches and refusals, the minute."""
    actor: str
    action: str
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    revision: int | None = None
    detail: Mapping[str, Data] = MappingProxyType({})
    times: int = 1
    """Entries that are otherwise equal are counted."""


class RunRecord(NamedTuple):
    """A job's start, or with a status its end."""

    environment: str
    job: str | None
    instance: str | None
    customer: str | None
    groups: Sequence[str]
    revision: int | None
    run: str | None = None
    """None for one that was refused."""
    parent: str | None = None
    line: int | None = None
    """Its row's."""
    overridden: Sequence[str] = ()
    status: int | None = None
    milliseconds: int | None = None
    problems: Sequence[str] = ()
    """The codes of those for which it was refused."""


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
