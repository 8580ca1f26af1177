"""Publish changed documents as a revision, or open a change request if they affect a protected environment."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from configsvc.db.access import Access
from configsvc.db.change_requests import Reader, Requests, StoredRequest, WriteTransaction
from configsvc.db.history import History
from configsvc.documents.contents import PARTIAL
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, Caller
from configsvc.model.change_requests import (
    MAX_LISTED_REQUESTS,
    MAX_REQUEST_ID,
    OPEN,
    REJECTED,
    REPLACED,
    ChangeRequest,
    Protection,
)
from configsvc.model.data import Data
from configsvc.model.diff import AFFECTED, Diff, RolloutChange
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published, Revision, nothing_published
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import affected_environments
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.review.diff.rollout_timing import stage_reader, stages_taken_back, timing_warnings, with_timing
from configsvc.review.scope.affected import affected_by_edit
from configsvc.review.sealing import key_changes
from configsvc.review.secret_history import dropped_secrets
from configsvc.store.local import visibility
from configsvc.store.local.approvals import Approvals, GroupGrant, applicable_protections, with_protections
from configsvc.store.local.change_check import (
    CheckedChange,
    check_change,
    former_variables,
    rejection_warnings,
    stranded_runner_warnings,
    touched_by,
    unallowed_key_warnings,
    visible_diff,
)
from configsvc.store.local.permissions import affected_scope
from configsvc.store.local.request_edits import Edits, Subjects, includes, overlap, rebased, subjects_of
from configsvc.store.local.request_visibility import can_see_all
from configsvc.store.local.rollout_versions import record_versions
from configsvc.store.local.snapshot_cache import open_revision
from configsvc.store.local.state_moves import StateMoves


class _RelatedRequests(NamedTuple):
    """The pusher's open requests that change something that a push also changes."""

    superseded: list[StoredRequest]
    others: list[StoredRequest]


class ChangeChecker:
    """The base of publishing and reviewing. It checks a change to one project for one caller."""

    def __init__(
        self,
        history: History,
        requests: Requests,
        access: Access,
        caller: Caller,
        clock: Callable[[], datetime],
        progress: Progress,
        group_grant: GroupGrant | None,
        rollout_progress: Callable[[str], EnvironmentProgress],
    ) -> None:
        self._history = history
        self._requests = requests
        self._access = access
        self._caller = caller
        self._clock = clock
        self._progress = progress
        self._group_grant = group_grant
        self._rollout_progress = rollout_progress

    def _approvals(self, reader: Reader) -> Approvals:
        return Approvals(reader, self._clock(), self._group_grant)

    def _shown(self, checked: CheckedChange) -> Diff:
        diff = visibility.without_hidden_rollouts(self._caller.grant, checked.diff, checked.old, checked.new)
        return with_refactoring(checked.part.old, checked.part.new, visible_diff(self._caller, diff))

    def _check(
        self, before: Snapshot, changes: Edits, is_rollback: bool, caller: Caller | None = None
    ) -> CheckedChange:
        checked = check_change(caller or self._caller, before, changes, self._progress, is_rollback)
        cut_off = stranded_runner_warnings(checked, self._access, self._clock())
        return checked._replace(warnings=(*cut_off, *unallowed_key_warnings(checked, self._access), *checked.warnings))

    def _on_head(
        self, checked: CheckedChange, head: int, is_rollback: bool, requested: datetime | None = None
    ) -> CheckedChange:
        """Add what depends on the present: how far rollouts have come, and the state that a change to the head strands.

        Refuse if it is unclear where state belongs, or if an edit would hold back runs that have a rollout.
        """
        with self._requests.reading() as reader:
            stranded = StateMoves(reader, checked, is_rollback).warnings(head, self._caller.grant)
        grant, read = self._caller.grant, stage_reader(self._rollout_progress)
        checked = checked._replace(diff=with_timing(checked.diff, checked.old, checked.new, read, grant.covers))
        visible = visibility.without_hidden_rollouts(grant, checked.diff, checked.old, checked.new)
        if not is_rollback:
            refuse_errors(list(stages_taken_back(visible, self._clock())))
        due = (one for one in timing_warnings(visible, is_rollback, requested) if grant.covers(one.environment or ""))
        return checked._replace(warnings=(*due, *stranded, *checked.warnings))

    def _with_rejection_warnings(self, checked: CheckedChange, changes: Edits, pusher: str) -> CheckedChange:
        """Add a warning for each of the pusher's rejected requests that this change repeats."""
        with self._requests.reading() as reader:
            found = reader.newest(REJECTED, MAX_REQUEST_ID + 1, MAX_LISTED_REQUESTS)
            rejected = [
                stored
                for stored in found
                if stored.request.author == pusher and can_see_all(self._caller.grant, stored)
            ]
            subjects = subjects_of(checked.old.contents, changes) if rejected else {}
            repeats = rejection_warnings(changes, subjects, rejected, reader.documents)
            return checked._replace(warnings=(*repeats, *checked.warnings))


