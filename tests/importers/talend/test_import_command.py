"""After `ctx import talend`, Java reads from an export what a job reads from Studio's build."""

import re
import shlex

import pytest

from tests.support.java import java_properties
from tests.support.shared import ROOT, shared
from tests.support.talend import group, job, project, save, settings, variable

CIPHERTEXT = "enc:system.encryption.key.v1:AAAA"
BUILT = r"""#this is context properties
host=drifted
port=
password=enc\:routine.encryption.key.v1\:AAAA
inbox=D\:\\in\\Z\u00FCrich
verbose=
since=yyyy-MM-dd HH\:mm\:ss;2021-06-13 13\:19\:56
note=null
"""


def database(host, port, link=""):
    values = [("host", host, "String"), ("port", port, "Integer"), ("password", CIPHERTEXT, "Password")]
    return [variable(*value, group=link) for value in values]


def orders(link=""):
    return [variable("inbox", r'"D:\\in\\Z\u00fcrich"', "Directory", link), variable("verbose", "", "Boolean", link)]


OWN = [variable("since", "2021-06-13 13:19:56", "Date"), variable("note", "null")]
PROJECT = (
    project("SHOP")
    | group("db", {"DEV": database("localhost", "5432"), "PRD": [*database("db", ""), variable("unused", "x")]})
    | group("orders", {"DEV": orders()})
    | job(
        "load_orders",
        {
            "DEV": database("localhost", "5432", "db") + orders("orders") + OWN,
            "PRD": database("drifted", "", "db") + orders("orders") + OWN,
        },
    )
)


def passwords(folder):
    return dict.fromkeys(re.findall(r"env: *(\w+)", str(folder.tree())), "given")


def test_the_guides_commands_end_with_no_difference(folder):
    save(folder.root.parent / "project", PROJECT)
    folder.write({"old.properties": BUILT})
    guide = (ROOT / "docs/guides/migrating.md").read_text().replace("~/", "../")
    lines = re.findall(r"^(?:\$ )?(?:echo \S+ \| |\w+=\S+ )?ctx (.*)", guide, re.MULTILINE)

    for line in lines:
        folder.ok(*shlex.split(line), env={"CTX_AGE_KEY_FILE": "../Production.key"}, stdin="given")

    assert any(line.startswith("diff Production file:old.properties") for line in lines)
    assert java_properties(folder.root / "Production.properties") == {
        "host": "drifted",
        "password": "given",
        "inbox": "D:\\in\\Zürich",
        "verbose": "false",
        "since": "2021-06-13 13:19:56",
        "note": "null",
    }
    assert folder.ok("get", "db.host", "--env", "Production").out == "db\n"


@pytest.mark.parametrize("source", ["items", "dbgap_aws", "."])
def test_a_real_job_gets_what_studio_built(folder, source):
    build = shared("samples/talend/build-7.2/mainJob")
    folder.ok("import", "talend", build / source)
    name = "mainjob" if source == "dbgap_aws" else "mainJob"
    as_read = {"addVarName": "false", "subset": "false", "SubmittedSubjectIdPosition": None, "number_to_keep": None}

    for file in sorted(build.glob("dbgap_aws/*/contexts/*")):
        export = ("--env", file.stem, "--job", name, "--format", "talend-properties", "-o", f"{file.stem}.out")
        folder.ok("export", *export, env=passwords(folder))
        expected = java_properties(file) | {"dbPassword": "given"}
        if source != "dbgap_aws":
            expected = {key: text or as_read.get(key, "") for key, text in expected.items()}
        exported = java_properties(folder.root / f"{file.stem}.out")
        assert exported == {key: text for key, text in expected.items() if text is not None}
        folder.ok("diff", file.stem, f"file:{file}", "--job", name, "--exit-code")


def test_every_sample_imports_by_itself(folder, tmp_path):
    samples = shared("samples/talend")
    files = (path for path in sorted(samples.rglob("*")) if path.suffix in (".item", ".properties", ".project"))

    for number, source in enumerate([samples, *(path for path in samples.iterdir() if path.is_dir()), *files]):
        workspace = type(folder)(tmp_path / str(number))
        workspace.ok("import", "talend", source)
        if imported := workspace.tree():
            workspace.ok("validate")
            workspace.ok("import", "talend", source)
        assert workspace.tree() == imported
        assert not re.search("changeme|U0NSVUJC", str(imported))


