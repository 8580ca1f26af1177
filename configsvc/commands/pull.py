"""Merge the store's latest revision into the files for `ctx pull`, without losing local edits unless told to."""

from typing import NamedTuple

from configsvc.commands.shared.sync.files import FileEncodings, meaningful_folders, publishable
from configsvc.commands.shared.sync.lock import lock_change, new_lock
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.state import SyncState, as_warnings
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import InMemory, check_path, differences, walk
from configsvc.documents.layout import Layout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.revisions import Revision, nothing_published
from configsvc.resolve.validate import validate
from configsvc.review.merge import conflicts as merge_conflicts
from configsvc.review.merge.data import Side
from configsvc.review.merge.documents import Contents, merge
from configsvc.store.interface import Store
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository


class Pulled(NamedTuple):
    revision: Revision
    files: list[str]
    """The files that were written or deleted."""
    deleted: list[str]
    settled: list[Problem]
    """The conflicts that `keep` resolved, as warnings."""
    warnings: list[Problem]


def pull(workspace: Workspace, store: Store, kind: str, keep: Side | None = None, overwrite: bool = False) -> Pulled:
    """Merge the head into the files, or replace them with `overwrite`. A conflict is refused unless `keep` is given.

    The folder does not have to be a workspace yet.
    """
    with drafting(workspace) as draft:
        whole, scope, repository = (
            publishable(draft.before, workspace),
            TokenScope.of(store),
            Repository(workspace.root),
        )
        if not overwrite:
            scope.refuse_other_scope(whole)
        files = scope.within(whole)
        state = SyncState(workspace.root, repository, files, Revisions(store, files, scope))
        if state.head is None:
            raise Refusal(nothing_published())
        merged, settled = (state.published, []) if overwrite else _merged(state, keep)
        result = scope.replaced(whole, merged)
        changed = _write_result(draft, whole, result)
        new = new_lock(state, state.head, scope, repository, draft, merged, kind)
        draft.save(last=lock_change(workspace, new))
    deleted = [path for path in changed if path not in result]
    warnings = _pull_warnings(workspace, result, merged != state.published) if changed else []
    return Pulled(state.head, changed, deleted, settled, warnings + scope.warnings(result))


def _merged(state: SyncState, keep: Side | None) -> tuple[Contents, list[Problem]]:
    if keep is None:
        state.refuse_foreign()
    state.refuse_hidden_base()
    versions = state.based_on, state.files, state.published
    merged = merge(*versions, keep or "mine")
    if merged.unreadable:
        message = "Nothing is pulled: a file that the store has changed cannot be read here."
        raise Refusal(Problem("cannot-merge", message, "Fix it, then pull again."), *merged.unreadable)
    conflicts = merge_conflicts.describe(merged.conflicts, state.store.secrets(), *versions) if merged.conflicts else []
    if conflicts and keep is None:
        message = f"Nothing is pulled: the files conflict with revision {state.number}."
        hint = "Pull with --keep mine or --keep theirs, which resolves these and merges the rest."
        raise Refusal(Problem("cannot-merge", message, hint), *conflicts)
    kept = "The files' side is kept." if keep == "mine" else "The store's side is taken."
    doubt = " It may be the old secret, only resealed. If so, set the new one with `ctx secret set` before you push."
    hints = (kept + doubt * (keep in merge_conflicts.resealed_sides(conflict)) for conflict in merged.conflicts)
    return merged.documents, [one._replace(hint=hint, warning=True) for one, hint in zip(conflicts, hints, strict=True)]


def _write_result(draft: Draft, files: Contents, result: Contents) -> list[str]:
    """Change the draft so that publishing it gives `result`, and return the paths that changed."""
    changed, encodings, after = list(differences(files, result)), FileEncodings(draft.before), InMemory(result)
    placeholders = files.keys() - set(walk(draft.before))
    # An empty folder's placeholder is implied only while the folder is empty, so it must now be written.
    changed += [path for path in placeholders - {*changed} if after.entries(path.removesuffix(".yaml"))]
    for path in changed:
        if path in result:
            check_path(path)
            draft.write(path, encodings.of(path, result[path]))
    draft.delete(*(path for path in changed if path not in result))
    for folder in _removed_folders(draft.workspace, result):
        draft.delete_folder(folder)
    return sorted(changed)


def _removed_folders(workspace: Workspace, result: Contents) -> list[str]:
    after = InMemory(result)
    layout = Layout(after)
    return [folder for folder in meaningful_folders(workspace) if not (after.entries(folder) or layout.path(folder))]


def _pull_warnings(workspace: Workspace, result: Contents, has_edits: bool) -> list[Problem]:
    message = "This folder was removed in the store, but holds other files here. A push would bring it back."
    found = [Problem("folder-stays", message, "Delete it.", folder) for folder in _removed_folders(workspace, result)]
    if has_edits and (invalid := errors(validate(Snapshot(InMemory(result))))):
        found += [Problem("merged-invalid", "The merged files are invalid.", "Fix them before you push."), *invalid]
    return as_warnings(found)
