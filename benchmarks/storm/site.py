"""The stores, Vault and servers of one run. Each store is published once, when a case first needs it."""

import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks import estate
from benchmarks.hosted import AS_DEPLOYED, in_vault, runner, with_rollouts, with_secrets
from benchmarks.storm.expected import Pair
from benchmarks.storm.stand_in import running_stand_in
from configsvc.providers.sealed import generate_key, seal
from tests.support.postgres import Postgres, running_postgres
from tests.support.servers import Hosted, Server, running_server
from tests.support.vault import Vault, running_vault

VAULT, STAND_IN, SEALED = "vault", "stand-in", "age"
"""Under emulation, Vault is too slow to have a path for each group, so they share 60. Elsewhere, each has its own."""


class Kind(NamedTuple):
    """How runners fetch."""

    route: str
    """`context` for a plain HTTP client, and `plan` for `ctx` and the SDK."""
    secrets: str | None = None
    """Where each job's five secrets are."""
    rollouts: bool = False
    """Whether twenty rollouts are in force."""

    def __str__(self) -> str:
        extra = "rollouts" if self.rollouts else self.secrets
        return f"{self.route}s{f'-with-{extra}' if extra else ''}"


class Served(NamedTuple):
    project: Hosted
    """The project on the first replica."""
    replicas: list[Server]
    token: str
    """A runner's."""
    files: dict[str, str]
    passwords: dict[str, str]
    """The password at each Vault path, or in each sealed value."""


class Site:
    def __init__(self, stack: ExitStack, folder: Path, scale: int, kinds: Sequence[Kind]) -> None:
        """Prepare a run. Closing `stack` stops PostgreSQL and Vault."""
        self.folder, self.scale, self.kinds = folder, scale, kinds
        self.jobs = [f"job{n}" for n in range(estate.JOBS * scale)]
        self.customers = [f"customer{n}" for n in range(estate.CUSTOMERS * scale)]
        self._stack = stack
        self._published: dict[tuple[str | None, bool, bool], Served] = {}
        self._vaults: dict[str, Vault] = {}
        self._passwords: dict[str | None, dict[str, str]] = {
            secrets: {f"secret/g{n}": f"password {n}" for n in range(paths)}
            for secrets, paths in ((None, 0), (VAULT, estate.GROUPS), (STAND_IN, estate.GROUPS * scale))
        }
        self._key = generate_key()

    def pairs(self) -> Iterator[Pair]:
        """Yield every job and customer once. Each pass over the jobs gives each job another customer."""
        chance = random.Random(1)
        first = {job: chance.randrange(len(self.customers)) for job in chance.sample(self.jobs, len(self.jobs))}
        for turn in range(len(self.customers)):
            yield from (Pair(job, self.customers[(n + turn) % len(self.customers)]) for job, n in first.items())

    def vault(self, secrets: str) -> Vault:
        if secrets not in self._vaults:
            running = running_vault if secrets == VAULT else running_stand_in
            self._vaults[secrets] = self._stack.enter_context(running(self.folder))
            for path, password in self._passwords[secrets].items():
                self._vaults[secrets].write(path, {"password": password})
        return self._vaults[secrets]

    @contextmanager
    def serving(self, secrets: str | None = None, replicas: int = 1, rollouts: bool = False) -> Iterator[Served]:
        """Start one server on SQLite, or several on PostgreSQL. The block begins as soon as they answer /healthz."""
        key = secrets, replicas > 1, rollouts
        if key not in self._published:
            self._published[key] = self._publish(*key)
        published = self._published[key]
        environ = AS_DEPLOYED | {"CTX_AGE_KEY": self._key.private}
        environ |= self.vault(secrets).environ("secret/*") if secrets in (VAULT, STAND_IN) else {}
        with ExitStack() as stack:
            starting = [running_server(published.project.server.database_url, environ) for _ in range(replicas)]
            with ThreadPoolExecutor(replicas) as pool:
                servers = list(pool.map(stack.enter_context, starting))
            client = published.project.environ | {"CTX_URL": servers[0].url}
            project = published.project._replace(server=servers[0], environ=client)
            yield published._replace(project=project, replicas=servers)

    @cached_property
    def _postgres(self) -> Postgres:
        return self._stack.enter_context(running_postgres())

    def _publish(self, secrets: str | None, on_postgresql: bool, rollouts: bool) -> Served:
        files, passwords, allowance = estate.documents(self.scale), self._passwords.get(secrets, {}), "vault:secret/*"
        if secrets == SEALED:
            passwords = {seal(text, [self._key.public]): text for text in self._passwords[STAND_IN].values()}
            files = with_secrets(files, [f'{{sealed: "{target}"}}' for target in passwords])
            files["environments/Production.yaml"] = f"seal_to: [{self._key.public}]\n"
            allowance = f"sealed:{self._key.public}"
        elif secrets:
            files = with_secrets(files, in_vault(len(passwords)))
        files = with_rollouts(files) if rollouts else files
        sqlite = f"sqlite:///{self.folder}/{len(self._published)}.db"
        with running_server(self._postgres.create_database() if on_postgresql else sqlite) as server:
            project = server.project("default").publish(files)
            if secrets:
                project.allow("Production", allowance)
            return Served(project, [], runner(project), files, passwords)
