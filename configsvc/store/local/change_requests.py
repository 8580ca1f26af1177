"""Protect environments, and review the changes that wait. An approval publishes only the effect that it names."""

import builtins
from collections.abc import Iterable
from typing import NamedTuple

from configsvc.db.change_requests import Note, Reader, StoredRequest, WriteTransaction
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import OWNER, AuditEntry, Grant
from configsvc.model.change_requests import (
    APPROVED,
    MAX_APPROVALS,
    MAX_COMMENT_LENGTH,
    MAX_LISTED_REQUESTS,
    MAX_REQUEST_ID,
    MIN_EFFECT_LENGTH,
    OPEN,
    REJECTED,
    REPLACED,
    STATES,
    ChangeRequest,
    Protection,
)
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, unknown
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.store.local import approvals as request_scope
from configsvc.store.local.approvals import Approvals
from configsvc.store.local.change_check import Edits, Prepared, guarding, rebased, under
from configsvc.store.local.permissions import ADMINISTER, APPROVE, COMMENT, VIEW, denied, reach_of, require
from configsvc.store.local.publishing import Preparer, audit_in, commit, require_unchanged
from configsvc.store.local.revisions import opened

_PAGE = 200


class _Review(NamedTuple):
    head: int
    changes: Edits
    prepared: Prepared
    effect: str
    guards: list[Protection]
    scope: Grant
    """What the approvers' scopes have to cover."""


class _Stored(NamedTuple):
    filed: StoredRequest
    pushed: Edits
    approvals: Approvals


