"""Compute the `ctx.lock` to write after a push or a pull."""

from contextlib import suppress

from configsvc.commands.shared.sync.state import SyncState
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.commands.shared.sync.uncommitted_pulls import uncommitted
from configsvc.documents.contents import InMemory, differences
from configsvc.documents.secret_names import unmarked_in
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Revision
from configsvc.review.merge.documents import Contents
from configsvc.workspace import ctx_lock
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository


def new_lock(
    state: SyncState,
    revision: Revision,
    scope: TokenScope,
    repository: Repository,
    draft: Draft,
    files: Contents,
    kind: str,
) -> ctx_lock.Lock:
    """Return the next lock. An existing lock that is still correct is reused, so that git shows no change."""
    written = written_lock(draft.workspace)
    own = written if written and not state.base.is_foreign else None
    names = _once_secret(state, own, files)
    is_current = own and own.revision == revision.number and revision == state.head and not draft.changed
    if own and is_current and state.base.evidence.revision == revision.number:
        # Two stores can have an identical revision.
        return own._replace(store=kind, once_secret=names)
    pulled = uncommitted(repository, written, state.files, files)
    return ctx_lock.Lock(revision.number, scope.digest(revision), repository.head, pulled, kind, names)


def _once_secret(state: SyncState, written: ctx_lock.Lock | None, files: Contents) -> frozenset[str]:
    """Return the store's secrets that the files do not mark. If the lock is at the head, only edits are checked."""
    known, paths = frozenset[str](), set(files)
    if written and written.store and written.revision == state.number:
        known, paths = written.once_secret, set(differences(state.published, files))
    schemas = {path: files[path] for path in paths if path.startswith("schemas/") and path in files}
    return known | unmarked_in(Snapshot(InMemory(schemas)), state.store.secrets()) if schemas else known


def written_lock(workspace: Workspace) -> ctx_lock.Lock | None:
    """Return the workspace's lock, or None if it is missing or unreadable."""
    with suppress(Refusal):  # An overwrite replaces a lock that cannot be read.
        return ctx_lock.read(workspace.root)
    return None


def lock_change(workspace: Workspace, new: ctx_lock.Lock | None) -> dict[str, bytes]:
    """Return the lock file to write, if its content changes."""
    return {ctx_lock.FILE: new.content} if new and new != written_lock(workspace) else {}
