"""`--each`: every row is valid before any starts."""

import io

import pytest
from openpyxl import Workbook

from configsvc.model.problems import Refusal
from configsvc.providers import Providers
from configsvc.sdk.running_rows import read_rows
from tests.support.trees import ENVIRON, FILES, lines, run

HEADER = "EMP_ID;EMP_NAME;EMP_SALARY\n"
CLASSIC = f"{HEADER}1;Zoë;20,000\n2;Ben;500\n"
THREE = f"{CLASSIC}3;Cy;7\n"


def each(folder, rows, script, *flags, **options):
    return run(folder.write(FILES | {"rows.csv": rows}), script, "--each=rows.csv", *flags, job="pay", **options)


def workbook(hidden=None):
    book, content = Workbook(), io.BytesIO()
    for row in (["Payroll"], HEADER.strip().split(";"), [1, "Zoë", "20,000"], [2, "Ben", 500]):
        book.active.append(row)
    if hidden:
        book.active.row_dimensions[hidden].hidden = True
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLASSIC.replace("\n", "\r\n").encode("cp1252"), id="excel-in-europe"),
        pytest.param(CLASSIC.replace(";", "\t").encode("utf-16"), id="unicode-text"),
        pytest.param('EMP_ID,EMP_NAME,EMP_SALARY\n1,Zoë,"20,000"\n2,Ben,500'.encode("utf-8-sig"), id="commas"),
        pytest.param(f"sep=;\nPayroll;;\n;;\n{CLASSIC};;\n".encode(), id="title-and-empty-rows"),
        pytest.param(CLASSIC.replace(";", "; ").encode(), id="typed-with-spaces"),
        pytest.param(workbook(), id="workbook"),
    ],
)
def test_rows_as_people_save_them(tmp_path, content):
    (tmp_path / "rows").write_bytes(content)

    _, names, rows = read_rows(tmp_path / "rows", HEADER.strip().split(";").__contains__)

    assert (names, [cells for _, cells in rows]) == (
        ["EMP_ID", "EMP_NAME", "EMP_SALARY"],
        [["1", "Zoë", "20,000"], ["2", "Ben", "500"]],
    )


def test_commas_in_the_numbers_do_not_pass_for_the_separator(folder):
    assert lines(each(folder, "EMP_ID;EMP_SALARY\n1;20,000\n", "echo $EMP_SALARY", "--set=EMP_NAME=A")) == ["20000"]


def test_a_token_for_one_customer_runs_that_customers_rows(folder, server):
    hosted = server.project().publish(FILES)
    env = hosted.environ | {"CTX_TOKEN": hosted.new_token("runner", environments=["Dev"], customers=["acme"])}

    result = each(folder, f"customer;{HEADER}acme;1;A;1\n", "echo $host", env=env)

    assert (lines(result), "warning" in result.err) == (["acme-db"], False)


def test_one_column_keeps_the_separators_in_its_cells(folder):
    result = each(folder, "EMP_NAME\nAcme, Inc.\nA;B\n", 'echo "$EMP_NAME"', "--set=EMP_ID=1", "--set=EMP_SALARY=1")

    assert lines(result) == ["Acme, Inc.", "A;B"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        pytest.param("EMP_ID,EMP_SALARY\n1,20,000\n", "bad-line", id="thousands-without-quotes"),
        pytest.param("EMP_ID;EMP_NAME\n1;#N/A\n", "bad-cell", id="failed-formula"),
        pytest.param(workbook(hidden=3), "doubtful-row", id="filtered-workbook"),
        pytest.param(f"{CLASSIC}Two in all\n", "bad-line", id="footer"),
        pytest.param("", "no-header", id="empty-file"),
    ],
)
def test_doubtful_rows_are_refused(tmp_path, text, code):
    (tmp_path / "rows").write_bytes(text if isinstance(text, bytes) else text.encode())

    with pytest.raises(Refusal) as caught:
        read_rows(tmp_path / "rows", HEADER.strip().split(";").__contains__)

    assert caught.value.problems[0].code == code


def test_every_bad_row_is_named_and_none_starts(folder):
    result = each(folder, f"{CLASSIC}x;Cy;1\n4;Di;-5\n", "echo started")

    assert (result.status, result.out) == (125, "")
    assert [line.split(":")[2] for line in result.err.splitlines() if line.startswith("error: rows.csv")] == ["4", "5"]


