"""`status`, `push` and `pull`: move edits between the files and the store, and lose none unless told to."""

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
        warnings = as_warnings(refusal.problems)
    push_due = bool(rows) and merge(base, files, published).documents != published
    pull_due = standing.is_unrelated or bool(standing.lacks)
    requests = open_requests(workspace.root, repository, store) if push_due and standing.head else ()
    return Status(standing.base.revision or None, standing.head, rows, push_due, pull_due, requests, warnings)


def _kind(path: str, old: Contents, new: Contents) -> str | None:
    if old.get(path) == new.get(path):
        return None
    return ADDED if path not in old else CHANGED if path in new else REMOVED
