"""The `database_url` fixture: a test that uses it runs once on each database, with a fresh and empty one."""

import pytest

KINDS = ["sqlite", "postgresql"]


@pytest.fixture
def new_database_url(request, tmp_path_factory):
    """A function from a kind of database to the URL of a new, empty one."""
    made = []

    def new(kind):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"
        postgres = request.getfixturevalue("postgres")
        url = postgres.create_database()
        made.append((postgres, url.rpartition("/")[2]))
        return url

    yield new
    for postgres, name in made:
        postgres.query(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(params=KINDS)
def database_url(request, new_database_url):
    return new_database_url(request.param)
