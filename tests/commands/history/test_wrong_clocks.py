"""A revision from a wrong clock changes no other revision's time, and `--at` still finds what runners got."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.db import transactions
from configsvc.db.database import Database
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship
from configsvc.store.local.project import Project
from tests.commands.history.older_stores import downgrade
from tests.support.databases import KINDS

YEAR = 365 * 24
LONG_AGO = -3 * YEAR


def hours(count):
    return datetime.now(UTC) + timedelta(hours=count)


def push(database, time=None):
    project = Project(database, "default", clock=time and (lambda: time))
    parent = head.number if (head := project.head()) else 0
    files = {"schemas/g.yaml": b"variables: {n: {}}\n", "environments/Dev/g.yaml": b"n: %d\n" % parent}
    return project.push(parent, files, Authorship("ann", "Change")).revision


def number_at(database, time):
    return Project(database, "default").revision(time.isoformat()).number


@pytest.fixture(params=KINDS)
def database(request, new_database_url):
    with closing(Database(new_database_url(request.param))) as opened:
        yield opened


@pytest.mark.parametrize(
    ("dated", "expected"),
    [
        pytest.param([-30, YEAR, -10], {-29: 1, -9: 3, 0: 3}, id="fast"),
        pytest.param([-30, YEAR, YEAR + 1, YEAR + 2, -10], {-29: 1, -9: 5, 0: 5}, id="fast-three-times"),
        pytest.param([-30, YEAR], {-29: 1, 0: 2, 2 * YEAR: 2}, id="fast-head"),
        pytest.param([YEAR], {0: 1}, id="fast-only"),
        pytest.param([YEAR, -10], {-9: 2, 0: 2}, id="fast-first"),
        pytest.param(
            [LONG_AGO, -2 * YEAR, LONG_AGO + 9], {LONG_AGO + 1: 1, LONG_AGO + 10: 3, 0: 3}, id="fast-long-ago"
        ),
        pytest.param([-30, -YEAR, -10], {-29: 1, -9: 3, 0: 3}, id="slow"),
        pytest.param([-30, -20, -YEAR], {-29: 1, -19: 2, 0: 3}, id="slow-head"),
        pytest.param([-30, -YEAR], {-29: 1, 0: 2}, id="slow-second"),
        pytest.param([-200, *range(-150, -70), -199, -10], {-190: 1, -100.5: 51, -9: 83}, id="slow-among-many"),
    ],
)
def test_a_time_finds_the_revision_that_runners_got(database, dated, expected):
    times = list(map(hours, dated))

    assert [push(database, time).time for time in times] == times
    assert {at: number_at(database, hours(at)) for at in expected} == expected


def test_a_slow_clock_does_not_make_the_history_start_earlier(database):
    for at in (-30, -YEAR, -10):
        push(database, hours(at))

    with pytest.raises(Refusal, match="Nothing was published by"):
        number_at(database, hours(-40))


def test_postgresql_dates_a_revision_by_its_own_clock(new_database_url, monkeypatch):
    class Fast(datetime):
        @classmethod
        def now(cls, tz=None):
            return hours(YEAR)

    monkeypatch.setattr(transactions, "datetime", Fast)

    with closing(Database(new_database_url("postgresql"))) as database:
        assert push(database).time < hours(1)


def test_an_upgrade_gives_back_the_times_that_a_fast_clock_had_pushed_forward(tmp_path):
    file, times = tmp_path / "store.db", [hours(-30), hours(YEAR), hours(-20), hours(-10)]
    with closing(Database(f"sqlite:///{file}")) as database:
        for time in times:
            push(database, time)
    downgrade(file)
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE ctx_revisions SET time = (SELECT max(time) FROM ctx_revisions) WHERE number > 2")

    with closing(Database(f"sqlite:///{file}")) as database:
        assert [entry.revision.time for entry in Project(database, "default").log(None, None, 9)] == times[::-1]
        assert [number_at(database, hours(at)) for at in (-29, -19, 0)] == [1, 3, 4]
