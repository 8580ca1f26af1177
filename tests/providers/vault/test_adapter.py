"""What one community Vault cannot show, on loopback stand-ins: clusters, namespaces, proxies and bad networks."""

import itertools
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import urllib3.util.connection

from configsvc.model.problems import Status
from configsvc.providers.deadline import WORKERS
from tests.support.references import PASSWORD, read, read_all
from tests.support.stand_in import Answer, forward

SECRET = Answer(200, {"data": {"password": PASSWORD}})
TARGET = "kv/app#password"
MANY = [f"kv/{number}#password" for number in range(50)]


def environ_for(address, **more):
    return {"VAULT_ADDR": address, "VAULT_TOKEN": "hvs.stand-in", "CTX_VAULT_MOUNTS": "kv=kv1", **more}


def in_turn(*answers):
    remaining = iter(answers)
    return lambda _request: next(remaining)


@pytest.fixture
def closed_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def silent(stand_in):
    over = threading.Event()
    yield stand_in(lambda _: over.wait(60) and SECRET)
    over.set()


def test_distinct_paths_are_read_together_within_a_bound(stand_in):
    together, lock, active, peaks = threading.Barrier(WORKERS), threading.Lock(), set(), []

    def answer(request):
        with lock:
            active.add(request.path)
            peaks.append(len(active))
        together.wait(20)
        with lock:
            active.remove(request.path)
        return SECRET

    targets = MANY[: 3 * WORKERS]
    assert read_all(environ_for(stand_in(answer).address), *targets) == [PASSWORD] * len(targets)
    assert max(peaks) == WORKERS


def test_namespace_and_headers_go_with_login_discovery_and_read(vault, app, relay):
    variables = {"VAULT_ADDR": relay.address, "VAULT_NAMESPACE": "team/etl", "VAULT_HEADERS": '{"X-Team": "etl"}'}
    assert read(vault.approle(app) | variables, f"{app}#password") == PASSWORD
    assert [(r.headers["X-Vault-Namespace"], r.headers["X-Team"]) for r in relay.requests] == [("team/etl", "etl")] * 3


def test_mount_that_is_not_the_paths_start_is_not_used(stand_in):
    server = stand_in(lambda _: Answer(200, {"data": {"path": "secret/", "type": "kv"}}))
    assert read(environ_for(server.address), "team/secret/app#password").code == "vault-mount-unknown"
    assert len(server.requests) == 1


@pytest.mark.parametrize("namespace", ["admin", "admin/"])
def test_path_may_start_with_a_namespace_below_the_logins(stand_in, namespace):
    server = stand_in(in_turn(Answer(200, {"data": {"path": "admin/team/secret/", "type": "kv"}}), SECRET))
    assert read(environ_for(server.address, VAULT_NAMESPACE=namespace), "team/secret/app#password") == PASSWORD
    assert server.requests[1].path == "/v1/team/secret/app"


def test_agent_needs_no_token(stand_in, closed_address):
    agent = stand_in(lambda _: SECRET)
    assert read(environ_for(closed_address, VAULT_AGENT_ADDR=agent.address, VAULT_TOKEN=""), TARGET) == PASSWORD
    assert (agent.requests[0].headers["X-Vault-Token"], agent.requests[0].headers["X-Vault-Request"]) == (None, "true")


@pytest.mark.parametrize(
    "answers",
    [
        pytest.param([Answer(412)], id="node-catches-up"),
        pytest.param([Answer(473)], id="performance-standby"),
        pytest.param([Answer(429)] * 3, id="quota-is-waited-out-longer"),
        pytest.param([Answer(500), Answer(503)], id="change-of-leader"),
        pytest.param([Answer(502, b"<html>"), Answer(504, b"<html>")], id="load-balancer"),
        pytest.param([Answer(200, b'{"data"', [("Content-Length", "99")])], id="connection-breaks"),
        pytest.param([Answer(400, {"errors": ["Upgrading from non-versioned to versioned data."]})], id="upgrade"),
    ],
)
def test_transient_error_is_retried(stand_in, answers):
    assert read(environ_for(stand_in(in_turn(*answers, SECRET)).address), TARGET) == PASSWORD