class Publisher(ChangeChecker):
    """Publishes and previews changes. Its results hold the whole head, which `Project` limits to the caller's scope."""

    def preview(self, parent: int, changes: Edits, back_to: int | None = None) -> Published:
        head, before, changes = self._changes_from_head(parent, changes)
        if head is None:
            raise Refusal(nothing_published())
        if not changes:
            return Published(head, False, Diff())
        checked = self._on_head(self._check(before, changes, bool(back_to)), parent, bool(back_to))
        with self._requests.reading() as reader:
            applicable = applicable_protections(reader.protections(), checked.diff)
            earlier = reader.open_by(self._caller.name) if self._caller.name else []
        needs_approval = not all(back_to and self._restores_approved_state(p, back_to, checked) for p in applicable)
        warnings = *checked.warnings, *self._open_request_warnings(earlier, changes, before, needs_approval)
        result = Published(head, False, self._shown(checked), warnings)
        names = tuple(protection.environment for protection in applicable)
        return result._replace(protected=names) if needs_approval else result._replace(restored=names)

    def publish(
        self, parent: int, changes: Edits, by: Authorship, source: str | None = None, back_to: int | None = None
    ) -> Published:
        """Publish the changes, or request approval for them. `back_to` is the revision that a rollback restores."""
        if self._caller.grant.is_scoped and changes.get(PARTIAL, b"") is not None:
            source = None  # That commit holds only a part of the revision.
        head, before, changes = self._changes_from_head(parent, changes)
        by, action = by._replace(author=self._caller.name or by.author), "rollback" if back_to else "push"
        if not changes:
            if head is None:
                raise Refusal(Problem("empty", "There are no documents to publish.", "Start with `ctx init`."))
            if source:
                self._history.add_source(source, head.number)
            with self._requests.reading() as reader:
                return Published(head, False, Diff(), _still_open_warnings(reader.open_by(by.author)))
        checked = self._on_head(self._check(before, changes, bool(back_to)), parent, bool(back_to))
        with self._requests.reading() as reader:
            protections, earlier = reader.protections(), reader.open_by(by.author)
        applicable = applicable_protections(protections, checked.diff)
        restored = [p for p in applicable if back_to and self._restores_approved_state(p, back_to, checked)]
        subjects = subjects_of(before.contents, changes) if applicable or earlier else {}
        diff, now = self._shown(checked), self._clock()
        if head and applicable != restored:
            checked = self._with_rejection_warnings(checked, changes, by.author)
            request = ChangeRequest(0, OPEN, by.message, by.author, now, by.git_commit, by.git_author, (), 0)
            request = request._replace(git_authors=by.git_authors)
            effect, reach = checked.digest(), affected_scope(checked.diff)
            stored = StoredRequest(
                with_protections(request, applicable), parent, source, action, effect, reach, subjects
            )
            same = next((old for old in earlier if self._is_identical(old, subjects, changes, before)), None)
            with self._requests.writing() as transaction:
                require_unchanged(transaction, parent, protections)
                waiting = Published(head, False, diff, checked.warnings, protected=stored.request.environments)
                related = _related_requests(transaction.open_by(by.author), subjects, by.stands_on)
                return _save_request(transaction, self._approvals(transaction), stored, changes, same, related, waiting)
        detail: dict[str, Data] = {"restores_approved": back_to} if restored else {}
        with self._requests.writing() as transaction:
            require_unchanged(transaction, parent, protections)
            entry = AuditEntry(now, by.author, action, detail=detail)
            revision = commit(transaction, changes, checked, by, source, entry)
            published = Published(revision, True, diff, checked.warnings)
            related = _related_requests(transaction.open_by(by.author), subjects, by.stands_on)
            return _close_superseded(
                transaction, self._approvals(transaction), related, f"revision {revision.number}", published
            )

    def _changes_from_head(self, parent: int, changes: Edits) -> tuple[Revision | None, Snapshot, Edits]:
        """Return the head, its snapshot and the changes that differ from it. Refuse if it is not `parent`."""
        head = self._history.head()
        if parent != (head.number if head else 0):
            raise _head_moved()
        before = open_revision(self._history, parent if changes else 0).snapshot
        return head, before, visibility.permitted_changes(self._caller, before.contents, changes)

    def _restores_approved_state(self, protection: Protection, target: int, checked: CheckedChange) -> bool:
        """Return whether a rollback's result equals a state that the environment had while it was protected.

        The result decides, whichever revision the rollback names. One that removes `secret` from a variable never
        counts, because whoever approved that state did not know that the value was a secret. Nor does one that changes
        `seal_to`: a key may have leaked or been destroyed since.
        """
        exposed = {name.casefold() for item in dropped_secrets(checked.diff) for name in item.environments}
        exposed |= {change.environment.casefold() for change in key_changes(checked.diff)}
        if protection.environment.casefold() in exposed:
            return False
        result = checked.new
        part = affected_by_edit(open_revision(self._history, max(target, protection.since)).snapshot, result)
        name = result.environment_names.get(protection.environment.casefold(), protection.environment)
        return not affected_environments(compare(part.old, part.new, [(name, name)], intermediates=True))

    def _open_request_warnings(
        self, earlier: list[StoredRequest], changes: Edits, head: Snapshot, needs_approval: bool
    ) -> tuple[Problem, ...]:
        """Return warnings that say what publishing would do to the caller's open requests."""
        subjects = subjects_of(head.contents, changes) if earlier else {}
        identical = (old for old in earlier if self._is_identical(old, subjects, changes, head))
        if needs_approval and (same := next(identical, None)):
            message = f"Your change request {same.request.id} already asks for this, so no new one is made."
            return (Problem("requested", message, warning=True),)
        superseded, others = _related_requests(earlier, subjects)
        messages = (f"This would replace your open change request {old.request.id}." for old in superseded)
        return *(Problem("replaced", message, warning=True) for message in messages), *_still_open_warnings(others)

    def _is_identical(self, old: StoredRequest, subjects: Subjects, changes: Edits, head: Snapshot) -> bool:
        """Return whether an open request, rebased onto the head, makes exactly these changes."""
        if overlap(old.subjects, subjects):
            with self._requests.reading() as reader:
                pushed = reader.documents(old.request.id)
            with suppress(Refusal):
                base = open_revision(self._history, old.parent).snapshot.contents
                return rebased(base, pushed, head.contents) == changes
        return False


