"""Ask a project's server, or whichever of its replicas answers within the timeout.

The token goes only to the URLs given: no redirect is followed, and no proxy variable is read. A request that is not
repeatable is never sent again once it may have arrived.
"""

import json
import re
import socket
import ssl
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from configsvc.model.limits import MIB
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.text import saved_text

# What a server's answer means. Only its problems are ever quoted: any other body may be a proxy's echo of a token.

TOO_MANY_LOGINS = "too-many-logins"
"""It comes as a 429, but only ever to a token that is refused."""
TRY_HTTPS = "If that port speaks TLS, write https:// in CTX_URL."

_RETRIED = (429, 502, 503, 504)
_STATUSES = {400: Status.USAGE, 401: Status.DENIED, 403: Status.DENIED} | dict.fromkeys(_RETRIED, Status.UNREACHABLE)
_FIELDS = set(Problem._fields) - {"status"}
_CHECK_URL = "Check CTX_URL, and any proxy in between."


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    content: bytes


def read_problem(record: Mapping[str, Any], status: Status = Status.INVALID) -> Problem:
    return Problem(**{field: value for field, value in record.items() if field in _FIELDS}, status=status)


def refusal_in(reply: Reply, url: str) -> Refusal | None:
    if 200 <= reply.status < 300 and reply.headers.get("content-type", "").startswith("text/html"):
        return Refusal(Problem("bad-reply", f"{url} answered with a web page.", _CHECK_URL))
    if 200 <= reply.status < 300 or reply.status == 304:
        return None
    if reply.status < 400:
        message = f"{url} answered with a redirect (HTTP {reply.status}), and the token does not follow one."
        return Refusal(Problem("redirect", message, "Set CTX_URL to the server's final address."))
    status = _STATUSES.get(reply.status, Status.INVALID)
    try:
        problems = [read_problem(record, status) for record in json.loads(reply.content)["problems"]]
        if problems and all(isinstance(problem.message, str) for problem in problems):
            return Refusal(*(p._replace(status=Status.DENIED) if p.code == TOO_MANY_LOGINS else p for p in problems))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    message = f"{url} answered HTTP {reply.status}, and not as this service does."
    hint = f"{_CHECK_URL} {TRY_HTTPS}" if reply.status == 400 and url.lower().startswith("http:") else _CHECK_URL
    return Refusal(Problem("bad-reply", message, hint, status=status))


def unreadable() -> Refusal:
    """For an answer that claims success and is not what was asked for."""
    hint = f"{_CHECK_URL} The server and this program may be of different versions."
    return Refusal(Problem("bad-reply", "The server's answer cannot be read.", hint))


# Where the token may be sent, and what it is. No refusal here quotes the token, or a URL that may hold one.

if TYPE_CHECKING:
    from ssl import SSLContext

_LONGEST_TOKEN = 4096


class Replica(NamedTuple):
    url: str
    is_secure: bool
    host: str
    port: int
    prefix: str
    """The path under which a proxy serves it."""

    @property
    def is_loopback(self) -> bool:
        from ipaddress import ip_address

        try:
            return self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False


def read_replicas(urls: str) -> list[Replica]:
    """Separated by commas or white space."""
    return [_replica(url) for url in urls.replace(",", " ").split() or [""]]


def _replica(url: str) -> Replica:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise _bad_url() from None
    is_plain = re.fullmatch(r"[!-~]+", url) and not set(url) & set("@?#")
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname):
        raise _bad_url()
    if re.search(r"/v1/projects(/|$)|^/v1/?$", parts.path):
        message = "CTX_URL includes the path of a route. /v1/projects/... is added to it for each request."
        hint = "End it before /v1. The project goes in CTX_PROJECT, and the environment in --env."
        raise Refusal(Problem("bad-url", message, hint, status=Status.USAGE))
    is_secure = parts.scheme == "https"
    port = (443 if is_secure else 80) if port is None else port
    return Replica(url.rstrip("/"), is_secure, parts.hostname, port, parts.path.rstrip("/"))


def _bad_url() -> Refusal:
    hint = "Write it like https://ctx.example.com, with commas between replicas. The token goes in CTX_TOKEN."
    return Refusal(Problem("bad-url", "The server's URL is not one that can be used.", hint, status=Status.USAGE))


