"""A test run that is killed takes its servers with it."""

import os
import signal
import socket
import subprocess
import sys

from tests.support.processes import tethered, wait_until
from tests.support.shared import ROOT

# Vault and the databases start through `serving`. Any program that listens shows what becomes of them.
HOLDER = """
import signal, sys, time
from pathlib import Path
from tests.support.processes import serving
from tests.support.servers import running_server

folder = Path(sys.argv[1])
log = folder / "other.log"
command = lambda port: [sys.executable, "-um", "http.server", "--bind=127.0.0.1", f"--directory={folder}", str(port)]
with serving(command, lambda _: "Serving" in log.read_text(), log, signal.SIGTERM) as port:
    with running_server(f"sqlite:///{folder}/store.db") as server:
        print(port, server.url.rpartition(":")[2], flush=True)
        time.sleep(600)
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def test_servers_end_with_a_killed_run(tmp_path):
    command, environ = [sys.executable, "-c", HOLDER, tmp_path], os.environ | {"TMPDIR": str(tmp_path)}
    with tethered(command, signal.SIGKILL, cwd=ROOT, env=environ, stdout=subprocess.PIPE) as holder:
        ports = holder.stdout.readline().split()
        assert [is_listening(port) for port in ports] == [True, True]

        holder.kill()
        holder.communicate()

        wait_until(lambda: not any(map(is_listening, ports)), "the servers have ended")
