"""What was committed is what is read, on both databases."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configsvc.db.queries import OPEN, anchor, anchors_around
from configsvc.model.access import Grant
from configsvc.model.problems import Refusal
from configsvc.model.revisions import (
    Authorship,
    GroupVersion,
    LogEntry,
    Revision,
    Tag,
    Touched,
    content_hash,
    tree_digest,
)
from tests.db.histories import ANN, NOON, files, push

HOUR = timedelta(hours=1)


def test_an_empty_project_has_nothing(history):
    assert (history.head(), history.revision(1), history.revision_at(NOON), history.tag("v1")) == (None,) * 4
    assert history.log(None, None, 10) == history.tags() == []
    assert history.tree(0) == history.sources(0) == history.contents([]) == history.last_changes("P", "g", ["a"]) == {}


def test_a_revision_is_read_as_it_was_acknowledged(history):
    authorship = Authorship("ann", "Start\r\n\r\nWhy", "c" * 40, "Bo")
    made = history.commit(0, {"a.yaml": b"x: 1\r\n"}, authorship, [], NOON.astimezone(timezone(5 * HOUR)))

    assert made == Revision(1, tree_digest({"a.yaml": content_hash(b"x: 1\r\n")}), NOON, *authorship[:4])
    assert history.head() == history.revision(1) == made
    assert made.time.tzinfo == history.head().time.tzinfo == UTC


def test_every_revision_of_a_random_history_keeps_its_documents_and_digest(history):
    chance, states = random.Random(1), [{}]
    for _ in range(70):
        changes = {path: chance.choice([None, b"", b"1", b"\0\xff"]) for path in chance.sample("abcdefgh", 2)}
        push(history, changes)
        states.append({path: content for path, content in (states[-1] | changes).items() if content is not None})

    for number, state in enumerate(states[1:], 1):
        assert files(history, number) == state
        assert history.revision(number).digest == tree_digest(history.tree(number))


@given(st.lists(st.integers(1, 40) | st.integers(1, OPEN), min_size=3, max_size=3).map(sorted))
def test_a_span_is_found_from_any_revision_in_it(numbers):
    first, number, last = numbers
    assert first <= anchor(first, last) <= last
    assert anchor(first, last) in anchors_around(number)


def test_the_digest_tells_which_path_has_which_content():
    assert tree_digest({"a": "1", "b": "2"}) == tree_digest({"b": "2", "a": "1"}) != tree_digest({"a": "2", "b": "1"})


@pytest.mark.parametrize("parent", [-1, 0, 1, 3, 10**30])
def test_a_commit_on_anything_but_the_head_changes_nothing(history, parent):
    push(history, {"a": b"1"})
    head = push(history, {"a": b"2"})

    assert history.commit(parent, {"a": b"3"}, ANN, [Touched("P", "g")], NOON, "c1") is None
    assert (history.head(), history.sources(0), history.contents([content_hash(b"3")])) == (head, {}, {})


def test_a_commit_that_fails_halfway_leaves_nothing(history):
    head = push(history, {"a": b"1"})

    with pytest.raises(Refusal, match="limit of 512 bytes"):
        push(history, {"a": b"2"}, [Touched("P", "g" * 513)])

    assert (history.head(), files(history, 1)) == (head, {"a": b"1"})
    assert push(history, {"a": b"3"}).number == 2


def test_the_longest_names_fit_both_databases(database):
    name = random.Random(1).randbytes(1024).hex()
    history = database.history(name[:512])
    made = push(history, {name: b"1"}, [Touched(name[512:1024], name[1024:1536], (name[-1024:],))])

    assert history.last_changes(name[512:1024], name[1024:1536], [name[-1024:]]) == {name[-1024:]: made}


@pytest.mark.parametrize("number", [-1, 2, 10**30])
def test_an_unknown_revision_has_no_tree_tag_or_source(history, number):
    push(history, {"a": b"1"})

    assert history.revision(number) is None
    for use in (history.tree, lambda n: history.add_tag("v", n, "ann", NOON), lambda n: history.add_source("c", n)):
        with pytest.raises(Refusal, match="no revision"):
            use(number)


def test_a_time_finds_the_latest_revision_by_then(history):
    made = [push(history, {}, now=now) for now in (NOON, NOON, NOON + HOUR)]

    assert history.revision_at(NOON - timedelta(microseconds=1)) is None
    assert history.revision_at(NOON) == history.revision_at(NOON + HOUR / 2) == made[1]
    assert history.revision_at(datetime.max.replace(tzinfo=timezone(-HOUR))) == made[2]


def test_projects_share_nothing(database, history):
    push(history, {"a": b"mine"}, [Touched("P", "g", ("x",))], source="c1")
    history.add_tag("v1", 1, "ann", NOON)
    other = database.history("other")
    made = push(other, {"a": b"theirs"}, [Touched("P", "g")])

    assert other.log("P", None, 10) == [LogEntry(made, (), (GroupVersion("P", "g", 1),))]
    assert other.contents([content_hash(b"mine")]) == other.sources(0) == other.last_changes("P", "g", ["x"]) == {}
    assert (files(history, 1), files(other, 1), other.tags()) == ({"a": b"mine"}, {"a": b"theirs"}, [])


def test_any_number_of_documents_and_hashes(history):
    documents = {f"{n}.yaml": str(n).encode() for n in range(1200)}
    push(history, documents)

    assert len(history.contents([content_hash(str(n).encode()) for n in range(70_000)])) == 1200
    assert files(history, 1) == documents


@pytest.mark.parametrize(
    ("environment", "group", "limit", "expected"),
    [
        pytest.param(None, None, 2, {4: [], 3: [("PROD", "db", 2)]}, id="newest"),
        pytest.param("prod", None, 2, {3: [("PROD", "db", 2)], 1: [("Prod", "", 1), ("Prod", "db", 1)]}, id="env"),
        pytest.param(None, "db", 2, {3: [("PROD", "db", 2)], 2: [("Test", "db", 2)]}, id="group"),
        pytest.param("TEST", "db", 10**30, {2: [("Test", "db", 2)], 1: [("Test", "db", 1)]}, id="both"),
        pytest.param(None, "", 9, {1: [("Prod", "", 1)]}, id="environment-itself"),
        pytest.param("Dev", None, 9, {}, id="untouched"),
        pytest.param("Prod", None, -1, {}, id="no-entries"),
    ],
)
def test_the_log_gives_what_matches(history, environment, group, limit, expected):
    push(history, {}, [Touched("Prod", "db"), Touched("Test", "db"), Touched("Prod", "")])
    push(history, {}, [Touched("Test", "db"), Touched("Test", "db")])
    push(history, {}, [Touched("PROD", "db")])
    push(history, {})

    log = history.log(environment, group, limit)

    assert [(entry.revision.number, list(entry.versions)) for entry in log] == list(expected.items())


def test_each_variable_has_the_revision_that_last_changed_it(history):
    first = push(history, {}, [Touched("Prod", "db", ("host", "port", "user"))])
    second = push(history, {}, [Touched("Prod", "db", ("host",)), Touched("Test", "db", ("port",))])

    assert history.last_changes("prod", "db", ["host", "port", "never"]) == {"host": second, "port": first}


def test_a_git_commit_keeps_its_latest_revision(history):
    for source in ("c1", "c2", "c1"):
        push(history, {}, source=source)
    history.add_source("c1", 1)
    history.add_source("c3", 2)

    assert history.sources(0) == {"c1": 3, "c2": 2, "c3": 2}
    assert history.sources(2) == {"c1": 3}
    assert history.sources(10**30) == {}


def test_a_tag_never_moves(history):
    push(history, {})
    push(history, {})
    tag = history.add_tag("v1", 1, "ann", NOON)

    assert tag == Tag("v1", 1, NOON, "ann") == history.add_tag("v1", 2, "bo", NOON + HOUR) == history.tag("v1")
    assert [history.add_tag("V1", 2, "bo", NOON), tag] == history.tags()
    assert [entry.tags for entry in history.log(None, None, 5)] == [("V1",), ("v1",)]


@pytest.mark.parametrize("odd", ["a\0b", "\ud800", "\udcff\ud83d\ude00", "\x1a0000", "é😀%s:x'"], ids=ascii)
def test_any_text_comes_back_exactly(database, odd):
    history = database.history(odd)
    made = push(history, {odd: b"1"}, [Touched(odd, odd, (odd,))], NOON, Authorship(odd, odd, odd, odd), odd)
    history.add_tag(odd, 1, odd, NOON)

    assert history.log(odd, odd, 1) == [LogEntry(made, (odd,), (GroupVersion(odd, odd, 1),))]
    assert (files(history, 1), history.sources(0), history.contents([odd])) == ({odd: b"1"}, {odd: 1}, {})
    assert history.last_changes(odd, odd, [odd]) == {odd: made}


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        pytest.param(
            {},
            {4: ((), (), 0), 3: (("Test",), ("jobs/b",), 1), 1: (("Prod", "Test"), ("db", "jobs/a"), 3)},
            id="everything",
        ),
        pytest.param({"environments": ("PROD", "Dev")}, {1: (("Prod",), ("db", "jobs/a"), 2)}, id="environments"),
        pytest.param({"jobs": ("a",)}, {1: (("Prod", "Test"), ("db", "jobs/a"), 2)}, id="job"),
        pytest.param({"environments": ("Test",), "jobs": ("a",)}, {1: (("Test",), ("db",), 1)}, id="both"),
    ],
)
def test_a_scope_narrows_the_log_and_its_extents_alike(history, scope, expected):
    first = [("Prod", ""), ("Prod", "db"), ("Prod", "jobs/a"), ("Test", "db"), ("Test", "jobs/b")]
    for touched in (first, [("Other", "jobs/c")], [("Test", "jobs/b")], []):
        push(history, {}, [Touched(*pair) for pair in touched])
    within = Grant(("viewer",), **scope)

    log = [entry for entry in history.log(None, None, 9, within) if scope or entry.revision.number != 2]

    assert history.summaries(None, None, within, [entry.revision.number for entry in log], 2) == expected
    assert [len({v.group for v in entry.versions} - {""}) for entry in log] == [n for *_, n in expected.values()]
    assert history.log(None, None, 1, within, with_versions=False) == [log[0]._replace(versions=())]
    assert history.environments_of([1, 2, 4]) == {1: {"prod", "test"}, 2: {"other"}, 4: set()}
