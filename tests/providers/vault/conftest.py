from contextlib import ExitStack

import pytest

from configsvc.model.definitions import Reading, Reference
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.provider import VaultSecrets
from tests.support.references import PASSWORD
from tests.support.stand_in import forward, running_stand_in


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("configsvc.providers.vault.adapter.RETRY_SECONDS", 0.05)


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
            self._secrets = VaultSecrets(environ, tmp_path, lambda: self.now)

        def read(self, target):
            [outcome] = self._secrets.read([Reference("vault", target)], Deadline(30), leases=True).values()
            return outcome.reveal() if isinstance(outcome, Reading) else outcome

    return LongLived
