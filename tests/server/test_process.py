"""`ctx serve` as a process: how it starts, what it refuses, and how it ends."""

import http.client
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from configsvc.model.access import AuditEntry, AuditQuery
from tests.server.estate import FILES, LOAD, metric, prod_db, refusal, unless, values, watching
from tests.support.processes import program, wait_until
from tests.support.servers import running_server
from tests.support.workspaces import encoded


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(server.url.rpartition(":")[2]))) == 0


def test_dev_prints_a_curl_line_that_works_and_leaves_nothing(example, tmp_path):
    before, temporary = example.tree(), tmp_path / "temporary"
    temporary.mkdir()

    with running_server(None, {"TMPDIR": str(temporary), "HR_DEV_PASSWORD": "pw"}, ["--dev"], example.root) as server:
        words = shlex.split(re.search(r"^curl (.*)", server.log.read_text(), re.MULTILINE)[1])
        printed = subprocess.check_output([program("curl"), "-sf", "--noproxy", "*", *words], timeout=60)
        token = re.search(r"CTX_TOKEN=(\S+)", server.log.read_text())[1]
        found = [
            values(server.request("GET", f"/v1/projects/default/environments/{name}/context?group=hr_db", token))
            for name in ("Development", "Production")
        ]
        os.killpg(server.pid, signal.SIGINT)
        assert server.process.wait(60) == 0

    assert json.loads(printed)["values"]
    assert [each["password"] for each in found] == ["pw", example.text("environments/demo-password.txt").strip()]
    assert (example.tree(), list(temporary.iterdir())) == (before, [])


def test_workers_serve_the_workspaces_own_store_and_sum_their_metrics(example):
    example.ok("push", "-m", "Start")
    token = example.ok("token", "create", "admin", "--role=admin").out.strip()
    path = "/v1/projects/default/environments/Production/context?group=common"

    with running_server(None, args=["--workers", "2"], cwd=example.root) as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert [values(server.request("GET", path, token))["inbox"] for _ in range(20)] == ["/var/talend/inbox"] * 20
        assert server.request("GET", "/metrics").status_code == 401
        counted = 'ctx_requests_total{route="context",status="200"} 20.0'
        wait_until(lambda: counted in server.request("GET", "/metrics", token).text, "both workers have counted")

        os.kill(server.pid, signal.SIGKILL)
        wait_until(lambda: not is_listening(server), "the orphans have ended")


def test_a_store_that_is_replaced_is_not_served_stale(tmp_path):
    (tmp_path / "store").mkdir()
    with running_server(f"sqlite:///{tmp_path}/store/store.db") as server:
        old = server.project("p").publish(FILES)
        assert values(old.request("GET", LOAD))["port"] == 5432

        server.database.close()
        shutil.move(tmp_path / "store", tmp_path / "old")
        (tmp_path / "store").mkdir()
        server.database = type(server.database)(server.database_url)
        new = server.project("p").publish(FILES | prod_db("port: 1"))

        assert values(new.request("GET", LOAD))["port"] == 1
        assert old.request("GET", LOAD).status_code == 401


def test_stopping_answers_open_requests_releases_watchers_and_writes_the_audit(tmp_path):
    with running_server(f"sqlite:///{tmp_path}/store.db", {"CTX_SERVER_AUDIT_SECONDS": "60"}) as server:
        project = server.project().publish(FILES)
        with closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)) as unfinished:
            headers = {"Authorization": f"Bearer {project.token}", "Content-Length": "2"}
            unfinished.request("POST", f"/v1/projects/{project.name}/{LOAD}", b"{", headers)
            with watching(project, LOAD) as watcher:
                server.process.terminate()
                assert watcher.result().status_code == 304
            unfinished.send(b"}")
            assert unfinished.getresponse().status == 200

        assert server.process.wait(60) == 0
        assert sum(entry.times for entry in project.direct.admin.audit(AuditQuery(action="fetch"))) == 3
        events = [json.loads(line)["event"] for line in server.log.read_text().splitlines()]
        assert (events[0], events[-1]) == ("serving", "stopped")


def test_old_fetches_are_pruned_when_days_are_set(tmp_path):
    with running_server(f"sqlite:///{tmp_path}/store.db") as server:
        project, now = server.project(), datetime.now(UTC)
        entries = [AuditEntry(now - timedelta(days), "cron", "fetch") for days in (29, 31)]
        server.database.audit(project.name).add(entries)
        with running_server(server.database_url, {"CTX_SERVER_AUDIT_FETCH_DAYS": "30"}) as pruning:
            wait_until(lambda: "audit-pruned" in pruning.log.read_text(), "it has pruned")

        assert [entry.time for entry in project.direct.admin.audit(AuditQuery(action="fetch"))] == [entries[0].time]


