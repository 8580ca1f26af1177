"""The bytes that each format writes, and what it refuses."""

import re
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest

from configsvc.formats.registry import WRITABLE, format_for, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from configsvc.model.values import Value
from configsvc.model.variables import Variable
from tests.support.awkward import AWKWARD, values_of

TYPED = {
    "url": "jdbc:pg://h:1/a?b=c",
    "rate": Decimal("1.50"),
    "day": date(2026, 1, 2),
    "at": datetime(2026, 1, 2, 3, 4, 5),
    "ids": [1, "b"],
    "ok": True,
}
DOCUMENTS = {
    "properties": 'at=2026-01-02T03:04:05\nday=2026-01-02\nids=[1,"b"]\nok=true\nrate=1.50\nurl=jdbc:pg://h:1/a?b=c\n',
    "json": '{\n  "at": "2026-01-02T03:04:05",\n  "day": "2026-01-02",\n  "ids": [1,"b"],\n  "ok": true,\n'
    '  "rate": 1.50,\n  "url": "jdbc:pg://h:1/a?b=c"\n}\n',
    "yaml": 'at: "2026-01-02T03:04:05"\nday: "2026-01-02"\nids: [1, "b"]\nok: true\nrate: 1.50\n'
    'url: "jdbc:pg://h:1/a?b=c"\n',
    "shell": "export at=2026-01-02T03:04:05\nexport day=2026-01-02\nexport ids='[1,\"b\"]'\nexport ok=true\n"
    "export rate=1.50\nexport url='jdbc:pg://h:1/a?b=c'\n",
    "powershell": "$env:at = '2026-01-02T03:04:05'\n$env:day = '2026-01-02'\n$env:ids = '[1,\"b\"]'\n"
    "$env:ok = 'true'\n$env:rate = '1.50'\n$env:url = 'jdbc:pg://h:1/a?b=c'\n",
    "dotenv": "at=2026-01-02T03:04:05\nday=2026-01-02\nids='[1,\"b\"]'\nok=true\nrate=1.50\n"
    "url='jdbc:pg://h:1/a?b=c'\n",
    "docker": 'at=2026-01-02T03:04:05\nday=2026-01-02\nids=[1,"b"]\nok=true\nrate=1.50\nurl=jdbc:pg://h:1/a?b=c\n',
    "talend-properties": 'at=2026-01-02 03\\:04\\:05\nday=2026-01-02 00\\:00\\:00\nids=[1,"b"]\nok=true\nrate=1.50\n'
    "url=jdbc\\:pg\\://h\\:1/a?b\\=c\n",
    "talend-args": '[\n  "--context_param", "at=2026-01-02 03:04:05",\n  "--context_param", "day=2026-01-02 00:00:00",'
    '\n  "--context_param", "ids=[1,\\"b\\"]",\n  "--context_param", "ok=true",\n  "--context_param", "rate=1.50",\n'
    '  "--context_param", "url=jdbc:pg://h:1/a?b=c"\n]\n',
    "talend": 'at;2026-01-02 03:04:05\nday;2026-01-02 00:00:00\nids;[1,"b"]\nok;true\nrate;1.50\n'
    "url;jdbc:pg://h:1/a?b=c\n",
}
DOCUMENTS["kettle"] = DOCUMENTS["properties"]
DOCUMENTS["talend-delimited"] = DOCUMENTS["talend"]
DOCUMENTS["compose"] = "# Written by ctx in the compose format\n" + DOCUMENTS["dotenv"]
DOCUMENTS["systemd"] = (
    "# Written by ctx in the systemd format\n"
    'at=2026-01-02T03:04:05\nday=2026-01-02\nids="[1,\\"b\\"]"\nok=true\nrate=1.50\nurl="jdbc:pg://h:1/a?b=c"\n'
)
DOCUMENTS["spark"] = (
    "# Written by ctx in the spark format\n"
    + "".join(f"spark.ctx.{line}" for line in DOCUMENTS["properties"].splitlines(True))
    + "# The next line hides the secrets in Spark's UI and logs.\n"
    + "spark.redaction.regex=(?:(?i)secret|password|token|access[.]?key)|^(?:"
    + "|".join(rf"spark\\.ctx\\.{name}" for name in sorted(TYPED))
    + ")$\n"
)
DOCUMENTS["dbt"] = DOCUMENTS["yaml"]
DOCUMENTS["github-env"] = re.sub("=(.*)", r"<<CTX_EOF\n\1\nCTX_EOF", DOCUMENTS["docker"])
DOCUMENTS["kubernetes"] = """# Written by ctx in the kubernetes format
apiVersion: v1
kind: ConfigMap
metadata:
  name: "context"
data: {}
---
apiVersion: v1
kind: Secret
metadata:
  name: "context"
type: Opaque
data:
  at: "MjAyNi0wMS0wMlQwMzowNDowNQ=="
  day: "MjAyNi0wMS0wMg=="
  ids: "WzEsImIiXQ=="
  ok: "dHJ1ZQ=="
  rate: "MS41MA=="
  url: "amRiYzpwZzovL2g6MS9hP2I9Yw=="
"""
DOCUMENTS["hop"] = """{"variables": [
  {"name": "at", "value": "2026-01-02T03:04:05", "description": ""},
  {"name": "day", "value": "2026-01-02", "description": ""},
  {"name": "ids", "value": "[1,\\"b\\"]", "description": ""},
  {"name": "ok", "value": "true", "description": ""},
  {"name": "rate", "value": "1.50", "description": ""},
  {"name": "url", "value": "jdbc:pg://h:1/a?b=c", "description": ""}
]}
"""


