"""State that a job returns, and the file that CTX_RESULTS_FILE names."""

import os
from datetime import UTC, datetime

import pytest

from configsvc.model.problems import Refusal
from configsvc.model.variables import Variable
from configsvc.runner.tree import results_file, returns
from configsvc.runner.tree.record import RunRecord
from tests.support.trees import FILES, SECRET, run

MOMENT = datetime(2026, 1, 2, 3, 4, 5)


@pytest.fixture
def node(tmp_path):
    declared = [
        Variable("job.until", type="datetime", state=True),
        Variable("job.cursor", state=True, required=False, export_as="CURSOR"),
        Variable("job.last_id", type="int", state=True, required=False, min=0),
        Variable("job.seen", type="json", state=True),
        Variable("job.batch", type="int"),
    ]
    return RunRecord.without_job(tmp_path, None)._replace(
        job="load",
        declared={variable.key: variable for variable in declared},
        returns=[Variable("returns.count", type="int"), Variable("returns.last_id", type="int", required=False)],
        secrets=[SECRET],
    )


def collect(node, content, name="results", has_failed=False):
    (node.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return results_file.collect(node, None, has_failed=has_failed)


def returned(node):
    return returns.rows(node), returns.state_values(node)


def test_state_alone_makes_no_row_and_the_last_value_wins(node):
    returns.add(node, [("until", "2025-01-01"), ("last_id", "7"), ("cursor", "a")])
    returns.add(node, [("until", "2026-01-02 03:04:05"), ("CURSOR", "")])

    assert returned(node) == ([], {"until": MOMENT, "last_id": 7, "cursor": ""})


def test_one_call_gives_a_row_and_state(node):
    returns.add(node, [("count", "3"), ("last_id", "7"), ("until", MOMENT)])

    assert returned(node) == ([{"count": 3, "last_id": 7}], {"last_id": 7, "until": MOMENT})


def test_state_that_is_also_the_only_result_makes_a_row(node):
    node = node._replace(returns=[Variable("returns.last_id", type="int")])

    returns.add(node, [("last_id", "7")])

    assert returned(node) == ([{"last_id": 7}], {"last_id": 7})


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        pytest.param("until", "soon", "wrong-type", id="wrong-type"),
        pytest.param("last_id", "-1", "below-min", id="constraint"),
        pytest.param("last_id", "", "missing-value", id="newest-of-no-rows"),
        pytest.param("seen", "null", "missing-value", id="null-as-text"),
        pytest.param("cursor", None, "missing-value", id="none"),
        pytest.param("cursor", f"page/{SECRET}", "holds-secret", id="secret"),
        pytest.param("until", SECRET, "holds-secret", id="invalid-and-secret"),
        pytest.param("cursor", "pg://etl:hunter2Zq@db", "password-in-state", id="password"),
        pytest.param("cursor", "x" * 70_000, "limit", id="too-large"),
        pytest.param("seen", f'["\\u0063{SECRET[1:]}"]', "holds-secret", id="secret-behind-an-escape"),
        pytest.param("batch", "1", "unknown-result", id="not-state"),
        pytest.param(SECRET, "1", "unknown-result", id="secret-as-a-name"),
    ],
)
def test_bad_state_is_refused_with_its_row(node, name, data, code):
    with pytest.raises(Refusal) as caught:
        returns.add(node, [("count", "3"), (name, data)])

    assert ([problem.code for problem in caught.value.problems], returned(node)) == ([code], ([], {}))
    assert not any(text in repr(caught.value.problems) for text in (SECRET[1:], "hunter2"))


