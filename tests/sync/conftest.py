import pytest

from tests.sync.team import Team


@pytest.fixture
def team(tmp_path, new_database_url):
    """On SQLite, for what is decided on the client."""
    return Team(tmp_path, new_database_url("sqlite"))


@pytest.fixture
def any_team(tmp_path, database_url):
    return Team(tmp_path, database_url)
