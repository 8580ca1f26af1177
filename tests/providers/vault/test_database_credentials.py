"""Database credentials from a real Vault, tried on a real PostgreSQL."""

import gc

import pytest

from configsvc.model.problems import Status
from tests.support.processes import wait_until
from tests.support.references import read, read_all
from tests.support.stand_in import HANG_UP, Answer, forward


@pytest.fixture
def mount(vault, postgres):
    return vault.mount_database(postgres)


@pytest.fixture
def users(postgres, mount):
    return lambda: [name for (name,) in postgres.query("SELECT rolname FROM pg_roles") if name.startswith(mount)]


def test_user_and_password_come_from_one_read_and_outlive_the_client(vault, postgres, mount, users, relay):
    environ = vault.approle(f"{mount}/creds/etl") | {"VAULT_ADDR": relay.address}
    user, password = read_all(environ, f"{mount}/creds/etl#username", f"{mount}/creds/etl#password")
    gc.collect()
    assert users() == [user]
    assert postgres.accepts(user, password)
    assert not postgres.accepts(user, "another")
    assert relay.count("revoke") == 0


def test_credentials_die_with_the_token_that_read_them(vault, mount, users):
    environ = vault.environ(f"{mount}/creds/etl")
    assert [read(environ, f"{mount}/creds/etl#username")] == users()
    vault.call("POST", "auth/token/revoke", {"token": environ["VAULT_TOKEN"]})
    wait_until(lambda: not users(), "the user is dropped")


@pytest.mark.parametrize(
    ("role", "options", "codes"),
    [
        pytest.param("etl", {}, [], id="allowed"),
        pytest.param("reports", {}, ["vault-denied"], id="outside-policy"),
        pytest.param("etl", {"no_default_policy": True}, [], id="token-may-not-ask-about-itself"),
    ],
)
def test_check_creates_no_user(vault, mount, users, role, options, codes):
    found = read_all(vault.environ(f"{mount}/creds/{role}", **options), f"{mount}/creds/etl#password", leases=False)
    assert [problem.code for problem in found] == codes
    assert users() == []


def test_check_creates_no_user_where_the_mount_is_wrongly_stated(vault, mount, users):
    environ = vault.environ(f"{mount}/creds/etl") | {"CTX_VAULT_MOUNTS": f"{mount}=kv1"}
    assert (read_all(environ, f"{mount}/creds/etl#password", leases=False), users()) == ([], [])


def test_static_credentials_are_read_even_by_a_check(vault, postgres, mount):
    user = vault.unique("static")
    postgres.query(f'CREATE ROLE "{user}" LOGIN')
    vault.call("POST", f"{mount}/static-roles/app", {"db_name": "main", "username": user, "rotation_period": "1h"})
    environ, target = vault.environ(f"{mount}/static-creds/app"), f"{mount}/static-creds/app#password"
    password = read(environ, target, leases=False)
    assert password == read(environ, target)
    assert postgres.accepts(user, password)


@pytest.mark.parametrize(
    ("target", "version", "code"),
    [
        pytest.param("creds/nope#password", None, "vault-role-missing", id="unknown-role"),
        pytest.param("static-creds/etl#password", None, "vault-role-missing", id="dynamic-role-as-static"),
        pytest.param("config/main#connection_details", None, "vault-unsupported", id="the-engines-own-settings"),
        pytest.param("creds/etl#password", 1, "vault-not-versioned", id="pinned"),
    ],
)
def test_refused_read_creates_no_user(vault, mount, users, target, version, code):
    problem = read(vault.environ(f"{mount}/*"), f"{mount}/{target}", version=version)
    assert (problem.code, problem.status, users()) == (code, Status.INVALID, [])


def test_databases_own_error_is_not_quoted(vault, mount):
    vault.call("POST", f"{mount}/roles/broken", {"db_name": "main", "creation_statements": "hunter2"})
    assert "hunter2" in vault.request("GET", f"{mount}/creds/broken").text
    problem = read(vault.environ(f"{mount}/*"), f"{mount}/creds/broken#password")
    assert problem.code == "vault-error"
    assert "hunter2" not in repr(problem)


@pytest.mark.parametrize(
    ("variable", "answer", "code"),
    [
        pytest.param("VAULT_ADDR", HANG_UP, "vault-reply-lost", id="connection-breaks"),
        pytest.param("VAULT_PROXY_ADDR", HANG_UP, "vault-reply-lost", id="proxy-hangs-up"),
        pytest.param("VAULT_ADDR", Answer(504, b"Gateway Timeout"), "vault-error", id="load-balancer-gives-up"),
        pytest.param(
            "VAULT_ADDR", Answer(500, {"errors": ["failed to get the response: EOF"]}), "vault-error", id="vault-proxy"
        ),
    ],
)
def test_read_whose_reply_is_lost_is_not_repeated(vault, mount, users, stand_in, variable, answer, code):
    def lose_reply(request):
        found = forward(request, vault.address)
        return answer if "/creds/" in request.path else found

    environ = vault.environ(f"{mount}/*") | {"CTX_VAULT_MOUNTS": f"{mount}=database"}
    problem = read(environ | {variable: stand_in(lose_reply).address}, f"{mount}/creds/etl#password")
    assert (problem.code, problem.status, len(users())) == (code, Status.UNREACHABLE, 1)


def test_a_misspelt_field_creates_no_user(vault, mount, users):
    path = f"{mount}/creds/etl"

    problems = read_all(vault.environ(path), f"{path}#username", f"{path}#pasword")

    assert ([problem.hint for problem in problems], users()) == (['Did you mean "password"?'] * 2, [])
