"""The three clients that runners, watchers and editors use to call the replicas. Each records its failures."""

import json
import random
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.soak.cluster import Cluster
from benchmarks.soak.records import NO_CONNECTION, OVERLOADED, REPLICAS, UNAVAILABLE, Failure
from configsvc import Refusal, Status
from tests.support.workspaces import CTX, clean_environ

_parsed = lru_cache(maxsize=None)(json.loads)
"""Equal answers share one record."""


class Failed(Exception):
    def __init__(self, status: str, said: str, codes: tuple[str, ...] = (), replica: str | None = None) -> None:
        self.status, self.said, self.codes, self.replica = status, said, codes, replica


class Reply(NamedTuple):
    body: Any
    """None if the reply has no body."""
    headers: Mapping[str, str]


class Client:
    pause: float
    """The mean time between turns, in seconds."""

    def __init__(self, cluster: Cluster, token: str, seed: int) -> None:
        self.cluster, self.records = cluster, cluster.records
        self.name = f"{type(self).__name__} {len(self.records.clients) + 1}"
        self.records.clients.append(self.name)
        self.chance = random.Random(f"{seed} {self.name}")
        self._token = token
        self._connections = {r: HTTPConnection("127.0.0.1", port, timeout=60) for r, port in cluster.ports.items()}
        self._last_used = dict.fromkeys(REPLICAS, 0.0)

    def turn(self) -> None:
        raise NotImplementedError

    def environ(self) -> dict[str, str]:
        """Return OS variables that name both replicas, in either order."""
        urls = ",".join(f"http://127.0.0.1:{self.cluster.ports[name]}" for name in self.chance.sample(REPLICAS, 2))
        return clean_environ({"CTX_URL": urls, "CTX_TOKEN": self._token, "CTX_CACHE_DIR": str(self.cluster.folder)})

    @contextmanager
    def attempt(self, needs_vault: bool = False) -> Iterator[float]:
        """Yield the start time. A failure ends the block, and is recorded."""
        start = self.cluster.now()
        try:
            with refusals():
                yield start
        except Failed as failed:
            what = failed.status, failed.said, failed.codes, needs_vault, failed.replica
            self.records.failures.append(Failure(self.name, start, self.cluster.now(), *what))

    def http(
        self,
        replica: str,
        path: str,
        body: object = None,
        etag: str | None = None,
        *,
        method: str = "",
        token: str = "",
    ) -> Reply:
        """Send a GET, or a POST if there is a body. The token is the client's own unless another is given."""
        connection = self._connections[replica]
        # As a pool does: the server may have closed a connection that lay idle.
        if self.cluster.now() - self._last_used[replica] > 0.25:
            connection.close()
        headers = {"Authorization": f"Bearer {token or self._token}", "Content-Type": "application/json"}
        try:
            method, content = (method or "GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/v1/projects/default/{path}", content, headers | {"If-None-Match": etag or ""})
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, HTTPException) as failure:
            connection.close()
            raise Failed(NO_CONNECTION, repr(failure), replica=replica) from None
        self._last_used[replica] = self.cluster.now()
        if reply.status in (200, 201, 204, 304):
            return Reply(_parsed(text) if text else None, dict(reply.headers))
        raise failed_reply(reply.status, reply.headers["Retry-After"], text, replica)

    def ctx(self, *words: str, folder: Path | None = None) -> str:
        done = self.spawn(*words, folder=folder)
        if done.returncode:
            raise failed_command(done, is_clear=done.returncode == 3 and not done.stdout)
        return done.stdout

    def spawn(self, *words: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [CTX, *words], cwd=folder or self.cluster.folder, env=self.environ(), capture_output=True, text=True
        )
        name = f"The standard error of {self.name}"
        self.records.texts[name] = self.records.texts.get(name, "") + done.stderr
        return done


def failed_command(done: subprocess.CompletedProcess[str], is_clear: bool) -> Failed:
    """Describe a `ctx` that failed. `is_clear` says whether its status and output are those of an outage."""
    codes = (OVERLOADED,) if " is overloaded. " in done.stderr else ()
    status = UNAVAILABLE if is_clear and "error: " in done.stderr else f"exit status {done.returncode}"
    return Failed(status, done.stderr, codes)


def failed_reply(status: int, retry_after: str | None, text: str, replica: str) -> Failed:
    """Describe a reply that is not a success. A 503 is a clear refusal only with its problems and Retry-After."""
    codes: tuple[str, ...] = ()
    with suppress(ValueError, LookupError):
        codes = tuple(problem["code"] for problem in json.loads(text)["problems"])
    return Failed(UNAVAILABLE if status == 503 and codes and retry_after else f"HTTP {status}", text, codes, replica)


@contextmanager
def refusals() -> Iterator[None]:
    """Convert the SDK's refusals to the failures that the other two clients raise."""
    try:
        yield
    except Refusal as refusal:
        status = UNAVAILABLE if refusal.status is Status.UNREACHABLE else refusal.status.name
        raise Failed(status, str(refusal), tuple(problem.code for problem in refusal.problems)) from None