def refuse_plain_http(replicas: list[Replica], environ: Mapping[str, str]) -> None:
    exposed = [replica.url for replica in replicas if not replica.is_secure and not replica.is_loopback]
    if exposed and environ.get("CTX_ALLOW_HTTP", "").strip().lower() not in ("1", "true", "yes", "on"):
        message = f"The token and the secrets would travel to {exposed[0]} unencrypted."
        hint = "Use https://, or set CTX_ALLOW_HTTP=1 if the network is to be trusted."
        raise Refusal(Problem("plain-http", message, hint, status=Status.USAGE))


def refuse_unchosen(urls: str) -> None:
    """For a URL from `ctx.yaml`. Whoever wrote a repository or a pull request must not choose who gets the token."""
    if not all(replica.is_loopback for replica in read_replicas(urls)):
        message = f"ctx.yaml names the server {urls}, but a file from a repository cannot decide who gets your token."
        hint = "If that is your server, set CTX_URL to it. --draft reads the files."
        raise Refusal(Problem("unconfirmed-server", message, hint, status=Status.USAGE))


def read_token(environ: Mapping[str, str]) -> str:
    token, source = environ.get("CTX_TOKEN", "").strip(), "CTX_TOKEN"
    if not token and (file := environ.get("CTX_TOKEN_FILE")):
        source = "The file in CTX_TOKEN_FILE"
        try:
            with Path(file).open("rb") as stream:
                token = saved_text(stream.read(_LONGEST_TOKEN)).text.strip()
        except OSError as failure:  # Its name is left out, as it may be the token itself.
            raise _no_token(f"{source} cannot be read: {failure.strerror}.") from None
        except BadValue:
            raise _no_token(f"{source} holds something other than one token.") from None
    elif not token:
        raise _no_token("The server needs a token.")
    if not re.fullmatch(r"[!-~]+", token) or len(token) >= _LONGEST_TOKEN:
        raise _no_token(f"{source} holds something other than one token.")
    return token


def _no_token(message: str) -> Refusal:
    hint = "Set CTX_TOKEN, or CTX_TOKEN_FILE to a file that holds it. `ctx token create` makes one."
    return Refusal(Problem("no-token", message, hint, status=Status.DENIED))


def tls_context(environ: Mapping[str, str]) -> "SSLContext":
    """With CTX_CA_FILE, it trusts those authorities instead of the system's."""
    import ssl

    try:
        return ssl.create_default_context(cafile=environ.get("CTX_CA_FILE") or None)
    except OSError:
        message, hint = "CTX_CA_FILE names no readable file of certificates.", "Give the authority's PEM file."
        raise Refusal(Problem("bad-ca", message, hint, status=Status.USAGE)) from None


if TYPE_CHECKING:
    from ssl import SSLContext


__all__ = ["NO_REPLY", "Connection", "Reply", "segment"]

