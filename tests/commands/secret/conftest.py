import pytest

from tests.support.sealing import Keyed


@pytest.fixture
def keyed(tmp_path):
    return Keyed(tmp_path / "workspace")
