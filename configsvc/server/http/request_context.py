"""The facts that the server collects about one request, starting with its token."""

import asyncio
from base64 import b64decode

from starlette.types import Receive, Scope

from configsvc.model.access import Token
from configsvc.model.problems import Refusal
from configsvc.resolve.plan import Selection
from configsvc.store.local.administration import token_hash


class RequestContext:
    """What is known about a request so far, for the audit and the log."""

    __slots__ = (
        "_listener",
        "actor",
        "address",
        "cause",
        "continues_run",
        "credential",
        "expiry_header",
        "headers",
        "project",
        "receive",
        "refusal",
        "route",
        "selection",
        "status",
        "token",
        "token_hash",
    )

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.receive = receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.address: str = scope["client"][0]
        self.use_token(_token(self.headers, scope["path"].startswith("/spring/")))
        self.route = "other"
        self.project: str | None = None
        """Set only if the project exists."""
        self.actor: str | None = None
        self.credential: Token | None = None
        """What the bearer stands for, once it has been recognised."""
        self.expiry_header: tuple[bytes, bytes] | None = None
        """The reply gets this if the token expires soon."""
        self.cause: str | None = None
        """Why the request was refused, if that is only for the log."""
        self.continues_run = False
        """Whether the request reports on a run, saves its state or renews its lease."""
        self.selection: Selection | None = None
        self.refusal: Refusal | None = None
        self.status = 0
        """0 until the reply has begun."""
        self._listener: asyncio.Task[None] | None = None

    def use_token(self, token: str) -> None:
        self.token, self.token_hash = token, token_hash(token)

    @property
    def has_left(self) -> bool:
        """Return whether the client has disconnected. That is noticed only once `disconnection` has been called."""
        return self._listener is not None and self._listener.done()

    def disconnection(self) -> "asyncio.Future[None]":
        """Return a future that is done once the client has left or has its reply. The body must have been read."""
        self._listener = self._listener or asyncio.create_task(self.wait_for_disconnect())
        return self._listener

    async def wait_for_disconnect(self) -> None:
        """Wait until the client disconnects."""
        while (await self.receive())["type"] != "http.disconnect":
            pass


def _token(headers: dict[bytes, bytes], is_spring: bool) -> str:
    """Return the request's token. Only Spring's read-only routes accept Basic, which browsers resend automatically."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return given.strip().decode("latin-1")
    if is_spring and scheme.lower() == b"basic":
        try:
            return b64decode(given).partition(b":")[2].decode("latin-1")
        except ValueError:
            return ""
    return headers.get(b"x-config-token", b"").decode("latin-1") if is_spring else ""
