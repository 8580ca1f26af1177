"""Read a request's body within the limits of size, time and JSON values, before anything parses it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from configsvc.server import replies
from configsvc.server.settings import BODY_BYTES, BODY_SECONDS
from configsvc.server.visits import Visit


class Bodies:
    def __init__(self) -> None:
        self._large = asyncio.Lock()
        """A body costs several times its size until it is answered, so those past the usual limit take turns."""

    @asynccontextmanager
    async def reading(self, visit: Visit, most_bytes: int, most_nodes: int) -> AsyncIterator[bytes]:
        if int(visit.headers.get(b"content-length", 0)) > most_bytes:
            raise replies.too_large(most_bytes)
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(BODY_SECONDS) as timeout:
                    body = await self._received(visit, most_bytes, turn, timeout)
            except TimeoutError:
                message = f"The body took over {BODY_SECONDS} s."
                raise replies.bad_request(message, "Send it again.", "slow-request") from None
            if len(body) > most_nodes and await asyncio.to_thread(_has_more_nodes, body, most_nodes):
                message = f"The body is over the limit of {most_nodes:,} JSON keys and values."
                raise replies.bad_request(message, "Send less.", "body-too-large")
            yield body

    async def _received(self, visit: Visit, limit: int, turn: AsyncExitStack, timeout: asyncio.Timeout) -> bytes:
        body, more = bytearray(), True
        while more:
            message = await visit.receive()
            if message["type"] != "http.request":
                raise replies.bad_request("The body was cut short.", "Send it again.")
            before, more = len(body), message.get("more_body", False)
            body += message.get("body", b"")
            if len(body) > limit:
                raise replies.too_large(limit)
            if before <= BODY_BYTES < len(body):
                timeout.reschedule(None)  # The wait for its turn is not the sender's slowness.
                await turn.enter_async_context(self._large)
                timeout.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
        return bytes(body)


def _has_more_nodes(body: bytes, most: int) -> bool:
    """Each key and value but the first follows one of these marks, outside the strings."""
    if _marks(body) < most:
        return False
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * most + 1)
    return len(pieces) > 2 * most + 1 or _marks(b"".join(pieces[::2])) >= most


def _marks(text: bytes) -> int:
    return sum(map(text.count, (b",", b":", b"[", b"{")))
