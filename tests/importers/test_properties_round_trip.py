"""`ctx import properties`: what goes in comes out, for every environment."""

import tempfile
from pathlib import Path

import javaproperties
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from configsvc.documents.yaml import parser as nodes
from configsvc.importers.writer.secrets import passwords
from tests.support.awkward import AWKWARD, texts
from tests.support.workspaces import Folder, one_group

SECRET = "hunter2-Zq8"
FIRST = {"code": "007", "rate": "1.10", "size": "5", "on": "true", "db.port": "5432", "ratio": "0.5", "first": "1"}
SECOND = {"code": "7", "rate": "1.1", "size": "", "on": "", "db.port": "0", "ratio": "2", "second": "x"}


def command(folder, environment, values, *flags):
    source = folder.root.parent / f"{environment}.properties"
    source.write_text(javaproperties.dumps(values, timestamp=False))
    return "import", "properties", source, *flags


def bring(folder, environment, values, *flags):
    """Imports, and gives the OS variables that the report asks for."""
    report = folder.ok(*command(folder, environment, values, "--format", "json", *flags)).json
    environ = {}
    for entry in report["references"]:
        text = values[entry["variable"].partition(".")[2]]
        stretches = passwords(text) if entry["part"] else []
        environ[entry["reference"].removeprefix("env:")] = text[slice(*stretches[0])] if stretches else text
    return environ


def exported(folder, environment, environ=None, group="context"):
    flags = "--group", group, "--format", "properties", "--reveal"
    return javaproperties.loads(folder.ok("export", "--env", environment, *flags, env=environ).out)


def check_round_trip(folder, files):
    environ = {}
    for environment, values in files.items():
        environ |= bring(folder, environment, values)
    folder.ok("validate")
    before = folder.tree()
    for environment, values in files.items():
        assert exported(folder, environment, environ) == values
        assert bring(folder, environment, values).items() <= environ.items()
        assert bring(folder, environment, values, "--overwrite").items() <= environ.items()
    assert folder.tree() == before
    assert SECRET not in str(before)


def test_awkward_values_come_back(folder):
    check_round_trip(folder, {"Dev": AWKWARD | {"host": "h", "null": "null", "kind": "{env: HOME}"}})


@pytest.mark.parametrize("order", [1, -1], ids=["in-order", "reversed"])
@pytest.mark.parametrize(
    ("start", "names"),
    [
        pytest.param("folder", ("Development", "Production"), id="empty-folder"),
        pytest.param("example", ("Development", "Production"), id="example"),
        pytest.param("example", ("Production", "Staging"), id="parent-and-child"),
    ],
)
def test_two_environments_share_a_group(request, start, names, order):
    first = FIRST | {"url": "ftp://h", "token": SECRET, "password": ""}
    second = SECOND | {"url": f"ftp://u:{SECRET}@h", "url_secret": SECRET * 2, "password": SECRET}
    check_round_trip(request.getfixturevalue(start), dict(list(zip(names, (first, second), strict=True))[::order]))


NAMES = st.sampled_from(["a", "a_secret", "port", "db.pwd", "db_pwd"])
# No OS variable can hold a NUL, a blank secret is refused, and ${ may start a reference.
VALUES = st.sampled_from(["", "1", "007", "1.5", "true", "${other}", f"pwd={SECRET}"]) | texts.filter(
    lambda text: "\0" not in text and "${" not in text and not text.isspace()
)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(NAMES, VALUES, min_size=1), min_size=2, max_size=3))
def test_any_files_come_back(files):
    assume(all("a_secret" not in later or "a_secret" in files[0] for later in files))  # Else a holder has the name.
    with tempfile.TemporaryDirectory() as scratch:
        check_round_trip(Folder(Path(scratch, "workspace")), dict(zip("ABC", files, strict=False)))


def test_two_groups_in_three_environments(folder):
    files = {"A": {"x": "1", "y": "2"}, "B": {"x": "3"}, "C": {"x": "4", "z": "5"}}
    for group, environment in ("gA", "hA", "gB", "gC", "hB", "hC"):
        bring(folder, environment, files[environment], "--group", group)
    folder.ok("validate")
    assert {name: exported(folder, name, group="h") for name in files} == files


def test_types_are_inferred_only_where_the_text_survives(folder):
    bring(folder, "Dev", FIRST | {"long": "12345678901234567890"})
    typed = {"size": 5, "on": True, "db.port": 5432, "ratio": 0.5, "first": 1, "long": "12345678901234567890"}
    assert folder.ok("export", "--env", "Dev", "--format", "json").json == FIRST | typed


def test_the_rest_of_the_example_exports_what_it_did(example):
    before = example.ok("export", "--env", "Staging", "--job", "archive_files", "--format", "json").out
    written = example.tree()
    bring(example, "Production", FIRST)
    assert example.ok("export", "--env", "Staging", "--job", "archive_files", "--format", "json").out == before
    assert written.items() < example.tree().items()


def test_a_new_environment_reports_what_an_existing_schema_needs(example):
    schema = example.text("schemas/hr_db.yaml")
    said = example.ok(*command(example, "QA", {"user": "u", "password": SECRET}, "--group", "hr_db")).err
    assert "hr_db.host in QA" in said
    assert example.text("schemas/hr_db.yaml") == schema


def test_a_declared_type_is_kept_and_a_changed_text_is_noted(folder):
    folder.write(one_group("n: {type: int, min: 1}"))
    arguments = command(folder, "Dev", {"n": "007"}, "--group", "g")
    assert "exported as 7" in folder.ok(*arguments).err
    assert "Nothing changed" in folder.ok(*arguments).err


