"""Read a request's body within the limits on size, time and JSON values, before anything parses it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from configsvc.server.http import replies
from configsvc.server.http.request_context import RequestContext
from configsvc.server.settings import (
    BODY_BYTES,
    BODY_SECONDS,
)


class BodyReader:
    def __init__(self) -> None:
        self._large_body_lock = asyncio.Lock()
        """A body takes several times its size in memory, so large ones are handled one at a time."""

    @asynccontextmanager
    async def reading(self, request_context: RequestContext, max_bytes: int, max_nodes: int) -> AsyncIterator[bytes]:
        if int(request_context.headers.get(b"content-length", 0)) > max_bytes:
            raise replies.too_large(max_bytes)
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(BODY_SECONDS) as timeout:
                    body = await self._receive(request_context, max_bytes, stack, timeout)
            except TimeoutError:
                message = f"The body took more than {BODY_SECONDS} s to arrive."
                raise replies.bad_request(message, "Send it again.", "slow-request") from None
            if len(body) > max_nodes and await asyncio.to_thread(_has_more_nodes, body, max_nodes):
                message = f"The body is over the limit of {max_nodes:,} JSON keys and values."
                raise replies.bad_request(message, "Send less.", "body-too-large")
            yield body

    async def _receive(
        self, request_context: RequestContext, limit: int, stack: AsyncExitStack, timeout: asyncio.Timeout
    ) -> bytes:
        body, more = bytearray(), True
        while more:
            message = await request_context.receive()
            if message["type"] != "http.request":
                raise replies.bad_request("The body was cut short.", "Send it again.")
            before, more = len(body), message.get("more_body", False)
            body += message.get("body", b"")
            if len(body) > limit:
                raise replies.too_large(limit)
            if before <= BODY_BYTES < len(body):
                timeout.reschedule(None)  # Time spent waiting for the lock does not count against the sender.
                await stack.enter_async_context(self._large_body_lock)
                timeout.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
        return bytes(body)


def _has_more_nodes(body: bytes, most: int) -> bool:
    """Return whether JSON text has more than `most` keys and values, by counting the delimiters outside strings."""
    if _count_delimiters(body) < most:
        return False
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * most + 1)
    return len(pieces) > 2 * most + 1 or _count_delimiters(b"".join(pieces[::2])) >= most


def _count_delimiters(text: bytes) -> int:
    return sum(map(text.count, (b",", b":", b"[", b"{")))
