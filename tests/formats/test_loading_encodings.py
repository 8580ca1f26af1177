"""Every reader gives the same for a file as Windows, a wiki or a spreadsheet leaves it, or reports what is unclear."""

import json
import unicodedata

import pytest

from configsvc.formats.registry import read
from configsvc.model.problems import Refusal
from configsvc.store.remote.connection import read_token

FILES = {
    "schemas/app.yaml": "variables:\n  city: &t {default: none}\n  zip: *t\n  port: {type: int, default: 1}\n",
    "environments/Test.yaml": "",
}
CLEAN = {
    "f.txt": ("city=Kraków\n", "zip=007"),
    "f.properties": ("city=Kraków\n", "zip=007"),
    "f.env": ("city=Kraków\n", "zip=007"),
    "f.csv": ("city,Kraków\n", "zip,007"),
    "f.json": ('{"city": "Kraków",\n', '"zip": "007"}'),
}
JOINED = {
    "copy-a-plus-b": lambda a, b: f"{a}{b}\x1a".encode(),
    "ctrl-z-on-its-own-line": lambda a, b: f"{a}{b}\r\n\x1a".encode(),
    "two-marked-files": lambda a, b: a.encode("utf-8-sig") + b.encode("utf-8-sig"),
    "two-powershell-files": lambda a, b: a.encode("utf-16") + b.encode("utf-16"),
    "marked-twice": lambda a, b: f"\ufeff{a}{b}".encode("utf-8-sig"),
    "zero-width-space-from-a-wiki": lambda a, b: f"{a}\u200b{b}".encode(),
}
FLOW = """<?xml version="1.0" encoding="UTF-8"?>
<job><parameters><parameter><name>city</name><default_value>Kraków</default_value></parameter></parameters></job>"""
GROUP = """<t:ContextType name="Test" xmlns:t="t"><contextParameter name="city" value="Kraków"/></t:ContextType>"""


def load(file, content):
    assignments, warnings = read(content if isinstance(content, bytes) else content.encode(), file)
    return {a.name: a.value.reveal() for a in assignments}, [warning.code for warning in warnings]


def city(folder, *options):
    result = folder.ok("get", "city", "--env=Test", *options)
    return result.out.removesuffix("\n"), result.err


@pytest.mark.parametrize("file", CLEAN)
@pytest.mark.parametrize("join", JOINED.values(), ids=JOINED)
def test_joined_files_load_as_one(file, join):
    assert load(file, join(*CLEAN[file])) == ({"city": "Kraków", "zip": "007"}, [])


@pytest.mark.parametrize("join", JOINED.values(), ids=JOINED)
def test_token_file(tmp_path, join):
    (tmp_path / "token").write_bytes(join("", "ctx_abc"))

    assert read_token({"CTX_TOKEN_FILE": str(tmp_path / "token")}) == "ctx_abc"


@pytest.mark.parametrize(
    ("file", "text", "value", "warnings"),
    [
        pytest.param("f.txt", "a\xa0=\xa0x", "x", [], id="padded-with-no-break-spaces"),
        pytest.param("f.properties", "\xa0a\xa0=x", "x", [], id="no-break-spaces-around-a-name"),
        pytest.param("f.properties", "a=x\xa0", "x\xa0", ["pasted-text"], id="no-break-space-at-the-end"),
        pytest.param("f.csv", "a,\u202aC:\\in", "\u202aC:\\in", ["pasted-text"], id="path-copied-from-explorer"),
        pytest.param(".env", "a=“x y”", "“x y”", ["pasted-text"], id="curly-quotes"),
        pytest.param(".env", "a=“x” or “y”", "“x” or “y”", [], id="prose-with-quotes"),
        pytest.param("f.txt", "a=x  # checked", "x  # checked", ["comment-kept"], id="comment-after-a-value"),
        pytest.param("f.properties", 'a="x"', '"x"', ["quoted"], id="quotes-that-java-keeps"),
        pytest.param("f.csv", 'a,="007"', "007", [], id="zeros-kept-by-a-formula"),
        pytest.param("f.csv", "a,1.5E+10", "1.5E+10", [], id="typed-exponent"),
        pytest.param("f.txt", "# für\na=x".encode("cp1252"), "x", [], id="code-page-only-in-a-comment"),
        pytest.param("CONTEX~1.PRO", r"a=C\:\\in", r"C:\in", [], id="short-name"),
    ],
)
def test_loaded_value(file, text, value, warnings):
    assert load(file, text) == ({"a": value}, warnings)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        pytest.param("f.json", "{“a”: 1}".encode(), "curly quote", id="pasted-json"),
        pytest.param("f.txt", b"a=1\r\n" + "b=2".encode("utf-16-le"), "Add-Content", id="powershell-appended"),
    ],
)
def test_refusal_names_the_cause(file, content, cause):
    with pytest.raises(Refusal) as caught:
        read(content, file)

    assert cause in repr(caught.value.problems[0]).replace("\\'", "'")


