"""`ctx export`, on the example workspace."""

import stat
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.java import java_properties
from tests.support.workspaces import CTX, clean_environ, one_group

DEMO = "demo-not-a-real-password"
PRODUCTION = ("--env", "Production")


def test_the_table_has_name_value_and_origin_with_secrets_masked(example):
    rows = [line.split() for line in example.ok("export", *PRODUCTION).out.splitlines()]

    assert ["host", "hr.prod.example.com", "environments/Production/hr_db.yaml:1"] in rows
    assert ["password", "********", "environments/Production/hr_db.yaml:4"] in rows


def test_reading_creates_nothing(example):
    before = example.tree()
    for command in (["export", *PRODUCTION], ["validate"], ["show", "hr_db"], ["list", "jobs"]):
        example.ok(*command)

    assert example.tree() == before


@pytest.mark.parametrize("command", [["export", "--format", "json"], ["export", "-o", "-"], ["get", "password"]])
def test_a_secret_reaches_standard_output_only_with_reveal(example, command):
    bare = example.run(*command, *PRODUCTION)

    assert (bare.status, bare.out) == (2, "")
    assert "--reveal" in bare.err
    assert DEMO not in bare.err + example.ok(*command, *PRODUCTION, "--mask").out
    assert DEMO in example.ok(*command, *PRODUCTION, "--reveal").out


def test_a_context_without_secrets_needs_no_flag(example):
    result = example.ok(
        "export", *PRODUCTION, "--group", "common", "--format", "json", env={"TALEND_CONTEXT_DIRECTORY": "/t"}
    )

    assert result.json == {"archive": "/t/archive", "inbox": "/t/inbox", "outbox": "/t/outbox"}


def test_a_file_is_private_and_java_reads_it(example):
    file = example.root / "context.properties"
    file.write_text("old")
    file.chmod(0o644)
    selection = ("--job", "export_payroll", "--customer", "acme", "--set", "month=2026-01")

    assert example.ok("export", *PRODUCTION, *selection, "-o", file).out == ""

    read = java_properties(file)
    assert (read["hr_password"], read["output_file"]) == (DEMO, "/var/talend/outbox/payroll_0410_2026-01.csv")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["--set", "port=x", "-o", "out.json"], id="invalid"),
        pytest.param(["--set", "user=a\nb", "--format", "docker", "-o", "out.json"], id="format-cannot-carry-it"),
        pytest.param(["-o", "no/such/folder.json"], id="no-folder"),
        pytest.param(["-o", "schemas"], id="a-folder"),
    ],
)
def test_a_failed_export_prints_no_data_and_leaves_files_as_they_were(example, arguments):
    before = example.write({"out.json": "old"}).tree()

    result = example.run("export", *PRODUCTION, *arguments)

    assert (result.status, result.out, example.tree()) == (1, "", before)


def test_loaded_files_apply_in_order_after_the_implicit_load(example):
    example.write(
        {"systemValueContext.txt": "user=0\nport=1\ndatabase=0", "a.csv": "port,2\nuser,a", "b.env": "user=b"}
    )
    env = {"TALEND_CONTEXT_DIRECTORY": str(example.root), "HR_TEST_PASSWORD": "p"}

    found = example.ok(
        "export", "--env", "Test", "--load", "a.csv", "--load", "b.env", "--format=json", "--mask", env=env
    )

    assert [found.json[name] for name in ("database", "port", "user")] == ["0", 2, "b"]


def test_an_expression_does_not_import_protobuf_and_leaves_it_importable(folder):
    pytest.importorskip("google.protobuf")
    folder.write(
        {"schemas/db.yaml": "variables: {n: {type: int, default: {expr: 1 + 1}}}", "environments/Prod.yaml": ""}
    )
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); "
        "print('google.protobuf' in sys.modules); import google.protobuf.message_factory"
    )
    command = [sys.executable, "-c", code, "get", "n", "--env=Prod"]

    done = subprocess.run(command, cwd=folder.root, env=clean_environ(), capture_output=True, text=True, check=True)

    assert done.stdout.split() == ["2", "False"]


