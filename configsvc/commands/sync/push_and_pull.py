"""`status`, `push` and `pull`: move edits between the files and the store, and lose none unless told to."""

import getpass
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.stores import NAMED, Stores, holds_lock, is_own, note_moved
from configsvc.commands.sync.base import Revisions, uncommitted
from configsvc.commands.sync.files import Spelling, documents_in, meaningful_folders, publishable
from configsvc.commands.sync.state import SyncState
from configsvc.commands.sync.token_scope import TokenScope
from configsvc.documents.contents import PARTIAL, InMemory, check_path, differences, walk
from configsvc.documents.layout import Layout
from configsvc.documents.secret_names import unmarked_in
from configsvc.documents.snapshot import Snapshot
from configsvc.model.change_requests import MOST_AUTHORS, MOST_LISTED, OPEN
from configsvc.model.diff import ADDED, CHANGED, REMOVED
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published, Revision, nothing_published
from configsvc.resolve.validate import validate
from configsvc.review.merge import conflicts as merge_conflicts
from configsvc.review.merge.data import Side
from configsvc.review.merge.documents import Contents, changed, merge
from configsvc.store.interface import Store
from configsvc.workspace import ctx_lock, pushed_requests
from configsvc.workspace import ctx_lock as lock
from configsvc.workspace import pushed_requests as requested
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository
from configsvc.workspace.transaction import Transaction

# What a change request must know of a push from files: who wrote it, and which requests it descends from.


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


# An empty store takes any files, so a push to the wrong one would pass for a release and replace the team's lock.


def is_empty(stores: Stores) -> bool:
    return stores.is_absent or stores.open(any_lock=True).head() is None


def refuse_second_store(stores: Stores) -> None:
    """Refuse an empty store for files that came from another, unless they move out of `.ctx/`. Creates nothing."""
    root = stores.files().root
    written = lock.read(root)
    if written is None or not is_empty(stores):
        stores.refuse_forgotten()
        return
    if stores.is_named and is_own(root) and holds_lock(root, stores.project, "default"):
        return
    message = (
        f"{lock.FILE} names revision {written.revision} of another store or project: "
        f"{stores.location}, project {stores.project}, is empty."
    )
    hint = (
        "Name the files' store with CTX_URL, CTX_DATABASE_URL or `store` in ctx.yaml, and check CTX_PROJECT. "
        "To start a new store here, push with --overwrite."
    )
    raise Refusal(Problem("other-store", message, hint))


_ATTEMPTS = 20


class FileStatus(NamedTuple):
    """A file that differs from the head's: how each side has changed it since the base, if it has."""

    file: str
    here: str | None
    store: str | None


class Status(NamedTuple):
    base: int | None
    head: Revision | None
    files: list[FileStatus]
    push_due: bool
    pull_due: bool
    """A push would be refused, or the files are simply behind."""
    requests: tuple[int, ...]
    """The change requests that were pushed from these files, and wait."""
    warnings: list[Problem]


class Pulled(NamedTuple):
    revision: Revision
    files: list[str]
    """Those written or deleted."""
    deleted: list[str]
    settled: list[Problem]
    """The conflicts that `keep` decided, as warnings."""
    warnings: list[Problem]


def authorship(environ: Mapping[str, str], workspace: Workspace | None, message: str) -> Authorship:
    repository = Repository(workspace.root if workspace else Path(), environ)
    author = environ.get("CTX_AUTHOR") or repository.user() or _os_user()
    commit = repository.head if workspace else None
    return Authorship(author, message, commit, repository.author(commit) if commit else None)


def status(workspace: Workspace, store: Store) -> Status:
    whole, scope, repository = publishable(workspace), TokenScope.of(store), Repository(workspace.root)
    files = scope.within(whole)
    standing = SyncState(workspace.root, repository, files, Revisions(store, files, scope))
    base, published, warnings = standing.based_on, standing.published, []
    rows = [
        FileStatus(path, _kind(path, base, files), _kind(path, base, published))
        for path in differences(files, published)
    ]
    try:
        scope.refuse_other(whole)
        standing.refuse_foreign()
        standing.refuse_taken_back()
        standing.refuse_hidden_base()
    except Refusal as refusal:
        warnings = _as_warnings(refusal.problems)
    push_due = bool(rows) and merge(base, files, published).documents != published
    pull_due = standing.is_unrelated or bool(standing.lacks)
    requests = open_requests(workspace.root, repository, store) if push_due and standing.head else ()
    return Status(standing.base.revision or None, standing.head, rows, push_due, pull_due, requests, warnings)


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
            requested.add(workspace, published.request, repository.head)
        locked = scope if PARTIAL in whole else TokenScope()
        try:
            if published.request:
                written = _written_lock(workspace)
                new = written and written._replace(store=kind)
            else:
                new = _new_lock(standing, published.revision, locked, repository, draft, files, kind)
            with Transaction(workspace.root) as transaction:
                for path, content in _lock_change(workspace, new).items():
                    transaction.put(path, content)
        except Refusal as refusal:
            return published._replace(warnings=(*published.warnings, *_as_warnings(refusal.problems)))
    return published


