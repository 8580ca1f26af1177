"""Loaded files, as people and their tools save them."""

import csv
import io
import time
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configsvc.documents.schemas import LOAD_FORMATS
from configsvc.formats.registry import READABLE, read
from configsvc.model import limits
from configsvc.model.definitions import Layer, Origin
from configsvc.model.problems import Refusal, errors
from configsvc.model.variables import Variable
from tests.support.awkward import texts
from tests.support.java import java_properties
from tests.support.shared import shared

SAMPLES = {
    "values.txt": "\n\nHOST=h1\n \nCITY=Zürich €\n",
    "values": "# note\n\nHOST;h1\n! note\nCITY;Zürich €",
    "a.Properties": "# note \\\n\nHOST : h1\n\nCITY=Zürich \\\n   €\n",
    ".env.prod": "# note\n\nexport HOST=h1 # note\n\nCITY='Zürich €'\n",
    "a.CSV": "key,value\n,\nHOST,h1\n\nCITY,Zürich €\n",
    "a.json": '\n{\n"HOST": "h1",\n\n"CITY": "Zürich €"}',
}


def load(file, text, **options):
    assignments, warnings = read(text.encode(), file, **options)
    assert all(warning.warning and warning.file == file for warning in warnings)
    assert "hunter2" not in repr(warnings)
    return {a.name: a.value.reveal() for a in assignments}, [(warning.code, warning.line) for warning in warnings]


def test_every_format_that_a_load_may_name_is_read():
    assert set(READABLE) == set(LOAD_FORMATS)


