"""What every SecretStore gets from its base class."""

import threading
from pathlib import Path

import pytest

from configsvc.model import limits
from configsvc.model.definitions import Reading, Reference
from configsvc.model.kinds import KINDS
from configsvc.model.problems import BadValue, Status
from configsvc.model.references import secret_store
from configsvc.providers import secret_store as base
from configsvc.providers.deadline import Deadline

CANARY = "canary-4711"
LOCKER = secret_store("locker", "locker", "unused:Unused", "NAME#KEY", "prod/hr#password", r"[\w/]+")


@pytest.fixture(autouse=True)
def locker_kind(monkeypatch):
    monkeypatch.setitem(KINDS, "locker", LOCKER)


def read(fetch, *targets, seconds=60):
    store = type("Store", (base.SecretStore,), {"fetch": lambda _, name, version, timeout: fetch(name)})({}, Path())
    return list(store.read([Reference("locker", target) for target in targets], Deadline(seconds), True).values())


def test_the_keys_of_a_secret_come_from_one_read_and_keep_their_digits():
    versions = iter("ab")
    found = read(lambda _: Reading('{"user": "etl", "rate": 1.50}', next(versions)), "db#user", "db#rate")

    assert [(str(each.reveal()), each.version) for each in found] == [("etl", "a"), ("1.50", "a")]


def test_a_dot_reaches_into_a_nested_object_unless_it_is_part_of_a_key():
    secret = '{"db": {"user": "etl", "host": "nested", "tls.key": "k"}, "db.host": "own"}'
    *found, missing = read(lambda _: Reading(secret), "a#db.user", "a#db.host", "a#db.tls.key", "a#db.user.x")

    assert [each.reveal() for each in found] == ["etl", "own", "k"]
    assert missing.code == "secret-key-missing"


def test_secrets_are_read_at_the_same_time():
    both = threading.Barrier(2, timeout=30)

    assert {each.reveal() for each in read(lambda _: Reading(both.wait()), "one", "two")} == {0, 1}


def test_a_store_that_hangs_is_unreachable():
    released = threading.Event()
    [problem] = read(lambda _: released.wait(), "db", seconds=0.05)
    released.set()

    assert (problem.code, problem.status) == ("secret-unreachable", Status.UNREACHABLE)


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (base.Missing("there is none"), "secret-missing"),
        (ValueError(CANARY), "secret-unreadable"),
        (CANARY, "secret-not-json"),
        (f'{{"{CANARY}": 1}}', "secret-key-missing"),
        (f"{CANARY}\ud800", "secret-not-text"),
        (CANARY * limits.VALUE_BYTES, "limit"),
    ],
    ids=["missing", "crash", "text", "other key", "lone surrogate", "large"],
)
def test_each_failure_has_its_code_and_quotes_nothing(outcome, code):
    def fetch(_):
        if isinstance(outcome, Exception):
            raise outcome
        return Reading(outcome)

    [problem] = read(fetch, "db#password")

    assert problem.code == code
    assert CANARY not in repr(problem)


@pytest.mark.parametrize("target", ["", "a b", "db#", "db# key", "db#${name}", "db#a\nb"])
def test_a_bad_target_is_refused(target):
    with pytest.raises(BadValue, match="not a valid locker name"):
        LOCKER.check(target)


@pytest.mark.parametrize(
    ("target", "pattern", "is_allowed"),
    [
        ("prod/hr#password", "prod/*", True),
        ("prod/hr", "prod/hr", True),
        ("prod/hr#user", "prod/hr#user", True),
        ("prod/hr#password", "prod/hr#user", False),
        ("prod/hr", "prod/hr#*", False),
        ("prod/hr#/test", "*/test", False),
    ],
)
def test_an_allowance_matches_the_name_and_the_key_separately(target, pattern, is_allowed):
    assert LOCKER.allows(target, pattern) == is_allowed
