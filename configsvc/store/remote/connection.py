"""Send HTTP requests to a server, failing over between its replicas until one answers or the timeout ends.

The token goes only to the URLs given: no redirect is followed, and no proxy variable is read. A request that is not
repeatable is never sent again once it may have been carried out. A replica that answers with Retry-After is left alone
for that long, and every pause has jitter, so that runners that failed together do not return together.

No error quotes the token, or a URL that may hold one. Of a reply, only the server's own problems are quoted, because
any other body could be a proxy's echo of the token.
"""

import json
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from configsvc.model.encoding import decode_file
from configsvc.model.limits import MIB
from configsvc.model.problems import BadValue, Problem, Refusal, Status, warning_reporter

NO_REPLY = "no-reply"
"""The code of a request that is not repeatable, and may or may not have been carried out."""
_TOO_MANY_LOGINS = "too-many-logins"
"""This has the status 429, but a retry does not help: only a token that is refused gets it."""
_OVERLOADED = "overloaded"
"""A server gives this code before it has done any work."""

_TOKEN_ERRORS = ("no-token", "unauthenticated", _TOO_MANY_LOGINS, "forbidden", "unknown-token")
_RETRIED_STATUSES = (429, 502, 503, 504)
_EXIT_STATUSES = {400: Status.USAGE, 401: Status.DENIED, 403: Status.DENIED} | dict.fromkeys(
    _RETRIED_STATUSES, Status.UNREACHABLE
)
_PROBLEM_FIELDS = set(Problem._fields) - {"status"}

_MAX_TOKEN_LENGTH = 16_384
_MAX_REPLY_BYTES = 512 * MIB
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_LONGEST_RETRY_AFTER = 300
"""In seconds. A proxy's maintenance page may ask for hours, during which a watch would miss every change."""
_SHORTEST_ATTEMPT = 0.05
_NO_REPLY_YET = TimeoutError()

_CHECK_URL = "Check CTX_URL, and any proxy in between."
_TRY_HTTPS = "If that port speaks TLS, write https:// in CTX_URL."


