"""The one way from changed documents to a revision: at once, or as a request if they reach what is protected."""

from collections.abc import Callable, Iterable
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
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published, Revision, nothing_published
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import affected_environments
from configsvc.review.scope.affected import affected_by_edit
from configsvc.review.secret_history import dropped_secrets
from configsvc.store.local import visibility
from configsvc.store.local.approvals import Approvals, GroupGrant, sees_whole
from configsvc.store.local.change_check import (
    Edits,
    Prepared,
    Subjects,
    guarding,
    includes,
    overlap,
    prepare,
    rebased,
    rejected_before,
    shown,
    stranded,
    subjects_of,
    touched_by,
    under,
)
from configsvc.store.local.permissions import reach_of
from configsvc.store.local.revisions import opened

# What publishing and reviewing share: one caller's hold on a project, and the checking of a change to it.


class Preparer:
    def __init__(
        self,
        history: History,
        requests: Requests,
        access: Access,
        caller: Caller,
        clock: Callable[[], datetime],
        progress: Progress,
        group_grant: GroupGrant | None,
    ) -> None:
        self._history = history
        self._requests = requests
        self._access = access
        self._caller = caller
        self._clock = clock
        self._progress = progress
        self._group_grant = group_grant

    def _approvals(self, reader: Reader) -> Approvals:
        return Approvals(reader, self._clock(), self._group_grant)

    def _prepare(self, before: Snapshot, changes: Edits, is_rollback: bool, caller: Caller | None = None) -> Prepared:
        prepared = prepare(caller or self._caller, before, changes, self._progress, is_rollback)
        strands = stranded(prepared, self._access, self._clock())
        return prepared._replace(warnings=(*strands, *prepared.warnings))

    def _noting_rejections(self, prepared: Prepared, changes: Edits, pusher: str) -> Prepared:
        with self._requests.reading() as reader:
            found = reader.newest(REJECTED, MAX_REQUEST_ID + 1, MAX_LISTED_REQUESTS)
            rejected = [
                filed for filed in found if filed.request.author == pusher and sees_whole(self._caller.grant, filed)
            ]
            subjects = subjects_of(prepared.old.contents, changes) if rejected else {}
            repeats = rejected_before(changes, subjects, rejected, reader.documents)
            return prepared._replace(warnings=(*repeats, *prepared.warnings))


class _Related(NamedTuple):
    """The pusher's open requests that share a subject with a push."""

    superseded: list[StoredRequest]
    others: list[StoredRequest]