def written(format, data, **options):
    return write(format, values_of(data, secret=True), WriteOptions(**options)).decode()


def refusal(format, data, **options):
    with pytest.raises(Refusal) as caught:
        written(format, data, **options)
    return caught.value.problems


@pytest.mark.parametrize("format", WRITABLE)
def test_typed_values_give_the_same_bytes_in_any_order(format):
    documents = {written(format, dict(order), allow=("secrets",)) for order in (TYPED, reversed(TYPED.items()))}
    assert documents == {DOCUMENTS[format]}


@pytest.mark.parametrize(
    ("format", "data", "expected"),
    [
        pytest.param("docker", {"A": "x y"}, "A=x y\n", id="docker-adds-no-quotes"),
        pytest.param("docker", {"A": ' "x" #$y '}, 'A= "x" #$y \n', id="docker-escapes-nothing"),
        pytest.param("docker", {"A": "x" * 65533}, f"A={'x' * 65533}\n", id="longest-docker-line"),
        pytest.param("yaml", {"BRANCH": "0042", "COUNTRY": "NO"}, 'BRANCH: "0042"\nCOUNTRY: "NO"\n', id="yaml-quotes"),
        pytest.param("properties", {"CITY": "Łódź"}, "CITY=\\u0141\\u00f3d\\u017a\n", id="properties-are-ascii"),
        pytest.param("properties", {"A": "", "B": None, "C": "null"}, "A=\nC=null\n", id="empty-null-and-the-word"),
        pytest.param("shell", {"A": "", "B": None}, "unset -v B;\nexport A=''\n", id="shell-unsets-null"),
        pytest.param("docker", {"A": "", "B": None}, "A=\n", id="docker-does-not-inherit-for-null"),
        pytest.param("json", {"B": None}, '{\n  "B": null\n}\n', id="json-has-null"),
        pytest.param("json", {}, "{}\n", id="empty-json"),
        pytest.param("yaml", {}, "{}\n", id="empty-yaml"),
        pytest.param("dotenv", {"A": "dir\\"}, 'A="dir\\\\${:-}"\n', id="last-backslash-for-older-python-dotenv"),
        pytest.param("talend", {"city": "Zürich"}, "\ufeffcity;Zürich\n", id="talend-is-told-of-utf-8"),
        pytest.param("talend", {"a": "enc:utf8"}, "a;enc:utf8\n", id="not-talends-ciphertext"),
        pytest.param("powershell", {"A": "it's $x `n\\"}, "$env:A = 'it''s $x `n\\'\n", id="powershell-quote"),
        pytest.param(
            "powershell",
            {"A": "\u2019'\\\n\U0001f511"},
            "$env:A = [regex]::Unescape('\\u2019''\\\\\\u000a\\ud83d\\udd11')\n",
            id="powershell-curly-quote",
        ),
    ],
)
def test_spelling(format, data, expected):
    assert written(format, data) == expected


