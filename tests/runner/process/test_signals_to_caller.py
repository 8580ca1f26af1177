"""What the shell or the Python program that calls a run sees of it. Each is in a session of its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from tests.support.processes import program
from tests.support.trees import ENVIRON, FILES
from tests.support.workspaces import clean_environ

DRIVER = """
import signal, sys, configsvc
if sys.argv[1:]:
    signal.signal(signal.SIGTERM, lambda *_: print("handled"))
for script in ("echo go; exec sleep 30", "true"):
    print(configsvc.run(["sh", "-c", script], "Dev", job="parent").status, flush=True)
"""
RUN = "ctx run --env Dev --job parent"


@pytest.fixture
def calling(folder, tmp_path):
    """Checks that no private file is left."""
    folder.write(FILES | {"rows.csv": "batch\n1\n2\n"})
    (private := tmp_path / "private").mkdir(0o700)

    @contextmanager
    def calling(*words):
        with subprocess.Popen(
            words,
            cwd=folder.root,
            env=clean_environ(ENVIRON | {"XDG_RUNTIME_DIR": str(private)}),
            stdout=PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                process.kill()
        assert not list(private.iterdir())

    return calling


@pytest.mark.parametrize(
    ("number", "arguments", "status", "printed"),
    [
        pytest.param(signal.SIGTERM, (), -signal.SIGTERM, "", id="stopped-by-a-scheduler"),
        pytest.param(signal.SIGINT, (), -signal.SIGINT, "", id="interrupted"),
        pytest.param(signal.SIGTERM, ("handle",), 0, "handled\n143\n0\n", id="own-handler"),
    ],
)
def test_a_python_program_gets_the_signal_after_its_job(calling, number, arguments, status, printed):
    with calling(sys.executable, "-c", DRIVER, *arguments) as process:
        process.stdout.readline()
        process.send_signal(number)

        assert (process.stdout.read(), process.wait(30)) == (printed, status)


@pytest.mark.parametrize(
    ("flags", "trap", "printed"),
    [
        pytest.param("", "", "", id="the-job-dies"),
        pytest.param("--each rows.csv", "", "", id="a-row-dies"),
        pytest.param("", 'trap "exit 3" INT;', "next 3\n", id="the-job-handles-it"),
    ],
)
def test_ctrl_c_stops_a_bash_script_if_it_ends_the_job(calling, flags, trap, printed):
    script = f"{RUN} {flags} -- bash -c '{trap} echo go; while :; do sleep 0.1; done'; echo next $?"
    with calling(program("bash"), "-c", script) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)

        assert process.communicate(timeout=30)[0] == printed


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "--each rows.csv <&- >&- 2>&-"])
def test_a_closed_stream_is_no_failure(calling, closed):
    with calling("sh", "-c", f"exec </dev/null; {RUN} {closed} -- sh -ec 'cat; echo out; echo error >&2'") as process:
        assert process.wait(30) == 0
