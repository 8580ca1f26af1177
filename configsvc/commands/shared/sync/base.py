"""Find the revision that a workspace's files are based on, from `ctx.lock` and git's history.

A base that is too new lets a push undo changes that the files never had. One that is too old causes at worst a needless
conflict. So uncertain evidence is ignored.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from heapq import merge as in_order
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.shared.sync.files import documents_in
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.uncommitted_pulls import is_taken_back
from configsvc.model.change_requests import APPROVED
from configsvc.model.problems import Refusal
from configsvc.review.merge.documents import Contents, merge, missing_changes
from configsvc.workspace import ctx_lock, pushed_requests
from configsvc.workspace.ctx_lock import Lock
from configsvc.workspace.git import Repository

_UNRECORDED_REVISIONS = 50
"""How many revisions past the recorded base to check for changes that the files already have."""


class Evidence(NamedTuple):
    """A record that the files had a revision's changes when they were at a git commit."""

    revision: int = 0
    commit: str | None = None
    is_lock: bool = False


class Base(NamedTuple):
    revision: int
    """0 if there is none."""
    evidence: Evidence
    """The lock or published commit that the base was found from."""
    is_foreign: bool = False
    """`ctx.lock` is from another store or project."""
    taken_back: int = 0
    """The revision in `ctx.lock`, if it is ignored because the files lack pulled changes that were never committed."""


class BaseFinder:
    def __init__(self, root: Path, repository: Repository, files: Contents, revisions: Revisions) -> None:
        self._root = root
        self._git = repository
        self._files = files
        self._revisions = revisions

    def find(self, head: int) -> Base:
        """Find the base. Raise Refusal if `ctx.lock` cannot be read."""
        written = ctx_lock.read(self._root)
        is_foreign = written is not None and not self._is_of_this_store(written, head)
        trusted = self._trusted_lock(None if is_foreign else written, head)
        locks = [Evidence(trusted.revision, trusted.commit, is_lock=True)] if trusted else []
        evidence = self._first_reliable(in_order(locks, self._sources(head), key=lambda found: -found.revision))
        if evidence.revision and not evidence.is_lock and not self._is_of_this_workspace(evidence):
            evidence = locks[0] if locks else Evidence()
        base = Base(self._advance(evidence.revision, head), evidence, is_foreign)
        if written and not is_foreign and base.revision < written.revision and not self._has_pulled_changes(written):
            return base._replace(taken_back=written.revision)
        return base

    def _is_of_this_store(self, found: Lock, head: int) -> bool:
        if found.revision > head:
            return False
        revision = self._revisions.store.revision(str(found.revision))
        return found.digest in (revision.digest, self._revisions.scope.digest(revision))

    def _trusted_lock(self, written: Lock | None, head: int) -> Lock | None:
        """Choose the lock to trust.

        A committed lock follows the files, but an uncommitted one stays when git replaces them.
        """
        if written is None or not self._git.head:
            return written
        try:
            committed = ctx_lock.parse(self._git.committed(ctx_lock.FILE) or b"")
        except Refusal:
            committed = None
        if written != committed and not self._is_left_behind(written) and self._has_pulled_changes(written):
            return written
        return self._latest_committed(head) if committed and self._is_of_this_store(committed, head) else None

    def _latest_committed(self, head: int) -> Lock | None:
        """Return the newest lock in git's history.

        `git revert` restores an older lock with the files, but the revert is an edit made after the revision that it
        undoes.
        """
        locks = []
        for content in self._git.versions(ctx_lock.FILE):
            with suppress(Refusal):
                locks.append(ctx_lock.parse(content))
        current = ctx_lock.parse(self._git.committed(ctx_lock.FILE) or b"")
        by_revision = sorted(filter(None, [current, *locks]), key=lambda found: -found.revision)
        return next(
            (found for found in by_revision if self._is_of_this_store(found, head) and self._has_pulled_changes(found)),
            None,
        )

    def _has_pulled_changes(self, found: Lock) -> bool:
        return not is_taken_back(self._git, found, self._files)

    def _is_left_behind(self, written: Lock) -> bool:
        if written.commit and written.commit != self._git.head and written.commit not in self._git.ancestry:
            return bool(documents_in(self._git, self._git.head))
        if not self._git.has_replaced_files_since((self._root / ctx_lock.FILE).stat().st_mtime):
            return False
        then = self._revisions.scope.within(documents_in(self._git, written.commit) or {})
        is_lacking = bool(missing_changes(then, self._files, self._revisions.documents(written.revision)))
        return is_lacking and bool(documents_in(self._git, self._git.head))

    def _sources(self, head: int) -> Iterator[Evidence]:
        for revision, commit in self._revisions.sources(head) if self._git.head else ():
            if commit in self._git.ancestry:
                yield Evidence(revision, commit)

    def _first_reliable(self, candidates: Iterator[Evidence]) -> Evidence:
        """Return the newest evidence, skipping any that predates git's merge of an earlier published commit.

        That commit's changes may have been rolled back, and would then look like new edits.
        """
        pending: list[Evidence] = []
        for evidence in candidates:
            if not evidence.is_lock and evidence.commit:
                for later in (later for later in pending if later.revision > evidence.revision):
                    if not later.commit or not self._git.lacks_ancestor(later.commit, evidence.commit):
                        return later
                pending = [later for later in pending if later.revision == evidence.revision]
            if not pending and evidence.commit in (None, self._git.head):
                return evidence
            pending.append(evidence)
        return pending[0] if pending else Evidence()

    def _is_of_this_workspace(self, source: Evidence) -> bool:
        """Check that a commit published this workspace. Workspaces in one repository share their commits."""
        published = self._revisions.tree(source.revision)
        if (committed := documents_in(self._git, source.commit)) is None:
            return any(path.startswith("schemas/") and path in self._files for path in published)
        return self._revisions.scope.within(committed) == self._revisions.documents(source.revision)

    def _advance(self, base: int, head: int) -> int:
        """Move the base past the later revisions whose changes the files have, as a pull at the time would have.

        Nothing records those after a crash or a squash merge. If one was rolled back, it would look like an edit.
        """
        for number in range(base + 1, min(head, base + _UNRECORDED_REVISIONS) + 1) if base else ():
            edited = {path for path, _ in self._revisions.own_tree.items() ^ self._revisions.tree(base).items()}
            if not edited:
                break
            if self._revisions.changed(base, number) <= edited and self._contains_revision(base, number):
                base = number
        return base

    def _contains_revision(self, base: int, number: int) -> bool:
        """Return whether the files have a revision's changes.

        Changes that were requested from here count even if they were edited further, but not if they were reverted.
        """
        versions = self._revisions.documents(base), self._files, self._revisions.documents(number)
        if not missing_changes(*versions):
            return True
        return number == base + 1 and number in self._requested and merge(*versions).documents == self._files

    @cached_property
    def _requested(self) -> set[int]:
        """Return the revisions that were approved after a push from these files, and not from another branch."""
        own = {
            mark
            for mark, commit in pushed_requests.read(self._root).items()
            if commit == self._git.head or commit in self._git.ancestry
        }
        approved = self._revisions.store.changes.list(APPROVED, pushed_requests.MAX_REQUESTS) if own else []
        return {request.revision for request in approved if request.revision and pushed_requests.key_of(request) in own}
