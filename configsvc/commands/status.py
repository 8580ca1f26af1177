"""Compare the files with the store, for `ctx status`."""

from typing import NamedTuple

from configsvc.commands.push import open_requests
from configsvc.commands.shared.sync.files import publishable
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.commands.shared.sync.state import SyncState, as_warnings
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import differences
from configsvc.model.diff import ADDED, CHANGED, REMOVED
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Revision
from configsvc.review.merge.documents import Contents, merge
from configsvc.store.interface import Store
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository


class FileStatus(NamedTuple):
    """A file that differs from the head, and how each side has changed it since the base."""

    file: str
    here: str | None
    store: str | None


class Status(NamedTuple):
    base: int | None
    head: Revision | None
    files: list[FileStatus]
    push_due: bool
    pull_due: bool
    """A push would be refused, or the files are behind the store."""
    requests: tuple[int, ...]
    """The open change requests that were pushed from these files."""
    warnings: list[Problem]


def status(workspace: Workspace, store: Store) -> Status:
    whole, scope, repository = publishable(workspace), TokenScope.of(store), Repository(workspace.root)
    files = scope.within(whole)
    state = SyncState(workspace.root, repository, files, Revisions(store, files, scope))
    base, published, warnings = state.based_on, state.published, []
    rows = [
        FileStatus(path, _change_kind(path, base, files), _change_kind(path, base, published))
        for path in differences(files, published)
    ]
    try:
        scope.refuse_other_scope(whole)
        state.refuse_foreign()
        state.refuse_taken_back()
        state.refuse_hidden_base()
    except Refusal as refusal:
        warnings = as_warnings(refusal.problems)
    push_due = bool(rows) and merge(base, files, published).documents != published
    pull_due = state.is_unrelated or bool(state.lacks)
    requests = open_requests(workspace.root, repository, store) if push_due and state.head else ()
    return Status(state.base.revision or None, state.head, rows, push_due, pull_due, requests, warnings)


def _change_kind(path: str, old: Contents, new: Contents) -> str | None:
    if old.get(path) == new.get(path):
        return None
    return ADDED if path not in old else CHANGED if path in new else REMOVED
