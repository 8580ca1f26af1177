"""`ctx run --mount`: private files that hold the context, and go with the run."""

import json
import shlex
import subprocess
import time
from pathlib import Path

import pytest

import configsvc
from tests.docs.pages import blocks
from tests.support.java import talend_load
from tests.support.trees import ENVIRON, FILES, SECRET, lines, run
from tests.support.workspaces import CTX, clean_environ

PARENT = ("--env", "Dev", "--job", "parent")


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


def test_the_job_gets_private_files_as_well_as_os_variables(estate):
    script = """cp {mount:app.json} got; cd "$CTX_MOUNT_DIR"; pwd; stat -c %a . app.json conf conf/app.env
        echo "${password-unset}"; grep password conf/app.env"""

    folder, *rest = lines(run(estate, script, "--mount=app.json=json", "--mount=conf/app.env=dotenv"))

    assert rest == ["700", "600", "700", "600", "********", "password=********"]
    assert json.loads(estate.text("got"))["password"] == SECRET
    assert not Path(folder).exists()


def test_a_value_that_no_os_variable_can_hold_is_mounted_alone(estate):
    estate.write({"big.json": json.dumps({"name": "x" * 2**17})})
    script, flags = 'cp {mount:a} got; echo "${password-unset}"', ("--mount=a=json", "--load=big.json")

    refused = run(estate, script, *flags)

    assert (refused.status, "--as mount" in refused.err) == (125, True)
    assert lines(run(estate, script, *flags, "--as=mount")) == ["unset"]
    assert len(json.loads(estate.text("got"))["name"]) == 2**17


def test_a_child_is_not_handed_its_parents_file_of_the_same_name(estate):
    result = run(estate, "ctx run --job child --mount a=json -- cat {mount:a}", "--mount=a=json")

    assert (result.status, "its own --mount a" in result.err, result.out) == (125, True, "")


def test_files_and_os_variables_both_take_the_names_options(estate):
    flags = ("--mount=c.txt=talend:=>", "--mount-dir-var=TALEND_CONTEXT_DIRECTORY", "--prefix=x", "--upper")
    script = 'echo $XHOST; grep HOST "$TALEND_CONTEXT_DIRECTORY/c.txt"'

    assert lines(run(estate, script, *flags, "--set=name=n")) == ["db1", "XHOST=>db1"]


def test_a_manifest_is_named_as_in_an_export(estate):
    assert lines(run(estate, "grep -m1 '^  name: ' {mount:a}", "--mount=a=kubernetes")) == ['  name: "parent-dev"']


def test_each_row_has_its_own_file(estate):
    estate.write({"rows.csv": "name\nann\nbob\n"})

    printed = lines(run(estate, "grep ^name {mount:a}", "--mount=a=docker", "--each=rows.csv", "--parallel=2"))

    assert sorted(printed) == ["name=ann", "name=bob"]


def test_a_row_that_the_format_cannot_carry_starts_no_row(estate):
    estate.write({"rows.csv": 'name\nann\n"two\nlines"\n'})

    result = run(estate, "touch started", "--mount=a=docker", "--each=rows.csv")

    assert (result.status, "rows.csv:3" in result.err, (estate.root / "started").exists()) == (125, True, False)


def test_a_child_has_its_own_files_and_does_not_inherit_the_folder(estate):
    script = """ctx run --job child --mount a=docker -- sh -c 'grep ^batch $CTX_MOUNT_DIR/a; echo $DIR'
        grep ^batch $DIR/a"""

    printed = lines(run(estate, script, "--mount=a=docker", "--mount-dir-var=DIR", env={"DIR": "before"}))

    assert printed == ["batch=20", "before", "batch=10"]


