"""The soak's checks pass a sound run, and each of them fails one that is doctored."""

import pytest

from benchmarks.soak import checks
from benchmarks.soak.oracle import GUEST, NO_SUCH_CUSTOMER, VAULT_PATHS, Selection
from benchmarks.soak.records import (
    NO_CONNECTION,
    OVERLOADED,
    POSTGRESQL,
    REFUSED,
    REPLICAS,
    SESSIONS,
    UNAVAILABLE,
    UNKNOWN,
    VAULT,
    Answer,
    Burst,
    Failure,
    Load,
    Outage,
    Push,
    Records,
    RevokedUse,
    Rotation,
)
from benchmarks.soak.timetable import Timetable

COPY, LOAD = Selection("copy"), Selection("load")
A, B = REPLICAS


def copy(start, revision, edits, client="runner", at=None, **others):
    return Answer(client, COPY, start, start + 0.1, revision, {"reads": edits, "writes": edits, **others}, at)


def load(start, version, client="runner", **others):
    secrets = {name: f"soak-5ecre7-{name}-0-v{version}" for name in ("user", "password")}
    values = {"host": "db0", "database": "main", "batch": 0, "url": "pg://db0/main", "retries": 0, **secrets}
    return Answer(client, LOAD, start, start + 0.1, 3, values | others)


def guest(start, revision=None, edits=None):
    """Without a revision, the customer is refused as unknown."""
    place = {"shard": 1, "region": f"guest{edits}", "queue": f"guest{edits}-1", "folder": "/data/guest/batch1"}
    values = {"reads": 2, "writes": 2, **place} if revision else NO_SUCH_CUSTOMER
    return Answer("runner", GUEST, start, start + 0.1, revision, values)


def rolled(start, customer, number, held):
    return Answer("runner", Selection("rolled", customer), start, start + 0.1, 2, {"number": number, "held": held})


def failure(start, status, *codes, said="", **others):
    return Failure("runner", start, start + 0.1, status, said, codes, **others)


@pytest.fixture
def records():
    return Records(
        answers=[
            *(copy(1, 1, 0), copy(2.5, 1, 0), copy(4, None, 1), copy(5.5, 3, 2), copy(7, 1, 0, at=1)),
            *(copy(8, 3, 2, "watcher"), load(11.5, 1), load(13, 2, "other watcher"), load(41, 2)),
            *(guest(90), guest(92, 4, 1), guest(94)),
        ],
        timetable=Timetable(start=0, step=10, second_stage=20, resuming=50, resumed=54),
        rolled=[
            *(rolled(5, "acme", 1, True), rolled(5, None, 0, False), rolled(15, None, 1, False)),
            *(rolled(25, None, 0, False), rolled(51, None, 0, True), rolled(52, None, 0, False)),
            *(rolled(75, None, 3, True), rolled(605, "acme", 0, True)),
        ],
        awaited=[rolled(8, "acme", 1, True), rolled(22, "acme", 1, True)],
        failures=[
            failure(22, UNAVAILABLE, "store-unreachable"),
            failure(42, UNAVAILABLE, "vault-sealed", needs_vault=True),
            failure(52, NO_CONNECTION, replica=B),
            failure(79, UNAVAILABLE, "store-unreachable"),
            failure(82, UNAVAILABLE, "store-locked")._replace(client="editor"),
            failure(101, UNAVAILABLE, OVERLOADED),
        ],
        pushes=[
            Push("editor", "first", "pair", 2, 3, 2),
            Push("editor", "late", "pair", 3, 4, REFUSED),
            Push("editor", "second", "pair", 5, 6, UNKNOWN),
            Push("editor", "gone", "pair", 21, 22, UNKNOWN),
            Push("editor", "comes", "guest", 91, 91.5, 4),
            Push("editor", "goes", "guest", 93, 93.5, 5),
        ],
        loads=[
            Load("loader", "a", 1, 2, [], 0, 0),
            Load("loader", "late", 1, 3, [], 0, 0, has_overlapped=True),
            Load("loader", "failed", 4, 5, ["a"], 7, 7),
            Load("loader", "in-doubt", 20, 22, ["a"], 0, 125),
            Load("loader", "unsaved", 30, 32, ["a", "in-doubt"], 0, 125),
        ],
        trail=["a", "in-doubt"],
        successes=["a", "late", "in-doubt"],
        history=["first", "second", "comes", "goes"],
        rotations=[Rotation(VAULT_PATHS[0], 1, 0, 0.1), Rotation(VAULT_PATHS[0], 2, 9.9, 10)],
        outages=[
            Outage(POSTGRESQL, "restarted", 20, 21, 25, 26),
            Outage(POSTGRESQL, "stopped at once", 30, 31, 35, 36),
            Outage(VAULT, "sealed", 40, 40.5, 45, 46),
            Outage(B, "killed", 50, 51, 55, 56),
            Outage(SESSIONS, "hung", 70, 70.1, 84, 84.1),
        ],
        bursts=[Burst(100, 103)],
        revoked_uses=[RevokedUse(60, A, is_refused=True)],
        writers=["editor"],
        clients=["runner", "editor", "loader"],
        watchers=["watcher", "other watcher"],
        memory=list(enumerate([60, 90, 100, 101, 100, 130, 101, 102])),
        texts={"log": '{"event": "request"}'},
        credentials=["ctx_token"],
    )


