"""The OS variables that Docker Compose, systemd and PowerShell take from a file, asked of those programs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import program

# The service manager runs these two functions on each EnvironmentFile=. The second drops what it finds invalid.
_SYSTEMD = """
import ctypes, itertools, json, sys
library, found = ctypes.CDLL(sys.argv[1]), ctypes.POINTER(ctypes.c_char_p)()
if library.load_env_file(None, sys.argv[2].encode(), ctypes.byref(found)) < 0:
    sys.exit("systemd rejects the file")
library.strv_env_clean_with_callback(found, None, None)
pairs = itertools.takewhile(bool, found) if found else ()
print(json.dumps(dict(pair.decode().split("=", 1) for pair in pairs)))
"""
_POWERSHELL = """
$before = [Environment]::GetEnvironmentVariables()
. '{}'
$after = [Environment]::GetEnvironmentVariables()
foreach ($name in $before.Keys) {{ $after.Remove($name) }}
ConvertTo-Json $after -EscapeHandling EscapeNonAscii
"""


def _json_from(command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def _environ(path):
    return {"PATH": "/usr/bin:/bin", "HOME": str(path.parent)}


def compose_environment(path):
    """`config` needs no engine. It prints a Compose file, in which each dollar is doubled."""
    project = json.dumps({"services": {"job": {"image": "job", "env_file": str(path)}}})
    command = [program("docker-compose"), "--project-name=test", "--file=-", "config", "--format=json"]
    service = _json_from(command, input=project.encode(), cwd=path.parent, env=_environ(path))["services"]["job"]
    return {name: text.replace("$$", "$") for name, text in service.get("environment", {}).items()}


def systemd_environment(path):
    library = next(Path("/usr/lib").glob("*/systemd/libsystemd-shared-*.so"), None)
    if library is None:
        pytest.skip("systemd's shared library is not installed; .ci/install installs it")
    return _json_from([sys.executable, "-I", "-S", "-c", _SYSTEMD, library, path])


def powershell_environment(path):
    offline = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    command = [program("pwsh"), "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL.format(path)]
    return _json_from(command, env=_environ(path) | offline, stdin=subprocess.DEVNULL)