@pytest.mark.parametrize(
    ("text", "encoding"), [("Łódź", "windows-1250"), ("Київ", "cp1251"), ("Genève", "mac-roman"), ("Köln", "CP1252")]
)
def test_a_load_names_its_code_page(folder, text, encoding):
    folder.write(FILES | {"environments/Test.yaml": "load: [f.txt]", "f.txt": f"city={text}".encode(encoding)})
    assert "Windows-1252" in folder.run("get", "city", "--env=Test").err

    folder.write({"environments/Test.yaml": f"load: [{{file: f.txt, encoding: {encoding}}}]"})
    assert city(folder) == (text, "")

    folder.write({"f.txt": f"city={text}".encode()})
    assert city(folder) == (text, "")


@pytest.mark.parametrize(
    ("file", "line"),
    [
        pytest.param("f.txt", "{}: Bern", id="another-separator"),
        pytest.param("f.txt", "  {} Bern", id="indented"),
        pytest.param("f.txt", "text\n" * 150 + "{} Bern", id="past-the-listed-warnings"),
        pytest.param("f.env", "{}", id="name-alone"),
        pytest.param("f.properties", r"{}=C:\data\in", id="dropped-backslash"),
        pytest.param("f.properties", r"{}=C:\temp", id="tab-in-a-path"),
        pytest.param("f.properties", r"{}=\\nas\in", id="share"),
    ],
)
def test_a_lost_value_refuses_only_the_context_that_has_its_variable(folder, file, line):
    folder.write(FILES | {file: "zip=1\n" + line.format("city")})
    result = folder.run("get", "city", "--env=Test", f"--load={folder.root / file}")
    assert (result.status, result.out) == (1, "")

    folder.write({file: "zip=1\n" + line.format("other")})
    assert city(folder, f"--load={folder.root / file}")[0] == "none"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",#N/A", "formula error"),
        (";#BEZUG!", "formula error"),
        (",Err:502", "formula"),
        (";4,00638E+12", "has rounded"),
    ],
)
def test_a_damaged_cell_refuses_only_the_context_that_has_its_variable(folder, row, cause):
    export = "export", "--env=Test", "--format=json", f"--load={folder.root / 'f.csv'}"
    for name in ("city", "app.city"):
        result = folder.write(FILES | {"f.csv": f"{name}{row[0]}Bern\n{name}{row}"}).run(*export)
        assert (result.status, result.out, cause in result.err) == (1, "", True)

    assert folder.write({"f.csv": f"city{row[0]}Bern\nother{row}"}).ok(*export).json["city"] == "Bern"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        *(("f.txt", f"{line}\ncity=Bern") for line in (";city=old", "// city of the shop", "[city]", "city settings")),
        *(("f.txt", f"city=Bern\n{line}") for line in (";zip=old", "[zip]", "===== port =====", "city settings")),
        ("f.csv", "city,#N/A\ncity,Bern"),
        ("f.properties", "city=C:\\data\ncity=Bern"),
    ],
)
def test_comments_headings_and_replaced_lines_only_warn(folder, file, text):
    value, warnings = city(folder.write(FILES | {file: text}), f"--load={folder.root / file}")

    assert (value, file in warnings) == ("Bern", True)


@pytest.mark.parametrize("encoding", ["ansi-ish", "utf-16", "hex"])
def test_an_unknown_code_page_is_refused(folder, encoding):
    folder.write(FILES | {"environments/Test.yaml": f"load: [{{file: f.txt, encoding: {encoding}}}]"})

    assert "Unknown encoding" in folder.run("validate").err


