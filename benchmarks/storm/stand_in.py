"""A stand-in for Vault's KV v2 that answers at once, so that a benchmark shows the server's own cost of each read.

It checks no token, and says nothing about how Vault behaves.
"""

import asyncio
import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvloop

from tests.support.processes import serving
from tests.support.vault import Vault

_MOUNT = {"data": {"path": "secret/", "type": "kv", "options": {"version": "2"}}}
_TOKEN = {"auth": {"client_token": "stand-in-token"}, "data": {"ttl": 0, "num_uses": 0}}
_READY = "listening"


@contextmanager
def running_stand_in(folder: Path) -> Iterator[Vault]:
    log, command = folder / "stand-in.log", [sys.executable, "-m", __name__]
    with serving(lambda port: [*command, str(port)], lambda _: _READY in log.read_text(), log, signal.SIGKILL) as port:
        yield Vault(port, "stand-in-token", log)


async def _serve(port: int) -> None:
    secrets: dict[bytes, dict[str, Any]] = {}

    def answer(path: bytes, body: bytes) -> dict[str, Any]:
        if not path.startswith(b"/v1/secret/data/"):
            return _MOUNT if path.startswith(b"/v1/sys/internal/ui/mounts") else _TOKEN
        if body:
            version = secrets[path]["metadata"]["version"] + 1 if path in secrets else 1
            secrets[path] = json.loads(body) | {"metadata": {"version": version}}
        return {"data": secrets[path]}

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"\r\ncontent-length: (\d+)", head, re.IGNORECASE)
                body = await reader.readexactly(int(length[1]) if length else 0)
                reply = json.dumps(answer(head.split()[1], body)).encode()
                headers = b"Content-Type: application/json\r\nContent-Length: %d" % len(reply)
                writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (headers, reply))
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", port)
    print(_READY, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