def test_an_export_imports_nothing_heavy(example):
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "export", *PRODUCTION, "--group", "dwh_db", "-o", "out.json"]

    done = subprocess.run(command, cwd=example.root, env=clean_environ(), capture_output=True, text=True, check=True)

    assert {"hvac", "requests", "rich", "bs4", "sqlalchemy", "pydantic", "cel_expr_python"}.isdisjoint(
        done.stdout.split()
    )
    assert {"boto3", "botocore", "configsvc.providers.aws", "configsvc.providers.cloud"}.isdisjoint(done.stdout.split())
    assert {"azure", "google.auth", "configsvc.providers.azure", "configsvc.providers.gcp"}.isdisjoint(
        done.stdout.split()
    )
    assert [name for name in done.stdout.split() if "seal" in name or "pyrage" in name] == []
    assert "yaml" in done.stdout.split()


@pytest.mark.parametrize("target", ["/dev/stdout", "job.log", "link", "/dev/fd/{}", "/proc/self/fd/{}"])
def test_a_log_is_never_replaced(example, target):
    example.write({"job.log": "earlier\n", "other.log": "earlier\n"})
    with open(example.root / "job.log", "a") as log, open(example.root / "other.log", "a") as other:
        (example.root / "link").symlink_to(f"/dev/fd/{other.fileno()}")
        command = [CTX, "export", *PRODUCTION, "-o", target.format(other.fileno())]
        done = subprocess.run(
            command,
            cwd=example.root,
            env=clean_environ(),
            stdout=log,
            stderr=subprocess.PIPE,
            pass_fds=[other.fileno()],
        )

    assert (done.returncode, example.text("job.log"), example.text("other.log")) == (1, "earlier\n", "earlier\n")
    assert b"-o -" in done.stderr


@pytest.mark.parametrize(
    "target", ["environments/Test/hr_db.yaml", "schemas/jobs/new.YML", "ctx.yaml", "ctx.lock", "link", "kept.yaml"]
)
def test_a_document_is_never_replaced(example, target):
    (example.root / "link").symlink_to("schemas/hr_db.yaml")
    (example.root / "schemas/common.yaml").rename(example.root / "kept.yaml")
    (example.root / "schemas/common.yaml").symlink_to("../kept.yaml")
    before = example.tree()

    result = example.run("export", *PRODUCTION, "-o", target)

    assert (result.status, example.tree()) == (1, before)
    assert "document of the workspace" in result.err
    example.ok("export", *PRODUCTION, "-o", "out.yaml")


@pytest.mark.parametrize("file", ["out.txt", "out.csv", "out.env", "out.properties"])
@pytest.mark.parametrize("format", ["properties", "dotenv", "docker"])
def test_a_written_file_loads_back_under_any_name(folder, format, file):
    folder.write(one_group("dir: {}", "dir: x"))
    said = folder.ok("export", "--env", "Dev", "--set", r"dir=C:\data 'é'", "--format", format, "-o", file).err

    assert said == f"Wrote 1 value of Dev to {file} as {format}.\n"
    assert folder.ok("get", "dir", "--env", "Dev", "--load", file)[:3] == (0, "C:\\data 'é'\n", "")


def test_a_name_that_suggests_another_format_gets_a_note(folder):
    folder.write(one_group("dir: {}", r"dir: C:\data"))

    assert "--format talend" in folder.ok("export", "--env", "Dev", "-o", "ctx.txt").err
    assert "as csv" in folder.ok("export", "--env", "Dev", "--format", "talend", "-o", "ctx.csv").err
    assert folder.ok("export", "--env", "Dev", "-o", "-").out == "dir=C:\\\\data\n"
    assert java_properties(folder.root / "ctx.txt") == {"dir": r"C:\data"}


def test_an_export_to_standard_output_loads_no_code_for_other_uses(example):
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "export", *PRODUCTION, "--group", "dwh_db", "--format", "json"]
    unneeded = {
        f"configsvc.commands.{name}"
        for name in ("export_file", "get", "explain", "shared.offline_cache", "shared.python_options", "shared.times")
    }

    done = subprocess.run(command, cwd=example.root, env=clean_environ(), capture_output=True, text=True, check=True)

    assert all(map(find_spec, unneeded)), "A module was renamed."
    assert "configsvc.commands.export" in done.stdout.split()
    assert unneeded.isdisjoint(done.stdout.split())
