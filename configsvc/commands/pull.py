"""`status`, `push` and `pull`: move edits between the files and the store, and lose none unless told to."""

from typing import NamedTuple

from configsvc.commands.shared.sync.files import Spelling, meaningful_folders, publishable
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
    """Those written or deleted."""
    deleted: list[str]
    settled: list[Problem]
    """The conflicts that `keep` decided, as warnings."""
    warnings: list[Problem]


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
        new = new_lock(standing, standing.head, scope, repository, draft, merged, kind)
        draft.save(last=lock_change(workspace, new))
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
    return as_warnings(found)
