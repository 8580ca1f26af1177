"""Publish the files as a revision for `ctx push`, without undoing anyone's change unless told to."""

from pathlib import Path

from configsvc.commands.shared.stores import NAMED, Stores, clear_served_mark, embedded_has_lock, may_use_embedded
from configsvc.commands.shared.sync.files import documents_in, publishable
from configsvc.commands.shared.sync.lock import lock_change, new_lock, written_lock
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.state import SyncState, as_warnings
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import PARTIAL, differences
from configsvc.model.change_requests import MAX_AUTHORS, MAX_LISTED_REQUESTS, OPEN
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published
from configsvc.review.merge.documents import Contents, changed
from configsvc.store.interface import Store
from configsvc.workspace import ctx_lock, pushed_requests
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository
from configsvc.workspace.transaction import Transaction

_MAX_ATTEMPTS = 20


def _with_git_history(by: Authorship, root: Path, git: Repository, state: SyncState, store: Store) -> Authorship:
    """Add what a change request needs to know: who wrote the change, and which requests it builds on."""
    paths = list(differences(state.published, state.files))
    if paths and not _is_in_commit(git, state, paths):
        by = by._replace(git_commit=None, git_author=None)
    if not (paths and state.head and store.changes.protections()):
        return by
    authors = git.authors(_base_commit(git, state, paths), paths) if git.head else []
    return by._replace(git_authors=tuple(authors[:MAX_AUTHORS]), stands_on=open_requests(root, git, store))


def _is_in_commit(git: Repository, state: SyncState, paths: list[str]) -> bool:
    """Return whether HEAD may hold any part of the push. If unsure, say yes, so that its author cannot approve it."""
    committed = documents_in(git, git.head)
    if committed is None:
        return True
    for path in paths:
        old, own, new = state.published.get(path), committed.get(path), state.files.get(path)
        if own == old:
            continue
        if own == new or {*changed(path, old or b"", new or b"")} - {*changed(path, own or b"", new or b"")}:
            return True
        # Either the commit is merely behind the store, or it has an edit that was edited further.
        if own is not None and not state.was_published(path, own):
            return True
    return False


def _base_commit(git: Repository, state: SyncState, paths: list[str]) -> str | None:
    """Find the commit whose documents equal the base's. The commit of a pull may already hold unpublished edits."""
    evidence = state.base.evidence.commit
    recorded = [evidence] if evidence and evidence in git.ancestry and git.commit(evidence) else []
    for commit in [*recorded, *git.commits(paths)]:
        found = documents_in(git, commit)
        if found is not None and all(found.get(path) == state.based_on.get(path) for path in paths):
            return commit
    return next(iter(recorded), None)


def open_requests(root: Path, git: Repository, store: Store) -> tuple[int, ...]:
    """Return the open change requests that were pushed from these files or from an ancestor commit."""
    noted = {
        mark for mark, commit in pushed_requests.read(root).items() if commit == git.head or commit in git.ancestry
    }
    return tuple(
        request.id
        for request in store.changes.list(OPEN, MAX_LISTED_REQUESTS)
        if pushed_requests.key_of(request) in noted or (request.git_commit and request.git_commit in git.ancestry)
    )


def is_empty(stores: Stores) -> bool:
    return stores.is_absent or stores.open(any_lock=True).head() is None


def refuse_second_store(stores: Stores) -> None:
    """Refuse an empty store for files that came from another store, unless they are moving out of `.ctx/`.

    An empty store accepts any files, so a push to the wrong one would look like a release and replace the team's lock.
    This check creates nothing.
    """
    root = stores.files().root
    written = ctx_lock.read(root)
    if written is None or not is_empty(stores):
        stores.refuse_missing_store_name()
        return
    if stores.is_named and may_use_embedded(root) and embedded_has_lock(root, stores.project, "default"):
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
    """Publish the files as one revision. Without `overwrite`, raise Refusal if that would undo someone's change.

    `kind` is the kind of store to record in `ctx.lock`.
    """
    with drafting(workspace) as draft:
        whole, scope, repository = (
            publishable(draft.before, workspace),
            TokenScope.of(store),
            Repository(workspace.root),
        )
        scope.refuse_other_scope(whole)
        files = scope.within(whole)
        revisions, attempts = Revisions(store, files, scope), 0
        while True:
            state = SyncState(workspace.root, repository, files, revisions)
            if not overwrite:
                state.refuse_undoing()
            undone = state.overwritten() if overwrite else []
            # A rollout that now names others is sent as it is written, so that the store refuses it.
            changes = {path: whole.get(path) for path in differences(state.published, files)}
            changes |= scope.files_to_verify(whole)
            source = _source_commit(state, whole, repository, overwrite)
            authorship = _with_git_history(by, workspace.root, repository, state, store)
            try:
                published = store.push(state.number, changes, authorship, source)
                break
            except Refusal as refusal:
                attempts += 1
                if refusal.problems[0].code != HEAD_MOVED or attempts == _MAX_ATTEMPTS:
                    raise
        published = published._replace(warnings=(*undone, *published.warnings, *scope.warnings(whole)))
        if kind == NAMED and state.head is None:
            clear_served_mark(workspace.root)
        if published.request:
            pushed_requests.add(workspace, published.request, repository.head)
        locked = scope if PARTIAL in whole else TokenScope()
        try:
            if published.request:
                written = written_lock(workspace)
                new = written and written._replace(store=kind)
            else:
                new = new_lock(state, published.revision, locked, repository, draft, files, kind)
            with Transaction(workspace.root) as transaction:
                for path, content in lock_change(workspace, new).items():
                    transaction.put(path, content)
        except Refusal as refusal:
            return published._replace(warnings=(*published.warnings, *as_warnings(refusal.problems)))
    return published


def _source_commit(state: SyncState, whole: Contents, repository: Repository, overwrite: bool) -> str | None:
    """Return the commit whose descendants may use the pushed revision as their base."""
    if state.files == state.published and not overwrite:
        # An old commit can equal the head by a rollback. Its descendants hold what was rolled back.
        evidence = state.base.evidence
        if evidence.commit == repository.head or not (evidence.revision == state.number or state.has_caught_up):
            return None
    return repository.head if documents_in(repository, repository.head) == whole else None
