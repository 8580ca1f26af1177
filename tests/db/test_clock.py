import time
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.db import clock as module
from configsvc.db.clock import ServerClock

HOUR = timedelta(hours=1)


@pytest.fixture
def machine(monkeypatch):
    """Its clocks move only when a test says so."""

    class Machine(datetime):
        seconds = 1000.0

        @classmethod
        def now(cls, zone=UTC):
            return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=cls.seconds)

        @classmethod
        def reading(cls, ahead=timedelta(0), late=0):
            def read():
                found = cls.now() + ahead
                cls.seconds += late
                return found

            return read

    monkeypatch.setattr(module, "datetime", Machine)
    monkeypatch.setattr(time, "monotonic", lambda: Machine.seconds)
    return Machine


@pytest.mark.parametrize("ahead", [HOUR, -HOUR], ids=["ahead", "behind"])
def test_it_follows_a_server_whose_clock_differs(machine, ahead):
    clock = ServerClock()

    clock.correct(machine.reading(ahead))
    machine.seconds += 30

    assert (clock.now(), clock.is_due) == (machine.now() + ahead, False)


def test_a_first_reply_that_comes_late_does_not_set_it_back(machine):
    clock = ServerClock()

    clock.correct(machine.reading(late=3))

    assert clock.now() == machine.now()


def test_a_later_reply_that_comes_late_changes_nothing_and_is_soon_repeated(machine):
    clock = ServerClock()
    clock.correct(machine.reading(HOUR))

    clock.correct(machine.reading(HOUR, late=3))
    machine.seconds += 1

    assert (clock.now(), clock.is_due) == (machine.now() + HOUR, True)
