"""Credentials from a real Vault outlive their TTLs on a real PostgreSQL, whether the runner or the server read them."""

import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from configsvc.commands.shared.fill import Run
from configsvc.model.access import Grant
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem
from configsvc.providers.leases import LeaseRenewer, Renewal
from configsvc.providers.registry import Providers
from configsvc.resolve.plan import Selection
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.plans import RemotePlanner
from tests.server.estate import FILES, prod_db, refusal
from tests.support.processes import wait_until
from tests.support.servers import running_server

TTL = "3s"


@pytest.fixture(scope="module")
def mount(vault, postgres):
    mount = vault.mount_database(postgres)
    role = vault.call("GET", f"{mount}/roles/etl")["data"]
    role = {"db_name": "main", "creation_statements": role["creation_statements"]}
    for name, ttls in {"short": (TTL, "1h"), "longer": ("5s", "1h"), "capped": (TTL, TTL)}.items():
        vault.call("POST", f"{mount}/roles/{name}", role | {"default_ttl": ttls[0], "max_ttl": ttls[1]})
    return mount


def login(providers, path):
    found = providers.read([Reference("vault", f"{path}#{key}") for key in ("username", "password")])
    return [reading.reveal() for reading in found.values()]


@pytest.fixture
def outlive_the_ttls(vault, postgres, mount, tmp_path):
    def wait():
        user, _ = login(Providers(vault.environ(f"{mount}/creds/*"), tmp_path), f"{mount}/creds/longer")
        wait_until(lambda: not postgres.query(f"SELECT 1 FROM pg_roles WHERE rolname = '{user}'"), "a lease ends")

    return wait


def test_credentials_outlive_their_lease_and_token_until_the_job_ends(
    vault, postgres, mount, tmp_path, outlive_the_ttls
):
    paths, warnings = f"{mount}/creds/*", []
    with ExitStack() as stack:
        logins = []
        root = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token}
        for environ in (vault.approle(paths, token_ttl=TTL), vault.environ(paths, ttl=TTL), root):
            providers = Providers(environ, tmp_path)
            stack.enter_context(providers.renewing_leases(warnings.append))
            logins.append(login(providers, f"{mount}/creds/short"))
        outlive_the_ttls()
        assert [postgres.accepts(*each) for each in logins] == [True] * 3
    assert warnings == []
    wait_until(lambda: not any(postgres.accepts(*each) for each in logins), "they expire")


@pytest.mark.parametrize(
    ("role", "options", "words"),
    [
        pytest.param("capped", {}, "maximum TTL of their role", id="role-at-its-maximum"),
        pytest.param("etl", {"ttl": "5s", "explicit_max_ttl": "5s"}, "of the Vault token", id="token-at-its-maximum"),
        pytest.param("etl", {"ttl": "60s", "renewable": False}, "token that is not renewable", id="fixed-token"),
        pytest.param("etl", {"no_default_policy": True}, "policy does not let", id="may-not-renew"),
    ],
)
def test_what_cannot_be_extended_is_a_warning(vault, mount, tmp_path, role, options, words):
    environ, warnings = vault.environ(f"{mount}/creds/*", **options), []
    providers = Providers(environ, tmp_path)
    _, password = login(providers, f"{mount}/creds/{role}")
    with providers.renewing_leases(warnings.append):
        wait_until(lambda: warnings, "it warns", 10)

    assert warnings[0].warning and words in warnings[0].message
    assert password not in str(warnings) and environ["VAULT_TOKEN"] not in str(warnings)


def test_renewing_goes_on_after_the_database_has_failed_once(vault, mount, tmp_path):
    role = vault.call("GET", f"{mount}/roles/etl")["data"]
    role = {"db_name": "main", "creation_statements": role["creation_statements"]}
    vault.call("POST", f"{mount}/roles/shaky", role | {"renew_statements": ["SELECT 1/0"]})
    providers, warnings = Providers(vault.environ(f"{mount}/creds/*"), tmp_path), []
    login(providers, f"{mount}/creds/shaky")
    [lease] = vault.call("LIST", f"sys/leases/lookup/{mount}/creds/shaky")["data"]["keys"]
    about = {"lease_id": f"{mount}/creds/shaky/{lease}"}
    with providers.renewing_leases(warnings.append):
        wait_until(lambda: warnings, "it warns", 10)
        vault.call("POST", f"{mount}/roles/shaky", role | {"renew_statements": ["SELECT 1"]})
        wait_until(lambda: vault.call("PUT", "sys/leases/lookup", about)["data"]["last_renewal"], "it is renewed", 20)

    assert ["in the database" in warning.message for warning in warnings] == [True]


