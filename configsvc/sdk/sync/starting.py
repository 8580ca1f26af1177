"""An empty store takes any files, so a push to the wrong one would pass for a release and replace the team's lock."""

from configsvc.model.problems import Problem, Refusal
from configsvc.sdk.own_store import holds_lock, is_own
from configsvc.sdk.stores import Stores
from configsvc.workspace import lock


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
