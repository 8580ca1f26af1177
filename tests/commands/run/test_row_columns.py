"""How the headings of `ctx run --each` find their variables, and how a column is left out."""

import pytest

import configsvc
from tests.support.workspaces import clean_environ, one_group


@pytest.fixture
def each(folder):
    folder.write(one_group("EMP_ID: {default: none}\nHost: {default: a}\nhost: {default: b}"))

    def run(rows, *flags):
        return folder.write({"rows.csv": rows}).spawn(
            "run", "--env=Dev", "--each=rows.csv", *flags, "--", "printenv", "EMP_ID"
        )

    return run


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        pytest.param("emp_id\n1\n2\n", [], id="other-case"),
        pytest.param("G.Emp_Id;host\n1;x\n2;y\n", [], id="with-its-group"),
        pytest.param("Emp_ID\nEMP_ID;host\n1;x\n2;y\n", [], id="title-in-another-case"),
        pytest.param("EMP_ID;Start date\n1;#N/A\n2;\n", ["--ignore-column=start date"], id="ignored"),
        pytest.param("EMP_ID;customer\n1;acme\n2;\n", ["--ignore-column=customer"], id="ignored-customer"),
    ],
)
def test_rows_run(each, rows, flags):
    assert each(rows, *flags)[:2] == (0, "1\n2\n")


@pytest.mark.parametrize(
    ("rows", "flags", "said"),
    [
        pytest.param("EMP_ID;Start date\n1;x\n", [], "--ignore-column 'Start date'", id="unknown-column"),
        pytest.param("EMP_ID;HOST\n1;x\n", [], "could mean Host or host", id="ambiguous-case"),
        pytest.param("EMP_ID;emp_id\n1;2\n", [], "two columns", id="one-variable-twice"),
        pytest.param("EMP_ID;host\n1;x\n", ["--ignore-column=hots"], 'no column "hots"', id="misspelt-option"),
    ],
)
def test_nothing_starts(each, rows, flags, said):
    result = each(rows, *flags)

    assert (result.status, result.out) == (125, "")
    assert said in result.err


def test_python_ignores_a_column(folder):
    folder.write(one_group("EMP_ID: {default: 0}") | {"rows.csv": "emp_id,note\n3,x\n"})
    where = {"directory": folder.root, "environ": clean_environ(), "each": folder.root / "rows.csv"}

    assert configsvc.run(["sh", "-c", "exit $EMP_ID"], "Dev", ignore_columns=["note"], **where).status == 3
