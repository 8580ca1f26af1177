"""The operations on one project of a store. `local/project.py` and `remote/project.py` both implement them.

Every operation reports failure by raising a Refusal. `author` names the caller only where there is no token, which is
when the database is used directly.
"""

import builtins
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Protocol

from configsvc.model.access import Allowance, AuditEntry, AuditQuery, Grant, Revocation, RotatedToken, Token
from configsvc.model.change_requests import ChangeRequest, Protection
from configsvc.model.revisions import Authorship, Blamed, LogEntry, Published, Revision, Tag, Tree
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import Pause
from configsvc.model.runs import RecordedRun, RunQuery, RunReport
from configsvc.model.state import StateChange, StateListing, StateOwner, StateQuery, StateValue
from configsvc.model.state_renames import StateRename, StoredNames
from configsvc.model.trusts import Accepted, Trust
from configsvc.model.webhooks import Webhook


class Store(Protocol):
    @property
    def webhooks(self) -> "Webhooks": ...

    @property
    def trusts(self) -> "Trusts": ...

    @property
    def changes(self) -> "Changes": ...

    @property
    def admin(self) -> "Admin": ...

    @property
    def state(self) -> "State": ...

    @property
    def renames(self) -> "Renames": ...

    @property
    def runs(self) -> "Runs": ...

    @property
    def rollouts(self) -> "Rollouts": ...

    def head(self) -> Revision | None:
        """Return the latest revision, or None if nothing is published."""

    def revision(self, at: str) -> Revision:
        """Find a revision by its number, a tag, an ISO 8601 time with its zone, or `head`."""

    def tree(self, revision: int) -> Tree:
        """Return the hash of each document in a revision, by path."""

    def contents(self, revision: int, hashes: Collection[str]) -> dict[str, bytes]:
        """Return the content of documents in a revision's tree, by hash."""

    def secrets(self) -> frozenset[str]:
        """Return the variables that any revision marks secret, so that they are masked in all the others too."""

    def sources(self, after: int) -> dict[str, int]:
        """Map git commits to the revisions after `after` whose exact documents they are known to hold."""

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        """Publish one valid revision on top of `parent`, which is 0 for the first. A content of None deletes a path.

        No revision is made if nothing changes. A change that affects a protected environment becomes a change request
        instead. The push is refused with the code HEAD_MOVED if `parent` is no longer the head. `source` is a git
        commit that holds exactly the resulting documents and descends from everything that is published.
        """

    def rollback(
        self,
        at: str,
        authorship: Authorship,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
    ) -> Published:
        """Publish the content of an earlier revision again, or only that of an environment, group, job or customer."""

    def preview_rollback(
        self,
        parent: int,
        at: str,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
    ) -> Published | None:
        """Return what a rollback would do on top of the head, `parent`, or None if nothing. Nothing is stored."""

    def log(
        self,
        environment: str | None,
        group: str | None,
        limit: int,
        *,
        job: str | None = None,
        customer: str | None = None,
    ) -> list[LogEntry]:
        """Return revisions, newest first. A job or a customer limits them to those that changed its context."""

    def blame(self, environment: str, group: str) -> list[Blamed]:
        """Return each value with the revision that last changed it. `group` may be `jobs/NAME`, for a job's own."""

    def tag(self, name: str, at: str, author: str) -> Tag: ...

    def tags(self) -> list[Tag]: ...


class Admin(Protocol):
    """Manages tokens, allowances and the audit log."""

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        """Return the new token and its text. The text is not stored."""

    def tokens(self) -> list[Token]: ...

    def rotate_token(self, name: str, overlap: timedelta, author: str) -> RotatedToken:
        """Replace a token by one with the same name, grant and lifetime. The old one works for at most `overlap`."""

    def revoke_token(self, given: str, author: str) -> Revocation:
        """Revoke the tokens that have this name, or the one with this text."""

    def allowances(self) -> list[Allowance]: ...

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None: ...

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None: ...

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        """Return the matching entries, newest first."""


