import pytest

from tests.access.estate import FILES


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)
