"""Run etcd, whose HTTP gateway is the peer that the server's rates are compared with."""

import base64
import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.support.processes import program, serving


@contextmanager
def etcd_holding(body: bytes, folder: Path) -> Iterator[tuple[str, str]]:
    """Start etcd with this body, and provide its URL and the request that reads the body."""
    key = {"key": base64.b64encode(b"context").decode()}

    def command(port: int) -> list[str]:
        client, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        urls = [f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}"]
        cluster = [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
        return [program("etcd"), f"--data-dir={folder}/etcd", *urls, *cluster]

    def takes_the_body(port: int) -> bool:
        with requests.Session() as session, suppress(requests.RequestException):
            session.trust_env = False
            entry = key | {"value": base64.b64encode(body).decode()}
            return session.post(f"http://127.0.0.1:{port}/v3/kv/put", json=entry, timeout=10).ok
        return False

    environ = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
    with serving(command, takes_the_body, folder / "etcd.log", signal.SIGKILL, env=environ) as port:
        yield f"http://127.0.0.1:{port}", json.dumps(key)
