import signal
import subprocess
import sys

import pytest

SCRIPT = """
import signal, sys
from configsvc.cli.shared.signals import exiting_on_termination
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
with exiting_on_termination():
    try:
        signal.raise_signal(int(sys.argv[1]))
    finally:
        print("cleaned up")
"""


@pytest.mark.parametrize(
    ("number", "on_hangup", "status"),
    [(signal.SIGTERM, "SIG_DFL", 143), (signal.SIGHUP, "SIG_DFL", 129), (signal.SIGHUP, "SIG_IGN", 0)],
)
def test_a_terminated_command_cleans_up(number, on_hangup, status):
    done = subprocess.run([sys.executable, "-c", SCRIPT, str(int(number)), on_hangup], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "cleaned up\n")
