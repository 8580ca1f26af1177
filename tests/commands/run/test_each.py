"""`--each`: every row is valid before any starts."""

import io

import pytest
from openpyxl import Workbook

from configsvc.commands.run.rows_file import read_rows
from configsvc.model.problems import Refusal
from configsvc.providers.registry import Providers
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

    _, names, rows, problems, _ = read_rows(tmp_path / "rows", HEADER.strip().split(";").__contains__)

    assert (names, [cells for _, cells in rows], problems) == (
        ["EMP_ID", "EMP_NAME", "EMP_SALARY"],
        [["1", "Zoë", "20,000"], ["2", "Ben", "500"]],
        [],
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
        pytest.param(f"0;;5\n{CLASSIC}", "doubtful-row", id="data-above-the-header"),
        pytest.param("Id;Name\nEMP_ID;EMP_NAME\n1;A\n", "doubtful-row", id="wrong-header-over-a-row-of-names"),
    ],
)
def test_doubtful_rows_are_refused(tmp_path, text, code):
    (tmp_path / "rows").write_bytes(text if isinstance(text, bytes) else text.encode())

    try:
        problems = read_rows(tmp_path / "rows", HEADER.strip().split(";").__contains__).problems
    except Refusal as refusal:
        problems = refusal.problems

    assert problems[0].code == code


def test_every_bad_row_is_named_and_none_starts(folder):
    result = each(folder, f"{CLASSIC}x;Cy;1\n4;Di;-5\n5;Ed\n", "echo started")

    assert (result.status, result.out) == (125, "")
    assert [line.split(":")[2] for line in result.err.splitlines() if line.startswith("error: rows.csv")] == [
        "4",
        "5",
        "6",
    ]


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


@pytest.mark.parametrize("host", ["{per_customer: true}", "{default: db1}"])
def test_a_customers_own_value_never_reaches_another(folder, host):
    rows = "customer\nacme\nglobex\nacme\n"
    folder.write(FILES | {"schemas/db.yaml": f"variables: {{host: {host}}}", "rows.csv": rows})
    script = "echo $host $(ctx var get host); ctx var set host=$host+ --scope root"

    result = run(folder, script, "--each=rows.csv")

    assert lines(result) == ["acme-db acme-db", "globex-db globex-db", "acme-db+ acme-db+"]


def test_each_row_masks_the_secrets_of_all(folder):
    folder.write(FILES | {"rows.csv": "password\nfirst-secret\nsecond-secret\n"})

    assert lines(run(folder, "tail -n 2 rows.csv", "--each=rows.csv")) == ["********"] * 4


def test_rows_from_standard_input(folder):
    assert lines(run(folder.write(FILES), "echo $EMP_ID", "--each=-", job="pay", input=THREE)) == ["1", "2", "3"]


def test_a_jobs_own_variable_called_customer(folder):
    folder.write(
        FILES | {"schemas/jobs/own.yaml": "variables: {customer: {parameter: true}}", "rows.csv": "customer\nZed\n"}
    )
    flags = ("--job=own", "--each=rows.csv", "--", "printenv", "customer")

    assert lines(folder.spawn("run", "--env=Test", *flags, env=ENVIRON)) == ["Zed"]
    assert "name the column job.customer" in folder.run("run", "--env=Dev", *flags).err
    assert lines(folder.write({"rows.csv": "job.customer\nZed\n"}).spawn("run", "--env=Dev", *flags, env=ENVIRON)) == [
        "Zed"
    ]


def test_a_command_that_cannot_start_is_reported_once(folder):
    folder.write(FILES | {"rows.csv": THREE})

    result = folder.run("run", "--env=Dev", "--job=pay", "--each=rows.csv", "--keep-going", "--", "./no", env=ENVIRON)

    assert (result.status, result.err.count("cannot be started"), "2 not started" in result.err) == (125, 1, True)


def test_parallel_rows_stay_within_the_limit_on_open_files(folder):
    folder.write(FILES | {"rows.csv": "pool\n" + "1\n" * 20})

    result = run(folder, "ulimit -n 70; ctx run --job child --each rows.csv --parallel 20 -- sleep 0.1")

    assert (result.status, "only 3 of the rows" in result.err, "20 succeeded" in result.err) == (0, True, True)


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


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    book = Workbook()
    book.active.append(["Ask Ann"])
    book.create_sheet("Rows").append(["EMP_ID"])
    book["Rows"].append([1])
    book.save(tmp_path / "rows.xlsx")

    found = read_rows(tmp_path / "rows.xlsx", "EMP_ID".__eq__)

    assert (found.rows, [warning.code for warning in found.warnings]) == ([(2, ["1"])], ["sheet-skipped"])
