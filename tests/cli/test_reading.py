"""export, get, explain, list and show, on the example."""

import stat
import subprocess
import sys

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


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([], id="there-is-no-default-environment"),
        pytest.param([*PRODUCTION, "--instance", "weekly"], id="instance-without-job"),
        pytest.param([*PRODUCTION, "--job", "archive_files", "--group", "hr_db"], id="job-and-group"),
        pytest.param([*PRODUCTION, "--customer", ""], id="unset-shell-variable"),
        pytest.param([*PRODUCTION, "--set", "hunter2"], id="set-without-a-name"),
        pytest.param([*PRODUCTION, "--reveal", "--mask"], id="reveal-and-mask"),
    ],
)
def test_wrong_usage_is_status_2(example, arguments):
    result = example.run("export", *arguments)

    assert (result.status, result.out) == (2, "")
    assert "hunter2" not in result.err


def test_the_workspace_is_found_from_below_or_named(example, tmp_path):
    below, elsewhere = type(example)(example.root / "schemas/jobs"), type(example)(tmp_path / "elsewhere")
    env = {"CTX_ENV": "production"}

    assert below.ok("get", "password", "--reveal", env=env).out == f"{DEMO}\n"
    assert elsewhere.ok("-C", example.root, "get", "port", env=env).out == "5432\n"
    assert elsewhere.ok("get", "port", "-C", example.root, env=env).out == "5432\n"
    assert "ctx init" in elsewhere.run("get", "port", env=env).err


def test_loaded_files_apply_in_order_after_the_implicit_load(example):
    example.write(
        {"systemValueContext.txt": "user=0\nport=1\ndatabase=0", "a.csv": "port,2\nuser,a", "b.env": "user=b"}
    )
    env = {"TALEND_CONTEXT_DIRECTORY": str(example.root), "HR_TEST_PASSWORD": "p"}

    found = example.ok(
        "export", "--env", "Test", "--load", "a.csv", "--load", "b.env", "--format=json", "--mask", env=env
    )

    assert [found.json[name] for name in ("database", "port", "user")] == ["0", 2, "b"]


def test_get_reads_only_what_the_value_needs(example):
    assert example.ok("get", "jdbc_url", "--env", "Staging").out == "jdbc:postgresql://hr.staging.example.com:5432/hr\n"
    assert example.ok("get", "hr_pool_max", *PRODUCTION, "--job", "export_payroll", "--format", "json").json == 10
    assert example.ok("get", "common.root", *PRODUCTION).out == "/var/talend\n"


def test_get_still_checks_the_values_rules(example):
    assert "minimum is above" in example.run("get", "pool_min", *PRODUCTION, "--set", "pool_min=99").err


def test_explain_gives_the_winner_what_it_overrode_and_the_inputs(example):
    found = example.ok("explain", "pool_max", "--env", "Staging", "--job", "load_employees", "--format", "json").json
    text = example.ok("explain", "jdbc_url", *PRODUCTION, "--set", "port=1").out

    assert (found["value"], found["origin"]["file"]) == (20, "environments/Production/jobs/load_employees.yaml")
    assert [(lost["definition"], lost["line"]) for lost in found["overrides"]] == [("10", 5), ("4", 9)]
    assert "hr_db.host, hr_db.port, hr_db.database" in text
    assert "hr_db.port = 1\n  set in        --set" in text


def test_explain_neither_reads_nor_shows_a_secret(example):
    example.write({"more.txt": "password=first4711"})
    given = example.ok("explain", "password", *PRODUCTION, "--load", "more.txt", "--set", "password=second4711")

    assert "vault:secret/staging/hr#password" in example.ok("explain", "password", "--env", "Staging").out
    assert "4711" not in given.out + given.err
    assert DEMO in example.ok("explain", "password", *PRODUCTION, "--reveal").out


def test_list(example):
    def names(*arguments):
        return [item["name"] for item in example.ok("list", *arguments, "--format", "json").json[arguments[0]]]

    assert names("environments") == ["Development", "Production", "Staging", "Test"]
    assert names("groups") == ["common", "dwh_db", "hr_db"]
    assert names("jobs") == ["archive_files", "export_payroll", "load_employees"]
    assert (names("customers"), names("customers", "--env", "Test")) == (["acme", "globex"], [])


def test_show_has_a_cell_for_each_state_and_no_secret(example):
    example.write({"environments/Test/hr_db.yaml": "password: oops4711\nport: 1"})

    text = example.ok("show", "hr_db").out
    cells = example.ok("show", "hr_db", "--format", "json").json["variables"]

    assert "10 (from Production)" in text
    assert "4711" not in text + str(cells)
    assert DEMO not in text
    assert [cells[name]["environments"]["Test"]["state"] for name in ("port", "host", "password")] == [
        "value",
        "missing",
        "invalid",
    ]


@pytest.mark.parametrize(
    "command",
    [["export", *PRODUCTION], ["explain", "user", *PRODUCTION], ["show", "hr_db"], ["get", "\x1b[2J", *PRODUCTION]],
)
def test_users_text_cannot_steer_the_terminal(example, command):
    values = example.text("environments/Production/hr_db.yaml").replace("user: etl", r'user: "\e]0;x\a\u202e\nfake"')
    result = example.write({"environments/Production/hr_db.yaml": values}).spawn(*command)

    assert all(line.isprintable() and not line.startswith("fake") for line in (result.out + result.err).split("\n"))
    assert "\\" in result.out + result.err


def test_output_is_utf8_in_any_locale(example):
    env = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}

    assert example.spawn("get", "user", *PRODUCTION, "--set", "user=Łódź", env=env).out == "Łódź\n"
    assert example.spawn("export", *PRODUCTION, "--set", "user=Łódź", env=env).status == 0


def test_an_export_imports_nothing_heavy(example):
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "export", *PRODUCTION, "--group", "dwh_db", "-o", "out.json"]

    done = subprocess.run(command, cwd=example.root, env=clean_environ(), capture_output=True, text=True, check=True)

    assert {"hvac", "requests", "rich", "bs4", "sqlalchemy", "pydantic", "cel_expr_python"}.isdisjoint(
        done.stdout.split()
    )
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


def test_a_name_given_twice_is_refused_instead_of_the_last_one_winning(example):
    before = example.tree()

    result = example.run("set", "hr_db.pool_max=7", "--env", "Production", "--env", "Test")

    assert (result.status, "more than once" in result.err, example.tree()) == (2, True, before)
    assert example.ok("get", "hr_db.pool_max", "--env", "Production", "--env", "Production").out == "10\n"


def test_one_value_skips_only_the_rules_over_a_parameter_that_is_not_given(folder):
    job = "variables: {inbox: {default: in}, title: {parameter: true}}\nrules: [{check: size(title) > 1}]"
    folder.write({"schemas/jobs/j.yaml": job, "environments/Test.yaml": ""})
    where = "--env=Test", "--job=j"

    assert folder.ok("get", "inbox", *where).out == "in\n"
    assert "inbox = " in folder.ok("explain", "inbox", *where).out
    assert "rule does not hold" in folder.run("get", "inbox", *where, "--set=title=x").err
    for command in (["get", "title"], ["export", "--format=json"]):
        assert "This parameter has no value" in folder.run(*command, *where).err
