"""One request to one replica, within a time that holds for the name's look-up and a trickling answer too."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from threading import Lock, Thread
from typing import NamedTuple

from configsvc.client.replies import Reply
from configsvc.client.settings import Replica
from configsvc.model.limits import MIB

_LARGEST_REPLY = 512 * MIB
_SILENCE = TimeoutError()


class Failed(Exception):
    """Its text says why, in our own words."""

    def __init__(
        self, reason: str, may_have_arrived: bool, is_lasting: bool, may_want_tls: bool, may_come: bool
    ) -> None:
        super().__init__(reason)
        self.may_have_arrived = may_have_arrived
        self.is_lasting = is_lasting
        self.may_want_tls = may_want_tls
        self.may_come = may_come
        """The exchange still listens for its reply."""


class Request(NamedTuple):
    method: str
    target: str
    body: bytes | None
    headers: Mapping[str, str]


class Exchange:
    """It starts at once, and listens until it is closed."""

    def __init__(self, replica: Replica, tls: ssl.SSLContext | None, to_connect: float, request: Request) -> None:
        self._http = (
            HTTPSConnection(replica.host, replica.port, timeout=to_connect, context=tls)
            if replica.is_secure
            else HTTPConnection(replica.host, replica.port, timeout=to_connect)
        )
        self._lock = Lock()
        self._socket: socket.socket | None = None
        self._is_abandoned = False
        self._outcome: Reply | Exception = _SILENCE
        addressed = request._replace(target=replica.prefix + request.target)
        self._thread = Thread(target=self._converse, args=addressed, daemon=True)
        self._thread.start()

    @property
    def has_reply(self) -> bool:
        return isinstance(self._outcome, Reply)

    def reply(self, to_connect: float, to_answer: float) -> Reply:
        """Both times, in seconds, count from this call. It may be called again after a silence."""
        self._thread.join(to_connect)
        with self._lock:
            self._is_abandoned = self._socket is None
        if self._socket:
            self._thread.join(to_answer - to_connect)
        outcome = self._outcome
        if isinstance(outcome, Reply):
            return outcome
        if not isinstance(outcome, OSError | HTTPException | UnicodeError):
            raise outcome
        is_lasting = isinstance(outcome, ssl.SSLCertVerificationError | UnicodeError) or _speaks_no_tls(outcome)
        # A TLS port answers plain text with an alert, or hangs up.
        is_rebuffed = isinstance(outcome, BadStatusLine | ConnectionResetError)
        may_want_tls = is_rebuffed and not isinstance(self._http, HTTPSConnection)
        is_sent = self._socket is not None
        raise Failed(_reason(outcome), is_sent, is_lasting, may_want_tls, is_sent and outcome is _SILENCE)

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._is_abandoned = True
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def _converse(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> None:
        try:
            self._http.connect()
            with self._lock:
                if self._is_abandoned:  # The caller takes it as never sent.
                    return
                self._socket = self._http.sock
            self._http.sock.settimeout(None)  # `close` ends any wait.
            # A server may refuse a large body before it has read it, and its answer says why.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                self._http.request(method, target, body, headers)
            self._outcome = self._read()
        except Exception as failure:
            self._outcome = failure
        finally:
            self._http.close()

    def _read(self) -> Reply:
        with self._http.getresponse() as response:
            content = bytearray()
            while len(content) <= _LARGEST_REPLY and (piece := response.read(MIB)):
                content += piece
            if response.length or len(content) > _LARGEST_REPLY:
                raise IncompleteRead(b"")
            return Reply(response.status, {name.lower(): text for name, text in response.getheaders()}, bytes(content))


def _speaks_no_tls(failure: Exception) -> bool:
    return getattr(failure, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def _reason(failure: Exception) -> str:
    if isinstance(failure, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({failure.verify_message.rstrip('.')})"
    if _speaks_no_tls(failure):
        return "it does not speak TLS"
    if isinstance(failure, TimeoutError):
        return "it did not answer in time"
    if isinstance(failure, socket.gaierror | UnicodeError):
        return "its name is not known"
    if isinstance(failure, ConnectionRefusedError):
        return "it refuses connections"
    if isinstance(failure, IncompleteRead):
        return "its answer was cut short"
    if isinstance(failure, ConnectionError | ssl.SSLError):
        return "the connection broke"
    return (failure.strerror or "the connection broke") if isinstance(failure, OSError) else "it does not speak HTTP"