def pull(workspace: Workspace, store: Store, kind: str, keep: Side | None = None, overwrite: bool = False) -> Pulled:
    """Merge the head into the files, or with `overwrite` replace them. A conflict is refused unless `keep` settles it.

    The folder need not be a workspace yet.
    """
    with drafting(workspace) as draft:
        whole, scope, repository = (
            publishable(draft.before, workspace),
            TokenScope.of(store),
            Repository(workspace.root),
        )
        if not overwrite:
            scope.refuse_other(whole)
        files = scope.within(whole)
        standing = SyncState(workspace.root, repository, files, Revisions(store, files, scope))
        if standing.head is None:
            raise Refusal(nothing_published())
        merged, settled = (standing.published, []) if overwrite else _merged(standing, keep)
        result = scope.marked({**scope.outside(whole), **merged})
        changed = _lay_over(draft, whole, result)
        new = _new_lock(standing, standing.head, scope, repository, draft, merged, kind)
        draft.save(last=_lock_change(workspace, new))
    deleted = [path for path in changed if path not in result]
    warnings = _pull_warnings(workspace, result, merged != standing.published) if changed else []
    return Pulled(standing.head, changed, deleted, settled, warnings + scope.warnings(result))


def _merged(standing: SyncState, keep: Side | None) -> tuple[Contents, list[Problem]]:
    if keep is None:
        standing.refuse_foreign()
    standing.refuse_hidden_base()
    versions = standing.based_on, standing.files, standing.published
    merged = merge(*versions, keep or "mine")
    if merged.unreadable:
        message = "Nothing is pulled: a file that the store has changed cannot be read here."
        raise Refusal(Problem("cannot-merge", message, "Mend it, then pull again."), *merged.unreadable)
    conflicts = (
        merge_conflicts.describe(merged.conflicts, standing.store.secrets(), *versions) if merged.conflicts else []
    )
    if conflicts and keep is None:
        message = f"Nothing is pulled: the files conflict with revision {standing.number}."
        hint = "Pull with --keep mine or --keep theirs, which settles these and merges the rest."
        raise Refusal(Problem("cannot-merge", message, hint), *conflicts)
    kept = "The files' side is kept." if keep == "mine" else "The store's side is taken."
    return merged.documents, [conflict._replace(hint=kept, warning=True) for conflict in conflicts]


def _lay_over(draft: Draft, files: Contents, result: Contents) -> list[str]:
    """Make the draft publish as `result`. Gives the documents that this changes."""
    changed, spelling, after = list(differences(files, result)), Spelling(draft.before), InMemory(result)
    stand_ins = files.keys() - set(walk(draft.before))
    # Once a folder holds a document, nothing would stand in for its empty one any more.
    changed += [path for path in stand_ins - {*changed} if after.entries(path.removesuffix(".yaml"))]
    for path in changed:
        if path in result:
            check_path(path)
            draft.write(path, spelling.of(path, result[path]))
    draft.delete(*(path for path in changed if path not in result))
    for folder in _removed_folders(draft.workspace, result):
        draft.delete_folder(folder)
    return sorted(changed)


def _removed_folders(workspace: Workspace, result: Contents) -> list[str]:
    after = InMemory(result)
    layout = Layout(after)
    return [folder for folder in meaningful_folders(workspace) if not (after.entries(folder) or layout.path(folder))]


def _pull_warnings(workspace: Workspace, result: Contents, has_edits: bool) -> list[Problem]:
    message = "The store no longer has this, but it holds other files, so it stays and a push would bring it back."
    found = [Problem("folder-stays", message, "Delete it.", folder) for folder in _removed_folders(workspace, result)]
    if has_edits and (invalid := errors(validate(Snapshot(InMemory(result))))):
        found += [Problem("merged-invalid", "The merged files are invalid.", "Mend them before you push."), *invalid]
    return _as_warnings(found)


def _source(standing: SyncState, whole: Contents, repository: Repository, overwrite: bool) -> str | None:
    """The commit whose descendants may take the pushed revision for their base."""
    if standing.files == standing.published and not overwrite:
        # An old commit can equal the head by a rollback. Its descendants hold what was rolled back.
        witness = standing.base.witness
        if witness.commit == repository.head or not (witness.revision == standing.number or standing.has_caught_up):
            return None
    return repository.head if documents_in(repository, repository.head) == whole else None


def _new_lock(
    standing: SyncState,
    revision: Revision,
    scope: TokenScope,
    repository: Repository,
    draft: Draft,
    files: Contents,
    kind: str,
) -> ctx_lock.Lock:
    """The lock as it is if that is still right, so that git has no change to show."""
    written = _written_lock(draft.workspace)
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


def _written_lock(workspace: Workspace) -> ctx_lock.Lock | None:
    with suppress(Refusal):  # An overwrite replaces a lock that cannot be read.
        return ctx_lock.read(workspace.root)
    return None


def _lock_change(workspace: Workspace, new: ctx_lock.Lock | None) -> dict[str, bytes]:
    return {ctx_lock.FILE: new.content} if new and new != _written_lock(workspace) else {}


def _kind(path: str, old: Contents, new: Contents) -> str | None:
    if old.get(path) == new.get(path):
        return None
    return ADDED if path not in old else CHANGED if path in new else REMOVED


def _as_warnings(problems: list[Problem]) -> list[Problem]:
    return [problem._replace(warning=True) for problem in problems]


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a number that has no name.
        return "unknown"