NO_REPLY = "no-reply"
"""The code of a request that is not repeatable, and may or may not have been carried out."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_SHORTEST_ATTEMPT = 0.05
_OF_A_TOKEN = ("no-token", "unauthenticated", TOO_MANY_LOGINS, "forbidden", "unknown-token")


def segment(name: str) -> str:
    """A name as one step of a path."""
    return quote(name, safe="", errors="replace")


class Connection:
    def __init__(self, environ: Mapping[str, str], urls: str, project: str, timeout: float) -> None:
        self.project = project
        self.timeout = timeout
        self._environ = environ
        self._replicas = read_replicas(urls)
        refuse_plain_http(self._replicas, environ)
        self.urls = tuple(replica.url for replica in self._replicas)

    @property
    def token(self) -> str:
        """Read anew each time, so that a file can be rotated under a long watch."""
        try:
            return read_token(self._environ)
        except Refusal as refusal:
            raise self._naming(", ".join(self.urls), refusal) from None

    def request(
        self,
        method: str,
        path: str,
        query: Iterable[tuple[str, str | int | None]] = (),
        body: bytes | Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        repeatable: bool = True,
        wait: float = 0,
    ) -> Reply:
        """A success or a 304; anything else is raised as a Refusal.

        `path` is below the project, with its names quoted by `segment`. A parameter that is None is left out. `body`
        is JSON, or a mapping to send as JSON. `wait` is how long the server may take on top of the timeout.
        """

        given = urlencode([(name, value) for name, value in query if value is not None], errors="replace")
        target = f"/v1/projects/{segment(self.project)}/{path.lstrip('/')}{given and '?'}{given}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {self.token}", "Connection": "close", **(headers or {})}
        if content is not None:
            sent["Content-Type"] = "application/json"
        with ExitStack() as exchanges:
            return self._ask(Request(method, target, content, sent), repeatable, wait, exchanges)

    def _ask(self, request: "Request", repeatable: bool, wait: float, exchanges: ExitStack) -> Reply:
        """A replica that is slower than its share is not asked again, and its reply counts until the time is up."""

        left, pause = _Budget(self.timeout, wait), _FIRST_PAUSE
        replicas, failures, silent = list(self._replicas), dict[Replica, list[Problem]](), dict[Replica, Exchange]()
        while replicas:
            for untried, replica in zip(range(len(replicas), 0, -1), list(replicas), strict=True):
                share = max(left.seconds / untried, _SHORTEST_ATTEMPT)
                to_answer = (share if repeatable else max(share, left.seconds)) + wait
                tls, started = self._tls if replica.is_secure else None, time.monotonic()
                exchange = silent.pop(replica, None) or Exchange(replica, tls, share, request)
                exchanges.callback(exchange.close)
                try:
                    reply = exchange.reply(share, to_answer)
                except Failed as failure:
                    if failure.may_have_arrived and not repeatable:
                        raise Refusal(_no_reply(replica, str(failure), failure)) from None
                    # The last attempt is cut short by the deadline, so an earlier one tells more.
                    failures.setdefault(replica, [_unreachable(replica, failure)])
                    if failure.is_lasting:
                        replicas.remove(replica)
                    if failure.may_come:
                        silent[replica] = exchange
                    left.spend(time.monotonic() - started, on_waiting=failure.may_have_arrived)
                    continue
                refusal = refusal_in(reply, replica.url)
                if refusal is None or refusal.status is not Status.UNREACHABLE:
                    self._replicas = [replica, *(other for other in self._replicas if other != replica)]
                    if refusal:
                        raise self._naming(replica.url, refusal)
                    return reply
                if not repeatable and reply.status != 429:
                    raise Refusal(_no_reply(replica, f"it answered HTTP {reply.status}"), *refusal.problems)
                failures[replica] = refusal.problems
                left.spend(time.monotonic() - started, on_waiting=True)
            if replicas and left.seconds > pause:
                time.sleep(pause)
                left.spend(pause, on_waiting=False)
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                replicas = [replica for replica, exchange in silent.items() if exchange.has_reply]
        raise Refusal(*(problem for problems in failures.values() for problem in problems))

    def _naming(self, url: str, refusal: Refusal) -> Refusal:
        """Says which server a token's trouble is with, since it may not be the store that the user has in mind."""
        where = f"The server is {url}, project {self.project}."
        if self._environ.get("CTX_DATABASE_URL"):
            where += " CTX_URL beats CTX_DATABASE_URL: unset it to use the database."
        return Refusal(
            *(p._replace(hint=f"{p.hint} {where}".lstrip()) if p.code in _OF_A_TOKEN else p for p in refusal.problems)
        )

    @cached_property
    def _tls(self) -> "SSLContext":
        return tls_context(self._environ)


class _Budget:
    """The time that is left. A replica that fails late in a wait leaves the others their whole share of the timeout."""

    def __init__(self, seconds: float, wait: float) -> None:
        self.seconds = seconds
        self._unspent_wait = wait

    def spend(self, seconds: float, on_waiting: bool) -> None:
        waited = min(seconds, self._unspent_wait) if on_waiting else 0
        self._unspent_wait -= waited
        self.seconds -= seconds - waited


def _unreachable(replica: Replica, failure: "Failed") -> Problem:
    if failure.is_lasting:
        hint = "Check CTX_URL. A private authority's certificate goes in CTX_CA_FILE."
        return Problem("untrusted-server", f"The server {replica.url} cannot be used: {failure}.", hint)
    message = f"The server {replica.url} cannot be reached: {failure}."
    return Problem(
        "unreachable", message, _or_https("Check CTX_URL, or try again.", failure), status=Status.UNREACHABLE
    )


def _or_https(hint: str, failure: "Failed | None") -> str:
    return f"{hint} {TRY_HTTPS}" if failure and failure.may_want_tls else hint


def _no_reply(replica: Replica, reason: str, failure: "Failed | None" = None) -> Problem:
    message = f"The request was sent to {replica.url}, but {reason}. It may or may not have been carried out."
    return Problem(NO_REPLY, message, _or_https("`ctx audit` shows what was done.", failure), status=Status.UNREACHABLE)


# One request to one replica, within a time that holds for the name's look-up and a trickling answer too.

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