def _head_moved() -> Refusal:
    return Refusal(Problem(HEAD_MOVED, "Someone has published since this was prepared.", "Pull, then try again."))


def require_unchanged(transaction: WriteTransaction, head: int, protections: list[Protection]) -> None:
    """Refuse if the head or the protections have changed since the checks made before the transaction."""
    if transaction.head != head or transaction.protections() != protections:
        raise _head_moved()


def commit(
    transaction: WriteTransaction,
    changes: Edits,
    checked: CheckedChange,
    by: Authorship,
    source: str | None,
    entry: AuditEntry,
) -> Revision:
    touched = touched_by(checked.diff)
    revision = transaction.commit(changes, by, touched, entry.time, source, former_variables(checked))
    if revision is None:
        raise _head_moved()
    entry = entry._replace(revision=revision.number)
    audit_in(transaction, {item.environment for item in touched}, entry, checked.diff.rollouts)
    transaction.audit(StateMoves(transaction, checked, entry.action == "rollback").apply(entry))
    record_versions(transaction.rollouts, checked.old, checked.new, changes, entry.time)
    return revision


def audit_in(
    transaction: WriteTransaction,
    environments: Iterable[str],
    entry: AuditEntry,
    rollouts: Sequence[RolloutChange] = (),
) -> None:
    """Add an audit entry for each environment, with its edited rollouts, or a single one if there are none."""

    def entry_in(environment: str) -> AuditEntry:
        own: dict[str, Data] = {r.name: r.kind for r in rollouts if r.environment == environment and r.kind != AFFECTED}
        return entry._replace(
            environment=environment, detail={**entry.detail, "rollouts": own} if own else entry.detail
        )

    transaction.audit([*map(entry_in, environments)] or [entry])


