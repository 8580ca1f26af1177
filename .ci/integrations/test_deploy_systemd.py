"""The systemd unit, as systemd's own tools judge it. Its command runs without systemd, and so without the sandbox."""

import re
import subprocess

from tests.support.containers import DEPLOY, Process, deployed_server, write_certificates
from tests.support.processes import program
from tests.support.workspaces import CTX

UNIT = (DEPLOY / "configsvc.service").read_text().replace("/opt/configsvc/bin/ctx", CTX)


def settings(name):
    return re.findall(rf"^{name}=(.*)", UNIT, re.MULTILINE)


def analyze(folder, *arguments):
    (folder / "configsvc.service").write_text(UNIT)
    command = [program("systemd-analyze"), *arguments, folder / "configsvc.service"]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_systemd_accepts_every_line(tmp_path):
    done = analyze(tmp_path, "verify")

    assert (done.returncode, done.stdout) == (0, "")


def test_systemd_rates_the_exposure_at_2_of_10_or_less(tmp_path):
    done = analyze(tmp_path, "security", "--offline=true", "--threshold=20")

    assert done.returncode == 0, done.stdout


def test_the_command_serves_a_sqlite_store_with_tls(tmp_path):
    ca_file = write_certificates(tmp_path)
    names = [credential.partition(":")[0] for credential in settings("LoadCredential")]
    store = {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/store.db"}
    Process([CTX, "token", "create", "ops", "--role=admin"], store).run(tmp_path)
    unit = Process(settings("ExecStart")[0].split(), dict(pair.split("=") for pair in settings("Environment")) | store)
    unit = unit.replacing({f"${{CREDENTIALS_DIRECTORY}}/{name}": tmp_path / name for name in names})

    with deployed_server(unit, tmp_path, ca_file) as url:
        assert url in (tmp_path / "server.log").read_text()
