import pytest

from tests.store.estate import FILES


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)
