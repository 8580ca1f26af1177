"""The `postgres` fixture: a throwaway PostgreSQL cluster on loopback that asks for passwords."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import program, serving


class Postgres:
    user = "admin"

    def __init__(self, port, password):
        self.port = port
        self.password = password

    def url(self, database="postgres"):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def query(self, statement, parameters=None, database="postgres"):
        """Runs a statement as the superuser and gives its rows."""
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.query(f"CREATE DATABASE {name}")
        return self.url(name)

    def accepts(self, user, password):
        try:
            psycopg.connect(self.url(), user=user, password=password, connect_timeout=10).close()
        except psycopg.OperationalError:
            return False
        return True


def _owner():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def running_postgres():
    initdb = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))).resolve()
    password, owner = secrets.token_hex(12), _owner()
    # pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="configsvc-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if owner:
            for path in (folder, folder / "password"):
                shutil.chown(path, owner["user"], owner["group"])
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [initdb, f"--username={Postgres.user}", *options, "data"],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **owner,
        )

        def command(port):
            return [initdb.with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", "127.0.0.1", f"-p{port}"]

        def start(port=None):
            def is_ready(free):
                return Postgres(port or free, password).accepts(Postgres.user, password)

            log = folder / "postgres.log"
            return serving(lambda free: command(port or free), is_ready, log, signal.SIGINT, cwd=folder, **owner)

        with ExitStack() as running:
            cluster = Postgres(running.enter_context(start()), password)

            @contextmanager
            def stopped():
                running.close()
                try:
                    yield
                finally:
                    running.enter_context(start(cluster.port))

            cluster.stopped = stopped
            yield cluster


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as cluster:
        yield cluster
