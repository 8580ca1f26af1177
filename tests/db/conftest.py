"""Stores that are closed after the test."""

import pytest

from configsvc.db.database import Database


@pytest.fixture
def open_database(new_database_url):
    """It depends on `new_database_url` so that a store is closed before its database is dropped."""
    opened = []

    def open_(url, **options):
        opened.append(Database(url, **options))
        return opened[-1]

    yield open_
    for database in opened:
        database.close()


@pytest.fixture
def database(open_database, database_url):
    return open_database(database_url)


@pytest.fixture
def history(database):
    return database.history("default")