class _Request(NamedTuple):
    method: str
    target: str
    body: bytes | None
    headers: Mapping[str, str]
    is_streamed: bool = False
    """The body of a successful reply is left unread."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    content: bytes
    stream: "Stream | None" = None


class _Replica(NamedTuple):
    url: str
    is_secure: bool
    host: str
    port: int
    prefix: str
    """The path prefix under which a proxy serves it."""

    @property
    def is_loopback(self) -> bool:
        from ipaddress import ip_address

        try:
            return self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False


class _ExchangeFailed(Exception):
    """A request to one replica failed. The message gives the reason, and never quotes the server."""

    def __init__(
        self, reason: str, may_have_arrived: bool, is_permanent: bool, may_need_tls: bool, is_pending: bool
    ) -> None:
        super().__init__(reason)
        self.may_have_arrived = may_have_arrived
        self.is_permanent = is_permanent
        self.may_need_tls = may_need_tls
        self.is_pending = is_pending
        """The exchange is still waiting for its reply."""


class Connection:
    """Sends requests for one project, with the token from the OS variables, or else the saved login."""

    def __init__(self, environ: Mapping[str, str], urls: str, project: str, timeout: float) -> None:
        self.project = project
        self.timeout = timeout
        self._warn = warning_reporter.get()
        self._environ = environ
        self._fixed_token: str | None = None
        self._replicas = _parse_replicas(urls)
        _refuse_plain_http(self._replicas, environ)
        self.urls = tuple(replica.url for replica in self._replicas)
        self._overloads: dict[_Replica, tuple[float, Problem]] = {}
        """When each overloaded replica may be asked again, on the monotonic clock. Later requests wait for that too."""

    @property
    def token(self) -> str:
        """Read the token. It is read each time, so that its file can be rotated during a long watch."""
        if self._fixed_token is not None:
            return self._fixed_token
        try:
            return read_token(self._environ, self.saved_login)
        except Refusal as refusal:
            raise self._with_server_named(", ".join(self.urls), refusal) from None

    def saved_login(self) -> str | None:
        """Return the credential that `ctx login` kept for these addresses and this project."""
        from configsvc.store.remote.saved_logins import SavedLogin

        return SavedLogin(self._environ, self.urls, self.project).read()

    def using(self, token: str, urls: Iterable[str] = ()) -> "Connection":
        """Return a connection that sends only this token, or none if it is empty. `urls` replaces the addresses."""
        other = Connection(self._environ, ",".join(urls or self.urls), self.project, self.timeout)
        other._fixed_token = token
        return other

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
        """Send a request, and return a 2xx or 304 reply. Any other outcome raises a Refusal.

        `path` is relative to the project, with its names quoted by `segment`. A parameter that is None is left out.
        `body` is JSON, or a mapping to send as JSON. `wait` is how long the server may take on top of the timeout.
        """
        request = self._build_request(method, path, query, body, headers)
        try:
            with ExitStack() as exchanges:
                return self._send_with_failover(request, repeatable, wait, exchanges)
        except Refusal as refusal:
            # A token may expire during a long wait, by which time its successor is in place.
            if refusal.problems[0].code != "unauthenticated":
                raise
            if (renewed := self._build_request(method, path, query, body, headers)).headers == request.headers:
                raise
        with ExitStack() as exchanges:
            return self._send_with_failover(renewed._replace(target=request.target), repeatable, wait, exchanges)

    def stream(self, path: str, headers: Mapping[str, str]) -> "closing[Stream]":
        """Start a GET whose reply may be of any size. Once it has begun, the timeout limits only each silence."""
        request = self._build_request("GET", path, (), None, headers)._replace(is_streamed=True)
        with ExitStack() as exchanges:
            stream = self._send_with_failover(request, True, 0, exchanges).stream
            if stream is None:
                raise unreadable()
            stream.begin(self.timeout)
        return closing(stream)

    def _build_request(
        self,
        method: str,
        path: str,
        query: Iterable[tuple[str, str | int | None]],
        body: bytes | Mapping[str, Any] | None,
        headers: Mapping[str, str] | None,
    ) -> _Request:
        given = urlencode([(name, value) for name, value in query if value is not None], errors="replace")
        target = f"/v1/projects/{segment(self.project)}/{path.lstrip('/')}{given and '?'}{given}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {token}"} if (token := self.token) else {}
        sent |= {"Connection": "close", **(headers or {})}
        if content is not None:
            sent["Content-Type"] = "application/json"
        return _Request(method, target, content, sent)

    def _send_with_failover(self, request: _Request, repeatable: bool, wait: float, exchanges: ExitStack) -> Reply:
        """Try the replicas in turn, giving each an equal share of the remaining time.

        A replica that takes longer than its share is not sent the request again, but its reply is still accepted until
        the timeout ends.
        """

        budget, pause = _Budget(self.timeout, wait), _FIRST_PAUSE
        replicas, failures, pending = list(self._replicas), dict[_Replica, list[Problem]](), dict[_Replica, _Exchange]()
        retry_at = dict.fromkeys(replicas, time.monotonic())
        for replica, (until, overload) in self._overloads.copy().items():
            if until > retry_at[replica]:
                retry_at[replica], failures[replica] = until, [overload]
        while replicas:
            due = [replica for replica in replicas if retry_at[replica] <= time.monotonic()]
            for untried, replica in zip(range(len(due), 0, -1), due, strict=True):
                postponed = sum(0 < at - time.monotonic() < budget.seconds for at in retry_at.values())
                share = max(budget.seconds / (untried + postponed), _SHORTEST_ATTEMPT)
                reply_timeout = (share if repeatable else max(share, budget.seconds)) + wait
                tls, started = self._tls if replica.is_secure else None, time.monotonic()
                exchange = pending.pop(replica, None) or _Exchange(replica, tls, share, request)
                exchanges.callback(exchange.close)
                try:
                    reply = exchange.reply(share, reply_timeout)
                except _ExchangeFailed as failure:
                    if failure.may_have_arrived and not repeatable:
                        raise Refusal(_no_reply(replica, str(failure), failure)) from None
                    # The last attempt is cut short by the deadline, so an earlier failure is more informative.
                    failures.setdefault(replica, [_unreachable(replica, failure)])
                    if failure.is_permanent:
                        replicas.remove(replica)
                    if failure.is_pending:
                        pending[replica] = exchange
                    budget.spend(time.monotonic() - started, on_waiting=failure.may_have_arrived)
                    continue
                self._warn_of_expiry(reply)
                refusal = _error_in(reply, replica.url)
                if refusal is None or refusal.status is not Status.UNREACHABLE:
                    self._replicas = [replica, *(other for other in self._replicas if other != replica)]
                    if refusal and reply.status in (401, 429) and "Authorization" in request.headers:
                        from configsvc.store.remote.identity import with_claims_named

                        refusal = with_claims_named(refusal, request.headers["Authorization"].removeprefix("Bearer "))
                    if refusal:
                        raise self._with_server_named(replica.url, refusal)
                    return reply
                codes = {problem.code for problem in refusal.problems}
                if not repeatable and reply.status != 429 and codes != {_OVERLOADED}:
                    raise Refusal(_no_reply(replica, f"it answered HTTP {reply.status}"), *refusal.problems)
                failures[replica] = refusal.problems
                budget.spend(time.monotonic() - started, on_waiting=True)
                if asked := _retry_after(reply):
                    retry_at[replica] = time.monotonic() + _pause_of_at_least(asked, budget.seconds)
                    if codes <= {_OVERLOADED, "bad-reply"}:
                        overload = _overloaded(replica, reply.status, asked, is_certain=_OVERLOADED in codes)
                        self._overloads[replica], failures[replica] = (retry_at[replica], overload), [overload]
            until_due = min((retry_at[replica] for replica in replicas), default=0) - time.monotonic()
            # Waiting for a pending reply takes the place of the pause.
            delay = 0 if pending else max(until_due, with_jitter(pause))
            if replicas and budget.seconds > delay:
                time.sleep(delay)
                budget.spend(delay, on_waiting=False)
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                replicas = [replica for replica, exchange in pending.items() if exchange.has_reply]
        raise Refusal(*(problem for problems in failures.values() for problem in problems))

    def _warn_of_expiry(self, reply: Reply) -> None:
        expires = reply.headers.get("ctx-token-expires")
        if expires and (found := re.match(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)", expires)):
            is_replaced = expires.endswith("; replaced")
            advice = "It was rotated, so use the new one" if is_replaced else "An admin can run `ctx token rotate`"
            message = f"The token expires on {found[1]} at {found[2]} UTC. {advice}."
            self._warn(Problem("token-expiring", message, warning=True))

    def _with_server_named(self, url: str, refusal: Refusal) -> Refusal:
        """Name the server in errors about the token, because it may not be the store that the user has in mind."""
        where = f"The server is {url}, project {self.project}."
        if self._environ.get("CTX_DATABASE_URL"):
            where += " CTX_URL overrides CTX_DATABASE_URL: unset it to use the database."
        return Refusal(
            *(p._replace(hint=f"{p.hint} {where}".lstrip()) if p.code in _TOKEN_ERRORS else p for p in refusal.problems)
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return _tls_context(self._environ)


def segment(name: str) -> str:
    """Quote a name for use as one segment of a URL's path."""
    return quote(name, safe="", errors="replace")