@pytest.mark.parametrize("file", SAMPLES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=["unix", "windows", "old-mac"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_values_and_their_lines_however_the_file_is_saved(file, line_end, encoding):
    assignments, warnings = read(SAMPLES[file].replace("\n", line_end).encode(encoding), file)

    assert [(a.name, a.value.reveal(), a.origin) for a in assignments] == [
        ("HOST", "h1", Origin(Layer.LOAD, file, 3)),
        ("CITY", "Zürich €", Origin(Layer.LOAD, file, 5)),
    ]
    assert [(warning.code, warning.line) for warning in warnings] == [("code-page", 5)] * (encoding == "cp1252")


@pytest.mark.parametrize("format", ["talend", "properties", "dotenv"])
def test_byte_order_mark_does_not_hide_the_first_name(format):
    assert load("f", "\ufeffHOST=h1", format=format) == ({"HOST": "h1"}, [])


@pytest.mark.parametrize("file", SAMPLES)
@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe", b" \r\n"])
def test_empty_file_gives_nothing_quietly(file, content, caplog):
    assert read(content, file) == ([], [])
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        pytest.param("f.txt", "url=jdbc:x;a=b", {"url": "jdbc:x;a=b"}, id="semicolon-in-a-value"),
        pytest.param("f.txt", "url;jdbc:x?a=b", {"url": "jdbc:x?a=b"}, id="equals-in-a-value"),
        pytest.param("f.txt", 'a="C:\\new" #x\nb=', {"a": '"C:\\new" #x', "b": ""}, id="no-quotes-or-escapes"),
        pytest.param("f.txt", "  a\t=1\nA=2", {"a": "1", "A": "2"}, id="names-are-trimmed-and-keep-their-case"),
        pytest.param("f.txt", "a   = x y \nb = ", {"a": "x y", "b": ""}, id="spaces-around-the-separator"),
        pytest.param("f.txt", "a=1\f2\x0b3\x1c4", {"a": "1\f2\x0b3\x1c4"}, id="form-feed-ends-no-line"),
        pytest.param("f.txt", "a=1\na=1", {"a": "1"}, id="same-line-twice"),
        pytest.param("f.txt", "# a=1\n", {}, id="everything-commented-out"),
        pytest.param("f.txt", "a=>1\nb=2", {"a": ">1", "b": "2"}, id="one-value-starts-with-an-angle"),
        pytest.param(".env", 'CERT="top\nend"\nN=1', {"CERT": "top\nend", "N": "1"}, id="certificate-on-two-lines"),
        pytest.param("f.properties", "a=\\u0141\\:\\ \nb\n", {"a": "Ł: ", "b": ""}, id="java-escapes"),
        pytest.param("f.properties", r"a=C\:\\temp" "\nb=x\\ny", {"a": r"C:\temp", "b": "x\ny"}, id="meant-escapes"),
        pytest.param("f.txt", 'a\tx=1;y\nb\t"1,2"\nc\t', {"a": "x=1;y", "b": "1,2", "c": ""}, id="excel-text"),
        pytest.param("f.txt", "a;x;\nb;2", {"a": "x;", "b": "2"}, id="one-value-ends-in-the-separator"),
        pytest.param("f.properties", "a=1\\", {"a": "1"}, id="last-line-continued"),
        pytest.param(
            "f.json",
            '{"a": 1.50, "b": null, "c": {"d:": ["}"]}, "e": true}',
            {"a": Decimal("1.50"), "b": None, "c": {"d:": ["}"]}, "e": True},
            id="typed-json",
        ),
        pytest.param("f.csv", 'a;"x\nb,c\nd,e"', {"a": "x\nb,c\nd,e"}, id="cell-whose-lines-look-like-rows"),
        pytest.param("f.csv", "a;1,5\nb;2,5", {"a": "1,5", "b": "2,5"}, id="decimal-commas"),
        pytest.param("f.csv", "name,Ann\nkey,", {"name": "Ann", "key": ""}, id="variables-named-like-headings"),
        pytest.param("f.csv", "a," + "x" * 200_000, {"a": "x" * 200_000}, id="long-cell"),
    ],
)
def test_reading(file, text, expected):
    assert load(file, text) == (expected, [])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param('host,h1\nids,"1,2"', id="no-header"),
        pytest.param("Name;Value\nhost;h1\nids;1,2", id="semicolons"),
        pytest.param("KEY\tVALUE\nhost\th1\nids\t1,2", id="tabs"),
        pytest.param("host|h1\nids|1,2", id="pipes"),
        pytest.param("sep=:\nhost:h1\nids:1,2", id="excel-separator-line"),
        pytest.param('"value","note","variable name"\n"h1","","host"\n"1,2","x","ids"', id="other-column-order"),
        pytest.param("#;name;value\n1;host;h1\n2;ids;1,2", id="numbered-rows"),
        pytest.param("Settings, 2026;\nProduction;\n;\nkey;value\nhost;h1\n;\nids;1,2", id="title-and-empty-rows"),
        pytest.param("key;value\nhost;h1\nkey;value\nids;1,2", id="two-exports-joined"),
        pytest.param(";host;h1;;\n;ids;1,2;;", id="empty-columns-around"),
        pytest.param('host, h1\nids, "1,2"', id="typed-with-spaces"),
        pytest.param('key, value\nhost, h1\nids,"1,2"', id="typed-with-some-spaces"),
        pytest.param("# note\nhost ; h1 \nids;1,2", id="comment-and-padding"),
    ],
)
def test_spreadsheet(text):
    assert load("f.csv", text) == ({"host": "h1", "ids": "1,2"}, [])


@given(st.lists(texts.filter(lambda text: not {"\0", "\r"} & set(text)), max_size=5), st.sampled_from(",;\t|"))
def test_spreadsheet_cells_are_read_exactly(cells, delimiter):
    data = {f"v{n}": cell for n, cell in enumerate(cells)}
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([("name", "value"), *data.items()])

    assert load("f.csv", saved.getvalue())[0] == data


