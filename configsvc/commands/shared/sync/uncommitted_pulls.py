"""Track the changes that a pull made and git has not committed. `git restore` can remove them and leave the lock.

The lock lists a short digest of each. If one has its value from before the pull again, and no commit ever had the
pulled value, the files are not based on the lock's revision.
"""

from configsvc.commands.shared.sync.files import documents_in
from configsvc.documents.contents import differences
from configsvc.model.revisions import content_hash
from configsvc.review.merge.documents import Contents, changed
from configsvc.workspace.ctx_lock import Lock
from configsvc.workspace.git import Repository

_MAX_DIGESTS = 20_000
_COMMITS_SEARCHED = 20


def uncommitted(git: Repository, lock: Lock | None, before: Contents, after: Contents) -> frozenset[str]:
    """Return the digests for the next lock: those still uncommitted, and the changes from `before` to `after`."""
    earlier = lock.pulled if lock else frozenset()
    if (before == after and not earlier) or not (committed := documents_in(git, git.head)):
        return frozenset()
    if lock and earlier:
        earlier = _never_committed(git, lock, committed)
    return frozenset(
        sorted((earlier | _change_digests(before, after)) & _change_digests(committed, after))[:_MAX_DIGESTS]
    )


def is_taken_back(git: Repository, lock: Lock, files: Contents) -> bool:
    """Return whether the files have lost a pulled change that was never committed."""
    return bool(_never_committed(git, lock, files))


def _never_committed(git: Repository, lock: Lock, files: Contents) -> frozenset[str]:
    """Return the pulled changes that neither `files` nor any later commit has.

    The result is empty in a clone that lacks the commit on which the pull was made.
    """
    if not (lock.pulled and lock.commit and (then := documents_in(git, lock.commit))):
        return frozenset()
    lost = lock.pulled - _change_digests(then, files)
    for commit in git.commits_after(lock.commit)[:_COMMITS_SEARCHED] if lost else ():
        if lost and (later := documents_in(git, commit)):
            lost -= _change_digests(then, later)
    return lost


def _change_digests(old: Contents, new: Contents) -> set[str]:
    return {
        content_hash(ascii((path, name)).encode())[:8]
        for path in differences(old, new)
        for name in (None, *changed(path, old.get(path, b""), new.get(path, b"")))
    }
