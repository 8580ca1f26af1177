"""A wrapped secret ID on a real Vault, which unwraps it only once."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from configsvc.model.problems import Status
from tests.support.processes import wait_until
from tests.support.references import PASSWORD, read
from tests.support.stand_in import HANG_UP, forward
from tests.support.trees import FILES, lines, run

WRAPPED = "CTX_VAULT_WRAPPED_SECRET_ID"


def test_one_process_logs_in_again_and_another_is_told_that_the_token_is_spent(
    vault, app, relay, long_lived, new_process
):
    environ = vault.wrapped_approle(app, token_ttl=1000, token_type="batch")[0] | {"VAULT_ADDR": relay.address}
    client = long_lived(environ)
    for client.now in (0, 2000):
        assert client.read(f"{app}#password") == PASSWORD
    assert read(environ, f"{app}#password") == PASSWORD
    assert (relay.count("unwrap"), relay.count("login")) == (1, 2)

    new_process()
    problem = read(environ, f"{app}#password")
    assert (problem.code, problem.status, relay.count("login")) == ("vault-wrapping-token", Status.DENIED, 2)


def test_secret_id_that_was_wrapped_again_is_not_unwrapped(vault, app, relay):
    environ, wrap = vault.wrapped_approle(app)
    stolen = vault.call("POST", "sys/wrapping/unwrap", {"token": environ[WRAPPED]})["data"]
    environ |= {"VAULT_ADDR": relay.address, WRAPPED: wrap("sys/wrapping/wrap", stolen)}
    problem = read(environ, f"{app}#password")
    assert (problem.code, "not created by" in problem.message) == ("vault-wrapping-token", True)
    assert (relay.count("unwrap"), relay.count("login")) == (0, 0)


@pytest.mark.parametrize("arrived", [False, True], ids=["request-lost", "reply-lost"])
def test_lost_unwrap_is_not_repeated_blindly(vault, app, relay, arrived):
    environ, working = vault.wrapped_approle(app)[0] | {"VAULT_ADDR": relay.address}, relay.answer

    def lose(request):
        if "unwrap" not in request.path:
            return working(request)
        if arrived:
            forward(request, vault.address)
        return HANG_UP

    relay.answer = lose
    problem = read(environ, f"{app}#password")
    assert (problem.code, "new wrapping token" in problem.hint, relay.count("unwrap")) == ("vault-reply-lost", True, 1)
    relay.answer = working
    outcome = read(environ, f"{app}#password")
    assert getattr(outcome, "code", outcome) == ("vault-wrapping-token" if arrived else PASSWORD)


def test_replaced_file_is_unwrapped_and_a_bad_or_removed_one_leaves_the_last_secret_id(
    vault, app, relay, long_lived, tmp_path
):
    environ, wrap = vault.wrapped_approle(app, token_ttl=1000, token_type="batch", secret_id_num_uses=3)
    (file := tmp_path / "wrapped").write_text(environ.pop(WRAPPED))
    client = long_lived(environ | {"VAULT_ADDR": relay.address, f"{WRAPPED}_FILE": "wrapped"})
    for change in (lambda: None, file.unlink, lambda: file.write_text("spent"), lambda: file.write_text(wrap())):
        change()
        client.now += 2000
        assert client.read(f"{app}#password") == PASSWORD
    assert (relay.count("unwrap"), relay.count("login")) == (2, 4)
    file.write_text("spent")
    assert client.secrets.unwrap(30).code == "vault-wrapping-token"


def test_job_tree_shares_a_single_use_secret_id_that_no_job_sees(vault, app, relay, folder):
    environ = vault.wrapped_approle(app, secret_id_num_uses=1)[0] | {"VAULT_ADDR": relay.address}
    child = "variables: {key: {secret: true}}"
    values = f"key: {{vault: {app}#password}}"
    folder.write(FILES | {"schemas/jobs/reader.yaml": child, "environments/Dev/jobs/reader.yaml": values})
    script = "env > seen; for n in 1 2 3; do ctx run --job reader -- sh -c 'env >> seen; echo $key >> got' & done; wait"

    lines(run(folder, script, env=environ))

    assert folder.text("got").split() == [PASSWORD] * 3
    assert (relay.count("unwrap"), relay.count("login")) == (1, 1)
    assert ("CTX_VAULT" in folder.text("seen"), environ[WRAPPED] in folder.text("seen")) == (False, False)


def workers(server):
    tasks = Path(f"/proc/{server.pid}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    return {pid for pid in children if b"resource_tracker" not in Path(f"/proc/{pid}/cmdline").read_bytes()}


def test_workers_and_a_respawned_one_share_single_use_secret_ids(vault, app, relay, served, tmp_path):
    environ, wrap = vault.wrapped_approle(app, secret_id_num_uses=1)
    (file := tmp_path / "wrapped").write_text(environ.pop(WRAPPED))
    fetch = served(environ | {"VAULT_ADDR": relay.address, f"{WRAPPED}_FILE": str(file), "CTX_SERVER_WORKERS": "2"})
    assert {fetch() for _ in range(6)} == {PASSWORD}
    first = next(request.headers["X-Vault-Token"] for request in relay.requests if "/data/" in request.path)

    (tmp_path / "new").write_text(wrap())
    (tmp_path / "new").replace(file)
    wait_until(lambda: relay.count("unwrap") == 2, "the new token is unwrapped before any login needs it")
    vault.call("POST", "auth/token/revoke", {"token": first})
    wait_until(lambda: fetch() and relay.count("login") == 2, "a worker logs in again")

    old = workers(fetch.server)
    for pid in old:
        os.kill(pid, signal.SIGKILL)

    def answers():
        with suppress(requests.ConnectionError):
            return fetch()

    wait_until(answers, "a new worker answers")
    assert {fetch() for _ in range(6)} == {PASSWORD}
    assert (len(old), relay.count("unwrap"), relay.count("login")) == (2, 2, 2)
