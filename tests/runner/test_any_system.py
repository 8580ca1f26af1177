"""The runner's commands, with no shell and nothing of POSIX, so that this file also runs on Windows:

python -m pytest --noconftest tests/runner/test_any_system.py
"""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

import configsvc
from configsvc.runner.tree.pinned_files import PinnedFiles
from configsvc.workspace.atomic_write import write_private

CTX = [sys.executable, "-m", "configsvc"]
SECRET = "crème-brûlée-7"
FILES = {
    "schemas/db.yaml": """
variables:
  host: {default: Łódź}
  folder: {default: {env: data_folder, default: unset}}
  password: {secret: true, default: {file: secret.txt}}
""",
    "schemas/sums.yaml": """
variables:
  hour: {type: int, default: {expr: "timestamp('2026-07-01T10:00:00Z').getHours('+02:00')"}}
  code: {pattern: '[a-z]+', default: abc}
""",
    "schemas/jobs/load.yaml": "uses: [db]\nvariables: {part: {type: int, default: 0}}\nreturns: {count: {type: int}}\n",
    "environments/Dev/db.yaml": "",
    "secret.txt": f"{SECRET}\n",
}
RUN = ["run", "--env=Dev", "--job=load"]
# It lives until the test's end of the connection closes, and the test hears of its death.
LINGERER = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    print(flush=True)
    test.recv(1)
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    root = tmp_path / "my wörk"
    for path, text in FILES.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8", newline="\r\n")
    monkeypatch.chdir(root)
    for name in [name for name in os.environ if name.startswith("CTX_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("data_folder", "D:\\data")
    return root


def ctx(*words, status=0):
    done = subprocess.run([*CTX, *words], input=b"", capture_output=True, timeout=300)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    return done.stdout


def job(program, *flags, arguments=(), status=0):
    imports = "import configsvc, json, os, subprocess, sys\n"
    return ctx(*RUN, *flags, "--", sys.executable, "-c", imports + program, *arguments, status=status)


def test_export_get_and_explain(workspace):
    ctx("export", "--env=Dev", "-o", "out.json")

    exported = json.loads((workspace / "out.json").read_bytes())
    assert exported == {"host": "Łódź", "folder": "D:\\data", "password": SECRET, "hour": 12, "code": "abc"}
    assert ctx("get", "host", "--env=Dev", "--job=load") == "Łódź\n".encode()
    assert b"schemas/db.yaml:3" in ctx("explain", "host", "--env=Dev", "--job=load")


def test_an_export_replaces_a_file_that_a_reader_has_open_for_a_moment(workspace):

    with ThreadPoolExecutor() as pool:
        with (workspace / "secret.txt").open():
            writing = pool.submit(write_private, workspace / "secret.txt", b"new")
            time.sleep(0.3)
        writing.result()

    assert (workspace / "secret.txt").read_bytes() == b"new"


def test_a_job_gets_its_values_and_its_arguments_as_they_are():
    words = ["*.txt", "~", "%data_folder%", "$data_folder", 'a "b" c\\']
    program = "print(json.dumps([os.environ['host'], os.environ['folder'], *sys.argv[1:]]))"

    assert json.loads(job(program, arguments=words)) == ["Łódź", "D:\\data", *words]


def test_a_jobs_status_comes_back_and_its_files_go():
    crashed = (0xC0000005, -0x3FFFFFFB) if sys.platform == "win32" else (7, 7)

    folder = job(f"print(os.environ['CTX_RUN']); sys.exit({crashed[1]})", status=crashed[0]).decode().strip()

    assert not os.path.exists(os.path.dirname(folder))
    ctx(*RUN, "--", "no-such-program", status=125)


def test_a_script_is_found_by_its_name_and_its_secret_is_masked(tmp_path, monkeypatch):
    name, text = ("show.cmd", "@echo %password%") if sys.platform == "win32" else ("show", "#!/bin/sh\necho $password")
    (tmp_path / name).write_text(f"{text}\n")
    (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert ctx(*RUN, "--", "show").strip() == b"********"


def test_results_keep_their_order_and_variables_reach_a_child(workspace):
    program = f"""
for count in range(100):
    configsvc.return_row({{"count": count}})
subprocess.run({[*CTX, "return", "count=100"]}, check=True)
subprocess.run({[*CTX, "var", "set", "part=5"]}, check=True)
print(configsvc.get_variable("part"), flush=True)
configsvc.run([sys.executable, "-c", "import os; print(os.environ['part'], os.environ['folder'])"], job="load")
assert configsvc.get_variable("part") == 5
"""
    assert job(program, "--returns=rows.jsonl").split() == [b"5", b"5", b"D:\\data"]
    assert [json.loads(line)["count"] for line in (workspace / "rows.jsonl").read_text().splitlines()] == [*range(101)]


def test_parallel_rows_write_one_variable(workspace):
    (workspace / "rows.csv").write_text("part\n1\n2\n3\n")
    program = """
for count in range(100):
    configsvc.set_variable("seen", count, scope="root")
    configsvc.get_variable("seen")
print(os.environ["part"])
"""
    assert sorted(job(program, "--each=rows.csv", "--parallel=3").split()) == [b"1", b"2", b"3"]


def test_a_document_that_changes_under_a_tree_is_refused(workspace):

    time.sleep(0.05)
    pinned = PinnedFiles(workspace, time.time_ns(), {}, {}, {})
    time.sleep(0.05)
    (workspace / "schemas/db.yaml").write_text("variables: {}")

    assert pinned.read("schemas/sums.yaml")
    with pytest.raises(configsvc.Refusal, match="changed since the job tree started"):
        pinned.read("schemas/db.yaml")


@pytest.mark.parametrize("is_killed", [False, True], ids=["the job ends", "ctx is killed"])
def test_nothing_outlives_a_run(is_killed):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        left = [sys.executable, "-c", LINGERER, str(listener.getsockname()[1])]
        program = f"import subprocess, sys; subprocess.Popen({left}); sys.stdin.read()"
        command, pipes = [*CTX, *RUN, "--", sys.executable, "-c", program], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipes, stdout=pipes) as running, listener.accept()[0] as connection:
            running.stdout.readline()
            running.kill() if is_killed else running.stdin.close()
            connection.settimeout(30)
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_fetch_reads_a_store_and_watch_follows_the_files(workspace):
    ctx("push", "-m", "Start")

    assert configsvc.fetch("Dev", job="load")["folder"] == "D:\\data"
    with closing(configsvc.watch("Dev", job="load", draft=True, interval=0.1)) as contexts:
        assert next(contexts)["host"] == "Łódź"
        (workspace / "environments/Dev/db.yaml").write_text("host: other")
        assert next(contexts)["host"] == "other"