def test_nothing_runs_without_a_lease(tmp_path):
    providers, before = Providers({"A": "1"}, tmp_path), set(threading.enumerate())
    with providers.renewing_leases():
        providers.read([Reference("env", "A")])
        assert set(threading.enumerate()) <= before


def test_an_outage_is_reported_once_and_renewing_goes_on():
    outcomes, warnings = [Renewal(60), *[Problem("vault-sealed", "Sealed.")] * 2, Renewal(1)], []
    renewer = LeaseRenewer()
    with renewer.renewing(warnings.append):
        renewer.add("database/creds/etl", outcomes.pop)
        wait_until(lambda: not outcomes, "it is renewed again")

    assert [warning.code for warning in warnings] == ["lease-not-renewed"]


@pytest.fixture(scope="module")
def replica(vault, mount, tmp_path_factory):
    policy = vault.unique("renew")
    vault.call(
        "PUT",
        f"sys/policies/acl/{policy}",
        {"policy": 'path "auth/token/renew-accessor" { capabilities = ["update"] }'},
    )
    environ = vault.approle(token_ttl=TTL, token_policies=[policy, vault.policy(f"{mount}/creds/*")])
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    return lambda: running_server(url, environ)


@pytest.fixture(scope="module")
def server(replica):
    with replica() as running:
        yield running


@pytest.fixture
def project(server, mount):
    files = FILES | prod_db(f"password: {{vault: {mount}/creds/short#password}}")
    files["schemas/db.yaml"] = (
        "variables: {host: {}, user: {required: false}, password: {secret: true, required: false}}"
    )
    files["environments/Prod/db.yaml"] += f"\nuser: {{vault: {mount}/creds/short#username}}"
    return server.project().publish(files).allow("Prod", "vault:*")


def test_another_replica_renews_what_a_lost_one_read(project, server, replica, postgres, tmp_path, outlive_the_ttls):
    environ = {"CTX_TOKEN": project.new_token("runner", environments=["Prod"])}
    providers, warnings = Providers({}, tmp_path), []
    with replica() as first, providers.renewing_leases(warnings.append):
        planner = RemotePlanner(Connection(environ, f"{first.url},{server.url}", project.name, 10))
        plan = planner.plan(Selection("Prod", "load"))
        plan = Run(providers, datetime.now(UTC)).fill(plan, plan.entries, leases=True, server=planner)
        first.kill()
        found = {reference.target.partition("#")[2]: reading.reveal() for reference, reading in plan.readings.items()}
        outlive_the_ttls()

        assert postgres.accepts(found["username"], found["password"])
    assert warnings == []


def test_a_workloads_ticket_outlasts_its_jwt(project, mount, issuer):
    issuer.trust(project, grant=Grant(("runner",), ("Prod",)), claims={"sub": "job*"})
    references = [{"kind": "vault", "target": f"{mount}/creds/short#password"}]
    body = {"job": "load", "revision": 1, "references": references, "leases": True}
    read = project.request("POST", "environments/Prod/references", issuer.jwt(sub="job"), json=body)
    [ticket] = read.json()["tickets"].values()
    jwts = issuer.jwt(sub="job"), issuer.jwt(sub="job", seconds=-3600), issuer.jwt(sub="job2")
    replies = [project.request("POST", "environments/Prod/renewals", jwt, json={"ticket": ticket}) for jwt in jwts]
    assert ["seconds" in reply.json() for reply in replies] == [True, True, False]


def test_a_ticket_serves_only_its_token_and_environment_while_both_are_allowed(project, mount):
    own, other = (project.new_token("runner", name=name, environments=["Prod", "Dev"]) for name in ("own", "other"))
    references = [{"kind": "vault", "target": f"{mount}/creds/short#password"}]
    body = {"job": "load", "revision": 1, "references": references, "leases": True}
    [ticket] = project.request("POST", "environments/Prod/references", own, json=body).json()["tickets"].values()

    def renew(token=own, environment="Prod", ticket=ticket):
        return project.request("POST", f"environments/{environment}/renewals", token, json={"ticket": ticket})

    assert renew().json() == {"seconds": 3, "limit": ""}
    assert renew(project.direct.admin.rotate_token("own", timedelta(1), "etl").text).ok
    wrong = [renew(token=other), renew(environment="Dev"), *(renew(ticket=t) for t in (ticket[4:], "", "é"))]
    assert [reply.status_code for reply in wrong] == [400] * 5
    project.direct.admin.disallow("Prod", ["vault:*"], "etl")
    assert refusal(renew()) == (403, "forbidden")
    project.direct.admin.revoke_token("own", "etl")
    assert renew().status_code == 401
