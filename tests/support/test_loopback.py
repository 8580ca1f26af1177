"""The guard is tried with the audit events alone, so that nothing is sent even if it fails."""

import subprocess
import sys

import pytest

from tests.support.loopback import staying_on_loopback


@pytest.mark.parametrize("event", [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "a.invalid")])
def test_another_host_is_refused_here_and_in_a_child(tmp_path, event):
    with pytest.raises(AssertionError, match="were tried"), staying_on_loopback(tmp_path):
        sys.audit("socket.connect", None, ("127.0.0.1", 80))
        with pytest.raises(ConnectionRefusedError):
            sys.audit(*event)
        child = subprocess.run([sys.executable, "-c", f"import sys; sys.audit(*{event})"], capture_output=True)

    assert b"may not reach" in child.stderr
    assert len((tmp_path / "beyond-loopback").read_text().split()) == 2