@pytest.mark.parametrize(
    ("rows", "flags", "said"),
    [
        pytest.param(CLASSIC.replace("EMP_NAME", "EMP_NAM"), [], 'Did you mean "EMP_NAME"', id="misspelt-column"),
        pytest.param(CLASSIC, ["--set=EMP_ID=1"], "--set too", id="column-and-set"),
        pytest.param(f"customer;{HEADER}acme;1;A;1\nacne;2;B;2\n", [], "rows.csv:3", id="unknown-customer"),
        pytest.param(f"customer;{HEADER};1;A;1\n", [], "names no customer", id="no-customer"),
        pytest.param(f"customer;{HEADER}globex;1;A;1\n", ["--customer=acme"], "not for acme", id="other-customer"),
        pytest.param(CLASSIC, ["--returns=rows.csv"], "replace the rows", id="results-over-the-rows"),
    ],
)
def test_rows_that_do_not_fit_the_run(folder, rows, flags, said):
    folder.write(FILES | {"rows.csv": rows})

    result = folder.run("run", "--env=Dev", "--job=pay", "--each=rows.csv", *flags, "--", "true", env=ENVIRON)

    assert (result.status, said in result.err) == (125, True), result.err


@pytest.mark.parametrize(
    ("flags", "started", "summary"),
    [
        ([], "1\n2\n", "1 succeeded, 1 failed, 1 not started"),
        (["--keep-going"], "1\n2\n3\n", "2 succeeded, 1 failed, 0 not started"),
    ],
)
def test_a_failure_stops_the_rest_unless_told(folder, flags, started, summary):
    result = each(folder, THREE, "echo $EMP_ID; [ $EMP_ID != 2 ] || exit 6", *flags)

    assert (result.status, result.out) == (6, started)
    assert result.err == f"rows.csv:3: exit status 6\n3 rows: {summary}.\n"


def test_parallel_rows_overlap_and_their_results_keep_the_rows_order(folder):
    script = "[ $EMP_ID != 1 ] || until [ -e 3 ]; do sleep 0.05; done; ctx return id=$EMP_ID; touch $EMP_ID"

    lines(each(folder, THREE, script, "--parallel=2", "--returns=r", timeout=60))

    assert folder.text("r") == '{"id":1}\n{"id":2}\n{"id":3}\n'


def test_later_rows_see_what_earlier_ones_set(folder):
    assert lines(each(folder, CLASSIC, "echo $pool; ctx var set pool=8 --scope root")) == ["1", "8"]


def test_a_signal_starts_no_more_rows(folder):
    script = "echo $EMP_ID; kill -TERM $(cat pid); sleep 30"
    folder.write(FILES | {"rows.csv": THREE, "row.sh": script})
    inner = "echo $$ > pid; exec ctx run --job pay --each rows.csv --keep-going -- sh row.sh"

    result = run(folder, inner)

    assert (result.status, result.out) == (143, "1\n")


def test_a_column_chooses_the_customer_whose_references_are_read_once(folder, monkeypatch):
    rows = "".join(f"{customer};{n};A;1\n" for n, customer in enumerate(["acme", "globex"] * 2))
    folder.write(FILES | {"rows.csv": f"Customer;{HEADER}{rows}"})
    asked, read = [], Providers.read
    monkeypatch.setattr(
        Providers, "read", lambda self, wanted, **how: asked.extend(wanted) or read(self, wanted, **how)
    )

    folder.ok("run", "--env=Dev", "--job=pay", "--each=rows.csv", "--", "sh", "-c", "echo $host >> hosts", env=ENVIRON)

    assert (folder.text("hosts").split(), len(asked)) == (["acme-db", "globex-db"] * 2, 2)


def test_credentials_are_created_once_and_only_for_valid_rows(folder, vault, postgres):
    mount = vault.mount_database(postgres)
    folder.write({"environments/Dev/db.yaml": f"password: {{vault: {mount}/creds/etl#password}}"})
    env, leases = vault.environ(f"{mount}/creds/etl"), f"sys/leases/lookup/{mount}/creds/etl"

    assert each(folder, f"{CLASSIC}x;Cy;1\n", "true", env=env).status == 125
    assert vault.request("LIST", leases).status_code == 404
    first, second = lines(each(folder, CLASSIC, "echo $password", "--no-mask", env=env))
    assert (first, len(vault.call("LIST", leases)["data"]["keys"])) == (second, 1)