def with_jitter(seconds: float) -> float:
    """Return a random time between half and one and a half times this one."""
    return _random_between(seconds / 2, seconds * 3 / 2)


def connect_to_unconfirmed(environ: Mapping[str, str], urls: str, project: str, timeout: float) -> Connection:
    """Connect to a server that only `ctx.yaml` names. A repository must not choose who gets a token.

    So the server must be on loopback, or else it gets only the login that was made to it.
    """
    replicas = _parse_replicas(urls)
    if all(replica.is_loopback for replica in replicas):
        return Connection(environ, urls, project, timeout)
    from configsvc.model.credentials import STORE_LOGIN
    from configsvc.store.remote.saved_logins import SavedLogin

    login = SavedLogin(environ, [replica.url for replica in replicas], project).read()
    if login and not any(map(environ.get, STORE_LOGIN)):
        return Connection(environ, urls, project, timeout).using(login)
    message = f"ctx.yaml names the server {urls}, but a file from a repository cannot decide who gets your token."
    hint = "If that is your server, set CTX_URL to it, or run `ctx login` with its address. --draft reads the files."
    raise Refusal(Problem("unconfirmed-server", message, hint, status=Status.USAGE))


def read_token(environ: Mapping[str, str], saved_login: Callable[[], str | None] = lambda: None) -> str:
    """Return the first of CTX_TOKEN, the token in CTX_TOKEN_FILE, the workload's JWT and the saved login."""
    token, source = environ.get("CTX_TOKEN", "").strip(), "CTX_TOKEN"
    if not token and (file := environ.get("CTX_TOKEN_FILE")):
        source = "The file in CTX_TOKEN_FILE"
        try:
            with Path(file).open("rb") as stream:
                token = decode_file(stream.read(_MAX_TOKEN_LENGTH)).text.strip()
        except OSError as failure:  # Its name is left out, as it may be the token itself.
            raise _no_token(f"{source} cannot be read: {failure.strerror}.") from None
        except BadValue:
            raise _no_token(f"{source} holds something other than one token.") from None
    elif not token and (environ.get("CTX_IDENTITY_TOKEN_FILE") or environ.get("CTX_IDENTITY_AUDIENCE", "").strip()):
        from configsvc.store.remote.identity import identity_token

        return identity_token(environ)
    elif not token:
        if login := saved_login():
            return login
        raise _no_token("The server needs a token.")
    if not re.fullmatch(r"[!-~]+", token) or len(token) >= _MAX_TOKEN_LENGTH:
        raise _no_token(f"{source} holds something other than one token.")
    return token


