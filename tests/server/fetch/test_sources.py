"""The server in front of a real Vault, through a relay that counts its reads and can hold them."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from configsvc.resolve.plan_json import readings_from_json
from configsvc.server.settings import SECRET_SECONDS
from tests.server.estate import FILES, LOAD, NOTIFY, audited, prod_db, refusal, unless, values, watching
from tests.support.processes import wait_until
from tests.support.servers import CANARY, running_server
from tests.support.stand_in import forward, running_stand_in


@pytest.fixture(scope="module")
def relay(vault):
    def answer(request):
        found = forward(request, vault.address)
        if "slow" in request.path:
            relay.holds.set()
            relay.released.wait(60)
        return found

    with running_stand_in(answer) as relay:
        relay.holds, relay.released = threading.Event(), threading.Event()
        yield relay
        relay.released.set()


@pytest.fixture(scope="module")
def mount(vault, postgres):
    return vault.mount_database(postgres)


@pytest.fixture(scope="module")
def token_file(vault, mount, tmp_path_factory):
    file = tmp_path_factory.mktemp("login") / "token"
    file.write_text(vault.token("secret/served/*", f"{mount}/creds/*"))
    return file


@pytest.fixture(scope="module")
def server(relay, token_file):
    environ = {"VAULT_ADDR": relay.address, "VAULT_TOKEN_FILE": str(token_file), "CTX_SERVER_TIMEOUT": "4"}
    with running_server(f"sqlite:///{token_file.parent}/store.db", environ) as running:
        yield running
    assert not [file for file in token_file.parent.iterdir() if CANARY.encode() in file.read_bytes()]


@pytest.fixture
def path(vault):
    path = f"secret/served/{vault.unique()}"
    vault.write(path, {"password": CANARY, "relay": "from-vault"})
    return path


def using(server, path):
    return server.project().publish(FILES | prod_db(f"password: {{vault: {path}#password}}")).allow("Prod", "vault:*")


def read(project, target, **body):
    body |= {
        "job": "load",
        "revision": project.direct.head().number,
        "references": [{"kind": "vault", "target": target}],
    }
    return project.request("POST", "environments/Prod/references", json=body)


def test_a_watcher_hears_of_a_rotation_and_the_audit_has_both_versions(server, vault, path):
    project = using(server, path)

    with watching(project, LOAD) as watcher:
        vault.write(path, {"password": "rotated"})
        assert values(watcher.result())["password"] == "rotated"

    assert {tuple(entry.detail["vault"]) for entry in audited(project, "fetch", 2)} == {(f"{path}@1",), (f"{path}@2",)}


def test_a_thousand_fetches_share_one_read_and_a_slow_one_holds_up_no_other(server, vault, relay, path):
    slow = f"secret/served/{vault.unique('slow')}"
    vault.write(slow, {"password": CANARY, "relay": "from-vault"})
    project, other = using(server, slow), using(server, path)
    project.publish({"environments/Prod/mail.yaml": f"relay: {{vault: {slow}#relay}}"})
    assert other.request("GET", LOAD).ok
    relay.released.clear()

    with ExitStack() as stack:
        address = server.url.removeprefix("http://")
        connections = [
            stack.enter_context(closing(http.client.HTTPConnection(address, timeout=60))) for _ in range(1000)
        ]
        for connection in connections:
            connection.connect()
        for connection, asked in zip(connections, [LOAD, NOTIFY] * 500, strict=True):
            headers = {"Authorization": f"Bearer {project.token}"}
            connection.request("GET", f"/v1/projects/{project.name}/{asked}", headers=headers)
        assert values(project.request("GET", "environments/Dev/context?job=load"))["host"] == "dev"
        assert values(other.request("GET", LOAD))["password"] == CANARY
        relay.released.set()
        statuses = {connection.getresponse().status for connection in connections}

    assert statuses == {200}
    assert relay.count(vault.api_path(slow)) <= 2  # On a busy machine, some ask after the first read has expired.


def test_a_slow_read_is_not_shared_with_who_asks_after_its_secret_has_expired(server, vault, relay, path):
    slow = f"secret/served/{vault.unique('slow')}"
    vault.write(slow, {"password": "old"})
    project = using(server, slow)
    assert using(server, path).request("GET", LOAD).ok  # The server knows the mount from here on.
    relay.released.clear()
    relay.holds.clear()

    with ThreadPoolExecutor() as pool:
        pool.submit(project.request, "GET", LOAD)
        assert relay.holds.wait(60)
        expired = pool.submit(time.sleep, SECRET_SECONDS)
        vault.write(slow, {"password": "rotated"})
        expired.result()
        late = [pool.submit(project.request, "GET", asked) for asked in (LOAD, f"{LOAD}&set=port=1")]
        time.sleep(0.3)
        relay.released.set()

    assert [values(reply.result())["password"] for reply in late] == ["rotated"] * 2


def test_a_vault_that_does_not_answer_is_a_503(server, relay):
    relay.released.clear()
    project = using(server, "secret/served/slow")

    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(project.request, "GET", LOAD), pool.submit(read, project, "secret/served/slow#password")]

    relay.released.set()
    assert [refusal(reply.result()) for reply in replies] == [(503, "vault-timeout")] * 2


def test_a_sealed_vault_is_a_503_for_those_who_need_it_until_it_is_unsealed(server, vault, relay, path):
    project = using(server, path)
    assert project.request("GET", LOAD).ok

    with vault.sealed():
        wait_until(lambda: not project.request("GET", LOAD).ok, "the secret is forgotten")
        reply = project.request("GET", LOAD)
        assert refusal(reply) == refusal(read(project, f"{path}#password")) == (503, "vault-sealed")
        assert relay.address not in reply.text
        assert project.request("GET", NOTIFY).ok

    assert values(project.request("GET", LOAD))["password"] == CANARY


def test_the_servers_expired_token_is_a_503_until_it_is_replaced(server, vault, token_file, path):
    project, good, brief = using(server, path), token_file.read_text(), vault.token(path, ttl="1s")
    wait_until(lambda: not vault.request("GET", "auth/token/lookup-self", token=brief).ok, "the token expires")

    token_file.write_text(brief)
    reply = project.request("GET", LOAD)
    token_file.write_text(good)

    assert refusal(reply) == (503, "vault-bad-token")
    assert values(project.request("GET", LOAD))["password"] == CANARY


def test_the_servers_policy_is_not_the_callers_fault_but_a_missing_secret_is_a_problem(server):
    missing = using(server, "secret/served/nothing")

    [problem] = readings_from_json(read(missing, "secret/served/nothing#password").json()["readings"]).values()

    assert refusal(using(server, "secret/other").request("GET", LOAD)) == (503, "vault-denied")
    assert refusal(missing.request("GET", LOAD)) == (422, problem.code) == (422, "vault-secret-missing")


def test_each_answer_has_its_own_credentials_and_nothing_else_makes_any(server, relay, postgres, mount):
    path = f"{mount}/creds/etl"
    project = using(server, path)
    project.publish(
        {"environments/Prod/db.yaml": f"host: {{vault: {path}#username}}\npassword: {{vault: {path}#password}}"}
    )

    first, second = project.request("GET", LOAD), project.request("GET", LOAD)
    assert project.request("GET", f"{LOAD}&wait=0.3", headers=unless(first)).status_code == 304
    assert project.request("GET", f"{LOAD}&set=port=x").status_code == 422
    assert read(project, f"{path}#password", leases=False).json() == {"readings": []}
    [leased] = readings_from_json(read(project, f"{path}#password", leases=True).json()["readings"]).values()

    assert values(first)["host"] != values(second)["host"]
    assert postgres.accepts(values(first)["host"], values(first)["password"])
    assert leased.leased
    assert postgres.query("SELECT count(*) FROM pg_roles WHERE rolname LIKE %s", [f"{mount}-%"]) == [(3,)]


def test_a_misspelt_field_creates_no_user_and_each_user_is_audited(server, postgres, mount):
    path = f"{mount}/creds/etl"
    project = using(server, path)

    def users():
        return postgres.query("SELECT count(*) FROM pg_roles WHERE rolname LIKE %s", [f"{mount}-%"])[0][0]

    before = users()
    project.publish(prod_db(f"password: {{vault: {path}#pasword}}"))
    assert (refusal(project.request("GET", LOAD)), users()) == ((422, "vault-field-missing"), before)

    project.publish(prod_db(f"password: {{vault: {path}#rsa_private_key}}"))
    assert (refusal(project.request("GET", LOAD)), users()) == ((422, "vault-field-missing"), before + 1)
    assert [(entry.job, entry.detail["vault"]) for entry in audited(project, "lease", 1)] == [("load", [path])]
