"""Measure how soon a worker serves again after its PostgreSQL sessions hang while new ones work."""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.measure import meets
from tests.support.hangs import running_proxy, stopped_backends
from tests.support.postgres import Postgres, running_postgres
from tests.support.servers import Hosted, running_server

TIMEOUT = 5
GOAL = 2
_WATCHED_TIMEOUTS = 3
_FETCH = "environments/Prod/context"
_ROUTES = (_FETCH, "head", "tokens") * 2
_FILES = {"schemas/db.yaml": "variables: {port: {type: port}}", "environments/Prod/db.yaml": "port: 1"}


def measure() -> float:
    """Return the longer of the two recoveries, in timeouts."""
    with running_postgres() as postgres:
        stopped, dropped = _recovery(postgres, drops_bytes=False), _recovery(postgres, drops_bytes=True)
    print(f"Serving again after {stopped:.2f} timeouts with backends stopped, and {dropped:.2f} with bytes dropped")
    return max(stopped, dropped)


def _recovery(postgres: Postgres, drops_bytes: bool) -> float:
    """Make the sessions hang under load, push, and return the timeouts until the last failed or slow request ended."""
    url = postgres.create_database()
    with (
        running_proxy(postgres) as proxy,
        running_server(proxy.url(url) if drops_bytes else url, {"CTX_SERVER_TIMEOUT": str(TIMEOUT)}) as server,
        ThreadPoolExecutor(len(_ROUTES)) as pool,
        ExitStack() as hang,
    ):
        project = server.project().publish(_FILES)
        server.database.close()  # Only the worker's sessions are to hang.
        end = time.monotonic() + 2 + _WATCHED_TIMEOUTS * TIMEOUT
        clients = [pool.submit(_last_trouble, project, route, end) for route in _ROUTES]
        time.sleep(2)
        start = time.monotonic()
        if drops_bytes:
            proxy.hang()
        else:
            hang.enter_context(stopped_backends(postgres, url))
        project.publish({"environments/Prod/db.yaml": "port: 2"})
        recovered = max(client.result() for client in clients)
        reply = project.request("GET", _FETCH)
        is_serving = recovered < end and reply.ok and reply.json()["values"] == {"port": 2}
        return (recovered - start) / TIMEOUT if is_serving else math.inf


def _last_trouble(project: Hosted, route: str, end: float) -> float:
    """Repeat a request until `end`. Return when the last one ended that failed, or took a tenth of the timeout."""
    last = -math.inf
    while (start := time.monotonic()) < end:
        try:
            is_served = project.request("GET", route).ok
        except OSError:
            is_served = False
        if not is_served or time.monotonic() - start > TIMEOUT / 10:
            last = time.monotonic()
        time.sleep(0.02)
    return last


if __name__ == "__main__":
    sys.exit(not meets("timeouts until a worker whose sessions hang serves again", measure(), GOAL))