class Changes(Preparer):
    def protections(self) -> builtins.list[Protection]:
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return [item for item in reader.protections() if self._caller.grant.covers(item.environment)]

    def protect(self, environment: str, approvals: int, author: str) -> None:
        require(self._caller, ADMINISTER)
        if not 0 <= approvals <= MAX_APPROVALS:
            raise _misuse(f"An environment takes up to {MAX_APPROVALS} approvals, and 0 lifts its protection.")
        known = {item.environment.casefold(): item.environment for item in self.protections()}
        known |= self._head().environment_names
        if environment.casefold() not in known:
            raise Refusal(unknown("environment", environment, known.values()))
        with self._requests.writing() as turn:
            self._protect(turn, known[environment.casefold()], approvals, self._caller.name or author)

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        require(self._caller, VIEW)
        if state not in (None, *STATES):
            raise _misuse(f"A request is {', '.join(STATES[:-1])} or {STATES[-1]}.")
        found: builtins.list[ChangeRequest] = []
        below = MAX_REQUEST_ID + 1
        with self._requests.reading() as reader:
            approvals = self._approvals(reader)
            while len(found) < limit and (page := reader.newest(state, below, _PAGE)):
                found += self._listed(page, approvals)
                below = page[-1].request.id
        return found[:limit]

    def changing(self, path: str, names: set[str]) -> builtins.list[ChangeRequest]:
        """The open requests that change any of these subjects in a document."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            found = reader.newest(OPEN, MAX_REQUEST_ID + 1, MAX_LISTED_REQUESTS)
            found = [one for one in found if names & set(one.subjects.get(path, ()))]
            return self._listed(found, self._approvals(reader)) if found else []

    def is_caller_among(self, names: Iterable[str]) -> bool:
        """Return whether one of these names may be the caller's, as an approval would judge it."""
        with self._requests.reading() as reader:
            return self._approvals(reader).match(self._caller.name or "", names) is not None

    def own(self) -> builtins.list[int]:
        """The ids of the caller's open requests."""
        with self._requests.reading() as reader:
            return [filed.request.id for filed in reader.open_by(self._caller.name or "")]

    def brief(self, id: int) -> ChangeRequest:
        """As a list has it."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return self._seen(*self._find(reader, id))

    def published_as(self, revision: int) -> ChangeRequest | None:
        """The request whose approval made this revision, as a list has it."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            filed = reader.published_as(revision)
            return next(iter(self._listed([filed], self._approvals(reader))), None) if filed else None

    def get(self, id: int) -> ChangeRequest:
        require(self._caller, VIEW)
        filed, _, approvals = stored = self._read(id)
        is_open = filed.request.state == OPEN
        try:
            review = self._review(stored)
        except Refusal as refusal:
            request = self._seen(filed, approvals, approvals.request(filed, "" if is_open else None))
            return request._replace(problems=tuple(refusal.problems))
        if not is_open:
            return self._with_diff(self._seen(filed, approvals), review.prepared)
        request = self._seen(filed, approvals, _counted(filed, approvals, review))
        own = Note(self._caller.name or "", self._clock(), review.effect, token_hash=approvals.token_hash(self._caller))
        after = _counted(filed._replace(notes=(*filed.notes, own)), approvals, review)
        request = request._replace(effect=review.effect, would_publish=len(after.approved_by) >= after.required)
        return self._with_diff(request, self._noting_rejections(review.prepared, review.changes, request.author))

    def as_made(self, id: int) -> ChangeRequest:
        """With its effect on the revision that it was made on. That is nothing to approve, so it has no digest."""
        require(self._caller, VIEW)
        filed, pushed, approvals = self._read(id)
        with request_scope.hiding_problems(self._caller):
            before = opened(self._history, filed.parent).snapshot
            prepared = self._prepare(before, pushed, filed.action == "rollback", OWNER)
        self._require_scope(approvals, reach_of(prepared.diff)._replace(environments=()))
        return self._with_diff(self._seen(filed, approvals), prepared)

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        require(self._caller, APPROVE)
        approver = self._caller.name or author
        if effect is not None and len(effect) < MIN_EFFECT_LENGTH:
            raise _misuse(f"An effect is named by at least the first {MIN_EFFECT_LENGTH} characters of its digest.")
        while True:
            filed, _, approvals = stored = self._read(id)
            request = filed.request
            _require_other_person(approver, request, approvals)
            if request.state == APPROVED:
                published = [note.effect for note in filed.notes if note.effect][-1]
                if not published.startswith(effect or ""):
                    message = f"Change request {id} was published as revision {request.revision}, with another effect."
                    raise Refusal(Problem("other-effect", message, f"See it with `ctx change show {id}`."))
                return self.get(id)
            _require_open(self._seen(filed, approvals))
            try:
                review = self._review(stored)
                if not review.effect.startswith(effect or filed.effect):
                    message = f"The effect of change request {id} has changed, so nothing is approved."
                    hint = f"Review it again with `ctx change show {id}`, and approve with the --effect that it gives."
                    raise Refusal(Problem("effect-changed", message, hint))
                with self._requests.writing() as turn:
                    require_unchanged(turn, review.head, approvals.protections)
                    request = self._approve(turn, id, review, approver)
                return self._with_diff(request, review.prepared)
            except Refusal as refusal:
                # Another's approval may have published it during the review.
                if refusal.problems[0].code != HEAD_MOVED and self._read(id).filed.request.state == OPEN:
                    raise

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(reason)
        actor = self._caller.name or author
        with self._requests.writing() as turn:
            filed, approvals = self._find(turn, id)
            if filed.request.author != actor:
                require(self._caller, APPROVE)
            _require_open(self._seen(filed, approvals))
            request = approvals.request(filed)._replace(state=REJECTED, closed_by=actor, reason=reason)
            turn.save(filed._replace(request=request))
            audit_in(turn, request.environments, AuditEntry(self._clock(), actor, "reject", detail={"request": id}))
        return self._seen(filed, approvals, request)

    def comment(self, id: int, text: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(text)
        if not text.strip():
            raise _misuse("A comment cannot be empty.")
        with self._requests.writing() as turn:
            filed, approvals = self._find(turn, id)
            return self._seen(turn.note(filed, Note(self._caller.name or author, self._clock(), text=text)), approvals)

    def _approve(self, turn: WriteTransaction, id: int, review: _Review, approver: str) -> ChangeRequest:
        turn.lock_access()
        (filed, approvals), now = self._find(turn, id), self._clock()
        _require_open(self._seen(filed, approvals))
        # A repeated push may have added an author during the review, and an admin may have revoked the token.
        _require_other_person(approver, filed.request, approvals)
        note = Note(approver, now, review.effect, token_hash=approvals.token_hash(self._caller))
        if cause := approvals.lost_right(note, review.scope):
            message = f"{approver} cannot approve this change: {cause}."
            raise Refusal(Problem("forbidden", message, "Ask an admin.", status=Status.DENIED))
        is_new = not approvals.match(approver, _counted(filed, approvals, review).approved_by)
        if is_new:
            filed = turn.note(filed, note)
        request = _counted(filed, approvals, review)
        detail: dict[str, Data] = {"request": id}
        if len(request.approved_by) >= request.required:
            by = Authorship(request.author, request.description, request.git_commit, request.git_author)
            source = filed.source if filed.parent == review.head else None
            entry = AuditEntry(now, by.author, filed.action, detail=detail)
            revision = commit(turn, review.changes, review.prepared, by, source, entry)
            request = request._replace(state=APPROVED, revision=revision.number, closed_by=approver)
            for name, required in _inherited_protections(review.guards, review.prepared).items():
                self._protect(turn, name, required, approver)
        turn.save(filed._replace(request=request))
        if is_new or request.revision:
            entry = AuditEntry(now, approver, "approve", revision=request.revision, detail=detail)
            audit_in(turn, request.environments, entry)
        return self._seen(filed, approvals, request)._replace(effect=None if request.revision else review.effect)

    def _protect(self, turn: WriteTransaction, environment: str, approvals: int, actor: str) -> None:
        turn.protect(environment, approvals)
        turn.audit([AuditEntry(self._clock(), actor, "protect", environment, detail={"approvals": approvals})])

    def _review(self, stored: _Stored) -> _Review:
        """An open request on the head, a closed one where it was last. Refuses what cannot be published there."""
        filed, changes, approvals = stored
        request = filed.request
        last = request.revision - 1 if request.revision else filed.parent
        number, before = opened(self._history, "head" if request.state == OPEN else last)
        with request_scope.hiding_problems(self._caller):
            if number != filed.parent:
                changes = rebased(opened(self._history, filed.parent).snapshot.contents, changes, before.contents)
            if not changes:
                message = "All that this request changes is published already."
                raise Refusal(Problem("nothing-left", message, "Reject it."))
            # The whole change is checked, also where it lies outside the reviewer's scope.
            prepared = self._prepare(before, changes, filed.action == "rollback", OWNER)
        guards, reach = guarding(approvals.protections, prepared.diff), reach_of(prepared.diff)
        protected = (*(guard.environment for guard in guards), *_inherited_protections(guards, prepared))
        scope = reach._replace(environments=protected or reach.environments)
        self._require_scope(approvals, scope if request.state == OPEN else reach._replace(environments=()))
        return _Review(number, changes, prepared, prepared.digest(), guards, scope)

    def _require_scope(self, approvals: Approvals, scope: Grant) -> None:
        if not approvals.may_review(self._caller.grant, scope):
            hint = "Ask an approver whose scope covers the protected environments, jobs and customers that it reaches."
            raise denied("may not review this change, which reaches beyond its scope", hint, self._caller)

    def _with_diff(self, request: ChangeRequest, prepared: Prepared) -> ChangeRequest:
        diff, warnings = request_scope.seen_effect(self._caller, prepared)
        return request._replace(diff=diff, problems=warnings)

    def _head(self) -> Snapshot:
        return opened(self._history, "head").snapshot

    def _read(self, id: int) -> _Stored:
        with self._requests.reading() as reader:
            filed, approvals = self._find(reader, id)
            return _Stored(filed, reader.documents(id), approvals)

    def _find(self, reader: Reader, id: int) -> tuple[StoredRequest, Approvals]:
        filed, approvals = reader.one(id), self._approvals(reader)
        if filed is None or not self._sees(filed, approvals):
            hint = "`ctx change list` shows the requests that reach a protected environment within your scope."
            raise Refusal(Problem("unknown-change", f"There is no change request {id}.", hint))
        return filed, approvals

    def _listed(self, found: Iterable[StoredRequest], approvals: Approvals) -> builtins.list[ChangeRequest]:
        return [self._seen(filed, approvals) for filed in found if self._sees(filed, approvals)]

    def _sees(self, filed: StoredRequest, approvals: Approvals) -> bool:
        return request_scope.sees_part(self._caller.grant, filed, approvals)

    def _seen(self, filed: StoredRequest, approvals: Approvals, request: ChangeRequest | None = None) -> ChangeRequest:
        return request_scope.seen_request(self._caller, filed, request or approvals.request(filed))


def _counted(filed: StoredRequest, approvals: Approvals, review: _Review) -> ChangeRequest:
    reviewed = filed._replace(request=under(filed.request, review.guards))
    return approvals.request(reviewed, review.effect, review.scope)


def _inherited_protections(guards: list[Protection], prepared: Prepared) -> dict[str, int]:
    """A rename looks like a removal and an addition, and must not shed the protection."""
    old, new = prepared.old.environment_names, prepared.new.environment_names
    gone = [guard.approvals for guard in guards if guard.environment.casefold() not in new]
    added = new.keys() - old.keys() - {guard.environment.casefold() for guard in guards}
    return {new[name]: max(gone) for name in sorted(added) if gone}


def _require_other_person(approver: str, request: ChangeRequest, approvals: Approvals) -> None:
    if author := approvals.match(approver, request.authors):
        same = "" if author == approver else f" They are taken to be the same person as {author}."
        message = f"{approver} pushed or wrote this change, and so cannot approve it.{same}"
        raise Refusal(Problem("own-change", message, "Ask someone else.", status=Status.DENIED))


def _require_open(request: ChangeRequest) -> None:
    if request.state == REPLACED:
        raise Refusal(Problem("closed", f"Change request {request.id} is closed.", request.reason or ""))
    if request.state != OPEN:
        raise Refusal(Problem("closed", f"Change request {request.id} was {request.state}.", request.reason or ""))


def _check_text(text: str) -> None:
    if len(text) > MAX_COMMENT_LENGTH:
        raise _misuse(f"A comment or a reason has up to {MAX_COMMENT_LENGTH} characters.")


def _misuse(message: str) -> Refusal:
    return Refusal(Problem("bad-request", message, status=Status.USAGE))
