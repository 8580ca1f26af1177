"""Find out under which name, and with which rights, commands act."""

from configsvc.commands.shared.author import authorship
from configsvc.commands.shared.stores import Stores
from configsvc.model.access import OWNER
from configsvc.model.browser_login import Identity
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.store.remote.records import read_record


def whoami(stores: Stores) -> Identity:
    """Ask the server. Without one, the name is the author's, and the database gives every right."""
    if stores.connection:
        return read_record(Identity, stores.connection.request("GET", "whoami"))
    if not stores.is_named and not stores.workspace:
        hint = "Set CTX_URL, or run this in a workspace."
        raise Refusal(Problem("no-server", "No server is named.", hint, status=Status.USAGE))
    stores.refuse_missing_store_name()
    return Identity(authorship(stores.environ, stores.workspace, "").author, "database", OWNER.grant, None)
