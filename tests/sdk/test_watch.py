"""`configsvc.watch`. What happens meanwhile is done by the watch's own pauses or requests, so nothing races."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import configsvc
from configsvc.sdk import watch
from tests.support.processes import wait_until
from tests.support.servers import CANARY
from tests.support.workspaces import one_group


def host(name, password="{env: SERVER_SECRET}"):
    return {"environments/Prod/db.yaml": f"host: {name}\npassword: {password}\n"}


@pytest.fixture
def meanwhile(monkeypatch):
    """A list of functions, of which each pause calls the next. A watch that goes on for long after the last fails."""
    steps, spare = [], iter(range(300))

    def sleep(seconds):
        if steps:
            steps.pop(0)()
        else:
            assert next(spare, None) is not None, "The watch saw no change."
            time.sleep(0.05)

    monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic, time=time.time))
    return steps


@pytest.mark.parametrize("is_remote", [True, False], ids=["server", "database"])
def test_it_yields_at_once_and_then_only_changes(runner, meanwhile, is_remote):
    if not is_remote:
        runner.environ |= {"CTX_URL": "", "CTX_DATABASE_URL": runner.project.server.database_url, "SERVER_SECRET": "s"}
    contexts = configsvc.watch(interval=0.1, **runner.options)
    first = next(contexts)
    pushes = [{"environments/Prod/jobs/other.yaml": "port: 2\n"}, host("one  # The same."), {}, host("two")]
    meanwhile += [lambda files=files: files and runner.project.publish(files) for files in pushes]

    second = next(contexts)

    assert [(context["host"], context.revision) for context in (first, second)] == [("one", 1), ("two", 4)]


def test_with_nothing_to_poll_it_waits_on_the_server(runner):
    contexts = configsvc.watch(interval=3600, set={"password": "mine", "folder": "/in"}, **runner.options)
    next(contexts)
    runner.interfere = lambda request: runner.project.publish(host("two")) and None

    assert next(contexts)["host"] == "two"
    assert ["wait=30" in request.path for request in runner.relay.requests] == [False, True]
    assert runner.relay.requests[1].headers["If-None-Match"]


@pytest.mark.parametrize(("interval", "wait"), [(None, "wait=30"), (20, "wait=20")])
def test_the_server_reports_a_rotation_of_a_secret_that_it_reads(vault_runner, vault, interval, wait):
    path = f"secret/{vault.unique()}"
    vault.write(path, {"password": "first"})
    vault_runner.project.publish(host("one", f"{{vault: {path}#password}}"))
    contexts = configsvc.watch(interval=interval, set={"folder": "/in"}, **vault_runner.options)
    assert next(contexts)["password"] == "first"
    vault_runner.interfere = lambda request: vault.write(path, {"password": CANARY}) and None

    assert next(contexts)["password"] == CANARY
    assert [wait in request.path for request in vault_runner.relay.requests] == [False, True]


def test_it_polls_a_secret_that_did_not_come_with_the_plan(vault_runner, vault, meanwhile):
    vault_runner.without_prefetch()
    path = f"secret/{vault.unique()}"
    vault.write(path, {"password": "first"})
    vault_runner.project.publish(host("one", f"{{vault: {path}#password}}"))
    contexts = configsvc.watch(interval=1, **vault_runner.options)
    assert next(contexts)["password"] == "first"

    vault.write(path, {"password": CANARY})

    assert next(contexts)["password"] == CANARY


@pytest.mark.parametrize("reader", ["server", "runner"])
def test_it_never_polls_leased_credentials(vault_runner, vault, leases, meanwhile, reader):
    if reader == "runner":
        url = vault_runner.project.server.database_url
        vault_runner.environ |= {"CTX_URL": "", "CTX_DATABASE_URL": url} | vault.environ("database-*")
    contexts = configsvc.watch(interval=0.1, **vault_runner.options)
    first = next(contexts)
    asked = len(vault_runner.posted())
    meanwhile += [list, list, lambda: vault_runner.project.publish({"environments/Prod/jobs/load.yaml": "port: 2\n"})]

    second = next(contexts)

    assert dict(second) == dict(first) | {"port": 2, "url": "db://one:2"}
    assert (leases(), len(vault_runner.posted())) == (1, asked)


@pytest.mark.parametrize("reader", ["server", "runner"])
def test_it_renews_leased_credentials_while_its_caller_works(vault_runner, vault, leases, reader):
    if reader == "runner":
        url = vault_runner.project.server.database_url
        vault_runner.environ |= {"CTX_URL": "", "CTX_DATABASE_URL": url} | vault.environ("database-*")
    with closing(configsvc.watch(**vault_runner.options)) as contexts:
        role = next(contexts)["user"].rpartition("-")[0] + "/creds/etl"
        [lease] = vault.call("LIST", f"sys/leases/lookup/{role}")["data"]["keys"]
        about = {"lease_id": f"{role}/{lease}"}

        wait_until(lambda: vault.call("PUT", "sys/leases/lookup", about)["data"]["last_renewal"], "it is renewed", 20)


def test_it_outlives_an_outage_and_says_so_once(runner, meanwhile, caplog):
    contexts = configsvc.watch(interval=0.1, **runner.options)
    next(contexts)
    meanwhile += [runner.cut_off, list, runner.reconnect, lambda: runner.project.publish(host("two"))]

    assert next(contexts)["host"] == "two"
    assert [record.message[:27] for record in caplog.records] == [
        "Changes to Prod cannot be s",
        "Changes to Prod can be seen",
    ]


def test_it_pauses_for_a_different_time_after_each_failure(runner, meanwhile, monkeypatch):
    contexts = configsvc.watch(interval=0.1, **runner.options)
    next(contexts)
    pauses, sleep = [], watch.time.sleep
    monkeypatch.setattr(watch.time, "sleep", lambda seconds: (pauses.append(seconds), sleep(seconds)))
    meanwhile += [runner.cut_off, list, lambda: (runner.reconnect(), runner.project.publish(host("two")))]

    assert next(contexts)["host"] == "two"
    assert (pauses[0], len(set(pauses[:3]))) == (0.1, 3)


def test_a_refusal_ends_it(runner, meanwhile):
    contexts = configsvc.watch(interval=0.1, **runner.options)
    next(contexts)
    runner.project.direct.admin.revoke_token("nightly", "etl")

    with pytest.raises(configsvc.Refusal) as caught:
        next(contexts)

    assert caught.value.status is configsvc.Status.DENIED


def test_it_does_not_start_in_an_outage(runner):
    runner.cut_off()

    with pytest.raises(configsvc.Refusal) as caught:
        next(configsvc.watch(**runner.options))

    assert caught.value.status is configsvc.Status.UNREACHABLE


def test_a_file_that_is_being_saved_is_no_change(folder, meanwhile):
    folder.write(one_group("n: {type: decimal, default: 9}", "n: 1.5"))
    contexts = configsvc.watch("Dev", directory=folder.root, environ={})
    next(contexts)
    saved = ["", "n: 1.5", "n: [", "n: 1.50"]
    meanwhile += [lambda text=text: folder.write({"environments/Dev/g.yaml": text}) for text in saved]

    assert str(next(contexts)["n"]) == "1.50"


def test_it_gives_up_credentials_that_the_server_may_no_longer_read(vault_runner, leases, meanwhile):
    contexts = configsvc.watch(interval=1, **vault_runner.options)
    next(contexts)
    vault_runner.project.direct.admin.disallow("Prod", ["vault:*"], "etl")

    with pytest.raises(configsvc.Refusal, match="VAULT_ADDR") as caught:
        next(contexts)

    assert "`ctx allow`" in caught.value.problems[0].hint


def test_an_unchanged_plan_has_the_current_revision(runner, meanwhile):
    contexts = configsvc.watch(interval=0.1, **runner.options)
    next(contexts)
    runner.project.publish({"environments/Prod/jobs/other.yaml": "port: 2\n"})
    runner.environ["SERVER_FOLDER"] = "/new"

    assert next(contexts).revision == 2