def _save_request(
    transaction: WriteTransaction,
    approvals: Approvals,
    stored: StoredRequest,
    changes: Edits,
    same: StoredRequest | None,
    related: _RelatedRequests,
    result: Published,
) -> Published:
    """Store a new change request, or update the pusher's open request that makes the same changes."""
    request, earlier = stored.request, [*related.superseded, *related.others]
    for old in earlier:
        # The second case is one push that arrived twice at once.
        if (same and old.request.id == same.request.id) or (
            old.parent == stored.parent and transaction.documents(old.request.id) == changes
        ):
            source = stored.source or (old.source if old.parent == stored.parent else None)
            committed = request if request.git_commit else old.request
            updated = old.request._replace(
                environments=request.environments,
                required=request.required,
                description=request.description,
                git_commit=committed.git_commit,
                git_author=committed.git_author,
                git_authors=_git_authors(old.request, request),
            )
            reused = old._replace(request=updated, parent=stored.parent, source=source)
            transaction.save(reused)
            transaction.put_documents(old.request.id, changes)
            return result._replace(request=approvals.request(reused, stored.effect))
    # This includes the requests that stay open, because a shallow clone cannot tell whose edits it holds.
    request = request._replace(git_authors=_git_authors(*(old.request for old in earlier), request))
    id = transaction.add(stored._replace(request=request), changes)
    result = _close_superseded(transaction, approvals, related, f"change request {id}", result)
    detail: dict[str, Data] = {"request": id}
    if result.replaced:
        detail["replaces"] = list(result.replaced)
    entry = AuditEntry(request.created, request.author, "request", detail=detail)
    audit_in(transaction, request.environments, entry, result.diff.rollouts)
    return result._replace(request=request._replace(id=id))


def _git_authors(*requests: ChangeRequest) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for one in requests for name in (*one.git_authors, one.git_author) if name))


def _related_requests(
    earlier: list[StoredRequest], subjects: Subjects, stands_on: tuple[int, ...] = ()
) -> _RelatedRequests:
    found = _RelatedRequests([], [])
    for old in earlier:
        if overlap(old.subjects, subjects):
            is_superseded = old.request.id in stands_on or includes(subjects, old.subjects)
            (found.superseded if is_superseded else found.others).append(old)
    return found


def _close_superseded(
    transaction: WriteTransaction, approvals: Approvals, related: _RelatedRequests, successor: str, result: Published
) -> Published:
    """Close the requests that a new revision or request supersedes, and say so in the result."""
    for old in related.superseded:
        reason = f"Replaced by {successor}."
        closed = approvals.request(old)._replace(state=REPLACED, closed_by=old.request.author, reason=reason)
        transaction.save(old._replace(request=closed))
    ids = tuple(old.request.id for old in related.superseded)
    messages = (Problem("replaced", f"This replaces your change request {id}.", warning=True) for id in ids)
    return result._replace(replaced=ids, warnings=(*result.warnings, *messages, *_still_open_warnings(related.others)))


def _still_open_warnings(requests: list[StoredRequest]) -> tuple[Problem, ...]:
    return tuple(
        Problem(
            "still-open",
            f"Your change request {stored.request.id} is still open.",
            f"If it is no longer wanted, withdraw it with `ctx change reject {stored.request.id}`.",
            warning=True,
        )
        for stored in requests
    )
