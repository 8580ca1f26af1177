"""A loopback HTTP server that records its requests and answers as a test says, for what a real Vault cannot show."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

import requests

HANG_UP = object()


class Request(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes


class Answer(NamedTuple):
    status: int
    body: object = None
    """JSON, bytes, or an iterator of bytes."""
    headers: tuple = ()


class StandIn(ThreadingHTTPServer):
    """`answer` takes a Request, and gives an Answer or HANG_UP."""

    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.address = f"http://127.0.0.1:{self.server_port}"

    def count(self, part):
        return sum(part in request.path for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is HANG_UP:
            return
        content = json.dumps(answer.body).encode() if isinstance(answer.body, dict | list | None) else answer.body
        with suppress(ConnectionError):
            self.send_response(answer.status)
            default = [] if "Content-Type" in dict(answer.headers) else [("Content-Type", "application/json")]
            for name, value in (*default, *answer.headers):
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_CONNECT = respond

    def log_message(self, *arguments):
        pass


def running_stand_in(answer):
    return in_background(StandIn(answer))


@contextmanager
def in_background(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def forward(request, address):
    """The answer of the server at that address to the same request."""
    url = urlsplit(request.path)
    headers = {name: value for name, value in request.headers.items() if name.startswith("X-Vault-")}
    with requests.Session() as session:
        session.trust_env = False
        reply = session.request(
            request.method, f"{address}{url.path}?{url.query}", headers=headers, data=request.body, timeout=60
        )
    return Answer(reply.status_code, reply.content)
