import pytest

from tests.server.estate import FILES


@pytest.fixture
def project(server):
    return server.project().publish(FILES)