def test_tls_and_the_limits_on_logins_and_watchers(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    limits = {"CTX_SERVER_FAILED_LOGINS": "2", "CTX_SERVER_WATCHERS": "1"}
    tls = ["--tls-cert", pem, "--tls-key", pem]

    with running_server(f"sqlite:///{tmp_path}/store.db", limits, tls, verify=str(tmp_path / "ca.pem")) as server:
        project = server.project().publish(FILES)
        statuses = [project.request("GET", LOAD, "wrong").status_code for _ in range(6)]
        revoked = project.new_token("admin", name="old")
        project.direct.admin.revoke_token("old", "etl")
        assert refusal(project.request("GET", LOAD, revoked)) == (401, "unauthenticated")
        with watching(project, LOAD):
            second = project.request("GET", f"{LOAD}&wait=9", headers=unless(project.request("GET", LOAD)))
            project.publish(prod_db("port: 1"))

    assert server.url.startswith("https://")
    assert (statuses[:2], set(statuses)) == ([401, 401], {401, 429})
    assert refusal(second) == (503, "too-many-watchers")


def test_a_watcher_who_hangs_up_is_forgotten(project):
    headers = unless(project.request("GET", LOAD)) | {"Authorization": f"Bearer {project.token}"}
    before = metric(project, "ctx_watchers")

    with closing(http.client.HTTPConnection(project.server.url.removeprefix("http://"))) as connection:
        connection.request("GET", f"/v1/projects/{project.name}/{LOAD}&wait=300", headers=headers)
        wait_until(lambda: metric(project, "ctx_watchers") > before, "the request waits")

    wait_until(lambda: metric(project, "ctx_watchers") <= before, "the request is forgotten", 20)
    assert project.request("GET", LOAD).ok


@pytest.mark.parametrize(
    ("arguments", "environ", "status", "said"),
    [
        pytest.param(["--port=PORT"], {}, 1, "Address already in use", id="port-of-another-server"),
        pytest.param(["--tls-cert=x.pem"], {}, 2, "both a certificate and its key", id="no-key"),
        pytest.param(["--tls-cert=x.pem", "--tls-key=x.pem"], {}, 2, "cannot be used", id="no-such-certificate"),
        pytest.param([], {"CTX_SERVER_TIMEOUT": "soon"}, 2, "CTX_SERVER_TIMEOUT", id="bad-setting"),
        pytest.param([], {"CTX_AGE_KEY_FILE": "."}, 2, "CTX_AGE_KEY_FILE names cannot be read", id="unreadable-key"),
        pytest.param([], {"CTX_AGE_KEY_FILE": "a", "CTX_AGE_KEY": "b"}, 2, "both CTX_AGE_KEY_FILE", id="two-keys"),
        pytest.param([], {"CTX_DATABASE_URL": "sqlite:///typo.db"}, 1, "typo.db does not exist", id="misspelt-store"),
        pytest.param([], {}, 1, "store.db does not exist", id="nothing-pushed"),
    ],
)
def test_a_bad_set_up_is_refused_before_it_listens(example, server, arguments, environ, status, said):
    arguments = [word.replace("PORT", server.url.rpartition(":")[2]) for word in arguments]

    environ = environ if "does not exist" in said else environ | {"CTX_DATABASE_URL": server.database_url}

    result = example.spawn("serve", "--port=0", *arguments, env=environ, timeout=60)

    assert result.status == status
    assert said in result.err


def test_the_open_routes_need_no_token_and_the_description_has_the_runners_routes(server):
    paths = server.request("GET", "/openapi.json").json()["paths"]

    assert all(server.request("GET", path).ok for path in ("/", "/healthz", "/readyz"))
    assert set(paths["/v1/projects/{project}/environments/{env}/context"]) == {"get", "post"}
    assert "/spring/{project}/{job}/{env}" in paths


def test_a_store_without_any_token_is_named_and_passes_no_verdict(tmp_path):
    with running_server(f"sqlite:///{tmp_path}/store.db") as server:
        assert refusal(server.request("GET", f"/v1/projects/p/{LOAD}", "some")) == (503, "no-tokens")
        server.project("other")
        assert refusal(server.request("GET", f"/v1/projects/p/{LOAD}", "some")) == (401, "unauthenticated")
        assert json.loads(server.log.read_text().splitlines()[0])["store"] == server.database_url


def test_dev_serves_each_valid_edit(tmp_path):
    for path, content in encoded(FILES).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    file = tmp_path / "environments/Prod/db.yaml"

    with running_server(None, {"NEW_PORT": "7"}, ["--dev"], tmp_path) as server:
        token = re.search(r"CTX_TOKEN=(\S+)", server.log.read_text())[1]

        def port():
            return server.request("GET", f"/v1/projects/default/{LOAD}", token).json().get("values", {}).get("port")

        file.write_text("host: prod\nport: {env: NEW_PORT}")
        wait_until(lambda: port() == 7, "the edit is served")
        file.write_text("host: prod\nport: many")
        wait_until(lambda: "not-republished" in server.log.read_text(), "the invalid edit is logged")
        assert port() == 7