@pytest.mark.parametrize("status", [412, 500, 503])
@pytest.mark.parametrize("during", ["login", "ui/mounts", "secret/data", "creds"])
def test_election_of_three_seconds_is_waited_out(vault, postgres, app, stand_in, monkeypatch, status, during):
    waits = []
    monkeypatch.undo()
    monkeypatch.setattr("configsvc.providers.retries.time", SimpleNamespace(sleep=waits.append))

    def answer(request):
        if during in request.path and sum(waits) < 3:
            return Answer(status, {"errors": ["local node not active but active cluster node not found"]})
        return forward(request, vault.address)

    path = f"{vault.mount_database(postgres)}/creds/etl" if during == "creds" else app
    environ = vault.approle(path) | {"VAULT_ADDR": stand_in(answer).address}
    assert isinstance(read(environ, f"{path}#password", timeout=10), str)
    assert len(waits) == 2


@pytest.mark.parametrize(
    ("answer", "code", "status", "requests"),
    [
        pytest.param(Answer(412), "vault-not-ready", Status.UNREACHABLE, 3, id="node-stays-behind"),
        pytest.param(Answer(473), "vault-standby", Status.UNREACHABLE, 3, id="standby-does-not-forward"),
        pytest.param(Answer(472), "vault-wrong-cluster", Status.INVALID, 1, id="disaster-recovery-secondary"),
        pytest.param(Answer(503, b"<h1>Back soon"), "vault-unavailable", Status.UNREACHABLE, 3, id="maintenance"),
        pytest.param(Answer(500, {"errors": [PASSWORD]}), "vault-error", Status.UNREACHABLE, 3, id="internal-error"),
        pytest.param(
            Answer(429, None, [("Retry-After", "3600")]), "vault-rate-limited", Status.UNREACHABLE, 1, id="long-wait"
        ),
        pytest.param(Answer(200, b"<html>Sign in"), "vault-bad-reply", Status.INVALID, 1, id="a-web-page"),
        pytest.param(Answer(404, b"<html>Not Found"), "vault-bad-reply", Status.INVALID, 1, id="another-servers-404"),
        pytest.param(Answer(200, {"data": [PASSWORD]}), "vault-bad-reply", Status.INVALID, 1, id="another-api"),
        pytest.param(Answer(200, b"[" * 100_000), "vault-bad-reply", Status.INVALID, 1, id="bottomless-json"),
        pytest.param(Answer(200, itertools.repeat(b" " * 65536)), "limit", Status.INVALID, 1, id="endless-reply"),
        pytest.param(
            Answer(200, b'{"data"', [("Content-Length", "99")]), "vault-reply-lost", Status.UNREACHABLE, 3, id="cut-off"
        ),
    ],
)
def test_persistent_error_is_named(stand_in, answer, code, status, requests):
    server = stand_in(lambda _: answer)
    problem = read(environ_for(server.address), TARGET)
    assert (problem.code, problem.status, len(server.requests)) == (code, status, requests)


@pytest.mark.parametrize("status", [500, 504])
def test_read_that_may_have_created_a_user_is_not_repeated(stand_in, status):
    server = stand_in(lambda request: Answer(status if "/creds/" in request.path else 403))
    problem = read(environ_for(server.address, CTX_VAULT_MOUNTS="db=database"), "db/creds/etl#password")
    assert (problem.code, server.count("/creds/")) == ("vault-error", 1)


@pytest.mark.parametrize(("retries", "attempts"), [("", 3), ("0", 1)])
def test_dead_vault_costs_fifty_references_what_it_costs_one(closed_address, monkeypatch, retries, attempts):
    connect, tried = urllib3.util.connection.create_connection, []
    monkeypatch.setattr(
        urllib3.util.connection, "create_connection", lambda *a, **options: tried.append(a) or connect(*a, **options)
    )
    found = read_all(environ_for(closed_address, CTX_VAULT_MOUNTS="", VAULT_MAX_RETRIES=retries), *MANY)
    assert {(problem.code, problem.status) for problem in found} == {("vault-unreachable", Status.UNREACHABLE)}
    assert len(tried) == attempts


