import asyncio
import ssl

import pytest
import trustme

from configsvc.model.problems import Refusal
from configsvc.server.auth import issuer_keys
from configsvc.server.auth.issuer_keys import FRESH_SECONDS, OUTAGE_SECONDS, RETRY_SECONDS, IssuerKeys
from tests.support.issuers import Issuer, new_key
from tests.support.stand_in import Answer, in_background


class Checker:
    """A server's cache of keys, with a clock that a test moves."""

    def __init__(self, issuer, runner):
        self.now, self._issuer, self._runner = 0, issuer, runner
        self._keys = IssuerKeys(30, lambda: self.now)

    def __call__(self, *jwts, later=0, **fields):
        async def together():
            accepted = self._issuer.accepted(**fields)
            return await asyncio.gather(*(self._keys.have_signed(accepted, jwt) for jwt in jwts))

        self.now += later
        return self._runner.run(together())

    def refusal(self, jwt, **options):
        with pytest.raises(Refusal) as caught:
            self(jwt, **options)
        [problem] = caught.value.problems
        assert problem.code == "issuer-unreachable"
        return f"{problem.message} {problem.hint}"


@pytest.fixture
def runner():
    with asyncio.Runner() as running:
        yield running


@pytest.fixture
def check(issuer, runner):
    return Checker(issuer, runner)


def test_many_logins_share_one_download(issuer, check):
    assert all(check(*(issuer.jwt() for _ in range(20))))
    assert check(issuer.jwt(), later=FRESH_SECONDS - 1) == [True]
    assert issuer.count("/keys") == 1


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer, check):
    first = issuer.jwt()
    assert check(first) == [True]
    issuer.key = new_key()
    second = issuer.jwt()
    assert check(second, later=RETRY_SECONDS) == [True]
    issuer.key = new_key()
    assert check(first, second, later=FRESH_SECONDS) == [False, False]


def test_unknown_keys_wait_for_one_download_after_a_pause(issuer, check, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(issuer_keys.asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    check(issuer.jwt())
    assert not any(check(*(issuer.jwt(new_key()) for _ in range(20))))
    assert (issuer.count("/keys"), pauses) == (2, [0, RETRY_SECONDS])


def test_known_keys_outlast_an_outage_for_a_day(issuer, check):
    jwt, answer = issuer.jwt(), issuer.answer
    check(jwt)
    issuer.answer = lambda request: Answer(500)
    assert check(jwt, later=FRESH_SECONDS) == [True]
    asked = len(issuer.requests)
    assert "answered HTTP 500" in check.refusal(issuer.jwt(new_key()))
    assert len(issuer.requests) == asked
    check.refusal(jwt, later=OUTAGE_SECONDS)
    issuer.answer = answer
    assert check(jwt, later=RETRY_SECONDS) == [True]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        pytest.param(Answer(302, None, [("Location", "/moved")]), "HTTP 302", id="redirect"),
        pytest.param(Answer(403), "--keys-file", id="login"),
        pytest.param(Answer(200, b"<html>"), "JSON object", id="page"),
        pytest.param(Answer(200, {"padding": "x" * 2**20}), "1 MiB", id="large"),
        pytest.param(Answer(200, {"issuer": "https://other.test"}), "another issuer", id="other-issuer"),
    ],
)
def test_an_unusable_discovery_document_is_an_outage(issuer, check, answer, cause):
    issuer.answer = lambda request: answer
    assert cause in check.refusal(issuer.jwt())
    assert len(issuer.requests) == 1


def test_keys_come_only_over_https_with_the_given_ca(runner):
    authority, tls, issuer = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Issuer()
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    issuer.socket = tls.wrap_socket(issuer.socket, server_side=True)
    issuer.address = issuer.discovery["issuer"] = issuer.address.replace("http:", "https:")
    check, ca = Checker(issuer, runner), authority.cert_pem.bytes().decode()
    with in_background(issuer):
        assert "not trusted" in check.refusal(issuer.jwt())
        assert "https address for its keys" in check.refusal(issuer.jwt(), ca=ca)
        issuer.discovery["jwks_uri"] = f"{issuer.address}/keys"
        assert check(issuer.jwt(), ca=ca, later=RETRY_SECONDS) == [True]
