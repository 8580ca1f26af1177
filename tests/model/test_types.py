from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import as_text
from configsvc.model.problems import BadValue, errors
from configsvc.model.types import typed
from configsvc.model.variables import Variable
from configsvc.resolve.validate import validate
from tests.support.workspaces import codes, one_group, problems, values

row = pytest.param


@pytest.mark.parametrize(
    "text", ["NO", "007", "1.10", "12:30", "1e3", "2026-01-02", "0x1F", "NULL", "on", ".inf", "1_0"]
)
def test_yaml_does_not_type_a_string(text):
    assert values(one_group("x: {}", f"x: {text}")) == {"x": text}


@pytest.mark.parametrize(
    ("options", "written", "expected"),
    [
        row("type: int", "010", 10, id="leading-zero-is-not-octal"),
        row("type: int", '" -5 "', -5, id="stray-spaces"),
        row("type: int", "1,000,000", 1_000_000, id="two-commas-can-only-be-thousands"),
        row("type: int", "20 000", 20_000, id="french-thousands"),
        row("type: int", "20\u202f000", 20_000, id="narrow-space-from-a-spreadsheet"),
        row("type: int", "5.0", 5, id="whole-number-from-a-spreadsheet"),
        row("type: int, thousands: ','", "20,000", 20_000, id="declared-thousands"),
        row("type: int", "9007199254740993", 9007199254740993, id="beyond-a-double"),
        row("type: decimal", "1.50", Decimal("1.50"), id="keeps-its-digits"),
        row("type: decimal", "1,5", Decimal("1.5"), id="decimal-comma"),
        row("type: decimal", "0,500", Decimal("0.500"), id="nothing-groups-after-a-zero"),
        row("type: decimal", "1.234,50", Decimal("1234.50"), id="german"),
        row("type: decimal", "1,234.50", Decimal("1234.50"), id="english"),
        row("type: decimal, thousands: .", "1.234", Decimal("1234"), id="declared-point-as-thousands"),
        row("type: decimal, thousands: .", "20,000", Decimal("20.000"), id="declared-so-the-comma-is-decimal"),
        *[row("type: bool", text, True, id=text) for text in ("true", "YES", "On", "y", "1")],
        *[row("type: bool", text, False, id=text) for text in ("False", "no", "OFF", "N", "0")],
        *[
            row("type: date", text, date(2026, 12, 30), id=text)
            for text in ("2026-12-30", "2026/12/30", "20261230", "30 Dec 2026", "December 30th, 2026", "30.12.2026")
        ],
        row("type: date", "12/30/2026", date(2026, 12, 30), id="there-is-no-month-30"),
        row("type: date", "04/04/2026", date(2026, 4, 4), id="both-readings-agree"),
        row("type: date", "2026-12-30 00:00:00", date(2026, 12, 30), id="midnight-from-a-spreadsheet"),
        row("type: date, format: '%d/%m/%Y'", "03/04/2026", date(2026, 4, 3), id="declared-format"),
        row("type: date, format: '%d/%m/%Y'", "2026-04-03", date(2026, 4, 3), id="iso-beside-a-format"),
        row("type: datetime", "2026-12-30 03:04:05", datetime(2026, 12, 30, 3, 4, 5), id="no-zone"),
        row("type: datetime", "2026-12-30T03:04:05Z", datetime(2026, 12, 30, 3, 4, 5, tzinfo=UTC), id="utc"),
        row("type: datetime", "30 Dec 2026 3:04 PM", datetime(2026, 12, 30, 15, 4), id="twelve-hour-clock"),
        row(
            "type: datetime",
            "30/12/2026 00:30 +02:00",
            datetime(2026, 12, 30, 0, 30, tzinfo=timezone(timedelta(hours=2))),
            id="offset",
        ),
        row("type: port", "65535", 65535, id="last-port"),
        row("type: url", "jdbc:sqlserver://h:1;app=My App", "jdbc:sqlserver://h:1;app=My App", id="jdbc-url"),
        row("type: path", r"C:\new\table", "C:\\new\\table", id="windows-path"),
        row("type: list", "[NO, 007]", ["NO", "007"], id="list-of-strings"),
        row("type: list, items: int", "1, 02", [1, 2], id="list-as-text"),
        row("type: list", """'["a,b", "c"]'""", ["a,b", "c"], id="list-as-json"),
        row("type: list", '""', [], id="empty-list-as-text"),
        row("type: list, items: json", "[{a: 1}]", [{"a": 1}], id="list-of-json"),
        row(
            "type: json",
            '{n: 3, d: 1.50, b: true, z: null, s: "3", zip: 007, country: NO}',
            {"n": 3, "d": Decimal("1.50"), "b": True, "z": None, "s": "3", "zip": "007", "country": "NO"},
            id="json-as-yaml",
        ),
        row("type: json", """'{"a": [1]}'""", {"a": [1]}, id="json-as-text"),
        row("type: json", "{literal: {env: prod}}", {"env": "prod"}, id="json-that-looks-like-a-reference"),
        row("type: json", "{env: prod, region: eu}", {"env": "prod", "region": "eu"}, id="json-with-a-key-env"),
    ],
)
def test_an_unambiguous_value_is_parsed(options, written, expected):
    value = values(one_group(f"x: {{{options}}}", f"x: {written}"))["x"]

    assert (type(value), as_text(value)) == (type(expected), as_text(expected))


