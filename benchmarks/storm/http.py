"""A minimal HTTP client. It shares the cores with the server, so it does little more than move prepared bytes."""

import asyncio
import gc
import re
import resource
import socket
from collections.abc import Coroutine, Mapping
from contextlib import closing, suppress
from itertools import cycle
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import uvloop

_Result = TypeVar("_Result")
_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)
_SOURCES = cycle([f"127.0.0.{n}" for n in range(1, 17)])
"""Linux takes very long to find a free port once 14,000 of one address are in use, or were a moment ago."""


class Reply(NamedTuple):
    status: int
    head: bytes = b""
    body: bytes = b""

    def header(self, name: str) -> str | None:
        found = re.search(rb"\r\n%b: ([^\r]*)" % name.encode(), self.head, re.IGNORECASE)
        return found[1].decode() if found else None


NO_REPLY = Reply(0)
"""The connection failed, or either side closed it first."""


class Connection(asyncio.Protocol):
    """Carries one request at a time."""

    transport: asyncio.Transport
    _reply: asyncio.Future[Reply] | None = None
    _received = b""

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        reply = self._reply = asyncio.get_running_loop().create_future()
        if self.transport.is_closing():
            reply.set_result(NO_REPLY)
        else:
            self.transport.write(request)
        return reply

    def close(self) -> None:
        self.transport.close()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, is_complete, body = self._received.partition(b"\r\n\r\n")
        if is_complete and (not (length := _LENGTH.search(head)) or len(body) >= int(length[1])):
            self._received = b""
            self._finish(Reply(int(head[9:12]), head, body))

    def connection_lost(self, exc: Exception | None) -> None:
        self._finish(NO_REPLY)

    def _finish(self, reply: Reply) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)


async def connect(url: str) -> Connection:
    loop, client = asyncio.get_running_loop(), socket.socket()
    try:
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT, 1)
        client.bind((next(_SOURCES), 0))
        await loop.sock_connect(client, ("127.0.0.1", urlsplit(url).port))
        return (await loop.create_connection(Connection, sock=client))[1]
    except BaseException:
        client.close()
        raise


async def send_once(url: str, prepared: bytes) -> Reply:
    """Send a request on a connection of its own."""
    with suppress(OSError), closing(await connect(url)) as connection:
        return await connection.send(prepared)
    return NO_REPLY


def request(path: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    """Return the bytes of a GET, or of a POST if there is a JSON body."""
    if body:
        headers = {**headers, "Content-Type": "application/json", "Content-Length": str(len(body))}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: ctx\r\n{lines}\r\n".encode() + body


def run(load: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a load without garbage collection, whose pauses would count against the server."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.disable()
    try:
        return uvloop.run(load)
    finally:
        gc.enable()