def unreadable() -> Refusal:
    """Return the error for a successful reply whose content is not what was asked for."""
    hint = f"{_CHECK_URL} The server and this program may be of different versions."
    return Refusal(Problem("bad-reply", "The server's answer cannot be read.", hint))


def _no_token(message: str) -> Refusal:
    hint = (
        "Set CTX_TOKEN, or CTX_TOKEN_FILE to a file that holds it. `ctx token create` makes one. A workload can set "
        "CTX_IDENTITY_TOKEN_FILE instead, and a person can run `ctx login`."
    )
    return Refusal(Problem("no-token", message, hint, status=Status.DENIED))


def _parse_replicas(urls: str) -> list[_Replica]:
    """Parse a list of URLs that are separated by commas or white space."""
    return [_parse_replica(url) for url in urls.replace(",", " ").split() or [""]]


def _parse_replica(url: str) -> _Replica:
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
    return _Replica(url.rstrip("/"), is_secure, parts.hostname, port, parts.path.rstrip("/"))


def _bad_url() -> Refusal:
    hint = "Write it like https://ctx.example.com, with commas between replicas. The token goes in CTX_TOKEN."
    return Refusal(Problem("bad-url", "The server's URL is not valid.", hint, status=Status.USAGE))


def _refuse_plain_http(replicas: list[_Replica], environ: Mapping[str, str]) -> None:
    exposed = [replica.url for replica in replicas if not replica.is_secure and not replica.is_loopback]
    if exposed and environ.get("CTX_ALLOW_HTTP", "").strip().lower() not in ("1", "true", "yes", "on"):
        message = f"The token and the secrets would travel to {exposed[0]} unencrypted."
        hint = "Use https://, or set CTX_ALLOW_HTTP=1 if you trust the network."
        raise Refusal(Problem("plain-http", message, hint, status=Status.USAGE))


def _tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    """Return the TLS settings. With CTX_CA_FILE, its authorities are trusted instead of the system's."""
    try:
        return ssl.create_default_context(cafile=environ.get("CTX_CA_FILE") or None)
    except OSError:
        message, hint = "CTX_CA_FILE is not a readable certificate file.", "Give the authority's PEM file."
        raise Refusal(Problem("bad-ca", message, hint, status=Status.USAGE)) from None


def _random_between(low: float, high: float) -> float:
    from random import SystemRandom

    # Jobs that seed the shared generator would all draw the same number.
    return SystemRandom().uniform(low, high)


def _pause_of_at_least(asked: float, remaining: float) -> float:
    """Add up to as much again as jitter. If the pause fits in the time left, half of the rest is kept for a reply."""
    least = min(asked, _LONGEST_RETRY_AFTER)
    return least + _random_between(0, min(least, (remaining - least) / 2) if least < remaining else least)


def _retry_after(reply: Reply) -> float:
    """Return the seconds that a reply asks the client to wait, or 0 if it has no valid Retry-After."""
    from datetime import UTC
    from email.utils import parsedate_to_datetime

    def timestamp(header: str) -> float | None:
        try:
            moment = parsedate_to_datetime(reply.headers.get(header, ""))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            return None

    if re.fullmatch(r"[0-9]{1,10}", text := reply.headers.get("retry-after", "").strip()):
        return int(text)
    # A date is compared with the sender's clock, since this machine's may differ.
    return max((timestamp("retry-after") or 0) - (timestamp("date") or time.time()), 0)


class _Budget:
    """Tracks the time left. Time within `wait` is not charged, so a late failure leaves the others their full share."""

    def __init__(self, seconds: float, wait: float) -> None:
        self.seconds = seconds
        self._unspent_wait = wait

    def spend(self, seconds: float, on_waiting: bool) -> None:
        waited = min(seconds, self._unspent_wait) if on_waiting else 0
        self._unspent_wait -= waited
        self.seconds -= seconds - waited