class Changes(Protocol):
    """Manages protected environments and change requests.

    A scoped caller finds only the requests that affect a protected environment in its scope, and sees only that part of
    them.
    """

    def protections(self) -> builtins.list[Protection]: ...

    def protect(self, environment: str, approvals: int, author: str) -> None:
        """Require this many approvals for changes to an environment. 0 removes the protection."""

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        """Return the requests, newest first, each as it was when it was last pushed or approved."""

    def get(self, id: int) -> ChangeRequest:
        """Return one request with its effect and its problems."""

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        """Approve a request. The last approval that is needed publishes it.

        It is refused unless the request's effect is `effect`. None means the effect that was first pushed.
        """

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest: ...

    def comment(self, id: int, text: str, author: str) -> ChangeRequest: ...


class Runs(Protocol):
    """Records runs and reads them. A runner or a viewer finds those within its scope."""

    def record(self, reports: Collection[RunReport], author: str) -> None:
        """Record starts, heartbeats and ends, in any order. A repeat is harmless, and a run's first end is final."""

    def list(self, query: RunQuery) -> builtins.list[RecordedRun]:
        """Return the matching runs, newest first, without their details."""

    def get(self, id: str) -> RecordedRun:
        """Find a run by its ID or a unique prefix of it."""

    def last_success(self, id: str) -> RecordedRun | None:
        """Return the newest success of the same selection that started before a run, or else the newest other one."""

    def days_kept(self) -> int: ...

    def keep(self, days: int, author: str) -> None:
        """Set how long runs are kept. The last success of each selection is kept for good."""


class Rollouts(Protocol):
    """Knows what runs have done to rollouts. `resolve/rollout_progress.py` picks one rollout's part."""

    def progress(self, environment: str, with_runs: bool = False) -> EnvironmentProgress:
        """Return the store's time and the rollouts' pauses and successes. It needs a runner or a viewer."""

    def resume(self, environment: str, name: str, author: str) -> Pause:
        """End a rollout's pause, and return it. It needs an editor or an approver; if protected, an approver."""


class Trusts(Protocol):
    def add(self, name: str, accepted: Accepted, grant: Grant, author: str) -> Trust: ...

    def all(self) -> list[Trust]: ...

    def remove(self, name: str, author: str) -> None: ...


class Webhooks(Protocol):
    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        """Return the new webhook and its signing secret, which is shown only once. Empty `events` means all."""

    def all(self) -> list[Webhook]: ...

    def remove(self, name: str, author: str) -> None: ...


class State(Protocol):
    """Keeps the values of jobs' state variables between runs."""

    def read(self, owner: StateOwner, revision: int | None) -> builtins.list[StateValue]:
        """Return each variable's latest change. The names are those of `revision`, or of the files if it is None."""

    def save(self, report: RunReport, changes: Collection[StateChange], author: str) -> builtins.list[StateValue]:
        """Record a run's success, and in the same transaction save all its changes or none.

        Return the values that others saved since the run read its state. If there are any, nothing is saved. Repeating
        the call is harmless.
        """

    def list(self, query: StateQuery) -> StateListing:
        """Describe the stored values within the caller's scope, and the variables that have none."""

    def set(self, owner: StateOwner, values: Mapping[str, str], author: str) -> StateListing:
        """Give variables new values, written as text. Return them, each followed by the value that it replaces."""

    def reset(self, owner: StateOwner, names: Collection[str], author: str) -> StateListing:
        """Remove stored values, also those whose variable no longer exists. The result is as for `set`."""


class Renames(Protocol):
    """Lets jobs' state follow renames. A change needs a scope that covers all the state under both names."""

    def names(self) -> StoredNames: ...

    def register(self, renames: Sequence[StateRename], author: str) -> None:
        """Have the state move with the revision in which the old name is gone and the new one has come."""

    def cancel(self, rename: StateRename, author: str) -> None: ...

    def move(self, rename: StateRename, author: str) -> int:
        """Move the state of a rename that was published without being registered. Return the number of values."""
