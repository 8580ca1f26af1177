"""Move jobs' state in the transaction that publishes a rename, and check what state a change leaves behind."""

from configsvc.db.change_requests import Reader
from configsvc.db.state import lock_project
from configsvc.db.state_renames import UNPUBLISHED
from configsvc.model.access import AuditEntry, Grant
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.revisions import content_hash, tree_digest
from configsvc.model.state_renames import ENVIRONMENT, JOB, StateRename
from configsvc.review.state_renames import Moves, Names, find_moves, moves_back
from configsvc.review.stranded_state import stranding_problems, unclear_rename
from configsvc.store.local.change_check import CheckedChange
from configsvc.store.local.state_scope import is_in_scope


class StateMoves:
    """What one change to the head does to state."""

    def __init__(self, reader: Reader, checked: CheckedChange, is_rollback: bool) -> None:
        self._log = reader.state_renames
        self._checked = checked
        self._old, self._new = Names(checked.old), Names(checked.new)
        self._is_rollback = is_rollback

    def warnings(self, head: int, grant: Grant) -> list[Problem]:
        """Return warnings of the stranded state within a scope. Refuse if it is unclear where state belongs."""
        return self._check_stranded(self._plan(head)[0], grant) if self._may_change_names else []

    def apply(self, published: AuditEntry) -> list[AuditEntry]:
        """Move the state for the revision that has just been written, and return the audit entries."""
        if not (published.revision and (self._may_change_names or self._log.last_id())):
            return []
        lock_project(self._log.connection, self._log.project)
        moves, last_published = self._plan(published.revision - 1)
        if self._may_change_names:  # A job may have saved its first state while the change waited for approval.
            self._check_stranded(moves, Grant(()))
        self._log.mark_published(last_published, published.revision)
        entries = []
        for move in moves.renames:
            move = move._replace(revision=published.revision, time=published.time, actor=published.actor)
            entries += [audit_entry("state-move", move)] if self._log.has_state(move) else []
            self._log.move(move, self._new.snapshot.environment_names)
        self._log.remove([*moves.settled, *(e.id for e in self._log.declined() if not self._new.has(e, e.old))])
        return entries

    @property
    def _may_change_names(self) -> bool:
        return bool(self._checked.diff.declarations) or self._old.of(ENVIRONMENT) != self._new.of(ENVIRONMENT)

    def _check_stranded(self, moves: Moves, grant: Grant) -> list[Problem]:
        """Refuse what may be a rename by hand. A rollback only brings back names, with the state that they had."""
        keys = (key for key in self._log.keys() if is_in_scope(grant, key))  # noqa: SIM118
        declined = None if self._is_rollback else self._log.declined()
        refuse_errors(problems := stranding_problems(self._old, self._new, keys, moves.renames, declined))
        return problems

    def _plan(self, head: int) -> tuple[Moves, int]:
        """Return the moves, and the ID of the last rename that has moved with the files and is published now."""
        renames, new = self._log.find(), self._new
        registered = [each for each in renames if each.revision is None]
        ahead = [each for each in renames if each.revision == UNPUBLISHED]
        applied = [each for each in renames if each.revision not in (None, UNPUBLISHED)]
        last = max((each.id for each in ahead if new.has(each, each.new) or not new.has(each, each.old)), default=0)
        if self._is_rollback and renames:
            moves = self._plan_rollback(head, registered, applied)
        else:
            moves = find_moves(self._old, new, registered, applied)
        moved = {(each.kind, each.old) for each in ahead if each.id <= last and not self._is_rollback}
        moves.renames[:] = [move for move in moves.renames if (move.kind, move.old) not in moved]
        if moves.renames and (waiting := [each for each in ahead if each.id > last]):
            message = f"This change moves state, and the files' rename of {waiting[0]} is not published."
            raise Refusal(Problem("unclear-rename", message, "Run `ctx push` first."))
        arriving = {(move.kind, move.new) for move in moves.renames}
        refuse_errors(
            unclear_rename(each)
            for each in moves.unclear
            if self._log.has_state(each) or (each.kind, each.old) in arriving
        )
        return moves, last

    def _plan_rollback(self, head: int, registered: list[StateRename], applied: list[StateRename]) -> Moves:
        """Take state back. A rollback completes no registered rename, and ends those whose names it changes."""
        old, new = self._old, self._new
        if target := self._restored_revision(head):
            back = moves_back(new, [each for each in applied if (each.revision or 0) > target], self._log.last_id())
        else:
            back = find_moves(old, new, [], applied, is_rollback=True).renames
        ended = {e.id for e in registered for name in (e.old, e.new) if old.has(e, name) != new.has(e, name)}
        return Moves(back, ended, [])

    def _restored_revision(self, head: int) -> int | None:
        """Return the revision whose documents a rollback restores, unless it restores only a part."""
        digest = tree_digest({path: content_hash(content) for path, content in self._checked.new.contents.items()})
        return self._log.last_revision_with(digest, head)


def audit_entry(action: str, rename: StateRename) -> AuditEntry:
    assert rename.time
    return AuditEntry(
        rename.time,
        rename.actor,
        action,
        environment=rename.place.get(ENVIRONMENT),
        job=rename.place.get(JOB),
        revision=None if rename.revision == UNPUBLISHED else rename.revision or None,
        detail={"kind": rename.kind, "old": rename.old, "new": rename.new},
    )