class Stream:
    """The body of a successful reply, read a piece at a time. It fails only with a Refusal."""

    def __init__(self, url: str, response: HTTPResponse, connection: socket.socket) -> None:
        self.media_type = response.headers.get_content_type()
        self.has_begun = False
        self._url = url
        self._response = response
        self._socket = connection

    def begin(self, timeout: float) -> None:
        """Take the connection over from its exchange, and limit each silence to `timeout`."""
        self.has_begun = True
        self._socket.settimeout(timeout)

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or none at the end."""
        with self._explaining():
            piece = self._response.read(size)
        if not piece and self._response.length:
            raise self.cut_short()
        return piece

    def read_line(self, limit: int) -> bytes:
        with self._explaining():
            return self._response.readline(limit)

    def error(self, status: int, document: bytes) -> Refusal:
        """Return the error that the server reported within the body."""
        return _error_in(Reply(status, {}, document), self._url) or unreadable()

    def cut_short(self) -> Refusal:
        return self._broken(IncompleteRead(b""))

    def close(self) -> None:
        self._response.close()
        self._socket.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as failure:
            raise self._broken(failure) from None

    def _broken(self, failure: Exception) -> Refusal:
        message = f"The download from {self._url} failed: {_describe_failure(failure)}."
        hint = "Try again, or raise --timeout." if isinstance(failure, TimeoutError) else "Try again."
        return Refusal(Problem("unreachable", message, hint, status=Status.UNREACHABLE))


class _Exchange:
    """One request to one replica. It is sent at once, and its reply is awaited until `close`.

    It runs in a thread, so that the timeout also covers the DNS lookup and a reply that arrives very slowly.
    """

    def __init__(
        self, replica: _Replica, tls: ssl.SSLContext | None, connect_timeout: float, request: _Request
    ) -> None:
        self._http = (
            HTTPSConnection(replica.host, replica.port, timeout=connect_timeout, context=tls)
            if replica.is_secure
            else HTTPConnection(replica.host, replica.port, timeout=connect_timeout)
        )
        self._url = replica.url
        self._stream: Stream | None = None
        self._lock = Lock()
        self._socket: socket.socket | None = None
        self._is_abandoned = False
        self._outcome: Reply | Exception = _NO_REPLY_YET
        addressed = request._replace(target=replica.prefix + request.target)
        self._thread = Thread(target=self._send_and_receive, args=[addressed], daemon=True)
        self._thread.start()

    @property
    def has_reply(self) -> bool:
        return isinstance(self._outcome, Reply)

    def reply(self, connect_timeout: float, reply_timeout: float) -> Reply:
        """Wait for the reply. Both timeouts are in seconds from this call, which may be repeated after a timeout."""
        self._thread.join(connect_timeout)
        with self._lock:
            self._is_abandoned = self._socket is None
        if self._socket:
            self._thread.join(reply_timeout - connect_timeout)
        outcome = self._outcome
        if isinstance(outcome, Reply):
            return outcome
        if not isinstance(outcome, OSError | HTTPException | UnicodeError):
            raise outcome
        is_permanent = isinstance(outcome, ssl.SSLCertVerificationError | UnicodeError) or _is_not_tls(outcome)
        # A TLS port answers plain text with an alert, or hangs up.
        is_rejected = isinstance(outcome, BadStatusLine | ConnectionResetError)
        may_need_tls = is_rejected and not isinstance(self._http, HTTPSConnection)
        is_sent = self._socket is not None
        raise _ExchangeFailed(
            _describe_failure(outcome), is_sent, is_permanent, may_need_tls, is_sent and outcome is _NO_REPLY_YET
        )

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._is_abandoned = True
            if self._stream:
                if not self._stream.has_begun:
                    self._stream.close()
            elif self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def _send_and_receive(self, request: _Request) -> None:
        try:
            self._http.connect()
            with self._lock:
                if self._is_abandoned:  # The caller assumes that it was never sent.
                    return
                self._socket = self._http.sock
            self._http.sock.settimeout(None)  # `close` ends any wait.
            # A server may refuse a large body before reading it, and its reply says why.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                self._http.request(request.method, request.target, request.body, request.headers)
            self._outcome = self._read(request.is_streamed)
        except Exception as failure:
            self._outcome = failure
        finally:
            if not self._stream:
                self._http.close()

    def _read(self, is_streamed: bool) -> Reply:
        response = self._http.getresponse()
        headers = {name.lower(): text for name, text in response.getheaders()}
        with self._lock:
            if is_streamed and response.status == 200 and self._socket and not self._is_abandoned:
                self._stream = Stream(self._url, response, self._socket)
                return Reply(response.status, headers, b"", self._stream)
        with response:
            content = bytearray()
            while len(content) <= _MAX_REPLY_BYTES and (piece := response.read(MIB)):
                content += piece
            if response.length or len(content) > _MAX_REPLY_BYTES:
                raise IncompleteRead(b"")
            return Reply(response.status, headers, bytes(content))


def _error_in(reply: Reply, url: str) -> Refusal | None:
    """Return the error that a reply reports, or None if it is a success."""
    if 200 <= reply.status < 300 and reply.headers.get("content-type", "").startswith("text/html"):
        return Refusal(Problem("bad-reply", f"{url} answered with a web page.", _CHECK_URL))
    if 200 <= reply.status < 300 or reply.status == 304:
        return None
    if reply.status < 400:
        message = f"{url} answered with a redirect (HTTP {reply.status}), which is not followed, to protect the token."
        return Refusal(Problem("redirect", message, "Set CTX_URL to the server's final address."))
    status = _EXIT_STATUSES.get(reply.status, Status.INVALID)
    try:
        problems = [_read_problem(record, status) for record in json.loads(reply.content)["problems"]]
        if problems and all(isinstance(problem.message, str) for problem in problems):
            return Refusal(*(p._replace(status=Status.DENIED) if p.code == _TOO_MANY_LOGINS else p for p in problems))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    message = f"{url} answered HTTP {reply.status}, but not with a configsvc error."
    hint = f"{_CHECK_URL} {_TRY_HTTPS}" if reply.status == 400 and url.lower().startswith("http:") else _CHECK_URL
    return Refusal(Problem("bad-reply", message, hint, status=status))


def _read_problem(record: Mapping[str, Any], status: Status = Status.INVALID) -> Problem:
    return Problem(**{field: value for field, value in record.items() if field in _PROBLEM_FIELDS}, status=status)


def _unreachable(replica: _Replica, failure: _ExchangeFailed) -> Problem:
    if failure.is_permanent:
        hint = "Check CTX_URL. A private authority's certificate goes in CTX_CA_FILE."
        return Problem("untrusted-server", f"The server {replica.url} cannot be used: {failure}.", hint)
    message = f"The server {replica.url} cannot be reached: {failure}."
    return Problem(
        "unreachable", message, _with_https_hint("Check CTX_URL, or try again.", failure), status=Status.UNREACHABLE
    )


def _overloaded(replica: _Replica, status: int, retry_after: float, is_certain: bool) -> Problem:
    """Describe an overload. It is not certain if a proxy reported it, since a proxy may also mean an outage."""
    state = "overloaded" if is_certain else f"overloaded or down (HTTP {status})"
    message = f"The server {replica.url} is {state}. Another try, in {retry_after:.0f} s, would be past the timeout."
    return Problem(_OVERLOADED, message, "Try again later, or raise --timeout.", status=Status.UNREACHABLE)


def _with_https_hint(hint: str, failure: _ExchangeFailed | None) -> str:
    return f"{hint} {_TRY_HTTPS}" if failure and failure.may_need_tls else hint


def _no_reply(replica: _Replica, reason: str, failure: _ExchangeFailed | None = None) -> Problem:
    message = f"The request was sent to {replica.url}, but {reason}. It may or may not have been carried out."
    return Problem(
        NO_REPLY, message, _with_https_hint("`ctx audit` shows what was done.", failure), status=Status.UNREACHABLE
    )


def _is_not_tls(failure: Exception) -> bool:
    return getattr(failure, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def _describe_failure(failure: Exception) -> str:
    if isinstance(failure, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({failure.verify_message.rstrip('.')})"
    if _is_not_tls(failure):
        return "it does not speak TLS"
    if isinstance(failure, TimeoutError):
        return "it did not answer in time"
    if isinstance(failure, socket.gaierror | UnicodeError):
        return "its host name cannot be resolved"
    if isinstance(failure, ConnectionRefusedError):
        return "it refuses connections"
    if isinstance(failure, IncompleteRead):
        return "its answer was cut short"
    if isinstance(failure, ConnectionError | ssl.SSLError):
        return "the connection broke"
    return (failure.strerror or "the connection broke") if isinstance(failure, OSError) else "it does not speak HTTP"
