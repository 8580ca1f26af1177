"""Deleting a rollout that a change request has added, without a pull in between."""

import pytest

FILE = "environments/Production/rollouts/pool.yaml"
ROLLOUT = "set: {hr_db.pool_max: 12}\nstages: [{from: 2020-01-01T00:00Z}]\n"
POOL = "pool", "--env=Production"
WAITING = 5


def request(folder, text=ROLLOUT):
    folder.write({"ctx.yaml": "store: sqlite:///../named.db\n"}).ok("push", "-m", "Start")
    folder.ok("protect", "Production")
    assert folder.write({FILE: text}).run("push", "-m", "Plan").status == WAITING


@pytest.mark.parametrize(
    ("command", "until"),
    [
        pytest.param(("rollout", "cancel", *POOL), "", id="cancel"),
        pytest.param(("rollout", "finish", *POOL), "", id="finish"),
        pytest.param(("tidy", "--apply"), "until: 2020-01-02T00:00Z\n", id="tidy"),
    ],
)
def test_an_approved_rollout_stays_deleted(example, command, until):
    request(example, ROLLOUT + until)
    example.ok("change", "approve", "1", env={"CTX_AUTHOR": "second"})

    example.ok(*command)

    assert example.run("push", "-m", "Remove it").status == WAITING
    assert "no file changed" in example.ok("pull").err


def test_list_and_cancel_name_the_waiting_request(example):
    request(example)

    assert "Change request 1 was pushed from these files and is waiting" in example.ok("rollout", "list").err
    assert "may still publish the rollout" in example.ok("rollout", "cancel", *POOL).err