@pytest.mark.parametrize("name", ["results", "results.txt", "results.properties"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_the_last_return(node, name, encoding):
    returns.add(node, [("cursor", "early"), ("count", "1")])

    problems = collect(node, "count=2\r\ncursor=C:\\new\\é\r\n".encode(encoding), name)

    assert (problems, returned(node)) == ([], ([{"count": 1}, {"count": 2}], {"cursor": "C:\\new\\é"}))


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        pytest.param("2026/01/02 03:04:05.000", MOMENT, id="kettle-date"),
        pytest.param("2026/01/02 03:04:05.123456789", MOMENT.replace(microsecond=123456), id="kettle-timestamp"),
        pytest.param("2026-01-02 03:04:05.0", MOMENT, id="jdbc-timestamp"),
        pytest.param("Fri Jan 02 03:04:05 UTC 2026", MOMENT.replace(tzinfo=UTC), id="java-date"),
        pytest.param("Fri Jan 02 04:04:05 GMT+01:00 2026", MOMENT.replace(tzinfo=UTC), id="java-date-with-an-offset"),
        pytest.param("Fri Jan  2 03:04:05 UTC 2026", MOMENT.replace(tzinfo=UTC), id="date-command"),
    ],
)
def test_dates_are_read_as_the_engines_print_them(node, text, moment):
    assert (collect(node, f"until={text}"), returns.state_values(node)) == ([], {"until": moment})


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        pytest.param("until=Fri Jan 02 03:04:05 CST 2026", "ambiguous-date", 2, id="zone-abbreviation"),
        pytest.param("until=02-01-2026", "ambiguous-date", 2, id="talends-default-pattern"),
        pytest.param("until=null", "missing-value", 2, id="javas-null"),
        pytest.param("until;2026-01-02", "bad-line", 2, id="other-separator"),
        pytest.param("count=1\n".encode("utf-16-le").decode(), "not-text", None, id="two-encodings"),
        pytest.param("#" * 2**20, "limit", None, id="too-large"),
    ],
)
@pytest.mark.parametrize("has_failed", [False, True], ids=["succeeded", "failed"])
def test_a_bad_file_gives_nothing(node, content, code, line, has_failed):
    first, *rest = collect(node, f"cursor=good\n{content}", has_failed=has_failed)

    assert (first.code, first.file, first.line, first.warning) == (code, "CTX_RESULTS_FILE", line, has_failed)
    assert ([problem.code for problem in rest], returned(node)) == ([] if has_failed else ["bad-results"], ([], {}))


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(os.mkfifo, id="pipe"),
        pytest.param(os.mkdir, id="folder"),
        pytest.param(lambda path: path.symlink_to(path.with_name("missing")), id="link"),
        pytest.param(lambda path: path.with_name("results_20260102.txt").touch(), id="date-in-the-name"),
        pytest.param(lambda path: (path.touch(), path.with_suffix(".txt").touch()), id="two-files"),
    ],
)
def test_anything_but_the_one_file_is_refused(node, make):
    make(results_file.path_in(node.folder))

    assert results_file.collect(node, None, has_failed=False)[0].code == "unreadable-file"


@pytest.mark.parametrize(("own", "status"), [(0, 125), (3, 3)], ids=["succeeded", "failed"])
def test_a_bad_file_fails_the_run_and_keeps_earlier_rows(folder, own, status):
    script = f'ctx return nb_line=1; echo "nb_line=$password" >> "$CTX_RESULTS_FILE"; exit {own}'

    result = run(folder.write(FILES), script, "--returns=r", job="child")

    assert (result.status, folder.text("r")) == (status, '{"nb_line":1}\n')
    assert ("CTX_RESULTS_FILE:1" in result.err, SECRET in result.err) == (True, False)


def test_each_row_and_each_child_has_its_own_file(folder):
    folder.write(FILES | {"rows.csv": "EMP_ID,EMP_NAME,EMP_SALARY\n1,a,5\n2,b,5\n"})
    script = """echo id=$EMP_ID >> "$CTX_RESULTS_FILE"
        [ $EMP_ID = 2 ] || ctx run --job child --returns c -- sh -c 'echo nb_line=9 >> "$CTX_RESULTS_FILE"'"""

    result = run(folder, script, "--each=rows.csv", "--parallel=2", "--returns=r", job="pay")

    assert (result.status, folder.text("r"), folder.text("c")) == (0, '{"id":1}\n{"id":2}\n', '{"nb_line":9}\n')
