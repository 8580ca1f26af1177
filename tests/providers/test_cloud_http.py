"""What Azure and Google have in common, through their real libraries against stand-ins."""

import logging
import socket
import sys
import threading
import time
from base64 import b64encode

import pytest

from configsvc.providers import cloud_http, retries
from configsvc.providers.deadline import WORKERS, Deadline
from tests.support.cloud_reads import Reader, in_turn
from tests.support.stand_in import HANG_UP, Answer
from tests.support.workspaces import one_group

NAME = "acme-prod/db"
# Azure's library remembers each vault's challenge, and would log in before it connects to one that it knows.
NEVER_REACHED = "acme-unknown/db"
SERVICES = {"azure": "key_vault", "gcp": "secret_manager"}
ELSEWHERE = (("Location", "https://www.elsewhere.test/"),)


@pytest.fixture(params=SERVICES)
def cloud(request, monkeypatch):
    reader = Reader(request.param, request.getfixturevalue(SERVICES[request.param]), monkeypatch)
    reader.service.write(NAME, "value-canary")
    return reader


@pytest.fixture
def waits(monkeypatch):
    recorded = []
    clock = type("Clock", (), {"sleep": recorded.append, "monotonic": lambda: time.monotonic() + sum(recorded)})
    monkeypatch.setattr(retries, "time", clock)
    monkeypatch.setattr(cloud_http, "time", clock)
    return recorded


@pytest.mark.parametrize(
    "text", ["", " a b\n", "007", "1e3", 'pä"ß\\ \U0001f511', "${env:HOME}", pytest.param("x" * 25_000, id="long")]
)
def test_a_value_arrives_unchanged_with_its_version(cloud, text):
    version = cloud.service.write(NAME, text)
    found = cloud.read(NAME)
    assert (found.reveal(), found.version) == (text, version)


def test_a_version_can_be_pinned(cloud):
    pinned = cloud.service.write(NAME, "old")
    cloud.service.write(NAME, "new")
    assert (cloud.value(NAME, pinned), cloud.value(NAME)) == ("old", "new")


@pytest.mark.parametrize(("name", "version"), [("www.elsewhere.test?/db", None), (f"{NAME}/..", None), (NAME, "../1")])
def test_a_malformed_reference_in_a_plan_is_not_sent(cloud, name, version):
    assert "is not valid" in cloud.refusal(name, version)
    assert cloud.service.hosts.requests == []


def test_the_keys_of_a_secret_come_from_one_read(cloud):
    cloud.service.write(NAME, '{"user": "etl", "password": "p#1"}')
    assert [found.reveal() for found in cloud.read_all([f"{NAME}#user", f"{NAME}#password"])] == ["etl", "p#1"]
    assert len(cloud.service.reads) == 1


def test_reads_are_concurrent_and_share_one_token(cloud):
    names = [f"acme-{number % 2}x/s{number}" for number in range(WORKERS * 3)]
    for name in names:
        cloud.service.write(name, name.upper())
    together = threading.Barrier(WORKERS, timeout=30)

    def wait_for_the_others(request):
        together.wait()

    cloud.service.on_read = wait_for_the_others
    for _ in range(2):
        assert [found.reveal() for found in cloud.read_all(names)] == [name.upper() for name in names]
    assert len(cloud.service.logins) == 1


def test_a_token_is_replaced_before_it_expires(cloud):
    login = cloud.service.answer_login

    def short_lived(request):
        cloud.service.on_login = in_turn()
        return Answer(200, login(request).body | {"expires_in": 30})

    cloud.service.on_login = short_lived
    assert [cloud.value(NAME) for _ in range(3)] == ["value-canary"] * 3
    assert len(cloud.service.logins) == 2


@pytest.mark.parametrize("failure", [Answer(500), Answer(503, b"<html>"), HANG_UP], ids=["500", "503", "hang-up"])
def test_an_outage_is_tried_three_times(cloud, failure):
    cloud.service.on_read = in_turn(failure, failure)
    assert cloud.value(NAME) == "value-canary"
    cloud.service.on_read = in_turn(failure, failure, failure)
    assert cloud.refusal(NAME).startswith("secret-unreachable")


def test_throttling_is_waited_out_as_the_service_asks(cloud, waits):
    cloud.service.on_read = in_turn(*[Answer(429, {}, (("Retry-After", "7"),))] * 4)
    assert cloud.value(NAME) == "value-canary"
    assert waits == [7] * 4


def test_a_wait_beyond_the_timeout_is_not_begun(cloud, waits):
    cloud.service.on_read = in_turn(Answer(429, {}, (("Retry-After", "3600"),)))
    assert "is throttling" in cloud.refusal(NAME)
    assert waits == []


def test_a_silent_service_is_unreachable(cloud):
    assert cloud.value(NAME)
    over = threading.Event()
    cloud.service.on_read = lambda request: over.wait(60) and HANG_UP
    try:
        assert cloud.refusal(NAME, deadline=Deadline(0.3)).startswith("secret-unreachable")
    finally:
        over.set()


