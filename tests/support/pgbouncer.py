"""A real PgBouncer in transaction mode on loopback, in front of the `postgres` fixture."""

import os
import signal
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import program, serving


@contextmanager
def running_pgbouncer(postgres, **settings):
    """Gives a function from a URL of that PostgreSQL to the same database's URL through the pooler."""
    pgbouncer = program("pgbouncer", "/usr/sbin")
    # PgBouncer refuses to run as root, and pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="configsvc-pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{postgres.user}" "{postgres.password}"\n')

        def command(port):
            usual = {
                "listen_addr": "127.0.0.1",
                "listen_port": port,
                "unix_socket_dir": "",
                "auth_type": "scram-sha-256",
                "auth_file": folder / "users",
                "pool_mode": "transaction",
                "default_pool_size": 1,
            }
            lines = [f"{key} = {value}" for key, value in (usual | settings).items()]
            start = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
            (folder / "pgbouncer.ini").write_text("\n".join([*start, *lines, ""]))
            return [pgbouncer, *(["--user=nobody"] if os.geteuid() == 0 else []), folder / "pgbouncer.ini"]

        def is_ready(port):
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with serving(command, is_ready, folder / "pgbouncer.log", signal.SIGKILL) as port:
            yield lambda url: url.replace(f":{postgres.port}/", f":{port}/")


def pooled_session_state(connection):
    """What a client of the pooler finds in the server's session."""
    settings = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
    leftovers = (
        "SELECT name FROM pg_prepared_statements UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"
    )
    return connection.execute(settings).fetchall() + connection.execute(leftovers).fetchall()