def failing(records):
    return [check.__name__ for check in checks.CHECKS.values() if list(check(records))]


def test_a_sound_run_passes(records):
    assert failing(records) == []


DOCTORED = {
    "half-of-a-push": ("exact", "answers", copy(9, 3, 2, writes=1)),
    "another-revisions-values": ("exact", "answers", copy(9, 3, 1)),
    "a-revision-that-is-not-there": ("exact", "answers", copy(9, 6, 2)),
    "no-revisions-values-from-ctx": ("exact", "answers", copy(9, None, 7)),
    "a-variable-too-many": ("exact", "answers", copy(9, 3, 2, extra="here")),
    "not-the-pinned-revision": ("exact", "answers", copy(9, 3, 2, at=1)),
    "two-versions-of-one-secret": ("exact", "answers", load(11, 2, user="soak-5ecre7-user-0-v1")),
    "misses-an-acknowledged-push": ("in_order", "answers", copy(3.1, 1, 0)),
    "ctx-misses-an-acknowledged-push": ("in_order", "answers", copy(3.1, None, 0)),
    "behind-anothers-answer": ("in_order", "answers", copy(5.7, 2, 1)),
    "ahead-of-its-push": ("in_order", "answers", copy(4.5, 3, 2)),
    "a-new-customer-is-unknown": ("in_order", "answers", guest(92.5)),
    "a-removed-customer-is-served": ("in_order", "answers", guest(95, 4, 1)),
    "an-old-secret": ("fresh_secrets", "answers", load(12.1, 1)),
    "a-secret-ahead-of-its-rotation": ("fresh_secrets", "answers", load(9, 2)),
    "a-lost-push": ("pushed_once", "pushes", Push("editor", "lost", "db", 60, 61, 3)),
    "a-push-applied-twice": ("pushed_once", "history", "first"),
    "a-refused-push-applied": ("pushed_once", "history", "late"),
    "a-revision-of-nobodys": ("pushed_once", "history", "stray"),
    "moved-by-a-failure": ("moved_by_success", "trail", "failed"),
    "moved-by-the-later-of-two": ("moved_by_success", "trail", "late"),
    "moved-without-a-record": ("moved_by_success", "trail", "unsaved"),
    "a-lost-watermark": ("moved_by_success", "loads", Load("loader", "b", 60, 61, ["a", "in-doubt"], 0, 0)),
    "a-failure-recorded-as-a-success": ("moved_by_success", "successes", "failed"),
    "an-old-watermark": ("current_state", "loads", Load("loader", "b", 6, 7, [], 7, 7)),
    "a-watermark-of-a-failure": ("current_state", "loads", Load("loader", "b", 6, 7, ["a", "failed"], 7, 7)),
    "a-stage-begins-early": ("on_schedule", "rolled", rolled(9, None, 1, False)),
    "a-stage-begins-late": ("on_schedule", "rolled", rolled(11, None, 0, False)),
    "a-value-past-its-end": ("on_schedule", "rolled", rolled(21, "acme", 1, True)),
    "a-pause-is-ignored": ("on_schedule", "rolled", rolled(25, None, 0, True)),
    "a-resume-is-ignored": ("on_schedule", "rolled", rolled(55, None, 0, False)),
    "a-watcher-sleeps-through-a-stage": ("on_schedule", "awaited", rolled(62, "acme", 0, True)),
    "no-outage": ("clear_refusals", "failures", failure(15, UNAVAILABLE, "store-unreachable")),
    "a-500": ("clear_refusals", "failures", failure(22, "HTTP 500", "store-unreachable")),
    "the-wrong-cause": ("clear_refusals", "failures", failure(22, UNAVAILABLE, "store-login")),
    "vault-is-not-needed": ("clear_refusals", "failures", failure(42, UNAVAILABLE, "vault-sealed")),
    "no-recovery-from-a-hang": ("clear_refusals", "failures", failure(81, UNAVAILABLE, "store-unreachable")),
    "no-failover": ("clear_refusals", "failures", failure(52, UNAVAILABLE, "unreachable")),
    "the-living-replica-hangs-up": ("clear_refusals", "failures", failure(52, NO_CONNECTION, replica=A)),
    "overloaded-without-a-burst": ("clear_refusals", "failures", failure(104, UNAVAILABLE, OVERLOADED)),
    "overloaded-by-an-outage": ("clear_refusals", "failures", failure(22, UNAVAILABLE, OVERLOADED)),
    "overloaded-without-retry-after": ("clear_refusals", "failures", failure(101, "HTTP 503", OVERLOADED)),
    "a-timeout-in-a-burst": ("clear_refusals", "failures", failure(101, UNAVAILABLE, "unreachable")),
    "an-unnamed-cause-in-a-burst": ("clear_refusals", "failures", failure(101, UNAVAILABLE)),
    "a-revoked-token-works": ("revoked_at_once", "revoked_uses", RevokedUse(61, B, is_refused=False)),
    "served-without-the-database": ("nothing_old", "answers", copy(22, 3, 2)),
    "served-without-vault": ("nothing_old", "answers", load(43, 2)),
    "a-watcher-behind-a-push": ("watchers_current", "answers", copy(4, 2, 1, "watcher")),
    "a-watcher-behind-a-rotation": ("watchers_current", "answers", load(9, 1, "other watcher")),
    "a-silent-watcher": ("watchers_current", "watchers", "third"),
    "a-secret-in-a-refusal": ("no_leaks", "failures", failure(22, UNAVAILABLE, said="soak-5ecre7-user-0-v1")),
    "a-secret-in-a-log": ("no_leaks", "texts", {"log": "x soak-5ecre7-password-1-v9"}),
    "a-token-in-a-log": ("no_leaks", "texts", {"log": "Bearer ctx_token"}),
    "an-exception": ("no_crashes", "texts", {"log": '{"event": "fault", "exception": "KeyError"}'}),
    "a-leak-of-memory": ("flat_memory", "memory", (8, 110)),
    "an-idle-client": ("exercised", "clients", "idle"),
}


@pytest.mark.parametrize(("check", "field", "item"), DOCTORED.values(), ids=DOCTORED)
def test_a_doctored_run_fails(records, check, field, item):
    held = getattr(records, field)
    held.update(item) if field == "texts" else held.append(item)

    assert check in failing(records)
    assert "5ecre7" not in " ".join(getattr(checks, check)(records))


@pytest.mark.parametrize(
    ("check", "field"),
    [("flat_memory", "memory"), ("exercised", "outages"), ("exercised", "revoked_uses"), ("exercised", "rolled")],
)
def test_what_was_not_recorded_does_not_pass(records, check, field):
    getattr(records, field).clear()

    assert check in failing(records)


def test_a_customer_must_come_and_go(records):
    records.answers.pop()

    assert failing(records) == ["exercised"]


def test_every_check_is_seen_to_fail():
    assert {check.__name__ for check in checks.CHECKS.values()} == {check for check, _, _ in DOCTORED.values()}
