"""Tokens that a real Vault limits in their uses or their life, and the database users that depend on them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from configsvc.model.problems import Status
from tests.server.estate import FILES, LOAD, prod_db, values
from tests.support.processes import wait_until
from tests.support.references import PASSWORD, client, read, read_all
from tests.support.servers import running_server
from tests.support.stand_in import forward


@pytest.fixture(scope="module")
def creds(vault, postgres):
    return f"{vault.mount_database(postgres)}/creds/etl"


@pytest.fixture(scope="module")
def targets(vault):
    paths = [f"secret/many/{number}" for number in range(22)]
    for path in paths:
        vault.write(path, {"password": PASSWORD})
    return [f"{path}#password" for path in paths]


def tokens_that_read(relay, path):
    return {request.headers["X-Vault-Token"] for request in relay.requests if request.path == f"/v1/{path}"}


def is_live(vault, token):
    """Asked in a way that Vault does not count as a use."""
    return vault.request("GET", "sys/internal/ui/mounts", token=token).ok


def outlast(vault, seconds):
    token = vault.token(ttl=f"{seconds}s")
    wait_until(lambda: not is_live(vault, token), "a token that nobody renews has expired")


@pytest.mark.parametrize(("uses", "paths"), [(10, 0), (10, 7), (10, 9), (10, 12), (10, 22), (2, 5)])
def test_role_with_limited_uses_gives_live_credentials(vault, postgres, creds, targets, relay, uses, paths):
    environ = vault.approle("secret/many/*", creds, token_num_uses=uses) | {"VAULT_ADDR": relay.address}

    user, password, *others = read_all(environ, f"{creds}#username", f"{creds}#password", *targets[:paths])

    assert others == [PASSWORD] * paths
    assert [is_live(vault, token) for token in tokens_that_read(relay, creds)] == [True]
    assert postgres.accepts(user, password)


def test_later_reads_of_other_threads_do_not_use_up_the_token_of_a_lease(vault, creds, targets, relay):
    environ = vault.approle("secret/many/*", creds, token_num_uses=4) | {"VAULT_ADDR": relay.address}
    providers = client(environ)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda t: read(environ, t, through=providers), [f"{creds}#password", *targets[:5]] * 4))

    assert {type(outcome) for outcome in found} == {str}
    assert {is_live(vault, token) for token in tokens_that_read(relay, creds)} == {True}


def test_tokens_of_one_use_read_secrets_but_no_credentials(vault, creds, targets):
    environ = vault.approle("secret/many/*", creds, token_num_uses=1)
    assert read_all(environ, *targets) == [PASSWORD] * len(targets)
    assert read(environ, "secret/payroll#password").code == "vault-denied"
    assert read(environ, f"{creds}#password").code == "vault-token-uses"


def test_role_that_cannot_log_in_again_spends_every_use_and_then_names_the_limit(vault, targets):
    found = read_all(vault.approle("secret/many/*", token_num_uses=10, secret_id_num_uses=1), *targets[:12])

    problems = [outcome for outcome in found if outcome != PASSWORD]
    assert [(problem.code, problem.status) for problem in problems] == [("vault-token-uses", Status.DENIED)] * 2
    assert "token_num_uses" in problems[0].hint


def test_given_token_spends_its_uses_only_on_secrets(vault, targets):
    assert read_all(vault.environ("secret/many/*", num_uses=3), *targets[:3]) == [PASSWORD] * 3
    found = read_all(vault.environ("secret/many/*", num_uses=3), *targets[:5])
    assert ["num_uses" in outcome.message for outcome in found if outcome != PASSWORD] == [True, True]


@pytest.mark.parametrize("uses", [1, 10])
def test_given_token_with_limited_uses_creates_no_credentials(vault, creds, relay, uses):
    problem = read(vault.environ(creds, num_uses=uses) | {"VAULT_ADDR": relay.address}, f"{creds}#password")
    assert (problem.code, tokens_that_read(relay, creds)) == ("vault-token-uses", set())


def test_limit_that_a_token_may_not_ask_about_is_noticed_when_it_is_reached(vault, creds, stand_in):
    def use_up_after_reading(request):
        answer = forward(request, vault.address)
        if request.path == f"/v1/{creds}":
            vault.request("GET", "secret/data/any", token=request.headers["X-Vault-Token"])
        return answer

    for uses in (2, 3):
        environ = vault.environ(creds, num_uses=uses, no_default_policy=True)
        problem = read(environ | {"VAULT_ADDR": stand_in(use_up_after_reading).address}, f"{creds}#password")
        assert "num_uses" in problem.message


def test_renewing_a_lease_stops_before_the_last_use(vault, postgres, creds, relay):
    environ = vault.approle(creds, token_num_uses=3) | {"VAULT_ADDR": relay.address}
    providers, warnings = client(environ), []
    user, password = read_all(environ, f"{creds}#username", f"{creds}#password", through=providers)
    with providers.renewing_leases(warnings.append):
        wait_until(lambda: warnings, "it warns", 20)

    assert "num_uses" in warnings[0].message
    assert [is_live(vault, token) for token in tokens_that_read(relay, creds)] == [True]
    assert postgres.accepts(user, password)


def test_periodic_token_lasts_through_a_run_or_a_watch(vault, app):
    environ = vault.environ(app, period="3s")
    providers = client(environ)
    with providers.renewing_leases():
        assert read(environ, f"{app}#password", through=providers) == PASSWORD
        outlast(vault, 4)
        assert read(environ, f"{app}#password", through=providers) == PASSWORD


@pytest.mark.parametrize("login", ["periodic-token", "single-use-secret-id"])
def test_idle_server_keeps_its_token_in_every_worker(vault, app, relay, tmp_path, login):
    environ = {"VAULT_ADDR": relay.address, "VAULT_TOKEN_FILE": str(tmp_path / "token"), "CTX_SERVER_WORKERS": "2"}
    if login == "single-use-secret-id":
        environ = vault.approle(app, token_period="15s", secret_id_num_uses=1) | environ
    else:
        (tmp_path / "token").write_text(vault.token(app, period="15s"))
    with running_server(f"sqlite:///{tmp_path}/store.db", environ) as server:
        project = server.project().publish(FILES | prod_db(f"password: {{vault: {app}#password}}"))
        project.allow("Prod", "vault:*")
        outlast(vault, 15)
        assert {values(project.request("GET", LOAD))["password"] for _ in range(10)} == {PASSWORD}
    assert relay.count("login") == (login == "single-use-secret-id")


@pytest.mark.parametrize(("workers", "secret_id_uses"), [(1, 1), (2, 0)])
def test_one_worker_takes_the_limited_token_of_the_servers_login(vault, app, relay, tmp_path, workers, secret_id_uses):
    environ = vault.approle(app, token_num_uses=50, secret_id_num_uses=secret_id_uses)
    environ |= {"VAULT_ADDR": relay.address, "CTX_SERVER_WORKERS": str(workers)}
    with running_server(f"sqlite:///{tmp_path}/store.db", environ) as server:
        project = server.project().publish(FILES | prod_db(f"password: {{vault: {app}#password}}"))
        project.allow("Prod", "vault:*")
        assert {values(project.request("GET", LOAD))["password"] for _ in range(10)} == {PASSWORD}
        wait_until(lambda: relay.count("login") >= workers, "every worker has a token")
    assert relay.count("login") == workers
