"""An empty store takes any files, so a push to the wrong one would pass for a release and replace the team's lock."""

from contextlib import closing

from configsvc.model.problems import Problem, Refusal
from configsvc.sdk.stores import EMBEDDED, Stores
from configsvc.workspace import lock


def refuse_second_store(stores: Stores) -> None:
    """Refuse an empty store for files that came from another, unless they move out of `.ctx/`. Creates nothing."""
    written = lock.read(stores.files().root)
    if written is None or (not stores.is_absent and stores.open().head()):
        return
    if stores.is_named and any(_is_embedded(stores, project, written) for project in {stores.project, "default"}):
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


def _is_embedded(stores: Stores, project: str, written: lock.Lock) -> bool:
    environ = {"CTX_DATABASE_URL": f"sqlite:///{stores.files().root / EMBEDDED}", "CTX_PROJECT": project}
    with closing(Stores(environ, None)) as embedded:
        head = None if embedded.is_absent else embedded.store.head()
        if head is None or head.number < written.revision:
            return False
        return embedded.store.revision(str(written.revision)).digest == written.digest