def test_quotes_are_kept_as_java_keeps_them_and_noted(folder):
    said = folder.ok(*command(folder, "Dev", {"city": '"Bern"'})).err
    assert ":1: The value is in quotes" in " ".join(said.split())
    assert exported(folder, "Dev") == {"city": '"Bern"'}


def test_a_type_is_kept_if_an_override_would_change(folder):
    folder.write(one_group("n: {type: int}", "n: 1") | {"environments/Dev/customers/acme.yaml": "g.n: 010"})
    assert "whole number" in folder.run(*command(folder, "QA", {"n": ""}, "--group", "g")).err


@pytest.mark.parametrize("flags", [(), ("--dry-run",), ("--format", "json"), ("--vault-prefix", "secret/etl")])
def test_secrets_reach_neither_files_nor_output(folder, flags):
    folder.write(one_group("api_token: {required: false}"))
    values = {"api_token": SECRET, "dbPassword": f"{SECRET}2", "dsn": f"Server=h;Pwd={SECRET}3"}
    result = folder.ok(*command(folder, "Dev", values, "--group", "g", *flags))
    assert all(f"g.{name}" in result.out for name in values)
    assert SECRET not in str((result, folder.tree()))


def test_overwrite_replaces_values_and_references(folder):
    bring(folder, "Dev", {"host": "a", "password": SECRET})
    arguments = command(folder, "Dev", {"host": "b", "password": SECRET}, "--vault-prefix", "secret/etl/")
    assert "--overwrite" in folder.run(*arguments).err
    folder.ok(*arguments, "--overwrite")
    assert folder.text("environments/Dev/context.yaml") == (
        "host: b\npassword: {vault: secret/etl/Dev/context#password}\n"
    )


def test_values_without_a_schema_are_not_overwritten(folder):
    folder.write({"schemas/other.yaml": "", "environments/Dev/context.yaml": "host: mine\n"})
    assert "--overwrite" in folder.run(*command(folder, "Dev", {"host": "theirs"})).err


def test_map_names_the_environment_in_its_own_spelling(example):
    arguments = command(example, "PRD", {"a": "1"}, "--map", "prd=production", "--format", "json")
    assert example.ok(*arguments).json["environment"] == "Production"


@pytest.mark.parametrize(
    ("values", "flags", "status", "said"),
    [
        pytest.param({"a": "1"}, ["--dry-run"], 0, "Would change schemas/context.yaml", id="dry-run"),
        pytest.param({}, [], 1, "no values", id="empty-file"),
        pytest.param({f"{SECRET}!": ""}, [], 1, "Dev.properties:1", id="only-a-stray-line"),
        pytest.param({"a": "\ud83d"}, [], 1, "Dev.properties:1", id="half-an-emoji"),
        pytest.param({"a": "x" * 300_000}, [], 1, "256 KiB", id="huge-value"),
        pytest.param({"a": "1"}, ["--group", "jobs"], 1, "not a valid name", id="reserved-group"),
        pytest.param({"a": "1"}, ["--env", "a/b"], 1, "cannot be the name", id="environment-is-a-path"),
        pytest.param({"a": "1"}, ["--vault-prefix", "a//b"], 1, "Vault prefix", id="bad-prefix"),
    ],
)
def test_nothing_is_created(folder, values, flags, status, said):
    result = folder.run(*command(folder, "Dev", values, *flags))
    assert (result.status, folder.tree()) == (status, {})
    assert said in result.err
    assert SECRET not in result.err


def test_the_text_parsed_grows_with_the_file_and_no_faster(tmp_path, monkeypatch):
    parse, sizes = nodes.parse, []
    monkeypatch.setattr(nodes, "parse", lambda content, file: sizes.append(len(content)) or parse(content, file))

    def parsed(count):
        sizes.clear()
        folder = Folder(tmp_path / str(count))
        bring(folder, "A", {f"v{n:04}": "1" for n in range(count)})
        bring(folder, "B", {f"v{n:04}": "" for n in range(count // 2, count * 2)})
        return sum(sizes)

    assert parsed(500) < 11 * parsed(50)


def test_a_dotenv_file_expands_as_python_dotenv_does(folder, monkeypatch):
    from dotenv import dotenv_values

    environ = {"OUTSIDE": "/srv", "LATER": "os", "GIVEN": SECRET}
    text = "A=1$\nB=${A}/${OUTSIDE}/${LATER}\nLATER=x\nP=a\nQ=${P}\nP=${P}:b\nT=${:-$}{A}\nDB_PASSWORD=${GIVEN}\n"
    (source := folder.root.parent / ".env.dev").write_text(text)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    folder.ok("import", "dotenv", source)
    assert exported(folder, "dev", environ) == dotenv_values(source)
    assert SECRET not in folder.run("show", "--env", "dev", env=environ).both
    assert SECRET not in folder.run("export", "--env", "dev", "--format", "json", env=environ).both


def test_a_url_encoded_password_is_one_secret(folder):
    url = "postgresql://etl:a%2Fb@db.test/hr"
    report = folder.ok("import", "jdbc", "env:U", "--env=Test", "--format=json", env={"U": url}).json
    assert [entry["reference"] for entry in report["references"]] == ["env:TEST_DB_PASSWORD"]
    assert exported(folder, "Test", {"TEST_DB_PASSWORD": "a/b"}, "db")["url"] == url
