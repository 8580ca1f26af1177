"""An OpenID provider on loopback whose answers a test chooses, for what the real one cannot be made to send."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey
from joserfc.jws import JWSRegistry


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        if self.path == "/keys":
            self.answer({"keys": [provider.key.as_dict(private=False)]})
        elif self.path != "/userinfo":
            paths = {"authorization_endpoint": "auth", "token_endpoint": "token", "jwks_uri": "keys"}
            paths["userinfo_endpoint"] = "userinfo"
            self.answer({"issuer": provider.issuer} | {name: f"{provider.url}/{path}" for name, path in paths.items()})
        elif provider.user_info is None or self.headers["authorization"] != "Bearer access":
            self.answer({}, 401)
        else:
            self.answer(provider.user_info)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer({"access_token": "access", "token_type": "Bearer", "id_token": self.server.id_token})

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("content-type", "application/jwt" if isinstance(body, str) else "application/json")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(2048, auto_kid=True)
        self.settings = {"oidc_issuer": self.url, "oidc_client_id": "configsvc", "oidc_client_secret": "client"}

    def signed(self, claims, **header):
        registry = JWSRegistry(strict_check_header=False)
        registry.check_header = lambda _: None
        return jwt.encode({"alg": "RS256", "kid": self.key.kid} | header, claims, self.key, registry=registry)

    def authorize(self, address, claims, user_info=None, **header):
        """Returns the query with which a browser would come back."""
        asked, now = dict(parse_qsl(urlsplit(address).query)), int(time.time())
        usual = {
            "iss": self.url,
            "aud": "configsvc",
            "sub": "s1",
            "iat": now,
            "exp": now + 600,
            "nonce": asked["nonce"],
        }
        self.id_token, self.user_info = self.signed(usual | claims, **header), user_info
        return {"state": asked["state"], "code": "code"}


@pytest.fixture(scope="module")
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
