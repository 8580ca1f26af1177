import pytest

from tests.store.access.estate import FILES


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)
