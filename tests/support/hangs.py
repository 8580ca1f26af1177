"""Two ways to make the open sessions of a test's own PostgreSQL hang while new ones work."""

import os
import select
import signal
import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.support.stand_in import in_background


@contextmanager
def stopped_backends(postgres, url):
    """Stops the backends that serve configsvc in that database, and resumes them afterwards."""
    sessions = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND application_name = 'configsvc'"
    pids = [pid for (pid,) in postgres.query(sessions, [url.rpartition("/")[2]])]
    assert pids

    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    try:
        send(signal.SIGSTOP)
        yield
    finally:
        send(signal.SIGCONT)


class Proxy(ThreadingTCPServer):
    """Passes bytes to PostgreSQL and back. A connection that hangs drops them, and hides its closing too."""

    daemon_threads = True

    def __init__(self, postgres):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = postgres.port
        self.relays = []
        self.is_closing = False
        self.trap = None

    def shutdown(self):
        self.is_closing = True
        super().shutdown()

    def url(self, direct):
        return direct.replace(f":{self.target}/", f":{self.server_address[1]}/")

    def hang(self):
        for relay in self.relays:
            relay.is_hung = True

    def hang_at(self, *texts, delivered):
        """Makes the connection hang that next sends these texts in turn. The last one is delivered, or it is not."""
        self.trap = texts, delivered


class _Relay(BaseRequestHandler):
    is_hung = False
    seen = 0

    def handle(self):
        self.server.relays.append(self)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            while not self.server.is_closing:
                for source in select.select(list(peers), [], [], 0.1)[0]:
                    data = source.recv(65536)
                    if not data and not self.is_hung:
                        return
                    if not data:
                        del peers[source]
                    elif not self.is_hung and (source is upstream or self.lets_through(data)):
                        peers[source].sendall(data)

    def lets_through(self, data):
        texts, delivered = self.server.trap or ((), True)
        if texts and texts[self.seen] in data:
            self.seen += 1
            if self.seen == len(texts):
                self.is_hung, self.server.trap = True, None
                return delivered
        return True


def running_proxy(postgres):
    return in_background(Proxy(postgres))