def test_powershell_stops_where_an_empty_value_would_be_unset():
    assert written("powershell", {"A": ""}).startswith("$env:A = ''; if (-not (Test-Path env:A)) { throw 'A is empty")


@pytest.mark.parametrize("format", ["json", "properties", "powershell"])
def test_output_is_printable_ascii(format):
    text = written(format, {name: text for name, text in AWKWARD.items() if name != "nul"})

    assert text.isascii()
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("format", "options", "expected"),
    [
        pytest.param("docker", {}, "dbZ=2\ndb_host_name=1\n", id="sorted-by-the-name-written"),
        pytest.param("dotenv", {"prefix": "app.", "upper": True}, "APP_DBZ=2\nAPP_DB_HOST_NAME=1\n", id="os-names"),
        pytest.param("properties", {"prefix": "a.", "upper": True}, "A.DB.HOST-NAME=1\nA.DBZ=2\n", id="dots-stay"),
    ],
)
def test_names_are_adjusted(format, options, expected):
    assert written(format, {"db.host-name": 1, "dbZ": 2}, **options) == expected


@pytest.mark.parametrize(
    ("format", "data"),
    [
        pytest.param("docker", "hunter2\nx", id="certificate-for-docker"),
        pytest.param("docker", "hunter2\r", id="docker-would-drop-a-last-carriage-return"),
        pytest.param("docker", "hunter2" + "x" * 65527, id="docker-line-one-byte-too-long"),
        pytest.param("docker", "hunter2\0", id="nul-for-docker"),
        pytest.param("powershell", "hunter2\0", id="nul-for-powershell"),
        pytest.param("powershell", "hunter2" * 5000, id="too-long-for-windows"),
        pytest.param("shell", "hunter2".ljust(128 * 1024 - 2), id="no-program-would-start"),
        pytest.param("compose", "hunter2".ljust(128 * 1024 - 2), id="no-container-would-start"),
        pytest.param("systemd", "hunter2".ljust(128 * 1024 - 2), id="no-service-would-start"),
        pytest.param("json", "hunter2\udc80", id="bytes-that-are-not-text"),
        pytest.param("talend", None, id="job-would-keep-its-old-value"),
        pytest.param("talend", "<TALEND_NULL>", id="null-marker"),
        pytest.param("talend", "enc:system.encryption.key.v1:hunter2=", id="ciphertext-from-studio"),
        pytest.param("talend", "enc:routine.encryption.key.v1:hunter2=", id="ciphertext-from-a-build"),
        pytest.param("talend", "enc:migration.token.encryption.key:hunter2=", id="ciphertext-from-a-migration"),
        pytest.param("talend", "ENC:[hunter2=]", id="ciphertext-from-7.2"),
        pytest.param("talend", 2**63, id="beyond-java-long"),
        pytest.param("talend", datetime(2026, 1, 2, 3, 4, 5, 600), id="fraction-of-a-second"),
        pytest.param("talend", datetime.fromisoformat("9999-12-31T23:59:59-23:00"), id="past-the-calendar"),
    ],
)
def test_each_value_that_cannot_be_carried_is_named_and_never_shown(format, data):
    problems = refusal(format, {"a": data, "fine": "x", "b": data})

    assert [(p.code, p.variable, p.file, p.line) for p in problems] == [
        ("unwritable-value", "app.a", "environments/Test/app.yaml", 1),
        ("unwritable-value", "app.b", "environments/Test/app.yaml", 3),
    ]
    assert "hunter2" not in repr(problems)


