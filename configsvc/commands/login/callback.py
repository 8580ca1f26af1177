"""Receive a login's code from the browser, on a loopback port as in RFC 8252."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from queue import Empty, SimpleQueue
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import parse_qsl

from configsvc.model.browser_login import LOGIN_SECONDS
from configsvc.model.problems import Problem, Refusal, Status

_PAGE = b'<!doctype html><html lang="en"><title>ctx login</title><p>You can close this page and return to the terminal.'
_POLL_SECONDS = 0.05


class Callback(ThreadingTCPServer):
    """Each connection has a thread, since a browser may open one and send nothing."""

    daemon_threads = True

    def __init__(self, state: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port: int = self.server_address[1]
        self.state = state
        self.codes: SimpleQueue[str] = SimpleQueue()

    def wait(self, seconds: float = LOGIN_SECONDS) -> str:
        try:
            return self.codes.get(timeout=seconds)
        except Empty:
            hint = "Run `ctx login` again. If the browser is on another machine, add --no-browser."
            problem = Problem("login-timeout", "The login was not confirmed in time.", hint, status=Status.DENIED)
            raise Refusal(problem) from None

    def handle_error(self, *_: object) -> None:
        """Ignore a broken connection, instead of printing a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: Callback

    def do_GET(self) -> None:
        query = dict(parse_qsl(self.path.partition("?")[2]))
        if query.get("state") != self.server.state or "code" not in query:
            self.send_error(404)
            return
        try:
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(_PAGE)))
            self.end_headers()
            self.wfile.write(_PAGE)
        finally:
            self.server.codes.put(query["code"])

    def log_message(self, *_: object) -> None:
        """Log nothing, since the URL holds the code."""


@contextmanager
def listening(state: str) -> Iterator[Callback]:
    """Listen for a request that has this state. Any other request is turned away, and the wait goes on."""
    with Callback(state) as callback:
        Thread(target=callback.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield callback
        finally:
            callback.shutdown()
