"""Real `ctx serve` processes on loopback. The `server` fixture is shared, and each test takes a project of its own."""

import os
import re
import secrets
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
import requests

from configsvc.db.database import Database
from configsvc.model.access import Grant
from configsvc.model.revisions import Authorship
from configsvc.store.local.project import Project
from tests.support.processes import tethered, wait_until
from tests.support.workspaces import CTX, clean_environ, encoded

CANARY = "canary-5ecre7-4711"
"""Use it as the secret: when a server ends, it is searched for in all that the server wrote and refused with."""

SERVER_ENVIRON = {"SERVER_SECRET": CANARY, "SERVER_FOLDER": "/srv/talend"}
"""OS variables that only the shared server has."""

_FOR_TESTS = {"CTX_SERVER_FAILED_LOGINS": "1000000", "CTX_SERVER_AUDIT_SECONDS": "0.1"}


class Hosted(NamedTuple):
    """A project on a server."""

    name: str
    token: str
    """An admin's."""
    environ: dict
    server: "Server"

    @property
    def direct(self):
        """The project straight from the database, with every right."""
        return Project(self.server.database, self.name)

    def publish(self, files):
        """Lays these documents over the head. None deletes one."""
        head = self.direct.head()
        changes = dict.fromkeys(files) | encoded({path: text for path, text in files.items() if text is not None})
        self.direct.push(head.number if head else 0, changes, Authorship("etl", "Change"))
        return self

    def allow(self, environment, *patterns):
        self.direct.admin.allow(environment, patterns, "etl")
        return self

    def new_token(self, *roles, name=None, life=None, **scope):
        """Such as `new_token("runner", environments=["Production"])`."""
        grant = Grant(roles, **{kind: tuple(names) for kind, names in scope.items()})
        return self.direct.admin.create_token(name or f"t{secrets.token_hex(4)}", grant, life, "etl")[1]

    def request(self, method, path, token=None, **options):
        """`path` is below the project unless it starts with a slash. The token is the admin's unless given."""
        path = path if path.startswith("/") else f"/v1/projects/{self.name}/{path}"
        return self.server.request(method, path, self.token if token is None else token, **options)


class Server:
    def __init__(self, process, url, log, database_url, verify):
        self.process = process
        self.pid = process.pid
        self.url = url
        self.log = log
        """A path."""
        self.database_url = database_url
        self.database = Database(database_url) if database_url else None
        self.refusals = []
        self._verify = verify

    def project(self, name=None):
        name = name or f"p{secrets.token_hex(5)}"
        token = Project(self.database, name).admin.create_token("admin", Grant(("admin",)), None, "etl")[1]
        return Hosted(name, token, {"CTX_URL": self.url, "CTX_TOKEN": token, "CTX_PROJECT": name}, self)

    def request(self, method, path, token=None, headers=None, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(
                method, self.url + path, headers=headers, timeout=60, verify=self._verify, **options
            )
        if not reply.ok:
            self.refusals.append(reply.text)
        return reply

    def stop(self):
        """As systemd would. Gives the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """The workers too, with no warning."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def running_server(database_url, env=None, args=(), cwd=None, verify=True):
    """`ctx serve` on a free port. With None for the URL, it finds its store from `cwd`. `verify` is a CA's file."""
    environ = clean_environ(_FOR_TESTS | ({"CTX_DATABASE_URL": database_url} if database_url else {}) | (env or {}))
    if database_url and database_url.startswith("sqlite:"):
        with closing(Database(database_url)) as database:
            database.history("default").head()
    with tempfile.TemporaryDirectory(prefix="configsvc-server-") as folder, ExitStack() as stack:
        log, command = Path(folder, "server.log"), [CTX, "serve", "--port=0", *map(str, args)]
        with log.open("w") as output:
            options = {"cwd": cwd or folder, "env": environ, "stdout": output, "stderr": output}
            process = stack.enter_context(tethered(command, signal.SIGKILL, **options))
        server = Server(process, None, log, database_url, verify)
        try:
            wait_until(lambda: _is_ready(server), "the server is ready")
            yield server
            server.stop()
            written = log.read_text() + "".join(server.refusals)
            assert CANARY not in written
            assert '"event": "fault"' not in written, log.read_text()
            assert "--dev" in args or not re.search(r"ctx_[\w-]{43}", written)
        finally:
            if process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.stop()
            server.kill()
            if server.database:
                server.database.close()


def _is_ready(server):
    assert server.process.poll() is None, server.log.read_text()
    if found := re.search(r'"url": "([^"]+)"', server.log.read_text()):
        server.url = found[1]
        with suppress(requests.ConnectionError):
            return server.request("GET", "/healthz").ok
    return False


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """On SQLite, with SERVER_ENVIRON and no Vault."""
    folder = tmp_path_factory.mktemp("served")
    with running_server(f"sqlite:///{folder}/store.db", SERVER_ENVIRON) as running:
        yield running
        last = running.project()
        metrics = last.request("GET", f"/metrics?project={last.name}").text
        assert "ctx_watchers" in metrics
        assert CANARY not in metrics
        running.stop()
        with closing(running.database):
            assert not [file.name for file in folder.iterdir() if CANARY.encode() in file.read_bytes()]
