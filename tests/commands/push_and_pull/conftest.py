import pytest

from tests.support.authors import Authors
from tests.support.databases import KINDS
from tests.support.team import Team


@pytest.fixture
def team(tmp_path, new_database_url):
    """On SQLite, for what is decided on the client."""
    return Team(tmp_path, new_database_url("sqlite"))


@pytest.fixture
def direct_team(tmp_path, database_url):
    """For what happens inside the pushing process."""
    return Team(tmp_path, database_url)


@pytest.fixture(params=[*KINDS, "server"])
def any_team(request, tmp_path, new_database_url):
    if request.param != "server":
        return Team(tmp_path, new_database_url(request.param))
    hosted = request.getfixturevalue("server").project()
    return Team(tmp_path, hosted.server.database_url, hosted.name, Authors(hosted))
