"""Publish an earlier state again and pull it into the files, for `ctx rollback`."""

from typing import NamedTuple

from configsvc.commands.pull import Pulled, pull
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Authorship, Published
from configsvc.review.rollback.scope import RollbackScope


class RolledBack(NamedTuple):
    target: int
    published: Published
    pulled: Pulled | None
    warnings: list[Problem]


def preview(stores: Stores, at: str, scope: RollbackScope) -> tuple[int, int, Published | None]:
    """Return the head's number, the target's number, and what the rollback would publish, if anything."""
    head, target = stores.revision("head").number, stores.revision(at).number
    return head, target, stores.store.preview_rollback(head, str(target), *scope)


def rollback(stores: Stores, at: str, by: Authorship, scope: RollbackScope) -> RolledBack:
    """Roll the store back, then pull. A failed pull is only a warning, since the store has already changed."""
    target = stores.revision(at).number
    what = scope.label
    message = by.message or f"Roll {what and what + ' '}back to revision {target}"
    # It comes from the store's history, not from the commit that happens to be checked out.
    published = stores.store.rollback(str(target), Authorship(by.author, message), *scope)
    pulled, warnings = None, list(published.warnings)
    try:
        if stores.workspace and not published.request:
            pulled = pull(stores.workspace, stores.store, stores.kind)
    except Refusal as refusal:
        warnings += [problem._replace(warning=True) for problem in refusal.problems]
    return RolledBack(target, published, pulled, warnings)