class Publisher(Preparer):
    """Its answers hold the head as it is, whatever the caller may see of it."""

    def preview(self, parent: int, changes: Edits, back_to: int | None = None) -> Published:
        head, before, changes = self._against(parent, changes)
        if head is None:
            raise Refusal(nothing_published())
        if not changes:
            return Published(head, False, Diff())
        prepared = self._prepare(before, changes, bool(back_to))
        with self._requests.reading() as reader:
            guards = guarding(reader.protections(), prepared.diff)
            earlier = reader.open_by(self._caller.name) if self._caller.name else []
        waits = not (back_to and all(self._is_approved(guard, back_to, prepared) for guard in guards)) and bool(guards)
        warnings = *prepared.warnings, *self._foreseen(earlier, changes, before, waits)
        answer = Published(head, False, shown(self._caller, prepared.diff), warnings)
        names = tuple(guard.environment for guard in guards)
        return answer._replace(protected=names) if waits else answer._replace(restored=names)

    def publish(
        self, parent: int, changes: Edits, by: Authorship, source: str | None = None, back_to: int | None = None
    ) -> Published:
        """`back_to` is the revision that a rollback restores."""
        if self._caller.grant.is_scoped and changes.get(PARTIAL, b"") is not None:
            source = None  # That commit holds only a part of the revision.
        head, before, changes = self._against(parent, changes)
        by, action = by._replace(author=self._caller.name or by.author), "rollback" if back_to else "push"
        if not changes:
            if head is None:
                raise Refusal(Problem("empty", "There are no documents to publish.", "Start with `ctx init`."))
            if source:
                self._history.add_source(source, head.number)
            with self._requests.reading() as reader:
                return Published(head, False, Diff(), _still_open(reader.open_by(by.author)))
        prepared = self._prepare(before, changes, bool(back_to))
        with self._requests.reading() as reader:
            protections, earlier = reader.protections(), reader.open_by(by.author)
        guards = guarding(protections, prepared.diff)
        restored = [guard for guard in guards if back_to and self._is_approved(guard, back_to, prepared)]
        subjects = subjects_of(before.contents, changes) if guards or earlier else {}
        diff, now = shown(self._caller, prepared.diff), self._clock()
        if head and guards != restored:
            prepared = self._noting_rejections(prepared, changes, by.author)
            request = ChangeRequest(0, OPEN, by.message, by.author, now, by.git_commit, by.git_author, (), 0)
            request = request._replace(git_authors=by.git_authors)
            effect, reach = prepared.digest(), reach_of(prepared.diff)
            filed = StoredRequest(under(request, guards), parent, source, action, effect, reach, subjects)
            same = next((old for old in earlier if self._is_identical(old, subjects, changes, before)), None)
            with self._requests.writing() as turn:
                require_unchanged(turn, parent, protections)
                waiting = Published(head, False, diff, prepared.warnings, protected=filed.request.environments)
                related = _related(turn.open_by(by.author), subjects, by.stands_on)
                return _file(turn, self._approvals(turn), filed, changes, same, related, waiting)
        detail: dict[str, Data] = {"restores_approved": back_to} if restored else {}
        with self._requests.writing() as turn:
            require_unchanged(turn, parent, protections)
            revision = commit(turn, changes, prepared, by, source, AuditEntry(now, by.author, action, detail=detail))
            published = Published(revision, True, diff, prepared.warnings)
            related = _related(turn.open_by(by.author), subjects, by.stands_on)
            return _replace(turn, self._approvals(turn), related, f"revision {revision.number}", published)

    def _against(self, parent: int, changes: Edits) -> tuple[Revision | None, Snapshot, Edits]:
        head = self._history.head()
        if parent != (head.number if head else 0):
            raise head_moved()
        before = opened(self._history, parent if changes else 0).snapshot
        return head, before, visibility.own_changes(self._caller, before.contents, changes)

    def _is_approved(self, guard: Protection, target: int, prepared: Prepared) -> bool:
        """Whatever a rollback names, it is the result that must equal a state from under the protection.

        Whoever approved a state without `secret` did not know that the value was one.
        """
        exposed = {name.casefold() for item in dropped_secrets(prepared.diff) for name in item.environments}
        if guard.environment.casefold() in exposed:
            return False
        result = prepared.new
        part = affected_by_edit(opened(self._history, max(target, guard.since)).snapshot, result)
        name = result.environment_names.get(guard.environment.casefold(), guard.environment)
        return not affected_environments(compare(part.old, part.new, [(name, name)], intermediates=True))

    def _foreseen(
        self, earlier: list[StoredRequest], changes: Edits, head: Snapshot, waits: bool
    ) -> tuple[Problem, ...]:
        """What publishing would do to the caller's open requests."""
        subjects = subjects_of(head.contents, changes) if earlier else {}
        if waits and (same := next((o for o in earlier if self._is_identical(o, subjects, changes, head)), None)):
            message = f"Your change request {same.request.id} already asks for this, and stays as the request."
            return (Problem("requested", message, warning=True),)
        superseded, others = _related(earlier, subjects)
        said = (f"This would replace your open change request {old.request.id}." for old in superseded)
        return *(Problem("replaced", message, warning=True) for message in said), *_still_open(others)

    def _is_identical(self, old: StoredRequest, subjects: Subjects, changes: Edits, head: Snapshot) -> bool:
        if overlap(old.subjects, subjects):
            with self._requests.reading() as reader:
                pushed = reader.documents(old.request.id)
            with suppress(Refusal):
                return rebased(opened(self._history, old.parent).snapshot.contents, pushed, head.contents) == changes
        return False