@pytest.mark.parametrize(
    ("file", "text", "value", "warning"),
    [
        pytest.param("f.txt", "a=1\nhunter2", "1", ("line-skipped", 2), id="value-wrapped-onto-the-next-line"),
        pytest.param("f.txt", "a=1\nhunter2/+x==", "1", ("line-skipped", 2), id="wrapped-base64"),
        pytest.param("f.txt", "a=1\nb=hunter2\u2028c=3", "1", ("line-skipped", 2), id="line-that-talend-loses"),
        pytest.param("f.txt", "a=hunter2\na=2", "2", ("duplicate-name", 2), id="last-duplicate-wins"),
        pytest.param("f.txt", "a= hunter2 ", " hunter2 ", ("spaces-kept", 1), id="spaces-that-talend-keeps"),
        pytest.param("f.properties", "a=hunter2 ", "hunter2 ", ("spaces-kept", 1), id="space-that-java-keeps"),
        pytest.param("f.properties", r"a=C:\data\in", "C:datain", ("backslash-lost", 1), id="dropped-backslash"),
        pytest.param("f.properties", r"a=C:\temp", "C:\temp", ("backslash-lost", 1), id="tab-in-a-path"),
        pytest.param("f.properties", r"a=\\nas\new", "\\nas\new", ("backslash-lost", 1), id="line-end-in-a-share"),
        pytest.param("f.properties", "a=C:\\\nb=1", "C:b=1", ("backslash-lost", 1), id="drive-joins-the-next-line"),
        pytest.param("f.txt", "a;hunter2;", "hunter2;", ("separator-kept", 1), id="empty-last-column"),
        pytest.param(".env", "a=${PATH}", "${PATH}", ("not-expanded", 1), id="os-variable-is-not-expanded"),
        pytest.param(".env", "a=1\n\nhunter2", "1", ("line-skipped", 3), id="name-alone"),
        pytest.param("f.csv", "b,hunter2\nkey,value\na,1", "1", ("line-skipped", 1), id="row-above-the-header"),
        pytest.param("f.csv", "My settings\na,1", "1", ("line-skipped", 1), id="title-without-a-header"),
    ],
)
def test_warning_gives_only_the_line(file, text, value, warning):
    assert load(file, text) == ({"a": value}, [warning])


@pytest.mark.parametrize(
    ("file", "text", "options", "expected"),
    [
        pytest.param("f.txt", "a=>1", {"separator": "=>"}, "1", id="arrow"),
        pytest.param("f.txt", "a=>1", {"separator": "="}, ">1", id="not-an-arrow"),
        pytest.param("f.csv", 'a;"1";2', {"format": "talend"}, '"1";2', id="talend-file-named-csv"),
        pytest.param("f.csv", "a:1,2", {"separator": ":"}, "1,2", id="unusual-csv"),
    ],
)
def test_format_and_separator_resolve_an_ambiguous_file(file, text, options, expected):
    assert load(file, text, **options) == ({"a": expected}, [])


@pytest.mark.parametrize(
    ("file", "text", "code", "lines", "advice"),
    [
        pytest.param("f.txt", "a;hunter2\nb=2", "ambiguous-separator", [2], "`separator`", id="both-separators"),
        pytest.param("f.txt", "a=>hunter2\nb=>2", "ambiguous-separator", [1], "`separator`", id="arrows"),
        pytest.param("f.txt", "a|hunter2", "nothing-read", [None], "`separator`", id="pipes"),
        pytest.param("f.txt", "a,hunter2", "nothing-read", [None], ".csv", id="csv-named-txt"),
        pytest.param("f.yaml", "a=hunter2", "bad-yaml", [1], "`format`", id="not-yaml"),
        pytest.param("f.txt", "a=hunter2\0", "not-text", [None], "UTF-8", id="binary"),
        pytest.param("f.txt", "a=hunter2".ljust(limits.MIB + 1), "limit", [None], "smaller", id="over-the-limit"),
        pytest.param("f.properties", "a=\\users\nb=1\nc=\\uhunter2", "bad-line", [1, 3], "Double", id="windows-path"),
        pytest.param("f.properties", '<?xml version="1.0"?>', "not-properties", [None], "contexts/", id="talend-item"),
        pytest.param(".env", "a b=1\n\nc='hunter2", "bad-line", [1, 3], "quotes", id="open-quote"),
        pytest.param("f.json", '{"a": 1,\n"b": hunter2}', "bad-json", [2], "Correct", id="text-without-quotes"),
        pytest.param("f.json", '["hunter2"]', "bad-json", [1], "name", id="not-an-object"),
        pytest.param("f.csv", 'a,1\nb,"hunter2\nc,3', "bad-line", [2], "quotes", id="cell-never-closed"),
        pytest.param("f.csv", "key,value\na,hunter2,x", "ambiguous-columns", [2], "Quote", id="comma-without-quotes"),
        pytest.param("f.csv", "name,Dev,Prod\na,1,2", "ambiguous-columns", [1, 2], "header", id="environment-columns"),
        pytest.param("f.csv", "key,name,value\na,b,c", "ambiguous-columns", [1], "one `name`", id="two-name-columns"),
        pytest.param("f.csv", "a,hunter2\nb;2", "ambiguous-separator", [None], "`separator`", id="mixed-csv"),
    ],
)
def test_refusal_gives_every_line_and_no_value(file, text, code, lines, advice):
    with pytest.raises(Refusal) as caught:
        read(text.encode(), file)

    found = errors(caught.value.problems)
    assert [(p.code, p.file, p.line) for p in found] == [(code, file, line) for line in lines]
    assert advice in found[0].hint
    assert "hunter2" not in repr(caught.value.problems)


