"""Tokens, AppRole and Kubernetes on a real Vault. Only Kubernetes' token reviewer is a stand-in."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from configsvc.model.problems import Status
from tests.support.processes import wait_until
from tests.support.references import PASSWORD, client, read, read_all
from tests.support.stand_in import Answer, forward


def revoke_last_token(vault, relay):
    vault.call("POST", "auth/token/revoke", {"token": relay.requests[-1].headers["X-Vault-Token"]})


def test_token_with_stray_spaces_and_no_default_policy(vault, app):
    environ = vault.environ(app, no_default_policy=True)
    environ["VAULT_TOKEN"] = f" {environ['VAULT_TOKEN']}\r\n"
    assert read(environ, f"{app}#password") == PASSWORD


@pytest.mark.parametrize(
    "token",
    [
        pytest.param("not-a-real-one", id="mistyped"),
        pytest.param("first-line\nsecond-line", id="two-lines"),
        pytest.param("“smart-quoted”", id="pasted-from-a-document"),
    ],
)
def test_bad_token_is_named_and_not_shown(vault, app, token):
    problem = read({"VAULT_ADDR": vault.address, "VAULT_TOKEN": token}, f"{app}#password")
    assert (problem.code, problem.status) == ("vault-bad-token", Status.DENIED)
    assert "VAULT_TOKEN" in problem.message
    assert "-line" not in repr(problem)


def test_expired_token(vault, app):
    environ = vault.environ(app, ttl="1s")
    wait_until(lambda: not vault.request("GET", "auth/token/lookup-self", token=environ["VAULT_TOKEN"]).ok, "expiry")
    assert read(environ, f"{app}#password").code == "vault-bad-token"


def test_saved_token_is_found_through_the_given_home_and_loses_to_the_variable(vault, app, tmp_path, monkeypatch):
    (tmp_path / ".vault-token").write_text(vault.token(app) + "\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("VAULT_TOKEN", vault.root_token)
    environ = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": ""}
    problem = read(environ, f"{app}#password")
    assert (problem.code, problem.status) == ("vault-no-login", Status.DENIED)
    environ["HOME"] = str(tmp_path)
    assert read(environ, f"{app}#password") == PASSWORD
    assert read(environ | {"VAULT_TOKEN": "stale-one"}, f"{app}#password").code == "vault-bad-token"


def test_token_file_is_read_again_when_an_agent_replaces_it(vault, app, tmp_path, long_lived):
    server = long_lived({"VAULT_ADDR": vault.address, "VAULT_TOKEN_FILE": "sink"})
    assert server.read(f"{app}#password").code == "vault-no-login"
    (tmp_path / "sink").write_text("stale-one")
    assert server.read(f"{app}#password").code == "vault-bad-token"
    (tmp_path / "sink").write_text(vault.token(app), encoding="utf-16")
    assert server.read(f"{app}#password") == PASSWORD


def test_approle_that_is_bound_to_addresses_needs_no_secret_id(vault, app):
    environ = vault.approle(app)
    role = f"auth/approle/role/{vault.unique('role')}"
    options = {"bind_secret_id": False, "secret_id_bound_cidrs": "127.0.0.1/32", "token_policies": [vault.policy(app)]}
    vault.call("POST", role, options)
    environ |= {"VAULT_ROLE_ID": vault.call("GET", f"{role}/role-id")["data"]["role_id"], "VAULT_SECRET_ID": ""}
    assert read(environ, f"{app}#password") == PASSWORD


def test_approle_at_its_own_mount_with_ids_in_files(vault, app, tmp_path):
    environ = vault.approle(app, mount="team/roles") | {"CTX_VAULT_APPROLE_MOUNT": "team/roles/"}
    for name in ("VAULT_ROLE_ID", "VAULT_SECRET_ID"):
        (tmp_path / name).write_text(environ.pop(name) + "\n")
        environ[f"{name}_FILE"] = str(tmp_path / name)
    assert read(environ, f"{app}#password") == PASSWORD


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"VAULT_SECRET_ID": "not-the-right-one"}, id="wrong-secret-id"),
        pytest.param({"VAULT_SECRET_ID": ""}, id="no-secret-id"),
        pytest.param({"VAULT_ROLE_ID": "another"}, id="wrong-role-id"),
        pytest.param({"CTX_VAULT_APPROLE_MOUNT": "nope"}, id="wrong-mount"),
    ],
)
def test_refused_approle_never_falls_back_to_a_persons_token(vault, app, relay, change):
    environ = vault.approle(app) | vault.environ(app) | {"VAULT_ADDR": relay.address} | change
    problem = read(environ, f"{app}#password")
    assert (problem.code, problem.status) == ("vault-login-refused", Status.DENIED)
    assert [request.headers["X-Vault-Token"] for request in relay.requests] == [None]


def test_wrong_secret_id_does_not_lock_the_role(vault, app, relay, tmp_path, long_lived):
    environ = vault.approle(app) | {"VAULT_ADDR": relay.address, "VAULT_SECRET_ID_FILE": "id"}
    good = environ.pop("VAULT_SECRET_ID")
    (tmp_path / "id").write_text("wrong")
    server = long_lived(environ)
    for minute in range(20):
        server.now = 60 * minute
        assert server.read(f"{app}#password").code == "vault-login-refused"
    assert relay.count("login") == 2
    (tmp_path / "id").write_text(good)
    assert server.read(f"{app}#password") == PASSWORD


def test_servers_workers_do_not_repeat_its_refused_login(vault, app, relay, served):
    fetch = served(
        vault.approle(app) | {"VAULT_ADDR": relay.address, "VAULT_SECRET_ID": "wrong", "CTX_SERVER_WORKERS": "2"}
    )
    assert all("vault-login-refused" in fetch() for _ in range(8))
    assert relay.count("login") == 1


def test_role_renews_its_token_and_does_not_log_in_again(vault, app, relay, long_lived):
    server = long_lived(vault.approle(app, token_ttl=1000, secret_id_num_uses=1) | {"VAULT_ADDR": relay.address})
    for server.now, renewals in ((0, 0), (300, 0), (600, 1), (700, 1), (1500, 2)):
        assert (server.read(f"{app}#password"), relay.count("renew-self")) == (PASSWORD, renewals)
    assert relay.count("login") == 1


@pytest.mark.parametrize(
    "options",
    [pytest.param({"token_type": "batch"}, id="batch"), pytest.param({"token_no_default_policy": True}, id="denied")],
)
def test_role_logs_in_again_ahead_of_expiry_if_it_cannot_renew(vault, app, relay, long_lived, options):
    server = long_lived(vault.approle(app, token_ttl=1000, **options) | {"VAULT_ADDR": relay.address})
    for server.now, logins in ((0, 1), (499, 1), (501, 2), (600, 2)):
        assert (server.read(f"{app}#password"), relay.count("login")) == (PASSWORD, logins)
    assert relay.count("revoke") == 0


def test_single_use_secret_id_keeps_a_token_that_cannot_be_renewed_to_the_end(vault, app, relay, long_lived):
    environ = vault.approle(app, token_ttl=1000, token_type="batch", secret_id_num_uses=1)
    server = long_lived(environ | {"VAULT_ADDR": relay.address})
    for server.now in (0, 600, 900):
        assert server.read(f"{app}#password") == PASSWORD
        assert server.read("secret/payroll#password").code == "vault-denied"
    server.now = 1001
    assert (server.read(f"{app}#password").code, relay.count("login")) == ("vault-login-refused", 2)


def test_failed_renewal_does_not_fail_the_read_and_is_tried_again(vault, app, relay, long_lived):
    server = long_lived(vault.environ(app, period="1000s") | {"VAULT_ADDR": relay.address})
    working = relay.answer
    relay.answer = lambda request: Answer(502) if "renew" in request.path else working(request)
    for server.now in (0, 60, 400):
        assert server.read(f"{app}#password") == PASSWORD
    failed, relay.answer, server.now = relay.count("renew-self"), working, 500
    assert (server.read(f"{app}#password"), relay.count("renew-self")) == (PASSWORD, failed + 1)
    assert failed


def test_threads_share_one_login_and_one_more_after_revocation(vault, app, relay):
    environ = vault.approle(app) | {"VAULT_ADDR": relay.address}
    providers, together = client(environ), threading.Barrier(8)

    def fetch(_):
        together.wait(30)
        return read(environ, f"{app}#password", through=providers)

    with ThreadPoolExecutor(8) as pool:
        for logins in (1, 2):
            assert list(pool.map(fetch, range(8))) == [PASSWORD] * 8
            assert relay.count("login") == logins
            revoke_last_token(vault, relay)


def test_denied_path_costs_no_login(vault, app, relay, long_lived):
    server = long_lived(vault.approle(app) | {"VAULT_ADDR": relay.address})
    assert {server.read("secret/payroll#password").code for _ in range(3)} == {"vault-denied"}
    assert relay.count("login") == 1


@pytest.fixture
def openbao(vault, stand_in):
    """Like OpenBao, it does not add "invalid token" to the 403 for a dead token."""

    def answer(request):
        found = forward(request, vault.address)
        return Answer(403, {"errors": ["permission denied"]}) if b"invalid token" in found.body else found

    return stand_in(answer)


def test_revoked_token_is_replaced_where_vault_does_not_say_why(vault, app, openbao, long_lived):
    server = long_lived(vault.approle(app) | {"VAULT_ADDR": openbao.address})
    assert server.read(f"{app}#password") == PASSWORD
    revoke_last_token(vault, openbao)
    assert server.read(f"{app}#password") == PASSWORD


@pytest.mark.parametrize("mounts", ["", "secret=kv2"])
def test_dead_token_is_told_from_a_refusing_policy_where_vault_does_not_say_why(vault, app, openbao, mounts):
    environ = vault.environ(app, no_default_policy=True) | {"VAULT_ADDR": openbao.address, "CTX_VAULT_MOUNTS": mounts}
    assert read(environ, "secret/payroll#password").code == "vault-denied"
    assert read(environ, "typo/payroll#password").code == "vault-mount-denied"
    revoke_last_token(vault, openbao)
    assert read(environ, f"{app}#password").code == "vault-bad-token"


def test_read_logs_in_again_at_most_once(vault, app, stand_in):
    def refuse_every_token(request):
        return (
            forward(request, vault.address) if "login" in request.path else Answer(403, {"errors": ["invalid token"]})
        )

    server = stand_in(refuse_every_token)
    found = read_all(vault.approle(app) | {"VAULT_ADDR": server.address}, *(f"m{n}/a#b" for n in range(20)))
    assert ({problem.code for problem in found}, server.count("login")) == ({"vault-bad-token"}, 2)


def pod_jwt(account="etl", audience="vault", seconds=600):
    claims = {
        "iss": "https://kubernetes.default.svc",
        "sub": f"system:serviceaccount:jobs:{account}",
        "aud": [audience],
        "nbf": int(time.time()) - 3600,
        "exp": int(time.time()) + seconds,
        "kubernetes.io": {"namespace": "jobs", "serviceaccount": {"name": account, "uid": "uid-1"}},
    }
    return jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256")


def review_token(request):
    claims = jwt.decode(json.loads(request.body)["spec"]["token"], options={"verify_signature": False})
    status = {
        "authenticated": claims["exp"] > time.time(),
        "audiences": claims["aud"],
        "user": {"username": claims["sub"], "uid": "uid-1"},
    }
    return Answer(201, {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status})


@pytest.fixture
def pod(vault, app, stand_in, tmp_path):
    """The OS variables of a pod whose service account's token is to be in `tmp_path / "jwt"`."""
    mount = vault.unique("kubernetes")
    vault.call("POST", f"sys/auth/{mount}", {"type": "kubernetes"})
    config = {"kubernetes_host": stand_in(review_token).address, "disable_local_ca_jwt": True}
    vault.call("POST", f"auth/{mount}/config", config)
    role = {"bound_service_account_names": "etl", "bound_service_account_namespaces": "jobs", "audience": "vault"}
    vault.call(
        "POST",
        f"auth/{mount}/role/etl",
        role | {"token_policies": [vault.policy(app)], "token_type": "batch", "token_ttl": 1000},
    )
    return {
        "VAULT_ADDR": vault.address,
        "CTX_VAULT_KUBERNETES_ROLE": "etl",
        "CTX_VAULT_KUBERNETES_MOUNT": mount,
        "CTX_VAULT_KUBERNETES_JWT_FILE": str(tmp_path / "jwt"),
    }


