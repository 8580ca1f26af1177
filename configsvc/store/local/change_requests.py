"""Protect environments, and review the changes that await approval. An approval publishes only the effect it names."""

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
from configsvc.store.local import request_visibility
from configsvc.store.local.approvals import Approvals, applicable_protections, with_protections
from configsvc.store.local.change_check import CheckedChange
from configsvc.store.local.permissions import ADMINISTER, APPROVE, COMMENT, VIEW, affected_scope, denied, require
from configsvc.store.local.publishing import ChangeChecker, audit_in, commit, require_unchanged
from configsvc.store.local.request_edits import Edits, rebased
from configsvc.store.local.snapshot_cache import open_revision

_PAGE_SIZE = 200


class _Review(NamedTuple):
    head: int
    changes: Edits
    checked: CheckedChange
    effect: str
    applicable: list[Protection]
    scope: Grant
    """What the approvers' scopes have to cover."""


class _Loaded(NamedTuple):
    stored: StoredRequest
    pushed: Edits
    approvals: Approvals


class Changes(ChangeChecker):
    def protections(self) -> builtins.list[Protection]:
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return [item for item in reader.protections() if self._caller.grant.covers(item.environment)]

    def protect(self, environment: str, approvals: int, author: str) -> None:
        require(self._caller, ADMINISTER)
        if not 0 <= approvals <= MAX_APPROVALS:
            raise _usage_error(
                f"An environment can require up to {MAX_APPROVALS} approvals, and 0 removes its protection."
            )
        known = {item.environment.casefold(): item.environment for item in self.protections()}
        known |= self._head().environment_names
        if environment.casefold() not in known:
            raise Refusal(unknown("environment", environment, known.values()))
        with self._requests.writing() as transaction:
            self._protect(transaction, known[environment.casefold()], approvals, self._caller.name or author)

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        require(self._caller, VIEW)
        if state not in (None, *STATES):
            raise _usage_error(f"A request's state is {', '.join(STATES[:-1])} or {STATES[-1]}.")
        found: builtins.list[ChangeRequest] = []
        below = MAX_REQUEST_ID + 1
        with self._requests.reading() as reader:
            approvals = self._approvals(reader)
            while len(found) < limit and (page := reader.newest(state, below, _PAGE_SIZE)):
                found += self._visible_requests(page, approvals)
                below = page[-1].request.id
        return found[:limit]

    def open_changing(self, path: str, names: set[str]) -> builtins.list[ChangeRequest]:
        """Return the open requests that change any of these names in a document."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            found = reader.newest(OPEN, MAX_REQUEST_ID + 1, MAX_LISTED_REQUESTS)
            found = [one for one in found if names & set(one.subjects.get(path, ()))]
            return self._visible_requests(found, self._approvals(reader)) if found else []

    def is_caller_among(self, names: Iterable[str]) -> bool:
        """Return whether one of these names may be the caller's, as an approval would judge it."""
        with self._requests.reading() as reader:
            return self._approvals(reader).match(self._caller.name or "", names) is not None

    def own_open_ids(self) -> builtins.list[int]:
        """Return the ids of the caller's open requests."""
        with self._requests.reading() as reader:
            return [stored.request.id for stored in reader.open_by(self._caller.name or "")]

    def get_summary(self, id: int) -> ChangeRequest:
        """Return a request without its effect, as `list` does."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return self._visible(*self._find(reader, id))

    def published_as(self, revision: int) -> ChangeRequest | None:
        """Return the request whose approval made this revision, without its effect."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            stored = reader.published_as(revision)
            return next(iter(self._visible_requests([stored], self._approvals(reader))), None) if stored else None

    def get(self, id: int) -> ChangeRequest:
        require(self._caller, VIEW)
        stored, _, approvals = loaded = self._load(id)
        is_open = stored.request.state == OPEN
        try:
            review = self._review(loaded)
        except Refusal as refusal:
            request = self._visible(stored, approvals, approvals.request(stored, "" if is_open else None))
            return request._replace(problems=tuple(refusal.problems))
        if not is_open:
            return self._with_diff(self._visible(stored, approvals), review.checked)
        request = self._visible(stored, approvals, _count_approvals(stored, approvals, review))
        own = Note(self._caller.name or "", self._clock(), review.effect, token_hash=approvals.token_hash(self._caller))
        after = _count_approvals(stored._replace(notes=(*stored.notes, own)), approvals, review)
        request = request._replace(effect=review.effect, would_publish=len(after.approved_by) >= after.required)
        return self._with_diff(request, self._with_rejection_warnings(review.checked, review.changes, request.author))

    def get_on_parent(self, id: int) -> ChangeRequest:
        """Return a request with its effect on its parent revision. That cannot be approved, so it has no digest."""
        require(self._caller, VIEW)
        stored, pushed, approvals = self._load(id)
        with request_visibility.hiding_problems(self._caller):
            before = open_revision(self._history, stored.parent).snapshot
            checked = self._check(before, pushed, stored.action == "rollback", OWNER)
        self._require_scope(approvals, affected_scope(checked.diff)._replace(environments=()))
        return self._with_diff(self._visible(stored, approvals), checked)

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        require(self._caller, APPROVE)
        approver = self._caller.name or author
        if effect is not None and len(effect) < MIN_EFFECT_LENGTH:
            raise _usage_error(f"Give at least the first {MIN_EFFECT_LENGTH} characters of the effect's digest.")
        while True:
            stored, _, approvals = loaded = self._load(id)
            request = stored.request
            _require_other_person(approver, request, approvals)
            if request.state == APPROVED:
                published = [note.effect for note in stored.notes if note.effect][-1]
                if not published.startswith(effect or ""):
                    message = f"Change request {id} was published as revision {request.revision}, with another effect."
                    raise Refusal(Problem("other-effect", message, f"See it with `ctx change show {id}`."))
                return self.get(id)
            _require_open(self._visible(stored, approvals))
            try:
                review = self._review(loaded)
                if not review.effect.startswith(effect or stored.effect):
                    message = f"The effect of change request {id} has changed, so nothing is approved."
                    hint = f"Review it again with `ctx change show {id}`, and approve with the --effect that it gives."
                    raise Refusal(Problem("effect-changed", message, hint))
                with self._requests.writing() as transaction:
                    require_unchanged(transaction, review.head, approvals.protections)
                    request = self._approve(transaction, id, review, approver)
                return self._with_diff(request, review.checked)
            except Refusal as refusal:
                # Someone else's approval may have published it during the review.
                if refusal.problems[0].code != HEAD_MOVED and self._load(id).stored.request.state == OPEN:
                    raise

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(reason)
        actor = self._caller.name or author
        with self._requests.writing() as transaction:
            stored, approvals = self._find(transaction, id)
            if stored.request.author != actor:
                require(self._caller, APPROVE)
            _require_open(self._visible(stored, approvals))
            request = approvals.request(stored)._replace(state=REJECTED, closed_by=actor, reason=reason)
            transaction.save(stored._replace(request=request))
            entry = AuditEntry(self._clock(), actor, "reject", detail={"request": id})
            audit_in(transaction, request.environments, entry)
        return self._visible(stored, approvals, request)

    def comment(self, id: int, text: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(text)
        if not text.strip():
            raise _usage_error("A comment cannot be empty.")
        with self._requests.writing() as transaction:
            stored, approvals = self._find(transaction, id)
            note = Note(self._caller.name or author, self._clock(), text=text)
            return self._visible(transaction.note(stored, note), approvals)

    def _approve(self, transaction: WriteTransaction, id: int, review: _Review, approver: str) -> ChangeRequest:
        transaction.lock_access()
        (stored, approvals), now = self._find(transaction, id), self._clock()
        _require_open(self._visible(stored, approvals))
        # A repeated push may have added an author during the review, and an admin may have revoked the token.
        _require_other_person(approver, stored.request, approvals)
        note = Note(approver, now, review.effect, token_hash=approvals.token_hash(self._caller))
        if cause := approvals.why_not_allowed(note, review.scope):
            message = f"{approver} cannot approve this change: {cause}."
            raise Refusal(Problem("forbidden", message, "Ask an admin.", status=Status.DENIED))
        is_new = not approvals.match(approver, _count_approvals(stored, approvals, review).approved_by)
        if is_new:
            stored = transaction.note(stored, note)
        request = _count_approvals(stored, approvals, review)
        detail: dict[str, Data] = {"request": id}
        if len(request.approved_by) >= request.required:
            by = Authorship(request.author, request.description, request.git_commit, request.git_author)
            source = stored.source if stored.parent == review.head else None
            entry = AuditEntry(now, by.author, stored.action, detail=detail)
            revision = commit(transaction, review.changes, review.checked, by, source, entry)
            request = request._replace(state=APPROVED, revision=revision.number, closed_by=approver)
            for name, required in _inherited_protections(review.applicable, review.checked).items():
                self._protect(transaction, name, required, approver)
        transaction.save(stored._replace(request=request))
        if is_new or request.revision:
            entry = AuditEntry(now, approver, "approve", revision=request.revision, detail=detail)
            audit_in(transaction, request.environments, entry)
        return self._visible(stored, approvals, request)._replace(effect=None if request.revision else review.effect)

    def _protect(self, transaction: WriteTransaction, environment: str, approvals: int, actor: str) -> None:
        transaction.protect(environment, approvals)
        transaction.audit([AuditEntry(self._clock(), actor, "protect", environment, detail={"approvals": approvals})])

    def _review(self, loaded: _Loaded) -> _Review:
        """Check a request on the head if it is open, or else on its last base. Refuse what cannot be published."""
        stored, changes, approvals = loaded
        request = stored.request
        last = request.revision - 1 if request.revision else stored.parent
        number, before = open_revision(self._history, "head" if request.state == OPEN else last)
        with request_visibility.hiding_problems(self._caller):
            if number != stored.parent:
                base = open_revision(self._history, stored.parent).snapshot.contents
                changes = rebased(base, changes, before.contents)
            if not changes:
                message = "Everything that this request changes is already published."
                raise Refusal(Problem("nothing-left", message, "Reject it."))
            # The whole change is checked, also where it lies outside the reviewer's scope.
            checked = self._check(before, changes, stored.action == "rollback", OWNER)
            if request.state == OPEN:
                checked = self._on_head(checked, number, stored.action == "rollback", request.created)
        applicable = applicable_protections(approvals.protections, checked.diff)
        affected = affected_scope(checked.diff)
        protected = (*(item.environment for item in applicable), *_inherited_protections(applicable, checked))
        scope = affected._replace(environments=protected or affected.environments)
        self._require_scope(approvals, scope if request.state == OPEN else affected._replace(environments=()))
        return _Review(number, changes, checked, checked.digest(), applicable, scope)

    def _require_scope(self, approvals: Approvals, scope: Grant) -> None:
        if not approvals.may_review(self._caller.grant, scope):
            hint = "Ask an approver whose scope covers the protected environments, jobs and customers that it affects."
            raise denied("may not review this change, which has effects beyond its scope", hint, self._caller)

    def _with_diff(self, request: ChangeRequest, checked: CheckedChange) -> ChangeRequest:
        diff, warnings = request_visibility.visible_effect(self._caller, checked)
        return request._replace(diff=diff, problems=warnings)

    def _head(self) -> Snapshot:
        return open_revision(self._history, "head").snapshot

    def _load(self, id: int) -> _Loaded:
        with self._requests.reading() as reader:
            stored, approvals = self._find(reader, id)
            return _Loaded(stored, reader.documents(id), approvals)

    def _find(self, reader: Reader, id: int) -> tuple[StoredRequest, Approvals]:
        stored, approvals = reader.one(id), self._approvals(reader)
        if stored is None or not self._can_see(stored, approvals):
            hint = "`ctx change list` shows the requests that affect a protected environment within your scope."
            raise Refusal(Problem("unknown-change", f"There is no change request {id}.", hint))
        return stored, approvals

    def _visible_requests(self, found: Iterable[StoredRequest], approvals: Approvals) -> builtins.list[ChangeRequest]:
        return [self._visible(stored, approvals) for stored in found if self._can_see(stored, approvals)]

    def _can_see(self, stored: StoredRequest, approvals: Approvals) -> bool:
        return request_visibility.can_see_part(self._caller.grant, stored, approvals)

    def _visible(
        self, stored: StoredRequest, approvals: Approvals, request: ChangeRequest | None = None
    ) -> ChangeRequest:
        return request_visibility.visible_request(self._caller, stored, request or approvals.request(stored))


def _count_approvals(stored: StoredRequest, approvals: Approvals, review: _Review) -> ChangeRequest:
    """Return the request with its approvals counted against the reviewed effect."""
    reviewed = stored._replace(request=with_protections(stored.request, review.applicable))
    return approvals.request(reviewed, review.effect, review.scope)


def _inherited_protections(applicable: list[Protection], checked: CheckedChange) -> dict[str, int]:
    """Return the protections for added environments, so that renaming one does not unprotect it.

    A rename looks like a removal and an addition.
    """
    old, new = checked.old.environment_names, checked.new.environment_names
    gone = [protection.approvals for protection in applicable if protection.environment.casefold() not in new]
    added = new.keys() - old.keys() - {protection.environment.casefold() for protection in applicable}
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
        raise _usage_error(f"A comment or a reason can have up to {MAX_COMMENT_LENGTH} characters.")


def _usage_error(message: str) -> Refusal:
    return Refusal(Problem("bad-request", message, status=Status.USAGE))
