"""`status`, `push` and `pull`: move edits between the files and the store, and lose none unless told to."""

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
    standing: SyncState,
    revision: Revision,
    scope: TokenScope,
    repository: Repository,
    draft: Draft,
    files: Contents,
    kind: str,
) -> ctx_lock.Lock:
    """The lock as it is if that is still right, so that git has no change to show."""
    written = written_lock(draft.workspace)
    own = written if written and not standing.base.is_foreign else None
    names = _once_secret(standing, own, files)
    is_current = own and own.revision == revision.number and revision == standing.head and not draft.changed
    if own and is_current and standing.base.witness.revision == revision.number:
        # Two stores can have the very same revision.
        return own._replace(store=kind, once_secret=names)
    pulled = uncommitted(repository, written, standing.files, files)
    return ctx_lock.Lock(revision.number, scope.digest(revision), repository.head, pulled, kind, names)


def _once_secret(standing: SyncState, written: ctx_lock.Lock | None, files: Contents) -> frozenset[str]:
    """The store's secrets that the files do not mark. A lock that has seen the head leaves only the edits to check."""
    known, paths = frozenset[str](), set(files)
    if written and written.store and written.revision == standing.number:
        known, paths = written.once_secret, set(differences(standing.published, files))
    schemas = {path: files[path] for path in paths if path.startswith("schemas/") and path in files}
    return known | unmarked_in(Snapshot(InMemory(schemas)), standing.store.secrets()) if schemas else known


def written_lock(workspace: Workspace) -> ctx_lock.Lock | None:
    with suppress(Refusal):  # An overwrite replaces a lock that cannot be read.
        return ctx_lock.read(workspace.root)
    return None


def lock_change(workspace: Workspace, new: ctx_lock.Lock | None) -> dict[str, bytes]:
    return {ctx_lock.FILE: new.content} if new and new != written_lock(workspace) else {}