def test_pod_reads_its_jwt_at_every_login(app, pod, relay, tmp_path, long_lived):
    server = long_lived(pod | {"VAULT_ADDR": relay.address})
    assert server.read(f"{app}#password").code == "vault-no-login"
    issued = [pod_jwt(), pod_jwt()]
    for token in issued:
        (tmp_path / "jwt").write_text(token)
        assert server.read(f"{app}#password") == PASSWORD
        server.now += 600
    assert [json.loads(request.body)["jwt"] for request in relay.requests if "login" in request.path] == issued


@pytest.mark.parametrize(
    ("claims", "role"),
    [
        pytest.param({"account": "web"}, "etl", id="another-account"),
        pytest.param({"audience": "api"}, "etl", id="another-audience"),
        pytest.param({"seconds": -600}, "etl", id="expired"),
        pytest.param({}, "nope", id="unknown-role"),
    ],
)
def test_refused_pod(app, pod, tmp_path, claims, role):
    (tmp_path / "jwt").write_text(token := pod_jwt(**claims))
    problem = read(pod | {"CTX_VAULT_KUBERNETES_ROLE": role}, f"{app}#password")
    assert (problem.code, problem.status) == ("vault-login-refused", Status.DENIED)
    assert token not in repr(problem)
    (tmp_path / "jwt").write_text(pod_jwt())
    assert read(pod, f"{app}#password") == PASSWORD