def test_the_files_go_when_ctx_is_killed(estate):
    command = [CTX, "run", *PARENT, "--mount=a=json", "--", "sh", "-c", "echo {mount:a}; exec sleep 600"]
    options = {"cwd": estate.root, "env": clean_environ(ENVIRON | {"XDG_RUNTIME_DIR": str(estate.root)})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as running:
        file = Path(running.stdout.readline().strip())
        existed = file.exists()
        running.kill()

    deadline = time.monotonic() + 60
    while file.parent.parent.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (existed, file.parent.parent.exists()) == (True, False)


def test_a_repeat_through_a_server_has_the_same_files(folder, server):
    environ = ENVIRON | server.project().publish(FILES).environ
    first = ("--set=name=ann", "--as=mount", "--mount=a=docker", "--mount-dir-var=DIR")
    folder.ok("run", *PARENT, *first, "--", "sh", "-c", "echo $CTX_RUN_ID > id", env=environ)

    script = 'grep ^name "$DIR/a" > got; echo "${host-unset}" >> got'
    folder.ok("run", "--like", folder.text("id").strip(), "--", "sh", "-c", script, env=environ)

    assert folder.text("got") == "name=ann\nunset\n"


def test_the_guides_command_for_talend_studio_gives_a_job_its_implicit_load(estate):
    estate.write({"schemas/jobs/load_orders.yaml": "uses: [db.host, db.password]"})
    shown = next(block.text for block in blocks("engines") if block.heading == "Talend Studio")
    studio = ("sh", "-c", 'cp "$TALEND_CONTEXT_DIRECTORY/systemValueContext.txt" got')

    estate.ok(*shlex.split(shown.replace("\\\n", ""))[1:-1], *studio, env=ENVIRON | {"DB_SECRET": "Łódź;=1"})

    assert talend_load(estate.root / "got") == {"host": "db1", "password": "Łódź;=1"}


def test_rows_get_credentials_that_are_created_after_they_are_validated(estate, vault, postgres):
    path = f"{vault.mount_database(postgres)}/creds/etl"
    estate.write({"environments/Dev/db.yaml": f"password: {{vault: {path}#password}}", "rows.csv": "name\nann\n"})

    result = run(estate, "grep ^password {mount:a}", "--mount=a=talend", "--each=rows.csv", env=vault.environ(path))

    assert lines(result) == ["password;********"]


def test_python_mounts_too(estate):
    command = ["sh", "-c", 'cp "$DIR/a.json" "$0"', estate.root / "got"]
    options = {"job": "upload", "directory": estate.root, "environ": clean_environ(ENVIRON)}

    configsvc.run(command, "Dev", mount={"a.json": "json"}, mount_dir_var="DIR", **options)

    assert json.loads(estate.text("got")) == {"host": "ftp1"}
    with pytest.raises(configsvc.Refusal, match="mapping"):
        configsvc.run(command, "Dev", mount="a.json=json", **options)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        pytest.param("--mount a.json", "NAME=FORMAT", id="no-format"),
        pytest.param("--mount a=jsno", 'Did you mean "json"', id="misspelt-format"),
        pytest.param("--mount a=json:;", "no separator", id="needless-separator"),
        pytest.param("--mount =json", "not a file name", id="no-name"),
        pytest.param("--mount ../a=json", "not a file name", id="outside-the-folder"),
        pytest.param("--mount /tmp/a=json", "not a file name", id="absolute"),
        pytest.param("--mount C:\\a=json", "not a file name", id="windows-path"),
        pytest.param("--mount nul.txt=json", "not a file name", id="windows-device"),
        pytest.param(f"--mount {'a' * 300}=json", "255 characters", id="long-name"),
        pytest.param("--mount a=json --mount A=yaml", "More than one", id="same-name"),
        pytest.param("--mount a/b=json --mount a=yaml", "More than one", id="file-and-folder"),
        pytest.param("--mount b=json", "no --mount has that name", id="placeholder-of-no-file"),
        pytest.param("--mount-dir-var DIR", "need --mount", id="folder-without-files"),
        pytest.param("--as mount", "need --mount", id="kind-without-files"),
        pytest.param("--mount a=json --mount-dir-var $DIR", "without $", id="not-a-variable"),
        pytest.param("--mount a=json --mount-dir-var PATH", "os_variables: [PATH]", id="dangerous-variable"),
        pytest.param("--mount a=json --mount-dir-var CTX_RUN", "CTX_RUN", id="variable-of-ctx"),
        pytest.param("--mount a=json --mount-dir-var host", "Both", id="variable-of-the-context"),
        pytest.param("--mount a=talend", "cannot carry null", id="value-that-the-format-lacks"),
    ],
)
def test_a_mistake_starts_nothing(estate, flags, said):
    result = estate.run("run", *PARENT, *flags.split(), "--", "touch", "started", "{mount:a}", env=ENVIRON)

    assert (result.status, said in result.err, (estate.root / "started").exists()) == (125, True, False), result.err
