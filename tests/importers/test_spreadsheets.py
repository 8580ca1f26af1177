"""A sheet as people save it gives the values of a clean one, or a refusal that names the cell."""

import zipfile
from datetime import date, datetime

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from configsvc.importers import spreadsheets
from configsvc.importers.source_model import ReadOptions
from configsvc.model.problems import Refusal

CLEAN = {"context.city": {"Test": "Zürich", "Prod": "a,b;c"}, "context.zip": {"Test": "007", "Prod": None}}


def read(path, **options):
    return {
        f"{group.name}.{name}": {environment: value.text.reveal() for environment, value in variable.values.items()}
        for group in spreadsheets.read(path, ReadOptions(**options)).groups.values()
        for name, variable in group.variables.items()
    }


def workbook(tmp_path, change=lambda book: None, **rows_by_title):
    book = Workbook()
    book.remove(book.active)
    for title, rows in rows_by_title.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param('name,Test,Prod\ncity,Zürich,"a,b;c"\nzip,007,\n', "utf-8-sig", id="clean"),
        pytest.param('Variable;Test;Prod\r\ncity;Zürich;"a,b;c"\r\nzip;007\r\n', "cp1252", id="german-excel"),
        pytest.param("KEY\tTest\tProd\ncity\tZürich\ta,b;c\nzip\t007\t\n", "utf-16", id="unicode-text"),
        pytest.param('name, Test, Prod\ncity, Zürich, "a,b;c"\nzip, 007,\n', "utf-8", id="typed-with-spaces"),
        pytest.param('name,Test Value,Value (Prod),Phone\ncity,Zürich,"a,b;c",1\nzip,007,\n', "utf-8", id="wordy"),
        pytest.param(
            'Environment,Variable,Value\nTest,city,Zürich\nProd,city,"a,b;c"\ntest,zip,007\n', "utf-8", id="a-row-each"
        ),
        pytest.param(
            'Contexts, v2;;;\n;Name;Billing\n\n;Name;Test;Prod;Owner\n;Places\n;city;Zürich;"a,b;c";Ann\n;;;\n'
            ';Name;Test;Prod;Owner\n;zip;="007";\n',
            "utf-8",
            id="title-margin-heading-and-repeated-header",
        ),
    ],
)
def test_csv_as_people_save_it(tmp_path, text, encoding):
    (path := tmp_path / "sheet.csv").write_bytes(text.encode(encoding))

    assert read(path) == CLEAN


