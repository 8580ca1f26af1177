"""What a change request must know of a push from files: who wrote it, and which requests it descends from."""

from pathlib import Path

from configsvc.model.documents import differences
from configsvc.model.requests import MOST_AUTHORS, MOST_LISTED, OPEN
from configsvc.model.revisions import Authorship
from configsvc.review.merge import changed
from configsvc.sdk.store import Store
from configsvc.sdk.sync.files import documents_in
from configsvc.sdk.sync.standing import Standing
from configsvc.workspace import requested
from configsvc.workspace.git import Repository


def with_descent(by: Authorship, root: Path, git: Repository, standing: Standing, store: Store) -> Authorship:
    paths = list(differences(standing.published, standing.files))
    if paths and not _is_in_commit(git, standing, paths):
        by = by._replace(git_commit=None, git_author=None)
    if not (paths and standing.head and store.changes.protections()):
        return by
    authors = git.authors(_start(git, standing, paths), paths) if git.head else []
    return by._replace(git_authors=tuple(authors[:MOST_AUTHORS]), stands_on=open_requests(root, git, store))


def _is_in_commit(git: Repository, standing: Standing, paths: list[str]) -> bool:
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


def _start(git: Repository, standing: Standing, paths: list[str]) -> str | None:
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
    noted = {mark for mark, commit in requested.read(root).items() if commit == git.head or commit in git.ancestry}
    return tuple(
        request.id
        for request in store.changes.list(OPEN, MOST_LISTED)
        if requested.mark(request) in noted or (request.git_commit and request.git_commit in git.ancestry)
    )
