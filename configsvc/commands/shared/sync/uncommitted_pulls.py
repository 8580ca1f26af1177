"""Find the revision that a workspace's files are based on, from `ctx.lock` and from git's history.

A base that is too late lets a push undo what the files never had; one that is too early costs at worst a needless
conflict. So whatever is in doubt is not believed.
"""

from configsvc.commands.shared.sync.files import documents_in
from configsvc.documents.contents import differences
from configsvc.model.revisions import content_hash
from configsvc.review.merge.documents import Contents, changed
from configsvc.workspace.ctx_lock import Lock
from configsvc.workspace.git import Repository

_MOST_NOTED = 20_000
_COMMITS_SEARCHED = 20


def uncommitted(git: Repository, lock: Lock | None, before: Contents, after: Contents) -> frozenset[str]:
    """For the next lock: what this one names still, and what a pull changes from `before` to `after`."""
    earlier = lock.pulled if lock else frozenset()
    if (before == after and not earlier) or not (committed := documents_in(git, git.head)):
        return frozenset()
    if lock and earlier:
        earlier = _never_committed(git, lock, committed)
    return frozenset(sorted((earlier | _marks(before, after)) & _marks(committed, after))[:_MOST_NOTED])


def is_taken_back(git: Repository, lock: Lock, files: Contents) -> bool:
    return bool(_never_committed(git, lock, files))


def _never_committed(git: Repository, lock: Lock, files: Contents) -> frozenset[str]:
    """Of those that `files` lack. None is known in a clone without the commit that the pull was made on."""
    if not (lock.pulled and lock.commit and (then := documents_in(git, lock.commit))):
        return frozenset()
    lost = lock.pulled - _marks(then, files)
    for commit in git.commits_after(lock.commit)[:_COMMITS_SEARCHED] if lost else ():
        if lost and (later := documents_in(git, commit)):
            lost -= _marks(then, later)
    return lost


def _marks(old: Contents, new: Contents) -> set[str]:
    return {
        content_hash(ascii((path, name)).encode())[:8]
        for path in differences(old, new)
        for name in (None, *changed(path, old.get(path, b""), new.get(path, b"")))
    }
