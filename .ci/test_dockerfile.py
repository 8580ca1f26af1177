"""The Dockerfile's steps, followed without Docker, give a server and a client that work. It needs the network."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.containers import DEPLOY, Process, default_image, deployed_server, stages
from tests.support.postgres import running_postgres
from tests.support.processes import TOOLS
from tests.support.shared import ROOT
from tests.support.workspaces import Folder, clean_environ


def steps(stage):
    """The base image, then the instructions of the stage and of those that it builds on."""
    (_, source), *own = stages()[stage]
    base = source.split()[0]
    return [*(steps(base) if base in stages() else [base]), *own]


def build(target, root):
    """Builds a target with `root` in place of the file system's. Gives the path of its `ctx`."""
    image, *instructions = steps(target)
    programs = root / "usr/local/bin"
    programs.mkdir(parents=True)
    (programs / "python").symlink_to((TOOLS / image.replace(":", "").removesuffix("-slim")).resolve(strict=True))
    environ = clean_environ({"PATH": f"{programs}:{os.defpath}", "PIP_COMPILE": "0", "PYTHONPATH": ""})
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()

    def follow(name, rest):
        for folder in ("/src", "/opt/", "/usr/local/"):
            rest = rest.replace(folder, f"{root}{folder}")
        match name, rest.split():
            case "COPY", [option, source, destination] if option.startswith("--from="):
                earlier_image, *earlier = steps(option.removeprefix("--from="))
                assert (earlier_image, source) == (image, destination), "A virtual environment cannot be moved."
                for instruction in earlier:
                    follow(*instruction)
                shutil.rmtree(root / "src")
            case "COPY", [*sources, destination]:
                for source in sources:
                    assert f"!{source}" in allowed
                    Path(destination).mkdir(parents=True, exist_ok=True)
                    if (ROOT / source).is_dir():
                        shutil.copytree(ROOT / source, destination, dirs_exist_ok=True)
                    else:
                        shutil.copy(ROOT / source, destination)
            case "ARG", [assignment]:
                environ.update([assignment.split("=")])
            case "RUN", _:
                # pip's cache changes nothing but the time.
                command = rest.replace(" --no-cache-dir", "")
                done = subprocess.run(command, shell=True, env=environ, cwd=root, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr

    for instruction in instructions:
        follow(*instruction)
    return str(programs / "ctx")


def test_the_client_image_fetches_from_the_server_image(tmp_path):
    server, client = build("server", tmp_path / "server"), build("client", tmp_path / "client")
    image, example = default_image(), Folder(tmp_path / "example")
    assert image.command[0] == "ctx"

    with running_postgres() as postgres:
        store = {"CTX_DATABASE_URL": postgres.create_database()}
        with deployed_server(Process([server, *image.command[1:]], image.environ | store), tmp_path) as url:
            token = Process([server, "token", "create", "ops", "--role=admin"], store).run(tmp_path).strip()
            login = {"CTX_URL": url, "CTX_TOKEN": token}
            example.ok("init")
            example.ok("push", "-m", "Start", env=login)
            job = ["run", "--env=Production", "--job=archive_files", "--", "printenv", "keep_days"]

            assert Process([client, *job], login).run(tmp_path) == "30\n"
