"""Protect environments, and review the changes that wait. An approval publishes only the effect that it names."""

import builtins
from typing import NamedTuple

from configsvc.model.access import AuditEntry
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, unknown
from configsvc.model.requests import (
    APPROVED,
    LAST_REQUEST,
    LONGEST_COMMENT,
    MOST_APPROVALS,
    MOST_LISTED,
    OPEN,
    REJECTED,
    REPLACED,
    SHORTEST_EFFECT,
    STATES,
    ChangeRequest,
    Protection,
)
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.model.snapshot import Snapshot
from configsvc.review.hindsight import masked
from configsvc.service.opened import opened
from configsvc.service.people import is_same_person
from configsvc.service.permissions import ADMINISTER, APPROVE, COMMENT, VIEW, require
from configsvc.service.preparer import Preparer
from configsvc.service.proposals import Edits, guarding, is_author, rebased, under, with_notes
from configsvc.service.publisher import audit_in, commit, require_unchanged
from configsvc.service.publishing import Prepared, shown
from configsvc.store.requests import Filed, Note, Reader, Turn

_PAGE = 200


class _Review(NamedTuple):
    head: int
    changes: Edits
    prepared: Prepared
    effect: str


class Changes(Preparer):
    def protections(self) -> builtins.list[Protection]:
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return [item for item in reader.protections() if self._caller.grant.covers(item.environment)]

    def protect(self, environment: str, approvals: int, author: str) -> None:
        require(self._caller, ADMINISTER)
        if not 0 <= approvals <= MOST_APPROVALS:
            raise _misuse(f"An environment takes up to {MOST_APPROVALS} approvals, and 0 lifts its protection.")
        known = {item.environment.casefold(): item.environment for item in self.protections()}
        known |= self._head().environment_names
        if environment.casefold() not in known:
            raise Refusal(unknown("environment", environment, known.values()))
        with self._requests.turn() as turn:
            self._protect(turn, known[environment.casefold()], approvals, self._caller.name or author)

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        require(self._caller, VIEW)
        if state not in (None, *STATES):
            raise _misuse(f"A request is {', '.join(STATES[:-1])} or {STATES[-1]}.")
        found: builtins.list[ChangeRequest] = []
        below = LAST_REQUEST + 1
        with self._requests.reading() as reader:
            while len(found) < limit and (page := reader.newest(state, below, _PAGE)):
                found += [with_notes(filed) for filed in page if self._sees(filed)]
                below = page[-1].request.id
        return found[:limit]

    def changing(self, path: str, names: set[str]) -> builtins.list[ChangeRequest]:
        """The open requests that change any of these subjects in a document."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            found = reader.newest(OPEN, LAST_REQUEST + 1, MOST_LISTED)
        return [with_notes(one) for one in found if names & set(one.subjects.get(path, ())) and self._sees(one)]

    def own(self) -> builtins.list[int]:
        """The ids of the caller's open requests."""
        with self._requests.reading() as reader:
            return [filed.request.id for filed in reader.open_by(self._caller.name or "")]

    def brief(self, id: int) -> ChangeRequest:
        """As a list has it."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            return with_notes(self._find(reader, id))

    def published_as(self, revision: int) -> ChangeRequest | None:
        """The request whose approval made this revision, as a list has it."""
        require(self._caller, VIEW)
        with self._requests.reading() as reader:
            filed = reader.published_as(revision)
        return with_notes(filed) if filed and self._sees(filed) else None

    def get(self, id: int) -> ChangeRequest:
        require(self._caller, VIEW)
        filed, pushed, protections = self._read(id)
        is_open = filed.request.state == OPEN
        try:
            review = self._review(filed, pushed)
        except Refusal as refusal:
            return with_notes(filed, "" if is_open else None)._replace(problems=tuple(refusal.problems))
        request = with_notes(filed, review.effect if is_open else None)
        if is_open:
            request = under(request, guarding(protections, review.prepared.diff))._replace(effect=review.effect)
            return self._with_diff(request, self._noting_rejections(review.prepared, review.changes, request.author))
        return self._with_past_diff(request, review.prepared)

    def as_made(self, id: int) -> ChangeRequest:
        """With its effect on the revision that it was made on. That is nothing to approve, so it has no digest."""
        require(self._caller, VIEW)
        filed, pushed, _ = self._read(id)
        prepared = self._prepare(opened(self._history, filed.parent).snapshot, pushed, filed.action == "rollback")
        return self._with_past_diff(with_notes(filed), prepared)

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        require(self._caller, APPROVE)
        approver = self._caller.name or author
        if effect is not None and len(effect) < SHORTEST_EFFECT:
            raise _misuse(f"An effect is named by at least the first {SHORTEST_EFFECT} characters of its digest.")
        while True:
            filed, pushed, protections = self._read(id)
            request = filed.request
            if is_author(approver, request):
                message = f"{approver} pushed or wrote this change, and so cannot approve it."
                raise Refusal(Problem("own-change", message, "Ask someone else.", status=Status.DENIED))
            if request.state == APPROVED:
                published = [note.effect for note in filed.notes if note.effect][-1]
                if not published.startswith(effect or ""):
                    message = f"Change request {id} was published as revision {request.revision}, with another effect."
                    raise Refusal(Problem("other-effect", message, f"See it with `ctx change show {id}`."))
                return self.get(id)
            _require_open(request)
            try:
                review = self._review(filed, pushed)
                if not review.effect.startswith(effect or filed.effect):
                    message = f"The effect of change request {id} has changed, so nothing is approved."
                    hint = f"Review it again with `ctx change show {id}`, and approve with the --effect that it gives."
                    raise Refusal(Problem("effect-changed", message, hint))
                with self._requests.turn() as turn:
                    require_unchanged(turn, review.head, protections)
                    return self._with_diff(self._approve(turn, id, review, approver), review.prepared)
            except Refusal as refusal:
                # Another's approval may have published it during the review.
                if refusal.problems[0].code != HEAD_MOVED and self._read(id)[0].request.state == OPEN:
                    raise

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(reason)
        actor = self._caller.name or author
        with self._requests.turn() as turn:
            filed = self._find(turn, id)
            if filed.request.author != actor:
                require(self._caller, APPROVE)
            _require_open(filed.request)
            filed = filed._replace(request=filed.request._replace(state=REJECTED, closed_by=actor, reason=reason))
            turn.save(filed)
            entry = AuditEntry(self._clock(), actor, "reject", detail={"request": id})
            audit_in(turn, filed.request.environments, entry)
        return with_notes(filed)

    def comment(self, id: int, text: str, author: str) -> ChangeRequest:
        require(self._caller, COMMENT)
        _check_text(text)
        if not text.strip():
            raise _misuse("A comment cannot be empty.")
        with self._requests.turn() as turn:
            note = Note(self._caller.name or author, self._clock(), text=text)
            return with_notes(turn.note(self._find(turn, id), note))

    def _approve(self, turn: Turn, id: int, review: _Review, approver: str) -> ChangeRequest:
        filed, now = self._find(turn, id), self._clock()
        _require_open(filed.request)
        guards = guarding(turn.protections(), review.prepared.diff)
        is_new = not any(is_same_person(approver, name) for name in with_notes(filed, review.effect).approved_by)
        if is_new:
            filed = turn.note(filed, Note(approver, now, review.effect))
        request = under(with_notes(filed, review.effect), guards)
        detail: dict[str, Data] = {"request": id}
        if len(request.approved_by) >= request.required:
            by = Authorship(request.author, request.description, request.git_commit, request.git_author)
            source = filed.source if filed.parent == review.head else None
            entry = AuditEntry(now, by.author, filed.action, detail=detail)
            revision = commit(turn, review.changes, review.prepared, by, source, entry)
            request = request._replace(state=APPROVED, revision=revision.number, closed_by=approver)
            self._follow_renames(turn, guards, review.prepared, approver)
        turn.save(filed._replace(request=request))
        if is_new or request.revision:
            entry = AuditEntry(now, approver, "approve", revision=request.revision, detail=detail)
            audit_in(turn, request.environments, entry)
        return request._replace(effect=None if request.revision else review.effect)

    def _follow_renames(self, turn: Turn, guards: builtins.list[Protection], prepared: Prepared, actor: str) -> None:
        """A rename looks like a removal and an addition, and must not shed the protection."""
        old, new = prepared.old.environment_names, prepared.new.environment_names
        if gone := [guard.approvals for guard in guards if guard.environment.casefold() not in new]:
            for name in new.keys() - old.keys() - {guard.environment.casefold() for guard in guards}:
                self._protect(turn, new[name], max(gone), actor)

    def _protect(self, turn: Turn, environment: str, approvals: int, actor: str) -> None:
        turn.protect(environment, approvals)
        turn.audit([AuditEntry(self._clock(), actor, "protect", environment, detail={"approvals": approvals})])

    def _review(self, filed: Filed, pushed: Edits) -> _Review:
        """An open request on the head, a closed one where it was last. Refuses what cannot be published there."""
        request = filed.request
        last = request.revision - 1 if request.revision else filed.parent
        number, before = opened(self._history, "head" if request.state == OPEN else last)
        changes = pushed
        if number != filed.parent:
            changes = rebased(opened(self._history, filed.parent).snapshot.contents, pushed, before.contents)
        if not changes:
            raise Refusal(Problem("nothing-left", "All that this request changes is published already.", "Reject it."))
        prepared = self._prepare(before, changes, filed.action == "rollback")
        return _Review(number, changes, prepared, prepared.digest())

    def _with_diff(self, request: ChangeRequest, prepared: Prepared) -> ChangeRequest:
        diff = shown(self._caller, prepared.diff)._replace(changes=prepared.diff.changes)
        return request._replace(diff=diff, problems=prepared.warnings)

    def _with_past_diff(self, request: ChangeRequest, prepared: Prepared) -> ChangeRequest:
        diff = masked(prepared.diff, prepared.old, prepared.new, self._head())
        return self._with_diff(request, prepared._replace(diff=diff))

    def _head(self) -> Snapshot:
        return opened(self._history, "head").snapshot

    def _read(self, id: int) -> tuple[Filed, Edits, builtins.list[Protection]]:
        with self._requests.reading() as reader:
            return self._find(reader, id), reader.documents(id), reader.protections()

    def _find(self, reader: Reader, id: int) -> Filed:
        filed = reader.one(id)
        if filed is None or not self._sees(filed):
            hint = "`ctx change list` shows those that lie wholly within your scope."
            raise Refusal(Problem("unknown-change", f"There is no change request {id}.", hint))
        return filed


def _require_open(request: ChangeRequest) -> None:
    if request.state == REPLACED:
        raise Refusal(Problem("closed", f"Change request {request.id} is closed.", request.reason or ""))
    if request.state != OPEN:
        raise Refusal(Problem("closed", f"Change request {request.id} was {request.state}.", request.reason or ""))


def _check_text(text: str) -> None:
    if len(text) > LONGEST_COMMENT:
        raise _misuse(f"A comment or a reason has up to {LONGEST_COMMENT} characters.")


def _misuse(message: str) -> Refusal:
    return Refusal(Problem("bad-request", message, status=Status.USAGE))