def test_a_load_that_needs_a_person_stops_the_export_until_it_is_settled(folder, tmp_path):
    load = settings(
        IMPLICIT_TCONTEXTLOAD="true", FROM_FILE_FLAG_IMPLICIT_CONTEXT="true", IMPLICIT_TCONTEXTLOAD_FILE="My.path()"
    )
    source = save(tmp_path / "project", job("j", {"Dev": [variable("x", "own")]}, body=load) | {"x.txt": "x;loaded"})
    folder.ok("import", "talend", source)
    export = ("export", "--env", "Dev", "--job", "j", "--format", "json")

    refused = folder.run(*export)

    assert (refused.status, refused.out, "TALEND_LOAD_J" in refused.err) == (1, "", True)
    assert folder.ok(*export, env={"TALEND_LOAD_J": str(source / "x.txt")}).json == {"x": "loaded"}


def test_environments_of_one_job_that_differ_in_case_are_both_imported(folder, tmp_path):
    environments = {"default": [variable("x", "lower")], "Default": [variable("x", "upper")]}
    folder.ok("import", "talend", save(tmp_path / "project", job("j", environments, default="Default")))

    values = [folder.ok("get", "x", "--env", name, "--job", "j").out for name in ("Default", "default_2")]

    assert values == ["upper\n", "lower\n"]


@pytest.mark.parametrize("start", ["", "enc:system.encryption.key.v1:"], ids=["studio-7.2", "salted"])
def test_different_encrypted_passwords_do_not_merge_silently(folder, tmp_path, start):
    one, two = ([variable("pwd", f"{start}{letter * 11}=", "Password", "g")] for letter in "AB")
    files = group("g", {"PRD": one, "Prod": two}) | job("other", {"PRD": two}) | job("same", {"PRD": one})
    source = save(tmp_path / "project", files)

    merged = folder.run("import", "talend", source, "--map", "PRD=Prod", "--dry-run")
    report = folder.ok("import", "talend", source, "--format", "json").json

    drifted = [problem["context"] for problem in report["suspicious"] if problem["code"] == "drift"]
    if start:
        assert (merged.status, "could not be compared" in merged.err, drifted) == (0, True, [])
        assert [problem["code"] for problem in report["to_do"]] == ["not-compared"]
    else:
        assert (merged.status, "two values" in merged.err, drifted) == (1, True, ["job other"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        pytest.param("day;05/04/2022", "2022-04-05T00:00:00", id="date-in-its-pattern"),
        *(pytest.param(f"on;{word}", "refused", id=f"boolean-{word}") for word in ("1", "yes", "on")),
        pytest.param("on;maybe", "refused", id="no-boolean"),
        pytest.param("optional;", "refused", id="empty-optional-number"),
        pytest.param("required;", "refused", id="empty-required-number"),
    ],
)
def test_the_implicit_load_reads_as_the_guide_says(folder, tmp_path, line, expected):
    load = settings(
        IMPLICIT_TCONTEXTLOAD="true",
        FROM_FILE_FLAG_IMPLICIT_CONTEXT="true",
        IMPLICIT_TCONTEXTLOAD_FILE=f'"{tmp_path.as_posix()}/project/x.txt"',
    )
    own = [variable("day", "dd/MM/yyyy;03/04/2021", "Date"), variable("on", "false", "Boolean")]
    numbers = [variable("optional", "", "Integer"), variable("required", "1", "Integer")]
    folder.ok(
        "import", "talend", save(tmp_path / "project", job("j", {"Dev": own + numbers}, body=load) | {"x.txt": line})
    )

    result = folder.run("export", "--env", "Dev", "--job", "j", "--format", "json")

    assert ("refused" if result.status else result.json[line.partition(";")[0]]) == expected


def test_a_build_under_poms_is_imported_only_by_itself_and_borrowed_values_are_reported(folder, tmp_path):
    built = {"poms/shop/load_0_1/contexts/Production.properties": "x=live\n"}
    files = group("g", {"Dev": [variable("y", "1")]})
    source = save(tmp_path / "project", files | built)
    assert folder.ok("import", "talend", source, "--format", "json").json["jobs"] == {}

    deployed = save(tmp_path / "deployed", files | {name.removeprefix("poms/"): text for name, text in built.items()})
    assert "has no values for Dev, so it runs there on Production's" in folder.ok("import", "talend", deployed).err
