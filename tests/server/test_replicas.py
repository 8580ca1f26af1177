"""Servers on PostgreSQL, while they and it come and go."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import configsvc
from configsvc.model.access import AuditQuery
from tests.server.estate import FILES, LOAD, audited, metric, prod_db, refusal, unless, values, watching
from tests.support.hangs import running_proxy
from tests.support.processes import program, wait_until
from tests.support.runs import report
from tests.support.servers import running_server


@pytest.fixture(scope="module")
def server(postgres):
    with running_server(postgres.create_database()) as running:
        yield running


@pytest.fixture
def replica(project):
    """The same project through a second server."""
    with running_server(project.server.database_url) as second:
        yield project._replace(server=second)


def test_each_replica_sees_every_change_at_once(project, replica):
    token = project.new_token("runner", name="cron", environments=["Prod"])

    with ThreadPoolExecutor(6) as pool:
        for port in range(1, 11):
            noise = [pool.submit(replica.request, "GET", LOAD) for _ in range(6)]
            project.publish(prod_db(f"port: {port}"))
            assert values(replica.request("GET", LOAD, token))["port"] == port
            assert all(future.result().ok for future in noise)
    assert replica.request("GET", LOAD, headers=unless(project.request("GET", LOAD))).status_code == 304
    with watching(replica, LOAD) as watcher:
        project.publish(prod_db("port: 11"))
        assert values(watcher.result())["port"] == 11
    project.direct.admin.revoke_token("cron", "etl")
    assert replica.request("GET", LOAD, token).status_code == 401


def test_a_pause_holds_on_every_replica_and_a_resume_wakes_its_watchers(project, replica):
    def record(number, status, rollouts):
        run = report(number, status, environment="Prod", customer="acme", rollouts=rollouts)
        project.direct.runs.record([run._replace(revision=project.direct.head().number)], "etl")

    def publish(everyone):
        stages = f"[{{from: 2020-01-01T00:00Z, customers: [acme]}}, {{from: {everyone}}}]"
        project.publish({"environments/Prod/rollouts/move.yaml": f"set: {{db.host: new}}\nstages: {stages}"})

    project.publish({"environments/Prod/customers/acme.yaml": ""})
    record(1, 0, {})
    publish(datetime.now(UTC) + timedelta(days=1))
    with watching(replica, LOAD) as watcher:
        record(2, 1, {"move": 1})
        publish(everyone := datetime.now(UTC) + timedelta(seconds=0.5))
        wait_until(lambda: datetime.now(UTC) > everyone + timedelta(seconds=0.2), "the second stage is due")
        assert [values(each.request("GET", LOAD))["host"] for each in (project, replica)] == ["prod", "prod"]
        assert values(replica.request("GET", f"{LOAD}&customer=acme"))["host"] == "new"
        assert not watcher.done()
        project.direct.rollouts.resume("Prod", "move", "etl")
        assert values(project.request("GET", LOAD))["host"] == values(watcher.result())["host"] == "new"


def test_rollouts_follow_the_databases_clock_when_this_machines_is_a_day_fast(postgres, folder):
    name = (url := postgres.create_database()).rpartition("/")[2]
    slow = "SELECT pg_catalog.clock_timestamp() - interval '1 day'"
    postgres.query(f"CREATE FUNCTION clock_timestamp() RETURNS timestamptz AS $$ {slow} $$ LANGUAGE sql", database=name)
    postgres.query(f"ALTER DATABASE {name} SET search_path = public, pg_catalog")
    change = datetime.now(UTC) - timedelta(hours=12)
    rollouts = {
        "early": f"set: {{db.host: early}}\nstages: [{{from: 2020-01-01T00:00Z}}]\nuntil: {change}",
        "late": f"set: {{db.host: late}}\nstages: [{{from: {change}}}]",
    }
    with running_server(url) as server:
        project = server.project()
        project.publish(FILES | {f"environments/Prod/rollouts/{name}.yaml": text for name, text in rollouts.items()})

        assert values(project.request("GET", LOAD))["host"] == "early"
        assert folder.ok("get", "db.host", "--env=Prod", env=project.environ).out == "early\n"
        folder.ok("pull", env=project.environ)
        assert "ended-rollout" not in folder.ok("tidy", "--format=json", env=project.environ).out
        assert "not reached everyone" in folder.run("rollout", "finish", "late", "--env=Prod", env=project.environ).err


def test_runners_see_no_error_when_a_replica_is_killed_under_load(project, replica, folder, monkeypatch):
    environ = project.environ | {"CTX_URL": f"{replica.server.url},{project.server.url}"}
    for name, text in environ.items():
        monkeypatch.setenv(name, text)
    hosts, halfway = [], threading.Event()

    def run():
        for _ in range(25):
            hosts.append(configsvc.fetch("Prod", job="load")["host"])
            if len(hosts) >= 30:
                halfway.set()

    with ThreadPoolExecutor(4) as pool:
        runners = [pool.submit(run) for _ in range(4)]
        halfway.wait(30)
        replica.server.kill()

    assert [runner.result() for runner in runners] == [None] * 4
    assert hosts == ["prod"] * 100
    assert folder.spawn("get", "host", "--env=Prod", "--job=load", env=environ).out == "prod\n"


def test_while_postgresql_restarts_the_answer_is_503_and_no_audit_is_lost(server, postgres):
    with running_server(server.database_url, {"CTX_SERVER_AUDIT_SECONDS": "1"}) as own:
        project = own.project().publish(FILES)
        with watching(project, LOAD) as watcher:
            assert all(project.request("GET", LOAD).ok for _ in range(5))
            with postgres.stopped():
                reply = project.request("GET", LOAD)
                assert refusal(reply) == refusal(watcher.result()) == (503, "store-unreachable")
                assert str(postgres.port) not in reply.text
                assert [own.request("GET", path).status_code for path in ("/healthz", "/readyz")] == [200, 503]

        project.publish(prod_db("port: 1"))
        assert values(project.request("GET", LOAD))["port"] == 1
        assert sum(entry.times for entry in audited(project, "fetch", 7)) == 7


def test_a_worker_serves_again_while_its_old_sessions_hang(postgres):
    url = postgres.create_database()
    with running_proxy(postgres) as proxy, running_server(proxy.url(url), {"CTX_SERVER_TIMEOUT": "1"}) as own:
        project = own.project().publish(FILES)
        assert project.request("GET", LOAD).ok
        project.publish(prod_db("port: 1"))
        own.database.close()

        proxy.hang_at(b"ctx_blobs", delivered=True)  # The worker is loading that revision.
        assert refusal(project.request("GET", LOAD)) == (503, "store-unreachable")
        proxy.hang()

        wait_until(lambda: project.request("GET", LOAD).ok, "the worker serves again")
        assert values(project.request("GET", LOAD))["port"] == 1
        proxy.hang_at(b"INSERT INTO ctx_tokens", b"COMMIT\0", delivered=True)
        reply = project.request("POST", "tokens", json={"name": "ops", "roles": ["admin"]})
        assert (refusal(reply), "may or may not" in reply.text) == ((503, "store-no-reply"), True)
        assert "127.0.0.1" not in reply.text


@pytest.mark.parametrize("delivered", [True, False], ids=["reply-lost", "request-lost"])
def test_a_fetch_is_audited_once_although_its_commit_hangs(postgres, delivered):
    url = postgres.create_database()
    with running_proxy(postgres) as proxy, running_server(proxy.url(url), {"CTX_SERVER_TIMEOUT": "1"}) as own:
        project = own.project().publish(FILES)
        proxy.hang_at(b"INSERT INTO ctx_audit", b"COMMIT\0", delivered=delivered)

        assert project.request("GET", LOAD).ok
        wait_until(lambda: proxy.trap is None, "the commit hangs")
        own.stop()

        assert [entry.times for entry in project.direct.admin.audit(AuditQuery(action="fetch"))] == [1]
        assert '"unwritten_audit": 0' in own.log.read_text()


def test_an_audit_that_cannot_be_written_is_kept_until_it_can(project, postgres):
    database = project.server.database_url.rpartition("/")[2]

    postgres.query("ALTER TABLE ctx_audit RENAME TO away", database=database)
    try:
        assert all(project.request("GET", LOAD).ok for _ in range(3))
        wait_until(lambda: metric(project, "ctx_audit_pending"), "a batch is waiting")
        wait_until(lambda: "audit-delayed" in project.server.log.read_text(), "a batch fails")
    finally:
        postgres.query("ALTER TABLE away RENAME TO ctx_audit", database=database)

    audited(project, "fetch", 3)
    assert sum(entry.times for entry in project.direct.admin.audit(AuditQuery(action="fetch"))) == 3


@pytest.mark.parametrize("pushes", [1, 2], ids=["same-number-again", "past-the-old-head"])
def test_nothing_from_before_a_restore_is_served_after_it(postgres, tmp_path, pushes):
    url, dump = postgres.create_database(), tmp_path / "dump"
    with running_server(url) as server:
        project = server.project().publish(FILES)
        subprocess.run([program("pg_dump"), "-Fc", "-f", dump, url], check=True)
        lost = project.publish(prod_db("port: 1")).new_token("admin")
        assert values(project.request("GET", LOAD, lost))["port"] == 1
        audited(project, "fetch", 1)

        subprocess.run([program("pg_restore"), "--clean", "-1", "-d", url, dump], check=True)
        project.publish(prod_db("port: 2")).new_token("admin")
        if pushes > 1:
            project.publish({"environments/Prod/mail.yaml": "relay: two"})

        assert [values(project.request("GET", path))["port"] for path in (LOAD, f"{LOAD}&at=2")] == [2, 2]
        assert project.request("GET", LOAD, lost).status_code == 401
