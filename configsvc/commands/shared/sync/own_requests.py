"""Keep track of the change requests that were pushed from a workspace, for commands that delete what those added.

An approval does not write `ctx.lock`. The files count as based on its revision only while they have its changes. Once a
rollout that it added is deleted, a push would be refused, and a pull would bring the rollout back.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from configsvc.commands.push import open_requests
from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.sync.files import publishable
from configsvc.commands.shared.sync.lock import lock_change, new_lock
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.state import SyncState
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import PARTIAL
from configsvc.model.problems import Refusal
from configsvc.workspace import ctx_lock, pushed_requests
from configsvc.workspace.draft import Draft
from configsvc.workspace.git import Repository
from configsvc.workspace.transaction import Transaction


def waiting_requests(stores: Stores) -> tuple[int, ...]:
    """Return the open requests that were pushed from the files, or none if the store does not say."""
    with suppress(Refusal):
        if stores.workspace and not stores.is_absent:
            return open_requests(stores.workspace.root, Repository(stores.workspace.root), stores.store)
    return ()


@contextmanager
def keeping_base(stores: Stores) -> Iterator[None]:
    """Find the base before an edit, and record it in `ctx.lock` if the edit succeeds. The store need not answer."""
    lock = None
    with suppress(Refusal):
        lock = _unrecorded_lock(stores)
    yield
    if change := lock_change(stores.files(), lock):
        with Transaction(stores.files().root) as transaction:
            transaction.put(ctx_lock.FILE, change[ctx_lock.FILE])


def _unrecorded_lock(stores: Stores) -> ctx_lock.Lock | None:
    """Return the lock for the files' base, if only their content shows that base."""
    workspace = stores.files()
    if not pushed_requests.read(workspace.root) or stores.is_absent:
        return None
    draft, store, repository = Draft(workspace), stores.store, Repository(workspace.root)
    whole, scope = publishable(draft.before, workspace), TokenScope.of(store)
    scope.refuse_other_scope(whole)
    files = scope.within(whole)
    state = SyncState(workspace.root, repository, files, Revisions(store, files, scope))
    if state.base.is_foreign or state.base.taken_back or state.base.revision == state.base.evidence.revision:
        return None
    revision = store.revision(str(state.base.revision))
    return new_lock(state, revision, scope if PARTIAL in whole else TokenScope(), repository, draft, files, stores.kind)
