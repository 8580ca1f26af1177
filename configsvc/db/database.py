"""The entry point to a store's database. It may be shared between threads, and it fails only with a Refusal."""

from copy import copy

from configsvc.db.access import Access
from configsvc.db.audit import Audit
from configsvc.db.backend import backend_for
from configsvc.db.change_requests import Requests
from configsvc.db.history import History
from configsvc.db.runs import Runs
from configsvc.db.sign_ins import SignIns
from configsvc.db.transactions import Transactions
from configsvc.db.webhooks import Webhooks


class Database:
    """Connects and migrates on first use. A SQLite file is created then, but not its folder.

    Everything after `sqlite:///` is the path, with no escapes. `timeout` limits each wait for a connection or a lock.
    """

    def __init__(self, url: str, timeout: float = 10.0) -> None:
        self.transactions = Transactions(backend_for(url, timeout))

    def through(self, transactions: Transactions) -> "Database":
        """Return the same store, with every query made through these transactions."""
        view = copy(self)
        view.transactions = transactions
        return view

    def history(self, project: str) -> History:
        """Return a project's history. The project is created by its first commit."""
        return History(self.transactions, project)

    def access(self, project: str) -> Access:
        return Access(self.transactions, project)

    def requests(self, project: str) -> Requests:
        return Requests(self.transactions, project)

    def audit(self, project: str) -> Audit:
        return Audit(self.transactions, project)

    def runs(self, project: str) -> Runs:
        return Runs(self.transactions, project)

    def sign_ins(self, project: str) -> SignIns:
        return SignIns(self.transactions, project)

    def webhooks(self, project: str) -> Webhooks:
        return Webhooks(self.transactions, project)

    def close(self) -> None:
        self.transactions.close()
