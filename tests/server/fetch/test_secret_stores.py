"""The server in front of a cloud's store: moto, through a relay that counts its reads and can hold or refuse them."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from secrets import token_hex

import pytest

from configsvc.server.settings import SECRET_SECONDS
from tests.server.estate import FILES, LOAD, NOTIFY, audited, metric, prod_db, refusal, unless, values, watching
from tests.support.aws import error
from tests.support.processes import wait_until
from tests.support.servers import CANARY, running_server
from tests.support.stand_in import running_stand_in

EXPORT = ("export", "--env=Prod", "--job=load", "--format=json", "--reveal")


@pytest.fixture(scope="module")
def relay(aws):
    def answer(request):
        if b"slow" in request.body:
            relay.released.wait(60)
        if b"denied" in request.body:
            return error("AccessDeniedException", "arn:aws:iam::123456789012:role/server may not")
        return error("InternalServiceError", status=500) if b"down" in request.body else aws.forward(request)

    with running_stand_in(answer) as relay:
        relay.released = threading.Event()
        relay.reads = lambda name: sum(name.encode() in request.body for request in relay.requests)
        yield relay
        relay.released.set()


@pytest.fixture(scope="module")
def serving(aws, relay, tmp_path_factory):
    @contextmanager
    def serving(**settings):
        environ = aws.environ | {"AWS_ENDPOINT_URL": relay.address} | settings
        with running_server(f"sqlite:///{tmp_path_factory.mktemp('served')}/store.db", environ) as running:
            yield running

    return serving


@pytest.fixture(scope="module")
def server(serving):
    with serving(CTX_SERVER_SECRET_POLL_SECONDS="3600") as running:
        yield running


@pytest.fixture
def name(aws):
    name = f"prod/{token_hex(4)}"
    aws.write(name, json.dumps({"host": "db", "password": CANARY}))
    return name


def using(server, name, pattern="aws:prod/*"):
    files = FILES | prod_db(f"password: {{aws: {name}#password}}")
    return server.project().publish(files).allow("Prod", pattern)


def test_the_keys_of_a_secret_come_from_one_read_which_is_audited_and_counted(server, aws, relay, name):
    version = aws.write(name, json.dumps({"host": "db", "password": CANARY}))["VersionId"]
    project = using(server, name)
    project.publish({"environments/Prod/db.yaml": f"host: {{aws: {name}#host}}\npassword: {{aws: {name}#password}}"})
    before = metric(project, 'ctx_secret_reads_total{kind="aws",outcome="ok"}')

    found = values(project.request("GET", LOAD))

    assert (found["host"], found["password"], relay.reads(name)) == ("db", CANARY, 1)
    assert [entry.detail for entry in audited(project, "fetch", 1)] == [
        {"what": "context", "secrets": [f"aws:{name}@{version}"]}
    ]
    assert metric(project, 'ctx_secret_reads_total{kind="aws",outcome="ok"}') == before + 1
    assert metric(project, "ctx_vault_reads_total") == 0


def test_spring_gets_it_too(server, name):
    project = using(server, name)

    reply = project.request("GET", f"/spring/{project.name}/load/Prod")

    assert reply.json()["propertySources"][0]["source"]["password"] == CANARY


@pytest.mark.parametrize(
    ("kind", "status"), [pytest.param("", 200, id="found"), ("missing", 422), ("denied", 503)], ids=str
)
def test_a_burst_reads_a_secret_once_in_two_seconds_whatever_the_outcome(server, relay, name, kind, status):
    project, start = using(server, name + kind), time.monotonic()

    statuses = {project.request("GET", f"{LOAD}&set=port={port}").status_code for port in range(1, 40)}

    assert statuses == {status}
    assert relay.reads(name) <= 2 + (time.monotonic() - start) // SECRET_SECONDS


def test_a_hung_read_holds_up_no_other_and_ends_at_the_timeout(server, relay, name):
    hung, other = using(server, f"{name}-slow"), using(server, name)

    with ThreadPoolExecutor(10) as pool:
        replies = [pool.submit(hung.request, "GET", f"{LOAD}&set=port={port}") for port in range(1, 11)]
        wait_until(lambda: relay.reads(f"{name}-slow"), "the read hangs")
        assert values(other.request("GET", LOAD))["password"] == CANARY
        assert hung.request("GET", NOTIFY).ok
        assert not any(reply.done() for reply in replies)

    assert {refusal(reply.result()) for reply in replies} == {(503, "secret-unreachable")}
    assert relay.reads(f"{name}-slow") == 1


def test_a_missing_or_deleted_secret_or_key_is_a_problem_of_the_context(server, aws, name, folder):
    aws.write(f"{name}-old", "{}")
    aws.secrets.delete_secret(SecretId=f"{name}-old")
    misspelt = server.project().publish(FILES | prod_db(f"password: {{aws: {name}#hosst}}")).allow("Prod", "aws:*")

    assert refusal(using(server, f"{name}-none").request("GET", LOAD)) == (422, "secret-missing")
    assert refusal(using(server, f"{name}-old").request("GET", LOAD)) == (422, "secret-deleted")
    assert refusal(reply := misspelt.request("GET", LOAD)) == (422, "secret-key-missing")
    assert "Did you mean" not in reply.text  # The other keys may not be allowed.
    assert folder.run(*EXPORT, env=misspelt.environ).status == 1


def test_a_secret_that_is_not_text_is_a_problem_of_the_context(server, aws, name):
    aws.secrets.create_secret(Name=f"{name}-binary", SecretBinary=b"\xfe\xed")

    assert refusal(using(server, f"{name}-binary").request("GET", LOAD)) == (422, "secret-not-text")


@pytest.mark.parametrize(("fault", "code"), [("denied", "secret-denied"), ("down", "secret-unreachable")])
def test_a_failing_store_is_the_servers_failure_and_no_stale_value_hides_it(server, relay, name, folder, fault, code):
    project = using(server, name)
    environ = project.environ | {"CTX_CACHE_DIR": str(folder.root / "cache")}
    assert folder.ok(*EXPORT, "--max-stale=1h", env=environ).json["password"] == CANARY
    project.publish(prod_db(f"password: {{aws: {name}-{fault}#password}}"))

    reply = project.request("GET", LOAD)
    result = folder.run(*EXPORT, "--max-stale=1h", "--timeout=1", env=environ)

    assert refusal(reply) == (503, code)
    assert (result.status, result.out) == (3, "")
    assert f"The server cannot read aws:{name}-{fault}" in result.err
    assert not [setting for setting in (relay.address, "AWS_", "role/server") if setting in reply.text]
    assert f'"code": "{code}"' in server.log.read_text()


def test_a_server_without_the_extra_says_so_and_a_runner_needs_none(serving, server, name, folder):
    folder.write({"hidden/boto3.py": "raise ImportError"})
    without = {"PYTHONPATH": f"{folder.root / 'hidden'}{os.pathsep}{os.environ['PYTHONPATH']}"}

    with serving(**without) as bare:
        reply = using(bare, name).request("GET", LOAD)
        assert "boto3 is not installed" in bare.log.read_text()

    assert refusal(reply) == (503, "secret-missing-extra")
    assert "extra" in reply.json()["detail"]
    assert sys.prefix not in reply.text
    assert folder.spawn(*EXPORT, env=using(server, name).environ | without).json["password"] == CANARY


@pytest.mark.parametrize("pattern", ["aws:dev/*", "ssm:prod/*", "aws:prod/*#host"])
def test_what_is_not_allowed_is_not_read(server, relay, name, pattern):
    assert refusal(using(server, name, pattern).request("GET", LOAD)) == (422, "not-allowed")
    assert relay.reads(name) == 0


def test_neither_waiting_nor_the_end_of_a_wait_reads_a_secret_before_it_is_due(server, aws, relay, name):
    project = using(server, name)
    first = project.request("GET", LOAD)
    aws.write(name, '{"password": "rotated"}')

    waits = [project.request("GET", f"{LOAD}&wait={SECRET_SECONDS}", headers=unless(first)) for _ in range(2)]

    assert ([reply.status_code for reply in waits], relay.reads(name)) == ([304, 304], 1)
    assert values(project.request("GET", LOAD, headers=unless(first)))["password"] == "rotated"


def test_a_watcher_hears_of_a_rotation_that_another_fetch_has_seen(server, aws, name):
    project = using(server, name)

    with watching(project, LOAD) as watcher:
        aws.write(name, '{"password": "rotated"}')
        wait_until(lambda: values(project.request("GET", LOAD))["password"] == "rotated", "the secret is read again")
        assert values(watcher.result())["password"] == "rotated"


def test_a_watcher_hears_of_a_rotation_and_of_a_deletion_at_the_next_poll(serving, aws, name):
    with serving(CTX_SERVER_SECRET_POLL_SECONDS="0.1") as server:
        project = using(server, name)

        with watching(project, LOAD) as watcher:
            aws.write(name, '{"password": "rotated"}')
            assert values(watcher.result(20))["password"] == "rotated"
        with watching(project, LOAD) as watcher:
            aws.secrets.delete_secret(SecretId=name)
            assert refusal(watcher.result(20)) == (422, "secret-deleted")


def test_only_a_plan_that_reads_a_new_kind_has_the_format_that_older_runners_refuse(server, name):
    project = using(server, name)

    plans = [project.request("GET", f"environments/Prod/plan?job={job}").json()["plan"] for job in ("load", "notify")]

    assert [plan["format"] for plan in plans] == [2, 1]