@pytest.mark.parametrize(
    ("content", "value", "warning"),
    [
        pytest.param(b"word\r\n\x1a", "word", "", id="ctrl-z"),
        pytest.param(b"\xff\xfe", "", "", id="powershell-wrote-nothing"),
        pytest.param(b"top\nend\n\n", "top\nend\n", "", id="several-lines"),
        pytest.param(b"word \r\n", "word ", "white space", id="echo-in-cmd"),
        pytest.param(b"word\n\n", "word\n", "white space", id="empty-last-line"),
        pytest.param("wörd".encode("cp1252"), "wörd", "Windows-1252", id="code-page"),
    ],
)
def test_referenced_file(folder, content, value, warning):
    folder.write(FILES | {"environments/Test/app.yaml": "city: {file: f}", "f": content})

    found, said = city(folder, "--reveal")

    assert (found, bool(said)) == (value, bool(warning))
    assert warning in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        pytest.param("city: “Bern”", "curly quotes", id="curly-quotes"),
        pytest.param("city:\n  template: “in ${zip}”", "curly quotes", id="template"),
        pytest.param("city: Bern\xa0", "U+00A0", id="no-break-space"),
        pytest.param("city: Bern\n\x1a", "Ctrl-Z", id="ctrl-z"),
        pytest.param("city: Łódź".encode("cp1250"), "not UTF-8", id="code-page"),
    ],
)
def test_document_is_refused(folder, line, cause):
    result = folder.write(FILES | {"environments/Test/app.yaml": line}).run("get", "city", "--env=Test")

    assert (result.status, result.out) == (1, "")
    assert cause in result.err


def test_document_keeps_what_is_quoted_and_types_the_rest(folder):
    folder.write(FILES | {"environments/Test/app.yaml": "city: '“Bern”'\nport: 80\xa0"})

    assert folder.ok("export", "--env=Test", "--format=json").json == {"city": "“Bern”", "port": 80, "zip": "none"}


@pytest.mark.parametrize(
    ("kind", "file", "text"),
    [
        ("properties", "Test.properties", "city=Kraków"),
        ("csv", "f.csv", "name;Test\ncity;Kraków"),
        ("hop", "f.json", '{"variables": [{"name": "city", "value": "Kraków"}]}'),
        ("kettle", "f.kjb", FLOW),
        ("talend", "F_0.1.ITEM", GROUP),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_import_reports_an_assumed_code_page(folder, kind, file, text, encoding):
    folder.write({file: f"{text}\x1a".encode(encoding)})

    report = folder.ok("import", kind, file, "--env=Test", "--format=json").json

    assert [problem["code"] for problem in report["suspicious"]] == ["code-page"] * (encoding == "cp1252")
    assert any("Kraków" in (folder.root / name).read_text("utf-8") for name in report["files"])


def test_rows_warn_once_and_run(folder):
    folder.write(FILES | {"rows.csv": "#TYPE System.Object\r\ncity\r\nKraków\r\nBern \r\n\x1a".encode("cp1252")})

    result = folder.ok("run", "--env=Test", "--each=rows.csv", "--", "sh", "-c", 'test "$city" != none')

    assert "2 succeeded" in result.err
    assert (result.err.count("Windows-1252"), result.err.count("white space")) == (1, 1)


def test_hop_file_from_powershell_is_compared_as_one(folder):
    content = json.dumps({"variables": [{"name": n, "value": "none"} for n in ("city", "zip")]}).encode("utf-16")
    folder.write(FILES | {"f.json": content})

    assert "Values: 1 removed." in folder.ok("diff", "Test@draft", "file:f.json").out


def test_files_named_by_macos_and_windows_are_imported(folder):
    registered = {"name": "Test", "configurationFiles": ["C:\\hop\\ZÜRICH.json"]}
    files = {
        "hop/hop-config.json": json.dumps({"projectsConfig": {"lifecycleEnvironments": [registered]}}),
        "hop/Zürich.json": '{"variables": [{"name": "city", "value": "Bern"}]}',
        "hop/Bücher.hwf": "<workflow><name>${city}</name></workflow>",
        "hop/._Bücher.hwf": "\0\5\26\7",
    }
    folder.write({unicodedata.normalize("NFD", name): text for name, text in files.items()}).ok("import", "hop", "hop")

    assert city(folder, "--job=Bücher") == ("Bern", "")


def test_name_that_only_looks_the_same_is_explained(folder):
    folder.write(FILES | {"environments/Test/customers/Mu\u0308ller.yaml": ""})

    assert "accents as separate characters" in folder.run("get", "city", "--env=Test", "--customer=Müller").err
