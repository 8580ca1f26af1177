"""An issuer of workloads' JWTs on loopback, which also answers as GitHub Actions does when it is asked for one."""

import json
import secrets
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from joserfc import jws
from joserfc.jwk import ECKey

from configsvc.model.access import Grant
from configsvc.model.trusts import Accepted
from tests.support.stand_in import Answer, StandIn, in_background

AUDIENCE, SUBJECT = "configsvc", "system:serviceaccount:etl:nightly"
REQUEST_TOKEN = "request-token-4711"
RUNNER = Grant(("runner",), ("Production",))


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Issuer(StandIn):
    def __init__(self):
        super().__init__(self._answer)
        self.key = new_key()
        # The path is new each time, since a shared server may remember an earlier issuer that had this port.
        self.address += f"/{secrets.token_hex(4)}"
        self.discovery = {"issuer": self.address, "jwks_uri": f"{self.address}/keys"}
        self.github = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.address}/id-token?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": REQUEST_TOKEN,
        }

    @property
    def key_set(self):
        return {"keys": [self.key.as_dict(private=False)]}

    def accepted(self, **fields):
        return Accepted(self.address, AUDIENCE, {"sub": SUBJECT})._replace(**fields)

    def trust(self, hosted, name="jobs", grant=RUNNER, **fields):
        hosted.direct.trusts.add(name, self.accepted(**fields), grant, "etl")

    def jwt(self, key=None, header=None, seconds=600, **claims):
        """A claim that is None is left out."""
        key = key or self.key
        claims = {"iss": self.address, "aud": [AUDIENCE], "sub": SUBJECT, "exp": time.time() + seconds} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        header = {"alg": "ES256", "kid": key.kid} | (header or {})
        return jws.serialize_compact(header, payload, key, algorithms=[header["alg"]])

    def _answer(self, request):
        url = urlsplit(request.path.removeprefix(urlsplit(self.address).path))
        if url.path == "/id-token":
            if request.headers["Authorization"] != f"Bearer {REQUEST_TOKEN}":
                return Answer(401)
            return Answer(200, {"value": self.jwt(aud=parse_qs(url.query)["audience"][0])})
        documents = {"/.well-known/openid-configuration": self.discovery, "/keys": self.key_set}
        return Answer(200, documents[url.path]) if url.path in documents else Answer(404)


@pytest.fixture
def issuer():
    with in_background(Issuer()) as running:
        yield running


def workload_environ(hosted, file, jwt):
    """Put the JWT in the file, and return the OS variables of a runner that logs in with it."""
    file.write_text(jwt)
    return {"CTX_URL": hosted.server.url, "CTX_PROJECT": hosted.name, "CTX_IDENTITY_TOKEN_FILE": str(file)}