@pytest.mark.parametrize(
    ("format", "name", "options"),
    [
        pytest.param("shell", "2fa", {}, id="digit-first"),
        pytest.param("dotenv", "größe", {}, id="accent"),
        pytest.param("shell", "a", {"prefix": "x; rm "}, id="prefix-with-syntax"),
        pytest.param("shell", "uid", {"upper": True}, id="read-only-in-bash"),
        pytest.param("shell", "path", {"upper": True}, id="no-program-would-be-found"),
        pytest.param("shell", "IFS", {}, id="splits-the-shells-words"),
        pytest.param("shell", "LD_PRELOAD", {}, id="loads-code"),
        pytest.param("powershell", "path", {}, id="path-on-windows"),
        pytest.param("talend", "db.host", {}, id="dot-for-java"),
        pytest.param("talend", "class", {}, id="java-keyword"),
        pytest.param("talend", "db_host", {"separator": "_|"}, id="character-of-the-separator"),
    ],
)
def test_impossible_name_is_refused_with_a_format_that_takes_it(format, name, options):
    [problem] = refusal(format, {name: "x"}, **options)

    assert (problem.code, problem.variable) == ("unwritable-name", f"app.{name}")
    alternative = next(other for other in WRITABLE if f"{other} format" in problem.hint)
    assert "x" in written(alternative, {name: "x"})


@pytest.mark.parametrize(
    ("format", "data", "options"),
    [
        pytest.param("shell", {"db.host": "1", "db-host": "2"}, {}, id="dot-and-hyphen"),
        pytest.param("docker", {"db.host": None, "db_host": "2"}, {}, id="null-would-read-as-the-other"),
        pytest.param("powershell", {"host": "1", "HOST": "2"}, {}, id="windows-ignores-case"),
        pytest.param("json", {"host": "1", "Host": "2"}, {"upper": True}, id="upper"),
    ],
)
def test_collision_names_both_variables(format, data, options):
    problems = refusal(format, data, **options)

    assert [(p.code, p.variable) for p in problems] == [("name-collision", f"app.{name}") for name in data]


def test_variable_with_no_value_is_placed_at_its_declaration():
    with pytest.raises(Refusal) as caught:
        write("talend", {"note": Value(Variable("app.note", "schemas/app.yaml", 4), None)})

    assert [(p.file, p.line) for p in caught.value.problems] == [("schemas/app.yaml", 4)]


@pytest.mark.parametrize(
    ("format", "separator", "code"),
    [
        pytest.param("json", ";", "bad-separator", id="format-without-a-separator"),
        pytest.param("talend", "", "bad-separator", id="empty-separator"),
        pytest.param("talend", "\n", "bad-separator", id="line-break-as-separator"),
        pytest.param("csv", None, "unknown-format", id="format-that-is-only-read"),
    ],
)
def test_wrong_options(format, separator, code):
    assert [problem.code for problem in refusal(format, {"a": "1"}, separator=separator)] == [code]


@pytest.mark.parametrize(
    ("file_name", "format"),
    [
        ("out/Context.JSON", "json"),
        ("a.yaml", "yaml"),
        ("a.yml", "yaml"),
        ("a.sh", "shell"),
        ("a.PS1", "powershell"),
        (".env", "dotenv"),
        ("prod.env", "dotenv"),
        ("app/.env.prod", "dotenv"),
        (".env.json", "json"),
        (".env.d/context", "properties"),
        ("context.csv", "properties"),
    ],
)
def test_format_follows_the_file_name(file_name, format):
    assert format_for(file_name) == format


@pytest.mark.parametrize("format", WRITABLE)
def test_writing_imports_no_reader(format):
    script = f"import sys; from configsvc.formats.registry import write; write({format!r}, {{}}); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert not {"bs4", "javaproperties", "dotenv", "csv", "rich"}.intersection(imported)


def test_harmless_names_pass_for_the_shell():
    assert written("shell", {"HOME": "h", "USER": "u", "path": "p"}).count("export") == 3


def test_the_error_for_null_in_talend_suggests_what_a_job_can_use():
    [problem] = refusal("talend", {"a": None})

    assert "default" in problem.hint
    assert "json" not in problem.hint