def head_moved() -> Refusal:
    return Refusal(Problem(HEAD_MOVED, "Someone has published since this was prepared.", "Pull, then try again."))


def require_unchanged(turn: WriteTransaction, head: int, protections: list[Protection]) -> None:
    """What was decided before the turn began holds only for that head and those protections."""
    if turn.head != head or turn.protections() != protections:
        raise head_moved()


def commit(
    turn: WriteTransaction, changes: Edits, prepared: Prepared, by: Authorship, source: str | None, entry: AuditEntry
) -> Revision:
    touched = touched_by(prepared.diff)
    revision = turn.commit(changes, by, touched, entry.time, source)
    if revision is None:
        raise head_moved()
    audit_in(turn, {item.environment for item in touched}, entry._replace(revision=revision.number))
    return revision


def audit_in(turn: WriteTransaction, environments: Iterable[str], entry: AuditEntry) -> None:
    turn.audit([entry._replace(environment=name) for name in environments] or [entry])


def _file(
    turn: WriteTransaction,
    approvals: Approvals,
    filed: StoredRequest,
    changes: Edits,
    same: StoredRequest | None,
    related: _Related,
    answer: Published,
) -> Published:
    request, earlier = filed.request, [*related.superseded, *related.others]
    for old in earlier:
        # The second case is one push that arrived twice at once.
        if (same and old.request.id == same.request.id) or (
            old.parent == filed.parent and turn.documents(old.request.id) == changes
        ):
            source = filed.source or (old.source if old.parent == filed.parent else None)
            committed = request if request.git_commit else old.request
            terms = old.request._replace(
                environments=request.environments,
                required=request.required,
                description=request.description,
                git_commit=committed.git_commit,
                git_author=committed.git_author,
                git_authors=_git_authors(old.request, request),
            )
            kept = old._replace(request=terms, parent=filed.parent, source=source)
            turn.save(kept)
            turn.put_documents(old.request.id, changes)
            return answer._replace(request=approvals.request(kept, filed.effect))
    # Also of those that stay open, since a shallow clone cannot tell whose edits it holds.
    request = request._replace(git_authors=_git_authors(*(old.request for old in earlier), request))
    id = turn.add(filed._replace(request=request), changes)
    answer = _replace(turn, approvals, related, f"change request {id}", answer)
    detail: dict[str, Data] = {"request": id}
    if answer.replaced:
        detail["replaces"] = list(answer.replaced)
    audit_in(turn, request.environments, AuditEntry(request.created, request.author, "request", detail=detail))
    return answer._replace(request=request._replace(id=id))


def _git_authors(*requests: ChangeRequest) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for one in requests for name in (*one.git_authors, one.git_author) if name))


def _related(earlier: list[StoredRequest], subjects: Subjects, stands_on: tuple[int, ...] = ()) -> _Related:
    found = _Related([], [])
    for old in earlier:
        if overlap(old.subjects, subjects):
            is_superseded = old.request.id in stands_on or includes(subjects, old.subjects)
            (found.superseded if is_superseded else found.others).append(old)
    return found


def _replace(
    turn: WriteTransaction, approvals: Approvals, related: _Related, successor: str, answer: Published
) -> Published:
    for old in related.superseded:
        reason = f"Replaced by {successor}."
        closed = approvals.request(old)._replace(state=REPLACED, closed_by=old.request.author, reason=reason)
        turn.save(old._replace(request=closed))
    ids = tuple(old.request.id for old in related.superseded)
    said = (Problem("replaced", f"This replaces your change request {id}.", warning=True) for id in ids)
    return answer._replace(replaced=ids, warnings=(*answer.warnings, *said, *_still_open(related.others)))


def _still_open(requests: list[StoredRequest]) -> tuple[Problem, ...]:
    return tuple(
        Problem(
            "still-open",
            f"Your change request {filed.request.id} is still open.",
            f"If it is no longer wanted, withdraw it with `ctx change reject {filed.request.id}`.",
            warning=True,
        )
        for filed in requests
    )