@pytest.mark.parametrize(("file", "separator"), [("f.json", ";"), ("f.txt", ""), ("f.csv", "=>")])
def test_separator_that_the_format_cannot_use(file, separator):
    with pytest.raises(Refusal) as caught:
        read(b"", file, separator=separator)

    assert [(p.code, p.file) for p in caught.value.problems] == [("bad-separator", file)]


def test_wrong_file_does_not_flood_the_log():
    _, warnings = read(b"a=1\n" + b"text\n" * 5000, "f.txt")

    assert len(warnings) == 100
    assert "not listed" in warnings[-1].message


@pytest.mark.parametrize("name", ["Default", "PROD"])
def test_real_context_file_reads_as_in_java(name):
    path = shared(f"samples/talend/build-7.2/mainJob/dbgap_aws/mainjob_0_1/contexts/{name}.properties")

    assert load(path.name, path.read_text("ascii"))[0] == java_properties(path) != {}


@given(st.sampled_from(READABLE), st.binary(max_size=40) | st.lists(texts).map(lambda lines: "\n".join(lines).encode()))
def test_any_bytes_give_values_or_a_refusal(format, content):
    try:
        assignments, problems = read(content, "f", format)
    except Refusal as refusal:
        assignments, problems = [], refusal.problems
    assert {a.origin.file for a in assignments} | {p.file for p in problems} <= {"f"}


@pytest.mark.parametrize(
    ("format", "piece"),
    [
        pytest.param("properties", "abc\\\n", id="one-entry-continued-to-the-end"),
        pytest.param("properties", "\\", id="backslashes"),
        pytest.param("dotenv", "${", id="expansions-never-closed"),
        pytest.param("dotenv", " ", id="spaces"),
        pytest.param("talend", "a", id="one-long-value"),
        pytest.param("csv", ",;\t|", id="every-delimiter"),
    ],
)
def test_largest_file_is_read_in_seconds(format, piece):
    content = ("a=" + piece * limits.DOCUMENT_BYTES).encode()[: limits.DOCUMENT_BYTES]
    started = time.process_time()
    with suppress(Refusal):
        read(content, "f", format)

    assert time.process_time() - started < 10


def test_a_transposed_table_is_detected_from_the_variable_names():
    variables = {name: Variable(f"g.{name}") for name in ("host", "port", "sort_by")}
    with pytest.raises(Refusal, match="across the top"):
        load("f.csv", "host,port\nh1,99", variables=variables)

    assert load("f.csv", "sort_by,host\nport,99", variables=variables) == ({"sort_by": "host", "port": "99"}, [])


def test_format_that_contradicts_the_first_line_is_refused():
    with pytest.raises(Refusal, match="properties format"):
        load("f.txt", "# Written by ctx in the properties format\na=1", format="talend")
