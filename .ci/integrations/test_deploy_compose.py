"""The Compose file, as Docker Compose reads it after the guide's steps. No container runs."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.support.containers import DEPLOY, Process, default_image, deployed_server, write_certificates
from tests.support.processes import program
from tests.support.shared import ROOT


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "deploy").mkdir()
    shutil.copy(DEPLOY / "compose.yaml", tmp_path / "deploy")
    return tmp_path


def read_config(clone):
    command = [program("docker-compose"), "config", "--format=json"]
    return subprocess.run(command, cwd=clone / "deploy", env={"HOME": str(clone)}, capture_output=True, text=True)


def test_there_is_no_default_password(clone):
    done = read_config(clone)

    assert done.returncode != 0
    assert "put a password of your own in deploy/.env" in done.stderr


def test_the_server_starts_on_the_database_and_passes_its_health_check(clone, postgres):
    ca_file = write_certificates(clone)
    script = next(block.text for block in blocks("deploying") if block.heading == "Docker Compose")
    preparation, start, _ = script.partition("docker compose up")
    assert start
    subprocess.run(["bash", "-ec", preparation], cwd=clone, check=True)
    (clone / "deploy/secrets/server.env").write_text("CTX_SERVER_WORKERS=2\n")

    done = read_config(clone)
    assert (done.returncode, done.stderr) == (0, "")
    config = json.loads(done.stdout)
    server, database = config["services"]["server"], config["services"]["database"]
    assert "ports" not in database
    assert (clone / "deploy/.env").stat().st_mode & 0o077 == (clone / "deploy/secrets").stat().st_mode & 0o077 == 0
    assert (ROOT / server["build"]["dockerfile"]).exists()

    user, name, password = (database["environment"][f"POSTGRES_{part}"] for part in ("USER", "DB", "PASSWORD"))
    postgres.query(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
    postgres.query(f"CREATE DATABASE {name} OWNER {user}")
    files = {secret["target"]: config["secrets"][secret["source"]]["file"] for secret in server["secrets"]}
    assert all(Path(file).stat().st_mode & 0o004 for file in files.values()), "The container's user must read them."
    image = default_image()
    process = Process(image.command, image.environ | server["environment"])
    process = process.replacing(files | {"@database/": f"@127.0.0.1:{postgres.port}/"})

    with deployed_server(process, clone, ca_file) as url:
        check = Process(server["healthcheck"]["test"][1:], {}).replacing({"8470": url.rpartition(":")[2]})
        check.run(clone)
        assert '"workers": 2' in (clone / "server.log").read_text()
        with postgres.stopped(), pytest.raises(AssertionError):
            check.run(clone)
