"""Run two real replicas, PostgreSQL and Vault on loopback, and inject faults into them."""

import json
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock

from benchmarks import estate
from benchmarks.soak import oracle
from benchmarks.soak.records import POSTGRESQL, RECOVERY_SECONDS, REPLICAS, SESSIONS, VAULT, Outage, Records, Rotation
from benchmarks.worker import allocated_megabytes
from tests.support.hangs import stopped_backends
from tests.support.postgres import running_postgres
from tests.support.processes import program
from tests.support.servers import Server, running_server
from tests.support.vault import running_vault

_AS_DEPLOYED = {"CTX_SERVER_AUDIT_SECONDS": "", "CTX_SERVER_FAILED_LOGINS": ""}


class Cluster:
    def __init__(self, stack: ExitStack, folder: Path, records: Records) -> None:
        """Start the cluster. Closing `stack` stops it."""
        self.folder, self.records = folder, records
        self.pushing = Event()
        """Set by an editor as it sends."""
        self.is_over = False
        """Watchers are ended by revoking their token."""
        self._begin = time.monotonic()
        self._postgres = stack.enter_context(running_postgres())
        self._data = Path(self._postgres.query("SHOW data_directory")[0][0])
        self._database_url = self._postgres.create_database()
        self._vault, self._unsealed = stack.enter_context(running_vault(folder)), Lock()
        for path in oracle.VAULT_PATHS:
            self.rotate(path)
        self._environ = _AS_DEPLOYED | self._vault.environ("secret/soak/*")
        self.without_a_server = self._environ | {"CTX_URL": "", "CTX_DATABASE_URL": self._database_url}
        self._running = {name: stack.enter_context(ExitStack()) for name in REPLICAS}
        self._servers: dict[str, Server] = {}
        self.ports: dict[str, int] = {}
        for name in REPLICAS:
            self.ports[name] = _lasting_port()
            self._start(name)
        self.project = self._servers[REPLICAS[0]].project("default")
        self.project.publish(estate.documents() | oracle.first_documents()).allow(oracle.ENVIRONMENT, "vault:secret/*")
        records.credentials += [self._postgres.password, self._environ["VAULT_TOKEN"], self.project.token]

    def now(self) -> float:
        return time.monotonic() - self._begin

    def history(self) -> list[str]:
        return self._column("SELECT message FROM ctx_revisions WHERE number > 1 ORDER BY number")

    def trail(self) -> list[str]:
        newest = self._column("SELECT value FROM ctx_state ORDER BY version DESC LIMIT 1")
        return [run for value in newest for run in json.loads(value).split()]

    def successes(self) -> list[str]:
        return self._column("SELECT id FROM ctx_runs WHERE status = 0")

    def megabytes(self, replica: str) -> float:
        return allocated_megabytes(self._servers[replica])

    def rotate(self, path: str) -> None:
        with self._unsealed:
            version, start = 1 + sum(rotation.path == path for rotation in self.records.rotations), self.now()
            self._vault.write(path, oracle.secret(path, version))
            self.records.rotations.append(Rotation(path, version, start, self.now()))

    def kill(self, replica: str, seconds: float) -> None:
        self._outage(replica, "killed", self._killed(replica), seconds)

    def restart_postgresql(self, seconds: float) -> None:
        self._outage(POSTGRESQL, "restarted", self._stopped(signal.SIGINT), seconds)

    def crash_postgresql(self, seconds: float) -> None:
        self._outage(POSTGRESQL, "stopped at once", self._stopped(signal.SIGQUIT), seconds)

    def hang_sessions(self, seconds: float) -> None:
        """Stop the open sessions' backends, for this much longer than the replicas may take to recover."""
        self._outage(SESSIONS, "hung", stopped_backends(self._postgres, self._database_url), RECOVERY_SECONDS + seconds)

    def seal(self, seconds: float) -> None:
        with self._unsealed:
            self._outage(VAULT, "sealed", self._vault.sealed(), seconds)

    def collect_texts(self) -> None:
        """Stop the replicas, so that their logs and the audit are complete, and collect those."""
        for name in REPLICAS:
            self._servers[name].stop()
            self._forget(name)
        self._note("PostgreSQL's log", (self._data.parent / "postgres.log").read_text())
        self._note("Vault's log", (self.folder / "vault.log").read_text())
        self._note("The store", subprocess.check_output([program("pg_dump"), self._database_url], text=True))

    def _column(self, query: str) -> list[str]:
        return [text for (text,) in self._postgres.query(query, database=self._database_url.rpartition("/")[2])]

    def _outage(self, part: str, how: str, fault: AbstractContextManager[None], seconds: float) -> None:
        start = self.now()
        with fault:
            down = self.now()
            time.sleep(seconds)
            rising = self.now()
        self.records.outages.append(Outage(part, how, start, down, rising, self.now()))

    @contextmanager
    def _killed(self, replica: str) -> Iterator[None]:
        self._servers[replica].kill()
        self._forget(replica)
        yield
        self._start(replica)

    @contextmanager
    def _stopped(self, how: signal.Signals) -> Iterator[None]:
        """Stop PostgreSQL. SIGINT is a fast shutdown, and SIGQUIT an immediate one that needs recovery."""
        os.kill(int((self._data / "postmaster.pid").read_text().split()[0]), how)
        with self._postgres.stopped():
            self._note("PostgreSQL's log", (self._data.parent / "postgres.log").read_text())
            yield

    def _start(self, replica: str) -> None:
        starting = running_server(self._database_url, self._environ, [f"--port={self.ports[replica]}"])
        self._servers[replica] = self._running[replica].enter_context(starting)

    def _forget(self, replica: str) -> None:
        self._note(f"The log of {replica}", self._servers[replica].log.read_text())
        with suppress(AssertionError):  # The checks judge that log.
            self._running[replica].close()

    def _note(self, name: str, text: str) -> None:
        self.records.texts[name] = self.records.texts.get(name, "") + text


def _lasting_port() -> int:
    """Pick a port below the ephemeral range, so that nothing takes it while its replica is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", random.randrange(20_000, 32_000))) as probe:
            return int(probe.getsockname()[1])
