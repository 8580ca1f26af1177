"""Real jobs under a small wrapper, each in a session of its own, so that no signal can reach anything else."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

from tests.support.processes import wait_until

WRAPPER = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
from configsvc.model.problems import Refusal
from configsvc.runner.delivery import Launch
from configsvc.runner.private_folder import private_folder
from configsvc.runner.process.supervisor import Supervisor
launch, secrets = Launch(tuple(sys.argv[1:]), os.environ), os.environ["SECRETS"].split()
try:
    with Supervisor() as supervisor, private_folder(os.environ):
        if "BETWEEN" in os.environ:
            supervisor.run(launch, secrets)
            os.kill(os.getpid(), int(os.environ["BETWEEN"]))
        while "PAUSE" in os.environ:
            print("paused", flush=True)
            time.sleep(0.1)
        if "JOBS" in os.environ:
            with ThreadPoolExecutor(3) as pool:
                sys.exit(max(pool.map(lambda _: supervisor.run(launch, secrets, stdin=False), range(3))))
        sys.exit(supervisor.run(launch, secrets))
except Refusal as refusal:
    print(refusal.problems[0].code, refusal, file=sys.stderr)
    sys.exit(125)
"""
COUNTER = """
import os, signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
os.write(1, b"ready\\n")
count = bool(signal.sigtimedwait([number], 30))
while signal.sigtimedwait([number], 0.4):
    count += 1
sys.exit(40 + count)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*command, env=(), **options):
        environ = os.environ | {"SECRETS": "hunter22", "XDG_RUNTIME_DIR": str(tmp_path)} | dict(env)
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | options
        words = [sys.executable, "-c", WRAPPER, *command]
        started.append(subprocess.Popen(words, env=environ, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def on_terminal(start):
    master, slave = os.openpty()

    def until(text):
        seen = b""
        while text not in seen:
            seen += os.read(master, 1000)
        return seen

    def run(*command):
        def take():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        process = start(*command, stdin=slave, stdout=slave, stderr=slave, preexec_fn=take)
        os.close(slave)
        return process, master, until

    yield run
    os.close(master)


def counter(number):
    return sys.executable, "-c", COUNTER, str(int(number))


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 7", 7), ("kill -9 $$", 137), ("kill $$", 143)])
def test_the_status_comes_back(start, script, status):
    assert start("sh", "-c", script).wait(30) == status


@pytest.mark.parametrize("command", ["no-such-program", "/", ""])
def test_a_command_that_cannot_start_is_refused(start, command):
    process = start(command)

    assert process.communicate(timeout=30)[1].startswith(b"cannot-start")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-ctx", "to-its-group"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1], ids=lambda number: number.name)
def test_a_signal_reaches_the_job_once(start, tmp_path, send, number):
    process = start(*counter(number))
    process.stdout.readline()
    send(process.pid, number)

    assert process.wait(30) == 41
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-ctx", "to-its-group"])
@pytest.mark.parametrize("between", [(sys.executable, "-c", WRAPPER), ("setsid",)], ids=["child-run", "own-session"])
def test_a_signal_reaches_a_distant_job_once(start, send, between):
    process = start(*between, *counter(signal.SIGTERM))
    process.stdout.readline()
    send(process.pid, signal.SIGTERM)

    assert process.wait(30) == 41


def test_a_signal_reaches_each_parallel_job_once(start):
    process = start(*counter(signal.SIGTERM), env={"JOBS": ""})
    assert [process.stdout.readline() for _ in range(3)] == [b"ready\n"] * 3
    process.terminate()

    assert process.wait(20) == 41


def test_ctrl_c_reaches_the_job_once(on_terminal):
    process, keyboard, until = on_terminal(*counter(signal.SIGINT))
    until(b"ready")
    os.write(keyboard, b"\x03")

    assert process.wait(30) == 41


def test_a_signal_before_the_job_unwinds(start, tmp_path):
    process = start("true", env={"PAUSE": ""})
    process.stdout.readline()
    process.terminate()

    assert process.wait(30) == 143
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "status", "jobs"), [("USR1", 0, 2), ("QUIT", 0, 2), ("ALRM", 0, 2), ("TERM", 143, 1)])
def test_between_two_jobs_only_an_ending_signal_ends_the_run(start, name, status, jobs):
    process = start("echo", "ran", env={"BETWEEN": str(int(signal.Signals[f"SIG{name}"]))})

    assert (process.communicate(timeout=30)[0], process.returncode) == (b"ran\n" * jobs, status)


def test_what_starts_after_the_groups_term_gets_its_own(start):
    late = "trap 'echo tidied; exit' TERM; while :; do sleep 0.1; done"
    process = start("sh", "-c", """trap 'sh -c "$0" & exit' TERM; echo; while :; do sleep 0.1; done""", late)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGTERM)

    assert process.communicate(timeout=30)[0] == b"tidied\n"


def test_what_is_tidying_after_the_groups_term_gets_no_second(start):
    slow = "trap 'echo term' TERM; sleep 0.5; echo; sleep 20 & wait; sleep 2"
    process = start("sh", "-c", 'sh -c "$0" & wait', slow)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGTERM)

    assert process.communicate(timeout=30)[0] == b"term\n"


def test_with_input_closed_a_signal_reaches_the_job_once(start):
    process = start(*counter(signal.SIGTERM), preexec_fn=lambda: os.close(0))
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGTERM)

    assert (process.wait(30), process.stderr.read()) == (41, b"")


def test_what_nohup_ignores_the_job_ignores(start):
    process = start("sh", "-c", "kill -HUP $$", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))

    assert process.wait(30) == 0


@pytest.mark.parametrize("end", ["kill", "terminate", "by-itself"])
def test_no_process_is_left_not_even_a_daemon_that_holds_the_output(start, end):
    process = start("sh", "-c", "(setsid sleep 100 & echo $!); sleep 100 & echo $!; echo $$; read line")
    pids = [int(process.stdout.readline()) for _ in range(3)]
    process.stdin.close() if end == "by-itself" else getattr(process, end)()
    process.wait(30)

    wait_until(lambda: not any(map(is_alive, pids)), "all have ended", 30)


def test_input_passes_through_and_both_streams_are_masked(start):
    process = start("sh", "-c", "cat; printf hunt >&2; sleep 0.3; echo er22 >&2")

    assert process.communicate(b"\0\xff hunter22 h", 30) == (b"\0\xff ******** h", b"********\n")


def test_a_terminal_stays_a_terminal_and_a_prompt_shows(on_terminal):
    script = 'test -t 0 -a -t 1 || exit 9; printf "Password: "; read word; echo "got $word."'
    process, keyboard, until = on_terminal("sh", "-c", script)
    until(b"Password: ")
    os.write(keyboard, b"hunter22\n")

    assert until(b".\r\n").endswith(b"got ********.\r\n")
    assert process.wait(30) == 0


def test_one_destination_keeps_the_order(start):
    process = start("sh", "-c", "for n in $(seq 300); do echo o$n; echo e$n >&2; done", stderr=STDOUT)

    assert process.communicate(timeout=30)[0].decode().split() == [f"{s}{n}" for n in range(1, 301) for s in "oe"]


def test_without_secrets_the_job_has_ctxs_own_descriptors(start, tmp_path):
    with (tmp_path / "log").open("w") as log:
        paths = "/proc/self/fd/1", f"/proc/self/fd/{log.fileno()}"
        start("readlink", *paths, env={"SECRETS": ""}, stdout=log, pass_fds=[log.fileno()]).wait(30)

    assert (tmp_path / "log").read_text().split() == [log.name] * 2


def test_a_closed_reader_ends_the_job_as_in_a_pipeline(start):
    process = start("yes")
    process.stdout.readline()
    process.stdout.close()

    assert (process.wait(30), process.stderr.read()) == (141, b"")


def test_output_lost_to_a_full_disk_is_no_success(start):
    with open("/dev/full", "w") as full:
        process = start("echo", "result", stdout=full)

    assert process.communicate(timeout=30)[1].startswith(b"output-lost")


def test_a_reader_that_is_stuck_does_not_keep_ctx_from_ending(start):
    process = start("yes")
    process.stdout.readline()
    process.terminate()

    assert process.wait(30) == 143


def test_parallel_jobs_keep_their_lines_whole(start):
    script = "for n in $(seq 300); do printf a; printf b; echo c; done"

    assert start("sh", "-c", script, env={"JOBS": ""}).communicate(timeout=30)[0] == b"abc\n" * 900
