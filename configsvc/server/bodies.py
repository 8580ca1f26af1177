"""Read a request's body within the limits of size, time and JSON values, before anything parses it."""

import asyncio

from configsvc.server import replies
from configsvc.server.settings import BODY_SECONDS
from configsvc.server.visits import Visit


async def read_body(visit: Visit, most_bytes: int, most_nodes: int) -> bytes:
    body = await _received(visit, most_bytes)
    if len(body) > most_nodes and await asyncio.to_thread(_has_more_nodes, body, most_nodes):
        message = f"The body is over the limit of {most_nodes:,} JSON keys and values."
        raise replies.bad_request(message, "Send less.", "body-too-large")
    return body


def _has_more_nodes(body: bytes, most: int) -> bool:
    """Each key and value but the first follows one of these marks, outside the strings."""
    if _marks(body) < most:
        return False
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * most + 1)
    return len(pieces) > 2 * most + 1 or _marks(b"".join(pieces[::2])) >= most


def _marks(text: bytes) -> int:
    return sum(map(text.count, (b",", b":", b"[", b"{")))


async def _received(visit: Visit, limit: int) -> bytes:
    if int(visit.headers.get(b"content-length", 0)) > limit:
        raise replies.too_large(limit)
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                message = await visit.receive()
                if message["type"] != "http.request":
                    raise replies.bad_request("The body was cut short.", "Send it again.")
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > limit:
                    raise replies.too_large(limit)
    except TimeoutError:
        raise replies.bad_request(f"The body took over {BODY_SECONDS} s.", "Send it again.", "slow-request") from None
    return bytes(body)
