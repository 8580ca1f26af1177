"""HTTPS stand-ins with host names under `.test`, for libraries that build a host name from a secret's name.

They share one loopback server, which a process takes as its HTTPS_PROXY. It answers every tunnel itself and forwards
nothing, so no name is looked up.
"""

import ssl
from contextlib import suppress

import pytest
import trustme

from tests.support.stand_in import Answer, StandIn, in_background

_NAMES = ("*.azure.test", "*.vault.azure.test", "*.google.test", "*.elsewhere.test")


class HttpsHosts(StandIn):
    """`domains` maps the end of a host name to the function that answers for it."""

    def __init__(self, folder):
        super().__init__(self._route)
        self.domains = {}
        authority, self._tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*_NAMES).configure_cert(self._tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self.environ = {
            "HTTPS_PROXY": self.address,
            "NO_PROXY": "127.0.0.1,localhost",
            "REQUESTS_CA_BUNDLE": str(folder / "ca.pem"),
        }

    def finish_request(self, connection, address):
        with suppress(OSError):
            with connection.makefile("rb") as preamble:
                while preamble.readline().strip():
                    pass
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            with self._tls.wrap_socket(connection, server_side=True) as tunnel:
                super().finish_request(tunnel, address)

    def sent_to(self, domain):
        return [request for request in self.requests if request.headers["Host"].endswith(domain)]

    def _route(self, request):
        host = request.headers["Host"]
        return next((answer(request) for end, answer in self.domains.items() if host.endswith(end)), Answer(502))


class Service:
    """A stand-in for a store and its login service. A test may replace the reply of either with a function."""

    def __init__(self, hosts, store_domain, login_domain):
        self.hosts, self._store_domain, self._login_domain = hosts, store_domain, login_domain
        hosts.domains |= {store_domain: self.answer, login_domain: self.answer_login}
        self.reset()

    def reset(self):
        self.secrets = {}
        self.on_read = self.on_login = lambda request: None
        self.hosts.requests.clear()

    @property
    def reads(self):
        return [request for request in self.hosts.sent_to(self._store_domain) if "Authorization" in request.headers]

    @property
    def logins(self):
        return [request for request in self.hosts.sent_to(self._login_domain) if request.method == "POST"]


@pytest.fixture(scope="session")
def https_hosts(tmp_path_factory):
    with in_background(HttpsHosts(tmp_path_factory.mktemp("https"))) as hosts:
        yield hosts
