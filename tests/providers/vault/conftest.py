from contextlib import ExitStack

import pytest

from configsvc.model.definitions import Reading, Reference
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.provider import VaultSecrets
from tests.server.estate import FILES, LOAD, prod_db, values
from tests.support.references import PASSWORD
from tests.support.servers import running_server
from tests.support.stand_in import forward, running_stand_in


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("configsvc.providers.retries.RETRY_SECONDS", 0.05)


@pytest.fixture
def new_process(monkeypatch):
    """Forgets the logins that this process remembers."""
    return lambda: monkeypatch.setattr("configsvc.providers.vault.login_cache._in_memory", {})


@pytest.fixture
def served(app, tmp_path):
    """Starts a server with these OS variables. Gives a function that fetches `app`'s password from it."""
    with ExitStack() as stack:

        def start(environ):
            server = stack.enter_context(running_server(f"sqlite:///{tmp_path}/store.db", environ))
            project = server.project().publish(FILES | prod_db(f"password: {{vault: {app}#password}}"))
            project.allow("Prod", "vault:*")

            def fetch():
                reply = project.request("GET", LOAD)
                return values(reply)["password"] if reply.ok else reply.text

            fetch.server = server
            return fetch

        yield start


@pytest.fixture
def stand_in():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(running_stand_in(answer))


@pytest.fixture
def relay(vault, stand_in):
    """A proxy in front of the real Vault that records each request."""
    return stand_in(lambda request: forward(request, vault.address))


@pytest.fixture
def app(vault):
    """The path of a new KV v2 secret with a user and a password."""
    path = f"secret/{vault.unique()}"
    vault.write(path, {"user": "etl", "password": PASSWORD})
    return path


@pytest.fixture
def long_lived(tmp_path):
    """Makes a client whose clock the test moves, by setting `now`."""

    class LongLived:
        def __init__(self, environ):
            self.now = 0
            self.secrets = VaultSecrets(environ, tmp_path, lambda: self.now)

        def read(self, target):
            [outcome] = self.secrets.read([Reference("vault", target)], Deadline(30), leases=True).values()
            return outcome.reveal() if isinstance(outcome, Reading) else outcome

    return LongLived