@pytest.mark.parametrize(
    ("text", "code"),
    [
        pytest.param("host,canary\n", "no-header", id="no-header"),
        pytest.param("Job,name,Prod\nload,a,canary\n", "ambiguous-columns", id="values-of-one-job"),
        pytest.param("Env,name,value\nAll,a,canary\n", "no-environment", id="row-for-all-environments"),
        pytest.param("name,Prod\na,canary,b\n", "ambiguous-columns", id="unquoted-comma"),
        pytest.param("name,Prod,prod\na,canary,b\n", "ambiguous-columns", id="environment-twice"),
        pytest.param("name,Prod\na,canary\na,b\n", "duplicate-name", id="name-twice"),
        pytest.param('name,Prod\na,"canary\nb,c\n', "bad-line", id="open-quote"),
        pytest.param("name,Prod\n,canary\n", "bad-name", id="no-name"),
        pytest.param("name,Prod\na,#REF!\n", "bad-cell", id="formula-error"),
        pytest.param("name,value\na,canary\n", "no-environment", id="value-without-env"),
        pytest.param("name,type,Prod\na,canary,1\n", "unknown-type", id="unknown-type"),
        pytest.param("PK\3\4canary", "bad-workbook", id="damaged-workbook"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, code):
    (path := tmp_path / "sheet.csv").write_text(text)

    with pytest.raises(Refusal) as caught:
        read(path)

    assert [problem.code for problem in caught.value.problems] == [code]
    assert "canary" not in repr(caught.value.problems)


def test_optional_columns_reach_the_workspace(folder):
    rows = ["Group;Name;Type;Secret?;Default;Comment;Test;Prod", "db;pool;Integer;;4;Connections;;20"]
    rows += [";login;;x;;;canary1;canary2", ';suffix;;;;;"""""";', "mail;port;;;;;25;25"]
    folder.write({"sheet.csv": "\n".join(rows)}).ok("import", "csv", "sheet.csv")

    def get(name, environment):
        return folder.ok("get", name, "--env", environment, "--format=json").json

    folder.ok("validate")
    assert [get(name, e) for name in ("db.pool", "db.suffix") for e in ("Test", "Prod")] == [4, 20, "", None]
    assert get("mail.port", "Prod") == 25
    assert not any(b"canary" in (text or b"") for path, text in folder.tree().items() if path != "sheet.csv")


def test_cells_give_what_a_person_sees(tmp_path):
    def style(book):
        book["One"]["B2"].number_format, book["One"]["C2"].number_format = "00000", "0.00"
        book["One"].merge_cells("B5:C5")

    rows = [["Name", "Test", "Prod"], ["a", 123, 1.5], ["b", date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5)]]
    rows += [["c", True, 0.1 + 0.2], ["d", "both"], ["e", 5432.0, "007"]]

    assert [list(values.values()) for values in read(workbook(tmp_path, style, One=rows)).values()] == [
        ["00123", "1.50"],
        ["2026-01-02", "2026-01-02 03:04:05"],
        ["true", "0.3"],
        ["both", "both"],
        ["5432", "007"],
    ]


def test_a_formula_gives_its_saved_result_or_is_refused(tmp_path):
    path = workbook(tmp_path, One=[["Name", "Prod"], ["a", "=1+1"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v />", b"</f><v>2</v>"))

    assert read(tmp_path / "saved.xlsx") == {"context.a": {"Prod": "2"}}
    with pytest.raises(Refusal, match="B2 is a formula with no saved result"):
        read(path)


def test_sheets_are_groups_or_environments(tmp_path):
    def hide(book):
        book["old"].sheet_state = "hidden"

    rows = [["Name", "Prod"], ["a", "1"]]
    path = workbook(tmp_path, hide, db=rows, mail=rows, old=rows, about=[["Read me"]])
    assert list(read(path)) == ["db.a", "mail.a"]
    assert list(read(path, sheet="old")) == ["context.a"]

    path = workbook(tmp_path, Test=[["Key", "Value"], ["a", "1"]], Prod=[["Key", "Value"], ["a", "2"]])
    assert read(path) == {"context.a": {"Test": "1", "Prod": "2"}}


def test_an_unusual_environment_is_listed_until_it_is_known(folder):
    contacts = [["Name", "Phone", "Email"], ["Ann", "1", "a@example.com"]]
    path = workbook(folder.root, db=[["Name", "Prod", "Blue"], ["a", "1", "2"]], Contacts=contacts)

    said = folder.ok("import", "xlsx", path).both
    assert "Blue=NAME" in said and "Phone" in said
    assert {entry.stem for entry in (folder.root / "environments").iterdir()} == {"Prod"}
    folder.ok("import", "xlsx", path, "--map=Blue=Blue")
    assert folder.ok("get", "db.a", "--env=Blue").out == "2\n"
    assert "Blue=NAME" not in folder.ok("import", "xlsx", path).both


def test_hidden_and_struck_rows_are_reported(tmp_path):
    def mark(book):
        book["One"].row_dimensions[2].hidden = True
        book["One"]["A3"].font = Font(strike=True)

    found = spreadsheets.read(workbook(tmp_path, mark, One=[["Name", "Prod"], ["a", "1"], ["b", "2"]]), ReadOptions())

    assert list(found.groups["context"].variables) == ["a"]
    assert [(p.code, p.line) for p in found.suspicious + found.left_out] == [("hidden-row", 2), ("row-skipped", 3)]


def test_a_column_of_passwords_is_named(tmp_path):
    with pytest.raises(Refusal, match='Column C, "Password"'):
        read(workbook(tmp_path, One=[["Name", "Prod", "Password"], ["db_user", "etl", "canary"]]))


def test_a_far_row_is_refused_without_counting_up_to_it(tmp_path):
    path = workbook(tmp_path, One=[["Name", "Prod"], ["a", "1"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "far.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="2"', b'<row r="2000000000"'))

    with pytest.raises(Refusal, match="100,000 rows"):
        read(tmp_path / "far.xlsx")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path):
    path = workbook(tmp_path, One=[["Name", "Prod"], ["a", "1"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/large.bmp", bytes(65 * 2**20))

    with pytest.raises(Refusal, match="limit of 64 MiB"):
        read(path)


@pytest.mark.parametrize(
    ("kind", "cell", "text"),
    [
        ("bool", "TRUE", "true"),
        ("decimal", "1234,5", "1234.5"),
        ("int", "20\xa0000", "20000"),
        ("int", "20'000", "20000"),
        ("int", "007", "007"),
        ("", "TRUE", "TRUE"),
    ],
)
def test_a_typed_row_is_read_in_any_locale(tmp_path, kind, cell, text):
    (path := tmp_path / "sheet.csv").write_text(f"name;type;Prod\na;{kind};{cell}\n", "utf-8")

    assert read(path) == {"context.a": {"Prod": text}}


@pytest.mark.parametrize(
    ("kind", "cell", "code"),
    [
        ("int", "20.000", "ambiguous-number"),
        ("date", "01.02.2024", "ambiguous-date"),
        ("date", "45376", "wrong-type"),
        ("bool", "FALSCH", "wrong-type"),
    ],
)
def test_a_cell_that_is_not_plainly_of_its_type_is_refused(tmp_path, kind, cell, code):
    (path := tmp_path / "sheet.csv").write_text(f"name;type;Prod\na;{kind};{cell}\n")

    with pytest.raises(Refusal, match="C2") as caught:
        read(path)

    assert [problem.code for problem in caught.value.problems] == [code]
    assert cell not in repr(caught.value.problems)


def formatted(tmp_path, number_format):
    def style(book):
        book["One"]["B2"].number_format = number_format

    return workbook(tmp_path, style, One=[["Name", "Prod"], ["a", 1234]])


@pytest.mark.parametrize(
    ("number_format", "text"), [("00000;@", "01234"), ("#,##0", "1234"), ('#,##0.00\\ "€";\\-#,##0.00\\ "€"', "1234")]
)
def test_number_formats(tmp_path, number_format, text):
    assert read(formatted(tmp_path, number_format)) == {"context.a": {"Prod": text}}


@pytest.mark.parametrize("number_format", ["00000\\-0000", "000 000", '"DE"000000'])
def test_a_number_shown_in_a_pattern_is_refused(tmp_path, number_format):
    with pytest.raises(Refusal, match="B2 is a number that is shown in a pattern"):
        read(formatted(tmp_path, number_format))


def test_a_value_corrected_by_striking_is_refused(tmp_path):
    def cell(**font):
        return [["Name", "Prod"], ["a", CellRichText(TextBlock(InlineFont(**font), "old"), "-db")]]

    assert read(workbook(tmp_path, One=cell(b=True))) == {"context.a": {"Prod": "old-db"}}
    with pytest.raises(Refusal, match="B2 has text that is struck through"):
        read(workbook(tmp_path, One=cell(strike=True)))