@pytest.mark.parametrize(
    ("timeout", "variables"),
    [pytest.param(0.3, {}, id="deadline"), pytest.param(30, {"VAULT_CLIENT_TIMEOUT": "300ms"}, id="client-timeout")],
)
def test_silent_vault_is_waited_for_once(silent, timeout, variables):
    found = read_all(environ_for(silent.address, **variables), *MANY, timeout=timeout)
    assert {(problem.code, problem.status) for problem in found} == {("vault-timeout", Status.UNREACHABLE)}
    assert "0.3 s" in found[-1].message
    assert len(silent.requests) <= WORKERS


def test_name_lookup_that_hangs_holds_neither_the_read_nor_the_exit(closed_address):
    program = f"""
import pathlib, socket, threading
from configsvc.model.definitions import Reference
from configsvc.providers.registry import Providers
socket.getaddrinfo = lambda *arguments: threading.Event().wait()
providers = Providers({environ_for(closed_address)!r}, pathlib.Path(), 0.5)
print(*(problem.code for problem in providers.read([Reference("vault", {TARGET!r})]).values()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).strip() == "vault-timeout"


@pytest.mark.parametrize(
    "login",
    [
        pytest.param({}, id="token"),
        pytest.param({"VAULT_ROLE_ID": "role", "VAULT_SECRET_ID": "the-secret-id"}, id="secret-id"),
    ],
)
def test_redirect_does_not_carry_credentials_elsewhere(stand_in, login):
    other = stand_in(lambda _: SECRET)
    standby = stand_in(lambda request: Answer(307, None, [("Location", other.address + request.path)]))
    problem = read(environ_for(standby.address, **login), TARGET)
    assert (problem.code, other.requests) == ("vault-redirect", [])
    assert other.address in problem.message


def test_redirect_to_a_listed_node_is_followed_for_the_same_path(stand_in):
    active = stand_in(lambda _: SECRET)
    standby = stand_in(lambda _: Answer(307, None, [("Location", f"{active.address}/v1/kv/other")]))
    environ = environ_for(standby.address, CTX_VAULT_REDIRECTS=f"{active.address}/")
    assert read(environ, TARGET) == PASSWORD
    assert read(environ | {"VAULT_DISABLE_REDIRECTS": "1"}, TARGET).code == "vault-redirect"
    assert [request.path for request in active.requests] == ["/v1/kv/app"]


@pytest.mark.parametrize("location", [pytest.param("/v1/kv/app", id="loop"), pytest.param("http://[", id="broken")])
def test_redirect_that_leads_nowhere(stand_in, location):
    server = stand_in(lambda _: Answer(307, None, [("Location", location)]))
    assert read(environ_for(server.address), TARGET).code == "vault-redirect"


def test_only_vaults_own_proxy_variable_is_obeyed(stand_in, monkeypatch):
    server, proxy = stand_in(lambda _: SECRET), stand_in(lambda _: SECRET)
    general = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), proxy.address)
    for name, value in (general | {"no_proxy": "", "NO_PROXY": ""}).items():
        monkeypatch.setenv(name, value)
    assert read(environ_for(server.address, **general), TARGET) == PASSWORD
    assert proxy.requests == []
    assert read(environ_for(server.address, VAULT_PROXY_ADDR=proxy.address), TARGET) == PASSWORD
    assert [request.path for request in proxy.requests] == [f"{server.address}/v1/kv/app"]


def test_proxy_that_refuses_a_tunnel_sees_no_token_and_its_password_is_not_shown(stand_in, closed_address):
    proxy = stand_in(lambda _: Answer(407))
    variables = {"VAULT_PROXY_ADDR": proxy.address.replace("//", f"//me:{PASSWORD}@"), "VAULT_MAX_RETRIES": "0"}
    problem = read(environ_for(closed_address.replace("http", "https"), **variables), TARGET)
    assert (problem.code, "through its proxy" in problem.message) == ("vault-unreachable", True)
    assert [(request.method, request.headers["X-Vault-Token"]) for request in proxy.requests] == [("CONNECT", None)]


@pytest.mark.filterwarnings("error::DeprecationWarning:configsvc")
def test_settings_that_hvac_finds_by_itself_are_ignored(stand_in, monkeypatch, tmp_path):
    (tmp_path / ".vault-token").write_bytes(b"\xff")  # hvac would fail to decode it.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("VAULT_TOKEN", raising=False)
    monkeypatch.setattr("hvac.v1.VAULT_CLIENT_CERT", str(tmp_path / "missing.pem"))  # hvac reads this at import.
    server = stand_in(lambda _: Answer(200, {"data": SECRET.body}))
    assert read(environ_for(server.address, CTX_VAULT_MOUNTS="kv=kv2"), TARGET) == PASSWORD
    assert [request.headers["X-Vault-Token"] for request in server.requests] == ["hvs.stand-in"]


def test_missing_address_is_refused_and_not_guessed(stand_in, monkeypatch):
    monkeypatch.setenv("VAULT_ADDR", stand_in(lambda _: SECRET).address)
    problem = read(environ_for(""), TARGET)
    assert (problem.code, problem.status) == ("vault-no-address", Status.INVALID)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        pytest.param("VAULT_ADDR", "HOST", id="no-scheme"),
        pytest.param("VAULT_ADDR", f"https://me:{PASSWORD}@HOST", id="password-in-address"),
        pytest.param("VAULT_ADDR", "https://127.0.0.1:port", id="port-is-no-number"),
        pytest.param("VAULT_ADDR", "unix://HOST", id="unix-socket"),
        pytest.param("VAULT_NAMESPACE", "a\nb", id="namespace-of-two-lines"),
        pytest.param("VAULT_SKIP_VERIFY", "perhaps", id="unclear-switch"),
        pytest.param("VAULT_CACERT", "nope.pem", id="ca-file-missing"),
        pytest.param("VAULT_CACERT_BYTES", "é", id="ca-text-is-no-certificate"),
        pytest.param("VAULT_CAPATH", "nope", id="ca-folder-missing"),
        pytest.param("VAULT_CLIENT_CERT", "client.pem", id="certificate-without-key"),
        pytest.param("VAULT_CLIENT_TIMEOUT", "soon", id="no-duration"),
        pytest.param("VAULT_MAX_RETRIES", "-1", id="negative-retries"),
        pytest.param("VAULT_PROXY_ADDR", f"me:{PASSWORD}@HOST", id="proxy-without-scheme"),
        pytest.param("VAULT_HEADERS", '{"X-Vault-Wrap-TTL": "60"}', id="header-of-vaults-own"),
        pytest.param("VAULT_TOKEN_FILE", "token", id="token-given-twice"),
        pytest.param("VAULT_SECRET_ID", PASSWORD, id="secret-id-without-role-id"),
        pytest.param("CTX_VAULT_MOUNTS", "kv=v2", id="unknown-engine"),
        pytest.param("CTX_VAULT_MOUNTS", "auth/token=kv1", id="token-store-stated-as-kv"),
        pytest.param("CTX_VAULT_MOUNTS", "kv=kv1,kv/a=kv2", id="nested-mounts"),
    ],
)
def test_bad_setting_is_refused_before_anything_is_sent(closed_address, name, value):
    host = closed_address.removeprefix("http://")
    problem = read(environ_for(f"https://{host}") | {name: value.replace("HOST", host)}, TARGET)
    assert (problem.code, problem.status) == ("vault-setting", Status.INVALID)
    assert name in problem.message or "role ID" in problem.message
