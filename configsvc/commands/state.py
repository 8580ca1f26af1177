"""Open the state that `ctx state` shows and mends."""

from configsvc.commands.shared.stores import Stores
from configsvc.model.access import OWNER
from configsvc.store.interface import State


def open_state(stores: Stores, create: bool = False) -> State:
    """Open the named store's state, or else the embedded store's, with the schemas that a run would read."""
    stores.refuse_missing_store()
    if stores.is_named:
        return stores.store.state
    stores.require_database_support()
    from configsvc.store.local.state import ProjectJobState

    database = stores.database(create)
    return ProjectJobState(database, stores.project, OWNER, database.transactions.now, stores.snapshot())