@pytest.mark.parametrize("status", [301, 302, 307, 308])
@pytest.mark.parametrize("step", ["on_read", "on_login"])
def test_no_redirect_is_followed(cloud, step, status):
    setattr(cloud.service, step, lambda request: Answer(status, {}, ELSEWHERE))
    assert "redirect" in cloud.refusal(NAME)
    assert cloud.service.hosts.sent_to("elsewhere.test") == []


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(Answer(200, {}), id="empty"),
        pytest.param(Answer(200, b"<html>reply-text-canary", (("Content-Type", "text/html"),)), id="login-page"),
        pytest.param(Answer(200, b'{"value": "value-canary'), id="cut-short"),
        pytest.param(Answer(404, b"<html>reply-text-canary", (("Content-Type", "text/html"),)), id="a-proxy's-404"),
    ],
)
def test_another_server_s_reply_is_neither_a_value_nor_a_missing_secret(cloud, reply):
    cloud.service.on_read = lambda request: reply
    assert "sent an unexpected reply" in cloud.refusal(NAME)


@pytest.mark.parametrize("failure", [Answer(429, {}), Answer(503, {}), HANG_UP], ids=["429", "503", "hang-up"])
def test_a_failing_login_service_is_unreachable(cloud, failure):
    cloud.service.on_login = lambda request: failure
    refusal = cloud.refusal(NAME, deadline=Deadline(3))
    assert refusal.startswith("secret-unreachable") and "login service" in refusal


def test_logging_in_is_tried_again(cloud):
    cloud.service.on_login = in_turn(HANG_UP)
    assert cloud.value(NAME) == "value-canary"


def test_refused_credentials_are_sent_once_for_all_secrets(cloud, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", 60)
    cloud.service.on_login = lambda request: Answer(400, {"error": "invalid_grant"})
    assert {found.code for found in cloud.read_all([f"{NAME}{n}" for n in range(20)])} == {"secret-denied"}
    assert len(cloud.service.logins) == 1


def test_a_netrc_login_is_sent_to_nobody(cloud, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ftp password netrc-canary")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    cloud.service.on_read = in_turn(Answer(401, {}))  # Google's library then logs in with a session of its own.
    cloud.read(NAME)
    sent = {request.headers["Authorization"] for request in cloud.service.hosts.requests}
    assert f"Basic {b64encode(b'ftp:netrc-canary').decode()}" not in sent
    assert cloud.value(NAME) == "value-canary"


def test_an_untrusted_certificate_gets_no_request(cloud, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert "is not trusted" in cloud.refusal(NEVER_REACHED)
    assert cloud.service.hosts.requests == []


@pytest.mark.parametrize("text", [None, "canary"], ids=["no-file", "no-certificate"])
def test_a_wrong_ca_bundle_is_named(cloud, monkeypatch, tmp_path, text):
    if text:
        (tmp_path / "ca.pem").write_text(text)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert cloud.refusal(NAME).startswith(f"secret-unreadable: Cannot read {cloud.kind}:{NAME}: REQUESTS_CA_BUNDLE")


def test_a_proxy_that_is_down_is_named(cloud, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert "through the proxy" in cloud.refusal(NEVER_REACHED)


def test_a_debug_log_has_no_secret(cloud, caplog):
    for name in ("", "azure", "msal", "google"):
        caplog.set_level(logging.DEBUG, name or None)
    assert cloud.value(NAME) == "value-canary"
    assert caplog.records
    assert "canary" not in repr([vars(record) for record in caplog.records])


def test_a_missing_extra_says_what_to_install(cloud, monkeypatch):
    monkeypatch.setitem(
        sys.modules, {"azure": "azure.identity", "gcp": "google.cloud.secretmanager_v1"}[cloud.kind], None
    )
    assert "is not installed. Run" in cloud.refusal(NAME)


def test_a_job_gets_its_secret_and_nothing_on_standard_error(cloud, folder):
    folder.write(one_group("password: {type: string, secret: true}", f"password: {{{cloud.kind}: {NAME}}}"))
    assert folder.spawn("run", "--env", "Dev", "--", "sh", "-c", "printenv password > got")[:3] == (0, "", "")
    assert folder.text("got") == "value-canary\n"


def test_validate_reads_secrets_only_when_live(cloud, folder):
    values = f"a: {{{cloud.kind}: {NAME}}}\nb: {{{cloud.kind}: acme-prod/absent}}"
    folder.write(one_group("a: {type: string}\nb: {type: string}", values))
    folder.ok("validate")
    assert cloud.service.reads == []
    live = folder.run("validate", "--live")
    assert live.status == 1
    assert f"Cannot read {cloud.kind}:acme-prod/absent" in live.both
    assert NAME not in live.both and "canary" not in live.both


def test_without_credentials_there_is_one_clear_error(cloud, folder, monkeypatch):
    """It needs a process of its own: Google's library reads the switch for its search only when it is imported."""
    monkeypatch.delenv({"azure": "AZURE_CLIENT_SECRET", "gcp": "GOOGLE_APPLICATION_CREDENTIALS"}[cloud.kind])
    folder.write(one_group("password: {type: string, secret: true}", f"password: {{{cloud.kind}: {NAME}}}"))
    done = folder.spawn("run", "--env", "Dev", "--", "true")
    assert done.status != 0
    assert done.err.startswith("error: ") and len(done.err.splitlines()) == 3
    assert "credentials were found" in done.err
