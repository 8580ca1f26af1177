"""What a store does for one project, whether it is a database or a server. Each refuses with a Refusal."""

import builtins
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Protocol

from configsvc.model.access import Allowance, AuditEntry, AuditQuery, Grant, Revocation, RunRecord, Token
from configsvc.model.change_requests import ChangeRequest, Protection
from configsvc.model.revisions import Authorship, Blamed, LogEntry, Published, Revision, Tag, Tree
from configsvc.model.webhooks import Webhook


class Admin(Protocol):
    """`author` says who acts where no token does."""

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        """The token, and its text, which is not kept."""

    def tokens(self) -> list[Token]: ...

    def revoke_token(self, given: str, author: str) -> Revocation:
        """By its name or its text."""

    def allowances(self) -> list[Allowance]: ...

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None: ...

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None: ...

    def record_runs(self, runs: Collection[RunRecord], author: str) -> None: ...

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        """The newest first."""


class Changes(Protocol):
    """A caller with a scope finds the requests that reach a protected environment in it, and sees only its part."""

    def protections(self) -> builtins.list[Protection]: ...

    def protect(self, environment: str, approvals: int, author: str) -> None:
        """0 lifts the protection."""

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        """The newest first, each as it stood when it was last pushed or approved."""

    def get(self, id: int) -> ChangeRequest: ...

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        """Refuses unless the effect is this one, or with None the one first pushed. The last approval publishes."""

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest: ...

    def comment(self, id: int, text: str, author: str) -> ChangeRequest: ...


class Webhooks(Protocol):
    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        """The webhook, and its signing secret, which is not given again. No events is all."""

    def all(self) -> list[Webhook]: ...

    def remove(self, name: str, author: str) -> None: ...


class Store(Protocol):
    @property
    def webhooks(self) -> Webhooks: ...

    @property
    def changes(self) -> Changes: ...

    @property
    def admin(self) -> Admin: ...

    def head(self) -> Revision | None:
        """None while nothing is published."""

    def revision(self, at: str) -> Revision:
        """By its number, a tag, an ISO 8601 time with its zone, or `head`."""

    def tree(self, revision: int) -> Tree: ...

    def contents(self, revision: int, hashes: Collection[str]) -> dict[str, bytes]:
        """Of documents in that revision's tree, by hash."""

    def secrets(self) -> frozenset[str]:
        """The variables that any revision marks secret, for a Snapshot of any other."""

    def sources(self, after: int) -> dict[str, int]:
        """For the revisions after this one: the git commits known to hold exactly their documents."""

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        """One valid revision on top of `parent`, which is 0 at first; none if nothing changes. None deletes a path.

        Refuses with the code HEAD_MOVED if `parent` is no longer the head. `source` is a git commit that holds
        exactly the resulting documents and descends from all that is published. What reaches a protected
        environment becomes a request instead.
        """

    def rollback(self, at: str, authorship: Authorship, environment: str | None, group: str | None) -> Published: ...

    def preview_rollback(self, parent: int, at: str, environment: str | None, group: str | None) -> Published | None:
        """What that would do on top of the head, `parent`; None if nothing. Nothing is stored."""

    def log(
        self,
        environment: str | None,
        group: str | None,
        limit: int,
        *,
        job: str | None = None,
        customer: str | None = None,
    ) -> list[LogEntry]:
        """The newest first. With a job or a customer, the revisions that changed what it gets."""

    def blame(self, environment: str, group: str) -> list[Blamed]:
        """`group` may be `jobs/NAME`, for a job's own variables."""

    def tag(self, name: str, at: str, author: str) -> Tag: ...

    def tags(self) -> list[Tag]: ...
