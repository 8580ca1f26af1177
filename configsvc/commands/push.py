"""`status`, `push` and `pull`: move edits between the files and the store, and lose none unless told to."""

from pathlib import Path

from configsvc.commands.shared.stores import NAMED, Stores, holds_lock, is_own, note_moved
from configsvc.commands.shared.sync.files import documents_in, publishable
from configsvc.commands.shared.sync.lock import lock_change, new_lock, written_lock
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.state import SyncState, as_warnings
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import PARTIAL, differences
from configsvc.model.change_requests import MOST_AUTHORS, MOST_LISTED, OPEN
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published
from configsvc.review.merge.documents import Contents, changed
from configsvc.store.interface import Store
from configsvc.workspace import ctx_lock, pushed_requests
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository
from configsvc.workspace.transaction import Transaction

_ATTEMPTS = 20


def with_descent(by: Authorship, root: Path, git: Repository, standing: SyncState, store: Store) -> Authorship:
    paths = list(differences(standing.published, standing.files))
    if paths and not _is_in_commit(git, standing, paths):
        by = by._replace(git_commit=None, git_author=None)
    if not (paths and standing.head and store.changes.protections()):
        return by
    authors = git.authors(_start(git, standing, paths), paths) if git.head else []
    return by._replace(git_authors=tuple(authors[:MOST_AUTHORS]), stands_on=open_requests(root, git, store))


def _is_in_commit(git: Repository, standing: SyncState, paths: list[str]) -> bool:
    """Whether HEAD may hold any part of what is pushed. In doubt it does, as its author must not approve that."""
    committed = documents_in(git, git.head)
    if committed is None:
        return True
    for path in paths:
        old, own, new = standing.published.get(path), committed.get(path), standing.files.get(path)
        if own == old:
            continue
        if own == new or {*changed(path, old or b"", new or b"")} - {*changed(path, own or b"", new or b"")}:
            return True
        # Either the commit is merely behind the store, or it has an edit that was edited further.
        if own is not None and not standing.was_published(path, own):
            return True
    return False


def _start(git: Repository, standing: SyncState, paths: list[str]) -> str | None:
    """The commit that has these documents as the base does. That of a pull may hold unpublished edits already."""
    witness = standing.base.witness.commit
    recorded = [witness] if witness and witness in git.ancestry and git.commit(witness) else []
    for commit in [*recorded, *git.commits(paths)]:
        found = documents_in(git, commit)
        if found is not None and all(found.get(path) == standing.based_on.get(path) for path in paths):
            return commit
    return next(iter(recorded), None)


def open_requests(root: Path, git: Repository, store: Store) -> tuple[int, ...]:
    """Those that were pushed from these files, or from a commit that they descend from."""
    noted = {
        mark for mark, commit in pushed_requests.read(root).items() if commit == git.head or commit in git.ancestry
    }
    return tuple(
        request.id
        for request in store.changes.list(OPEN, MOST_LISTED)
        if pushed_requests.mark(request) in noted or (request.git_commit and request.git_commit in git.ancestry)
    )


def is_empty(stores: Stores) -> bool:
    return stores.is_absent or stores.open(any_lock=True).head() is None


def refuse_second_store(stores: Stores) -> None:
    """Refuse an empty store for files that came from another, unless they move out of `.ctx/`. Creates nothing."""
    root = stores.files().root
    written = ctx_lock.read(root)
    if written is None or not is_empty(stores):
        stores.refuse_forgotten()
        return
    if stores.is_named and is_own(root) and holds_lock(root, stores.project, "default"):
        return
    message = (
        f"{ctx_lock.FILE} names revision {written.revision} of another store or project: "
        f"{stores.location}, project {stores.project}, is empty."
    )
    hint = (
        "Name the files' store with CTX_URL, CTX_DATABASE_URL or `store` in ctx.yaml, and check CTX_PROJECT. "
        "To start a new store here, push with --overwrite."
    )
    raise Refusal(Problem("other-store", message, hint))


def push(workspace: Workspace, store: Store, kind: str, by: Authorship, overwrite: bool = False) -> Published:
    """Publish the files as one revision. Without `overwrite`, refuses if that would undo another's change.

    `kind` is what the lock is to say of the store.
    """
    with drafting(workspace) as draft:
        whole, scope, repository = (
            publishable(draft.before, workspace),
            TokenScope.of(store),
            Repository(workspace.root),
        )
        scope.refuse_other(whole)
        files = scope.within(whole)
        revisions, attempts = Revisions(store, files, scope), 0
        while True:
            standing = SyncState(workspace.root, repository, files, revisions)
            if not overwrite:
                standing.refuse_undoing()
            undone = standing.overwritten() if overwrite else []
            changes = differences(standing.published, files) | scope.vouched_for(whole)
            source = _source(standing, whole, repository, overwrite)
            authorship = with_descent(by, workspace.root, repository, standing, store)
            try:
                published = store.push(standing.number, changes, authorship, source)
                break
            except Refusal as refusal:
                attempts += 1
                if refusal.problems[0].code != HEAD_MOVED or attempts == _ATTEMPTS:
                    raise
        published = published._replace(warnings=(*undone, *published.warnings, *scope.warnings(whole)))
        if kind == NAMED and standing.head is None:
            note_moved(workspace.root)
        if published.request:
            pushed_requests.add(workspace, published.request, repository.head)
        locked = scope if PARTIAL in whole else TokenScope()
        try:
            if published.request:
                written = written_lock(workspace)
                new = written and written._replace(store=kind)
            else:
                new = new_lock(standing, published.revision, locked, repository, draft, files, kind)
            with Transaction(workspace.root) as transaction:
                for path, content in lock_change(workspace, new).items():
                    transaction.put(path, content)
        except Refusal as refusal:
            return published._replace(warnings=(*published.warnings, *as_warnings(refusal.problems)))
    return published


def _source(standing: SyncState, whole: Contents, repository: Repository, overwrite: bool) -> str | None:
    """The commit whose descendants may take the pushed revision for their base."""
    if standing.files == standing.published and not overwrite:
        # An old commit can equal the head by a rollback. Its descendants hold what was rolled back.
        witness = standing.base.witness
        if witness.commit == repository.head or not (witness.revision == standing.number or standing.has_caught_up):
            return None
    return repository.head if documents_in(repository, repository.head) == whole else None
