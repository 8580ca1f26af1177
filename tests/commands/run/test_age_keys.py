"""The age keys that a run records for a `ctx` inside its job."""

import sys
from contextlib import ExitStack

import pytest

from tests.support.sealed import FIRST, PASSWORD, SECOND, THIRD, sealed_project
from tests.support.servers import running_server
from tests.support.workspaces import CTX

KEYS = f"{FIRST.private}\n{SECOND.private}\n{THIRD.private}\n"
RECORDED = """
import os, pathlib, sys
text = "".join(path.read_text() for path in pathlib.Path(os.environ["CTX_RUN"]).parent.rglob("*.json"))
print([key in text for key in sys.argv[1:]])
"""
INNER = CTX, "run", "--job=inner", "--", sys.executable, "-c", "import os; print(os.environ['password'][::-1])"


@pytest.fixture
def project(folder):
    jobs = {"schemas/jobs/outer.yaml": "uses: [db.host]", "schemas/jobs/inner.yaml": "uses: [db]"}
    dev = {
        "environments/Dev.yaml": f"seal_to: {SECOND.public}",
        "environments/Dev/db.yaml": "host: dev\npassword: {env: DB_PASSWORD}",
    }
    return folder.write(sealed_project(FIRST) | jobs | dev)


@pytest.mark.parametrize("version", [(), ("--at=1",)], ids=["files", "store"])
@pytest.mark.parametrize("environment", ["Prod", "Dev"])
def test_only_the_keys_of_the_environments_sealed_values_are_recorded(project, environment, version):
    project.ok("push", "-m", "First")
    command = "run", "--env", environment, "--job=outer", *version, "--", sys.executable, "-c", RECORDED

    result = project.spawn(*command, *KEYS.split(), env={"CTX_AGE_KEY": KEYS})

    assert result.out == f"{[environment == 'Prod', False, False]}\n", result.err


@pytest.mark.parametrize("is_down", [False, True], ids=["server", "offline cache"])
def test_a_run_without_the_documents_records_only_its_environments_keys(project, tmp_path, is_down):
    files = {path: text for path, text in project.tree().items() if path.endswith(".yaml")}
    outer = "run", "--env=Prod", "--job=outer", "--max-stale=1h", "--timeout=3", "--"
    with ExitStack() as serving:
        server = serving.enter_context(running_server(f"sqlite:///{tmp_path}/store.db"))
        environ = server.project().publish(files).environ | {"CTX_AGE_KEY": KEYS, "CTX_CACHE_DIR": str(tmp_path / "c")}
        nested = project.spawn(*outer, *INNER, env=environ)
        if is_down:
            serving.close()
        result = project.spawn(*outer, sys.executable, "-c", RECORDED, *KEYS.split(), env=environ)

    assert nested.out == f"{PASSWORD[::-1]}\n", nested.err
    assert result.out == f"{[True, False, False]}\n", result.err


def test_a_key_file_may_be_named_with_a_tilde(project):
    home = str(project.write({"home/key.txt": KEYS}).root / "home")
    environ = {"CTX_AGE_KEY_FILE": "~/key.txt", "HOME": home, "USERPROFILE": home}

    result = project.spawn("run", "--env=Prod", "--job=outer", "--", *INNER, env=environ)

    assert result.out == f"{PASSWORD[::-1]}\n", result.err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/stdin")
@pytest.mark.parametrize("job", ["outer", "inner"])
def test_a_piped_key_reaches_a_ctx_inside_the_job(project, job):
    command = "run", "--env=Prod", "--job", job, "--inherit=none", "--", *INNER

    result = project.spawn(*command, env={"CTX_AGE_KEY_FILE": "/dev/stdin"}, input=KEYS)

    assert result.out == f"{PASSWORD[::-1]}\n", result.err


def test_the_key_of_a_value_in_a_rollout_is_recorded(project):
    sealed = next(line for line in project.text("environments/Prod/db.yaml").splitlines() if "sealed" in line)
    rollout = f"set:\n  db.{sealed}\nstages: [{{from: 2020-01-01T00:00Z}}]"
    project.write({"environments/Prod/rollouts/new.yaml": rollout})
    project.write({"environments/Prod/db.yaml": "host: prod\npassword: {env: OLD_PASSWORD}"})

    result = project.spawn("run", "--env=Prod", "--job=outer", "--", *INNER, env={"CTX_AGE_KEY": KEYS})

    assert result.out == f"{PASSWORD[::-1]}\n", result.err
