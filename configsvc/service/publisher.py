"""The one way from changed documents to a revision: at once, or as a request if they reach what is protected."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from configsvc.model.access import AuditEntry, Caller
from configsvc.model.changes import Diff
from configsvc.model.data import Data
from configsvc.model.documents import PARTIAL, InMemory
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.model.requests import OPEN, REPLACED, ChangeRequest, Protection
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published, Revision, nothing_published
from configsvc.model.snapshot import Snapshot
from configsvc.review.diff import compare
from configsvc.review.effects import effect_digest, reached
from configsvc.review.merge import Contents
from configsvc.service import visibility
from configsvc.service.permissions import reach_of
from configsvc.service.proposals import Edits, Subjects, guarding, overlap, rebased, subjects_of, under, with_notes
from configsvc.service.publishing import Prepared, prepare, shown, touched_by
from configsvc.store.history import History
from configsvc.store.requests import Filed, Requests, Turn


class Publisher:
    """Its answers hold the head as it is, whatever the caller may see of it."""

    def __init__(
        self, history: History, requests: Requests, caller: Caller, clock: Callable[[], datetime], progress: Progress
    ) -> None:
        self._history = history
        self._requests = requests
        self._caller = caller
        self._clock = clock
        self._progress = progress

    def preview(self, parent: int, changes: Edits, back_to: int | None = None) -> Published:
        head, before, changes = self._against(parent, changes)
        if head is None:
            raise Refusal(nothing_published())
        if not changes:
            return Published(head, False, Diff())
        prepared = prepare(self._caller, before, changes, self._progress)
        with self._requests.reading() as reader:
            guards = guarding(reader.protections(), prepared.diff)
        is_restoring = back_to and all(self._is_approved(guard, back_to, prepared.new) for guard in guards)
        protected = () if is_restoring else tuple(guard.environment for guard in guards)
        return Published(head, False, shown(self._caller, prepared.diff), prepared.warnings, protected=protected)

    def publish(
        self, parent: int, changes: Edits, by: Authorship, source: str | None = None, back_to: int | None = None
    ) -> Published:
        """`back_to` is the revision that a rollback restores."""
        if self._caller.grant.is_scoped and changes.get(PARTIAL, b"") is not None:
            source = None  # That commit holds only a part of the revision.
        head, before, changes = self._against(parent, changes)
        if not changes:
            if head is None:
                raise Refusal(Problem("empty", "There are no documents to publish.", "Start with `ctx init`."))
            if source:
                self._history.add_source(source, head.number)
            return Published(head, False, Diff())
        prepared = prepare(self._caller, before, changes, self._progress)
        by, action = by._replace(author=self._caller.name or by.author), "rollback" if back_to else "push"
        with self._requests.reading() as reader:
            protections, earlier = reader.protections(), reader.open_by(by.author)
        guards = guarding(protections, prepared.diff)
        restored = [guard for guard in guards if back_to and self._is_approved(guard, back_to, prepared.new)]
        subjects = subjects_of(before, changes) if guards or earlier else {}
        diff, now = shown(self._caller, prepared.diff), self._clock()
        if head and guards != restored:
            request = ChangeRequest(0, OPEN, by.message, by.author, now, by.git_commit, by.git_author, (), 0)
            effect, reach = effect_digest(prepared.old, prepared.new, prepared.diff), reach_of(prepared.diff)
            filed = Filed(under(request, guards), parent, source, action, effect, reach, subjects)
            same = next((old for old in earlier if self._is_identical(old, filed, changes, before)), None)
            with self._requests.turn() as turn:
                require_unchanged(turn, parent, protections)
                request = _file(turn, filed, changes, same)
            return Published(head, False, diff, prepared.warnings, request, request.environments)
        detail: dict[str, Data] = {"restores_approved": back_to} if restored else {}
        with self._requests.turn() as turn:
            require_unchanged(turn, parent, protections)
            revision = commit(turn, changes, prepared, by, source, AuditEntry(now, by.author, action, detail=detail))
            _replace(turn, _same_work(turn, by.author, subjects), f"Replaced by revision {revision.number}.")
        return Published(revision, True, diff, prepared.warnings)

    def _against(self, parent: int, changes: Edits) -> tuple[Revision | None, Contents, Edits]:
        head = self._history.head()
        if parent != (head.number if head else 0):
            raise head_moved()
        before = self._history.documents(parent) if changes else {}
        return head, before, visibility.own_changes(self._caller, before, changes)

    def _is_approved(self, guard: Protection, target: int, result: Snapshot) -> bool:
        """Whatever a rollback names, it is the result that must equal a state from under the protection."""
        approved = Snapshot(InMemory(self._history.documents(max(target, guard.since))))
        name = result.environment_names.get(guard.environment.casefold(), guard.environment)
        return not reached(compare(approved, result, [(name, name)], intermediates=True))

    def _is_identical(self, old: Filed, new: Filed, changes: Edits, head: Contents) -> bool:
        if overlap(old.subjects, new.subjects):
            with self._requests.reading() as reader:
                pushed = reader.documents(old.request.id)
            with suppress(Refusal):
                return rebased(self._history.documents(old.parent), pushed, head) == changes
        return False


def head_moved() -> Refusal:
    return Refusal(Problem(HEAD_MOVED, "Someone has published since this was prepared.", "Pull, then try again."))


def require_unchanged(turn: Turn, head: int, protections: list[Protection]) -> None:
    """What was decided before the turn began holds only for that head and those protections."""
    if turn.head != head or turn.protections() != protections:
        raise head_moved()


def commit(
    turn: Turn, changes: Edits, prepared: Prepared, by: Authorship, source: str | None, entry: AuditEntry
) -> Revision:
    touched = touched_by(prepared.diff)
    revision = turn.commit(changes, by, touched, entry.time, source)
    if revision is None:
        raise head_moved()
    audit_in(turn, {item.environment for item in touched}, entry._replace(revision=revision.number))
    return revision


def audit_in(turn: Turn, environments: Iterable[str], entry: AuditEntry) -> None:
    turn.audit([entry._replace(environment=name) for name in environments] or [entry])


def _file(turn: Turn, filed: Filed, changes: Mapping[str, bytes | None], same: Filed | None) -> ChangeRequest:
    request = filed.request
    earlier = _same_work(turn, request.author, filed.subjects)
    for old in earlier:
        # The second case is one push that arrived twice at once.
        if (same and old.request.id == same.request.id) or (
            old.parent == filed.parent and turn.documents(old.request.id) == changes
        ):
            source = filed.source or (old.source if old.parent == filed.parent else None)
            terms = old.request._replace(environments=request.environments, required=request.required)
            kept = old._replace(request=terms, parent=filed.parent, source=source)
            turn.save(kept)
            turn.put_documents(old.request.id, changes)
            return with_notes(kept, filed.effect)
    id = turn.add(filed, changes)
    _replace(turn, earlier, f"Replaced by change request {id}.")
    detail: dict[str, Data] = {"request": id}
    if earlier:
        detail["replaces"] = [old.request.id for old in earlier]
    audit_in(turn, request.environments, AuditEntry(request.created, request.author, "request", detail=detail))
    return request._replace(id=id)


def _same_work(turn: Turn, author: str, subjects: Subjects) -> list[Filed]:
    return [old for old in turn.open_by(author) if overlap(old.subjects, subjects)]


def _replace(turn: Turn, earlier: list[Filed], reason: str) -> None:
    for old in earlier:
        closed = old.request._replace(state=REPLACED, closed_by=old.request.author, reason=reason)
        turn.save(old._replace(request=closed))