@pytest.mark.parametrize(
    ("options", "written", "code", "named"),
    [
        row("type: int", "20,000", "ambiguous-number", "thousands", id="comma-either-way"),
        row("type: int", "1.000", "ambiguous-number", "thousands", id="point-either-way"),
        row("type: int, thousands: ','", "20.000", "ambiguous-number", "thousands", id="another-countrys-thousands"),
        row("type: decimal", "20,000", "ambiguous-number", "thousands", id="decimal-either-way"),
        row("type: date", "03/04/2026", "ambiguous-date", "format", id="day-or-month-first"),
        row("type: date", "30/12/26", "ambiguous-date", "format", id="two-digit-year"),
        row("type: datetime", "03/04/2026 10:00", "ambiguous-date", "format", id="with-a-time"),
        row("type: datetime", "2026-12-30 10.30", "wrong-type", "date and time", id="minutes-are-no-fraction"),
        row("type: datetime", "2026-12-30 10:30.15", "wrong-type", "date and time", id="seconds-are-no-fraction"),
        row("type: datetime", "2026-12-30 10-15", "wrong-type", "date and time", id="minutes-are-no-zone"),
        row("type: datetime", "2026-12-30 10:30p+01:00", "wrong-type", "date and time", id="no-letter-is-skipped"),
        row("type: datetime", "2026-12-30 10:30+01:75", "wrong-type", "date and time", id="no-such-zone"),
        row("type: int", "1.5", "wrong-type", "whole number", id="fraction"),
        row("type: int", "1.23E+11", "wrong-type", "whole number", id="rounded-by-a-spreadsheet"),
        row("type: int", "0x10", "wrong-type", "whole number", id="hexadecimal"),
        row("type: int", '""', "wrong-type", "whole number", id="empty"),
        row("type: int, thousands: ','", "1,5", "wrong-type", "whole number", id="not-the-declared-grouping"),
        row("type: decimal", "NaN", "wrong-type", "decimal", id="not-a-number"),
        row("type: decimal", "1e999999999", "limit", "digits", id="endless-exponent"),
        row("type: bool", "maybe", "wrong-type", "true/false", id="no-bool"),
        row("type: date", "2026-02-30", "wrong-type", "date", id="no-such-day"),
        row("type: date", "2026-02-03 10:00", "wrong-type", "date", id="time-would-be-lost"),
        row("type: port", "0", "wrong-type", "65535", id="port-zero"),
        row("type: url", "example.com/x", "wrong-type", "scheme", id="no-scheme"),
        row("type: url", "db.example.com:5432", "wrong-type", "scheme", id="host-and-port"),
        row("type: url", "https://", "wrong-type", "URL", id="scheme-alone"),
        row("type: path", '"data\\new"', "wrong-type", "control", id="backslash-in-double-quotes"),
        row("type: string", "[a]", "wrong-type", "quotes", id="list-for-a-string"),
        row("type: list, items: int", "[1, x]", "wrong-type", "item 2", id="bad-item"),
        row("type: list", "[{env: A}]", "wrong-type", "plain", id="reference-in-a-list"),
        row("type: json", "'{a: 1}'", "bad-json", "column 2", id="not-json"),
        row("type: json", "{vault: s/p#k, versoin: 2}", "bad-value", "literal", id="reference-with-a-typo"),
        row("type: list, items: int", "20,000", "ambiguous-list", "space", id="one-number-or-two"),
        row("type: list", """'"a,b", c'""", "ambiguous-list", "JSON", id="quoted-items"),
        row("type: url", "'C:\\data'", "wrong-type", "scheme", id="drive-letter"),
        row("type: date, format: '%Y-%d-%m'", "2026-01-13", "wrong-type", "%Y-%d-%m", id="format-that-looks-iso"),
        row("type: json", "{db: {vault: s/p#k}}", "bad-value", "not read inside", id="reference-inside-json"),
        row("type: json", "{url: '${x}'}", "unexpanded-name", "template", id="name-inside-json"),
        row("type: string", "vault:secret/a#b", "bad-value", "{vault:", id="reference-as-it-is-shown"),
        row("type: string", '"C:\\new"', "bad-value", "single quotes", id="windows-path-in-double-quotes"),
        row("choices: [a, b]", "A", "not-a-choice", "a, b", id="choices"),
        row("type: list, choices: [a]", "[a, c]", "not-a-choice", "choices", id="choices-of-items"),
        row("type: int, min: 1", "0", "below-min", "at least 1", id="min"),
        row("type: decimal, max: 1.5", "1.51", "above-max", "at most 1.5", id="max"),
        row("type: date, min: 2026-01-01", "2025-12-31", "below-min", "2026-01-01", id="earliest-day"),
        row("type: datetime, max: 2026-01-01", "2026-01-01T00:00:01Z", "above-max", "2026", id="zone-against-none"),
        row("min_length: 3", "ab", "too-short", "3 characters", id="min-length"),
        row("type: list, max_length: 1", "[a, b]", "too-long", "1 items", id="max-length-of-a-list"),
        row("pattern: '[a-z]+'", "abc1", "pattern-mismatch", "whole value", id="pattern-matches-the-start-only"),
        row("pattern: '[a-z]+'", '"abc\\n"', "pattern-mismatch", "whole value", id="pattern-and-a-line-end"),
        row("pattern: '(a+)+'", "a" * 200 + "!", "pattern-mismatch", "pattern", id="pattern-that-would-backtrack"),
    ],
)
def test_an_invalid_value_is_refused_with_its_location(options, written, code, named):
    (problem,) = problems(one_group(f"x: {{{options}}}", f"# values\nx: {written}"))

    assert (problem.code, problem.file, problem.line) == (code, "environments/Dev/g.yaml", 2)
    assert (problem.environment, problem.variable) == ("Dev", "g.x")
    assert named in problem.message + problem.hint


def test_bounds_are_inclusive_and_choices_are_typed():
    files = one_group("a: {type: int, min: 1, max: 1}\nb: {type: int, choices: [10, 20]}", "a: 1\nb: 010")

    assert codes(problems(files)) == []


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [
        ("int", st.integers()),
        ("decimal", st.decimals(-(10**30), 10**30, places=9)),
        ("date", st.dates()),
        ("datetime", st.datetimes(timezones=st.sampled_from([None, UTC]))),
        ("list", st.lists(st.text())),
    ],
)
@given(data=st.data())
def test_what_is_exported_as_text_reads_back_the_same(kind, strategy, data):
    value = data.draw(strategy)

    assert typed(as_text(value), Variable("g.x", type=kind)) == value


@pytest.mark.parametrize("text", ["a\nb", "a\r\n\r\nb\r\n", "a,\nb", "a\n, b", "- a\n- b"])
def test_a_list_may_have_one_item_on_each_line(text):
    assert typed(text, Variable("g.v", type="list")) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        pytest.param("- cn=a,dc=x\n- cn=b,dc=y", ["cn=a,dc=x", "cn=b,dc=y"], id="commas-behind-dashes"),
        pytest.param("a, b,\nc, d", ["a", "b", "c", "d"], id="wrapped-line"),
        pytest.param("a,\nb\nc", ["a", "b", "c"], id="forgotten-comma"),
    ],
)
def test_commas_and_lines_may_mix_where_that_is_clear(text, items):
    assert typed(text, Variable("g.v", type="list")) == items


@pytest.mark.parametrize(
    ("text", "items"),
    [
        pytest.param("cn=a,dc=x\ncn=b,dc=y", "string", id="commas-inside-lines"),
        pytest.param('a\n"b"', "string", id="quoted-line"),
        pytest.param("- 'a'\n- b", "string", id="yaml-quotes"),
        pytest.param("- a  # old\n- b", "string", id="yaml-comment"),
        pytest.param('{"a": 1}\n{"b": 2}', "json", id="json-lines"),
    ],
)
def test_lines_that_may_not_be_the_items_are_refused(text, items):
    with pytest.raises(BadValue, match="each line"):
        typed(text, Variable("g.v", type="list", items=items))


@pytest.mark.parametrize("value", ['"a, b\\nc"', '{literal: "a, b\\nc"}', '{env: X, default: "a, b\\nc"}'])
def test_unclear_lines_are_refused_in_a_draft_and_still_served_from_a_revision(value):
    schema = f"variables:\n  v: {{type: list, default: {value}}}\n"
    files = Snapshot(InMemory({"schemas/g.yaml": schema.encode(), "environments/Dev.yaml": b""}))

    assert [problem.code for problem in errors(validate(files))] == ["ambiguous-list"]
    assert errors(validate(files, strict=False)) == []
