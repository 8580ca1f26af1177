"""The commands, from a push that opens a change request to the push after its approval."""

import pytest

from tests.store.local.change_requests.estate import DEV, PROD, renamed
from tests.support.team import Desk


@pytest.fixture
def ann(office):
    desk = office.desk("ann")
    desk.ok("pull")
    return desk


def request(desk, pool):
    result = desk.write({PROD: f"pool: {pool}\n"}).run("push", "-m", "A larger pool", "--format", "json")
    assert result.status == 5, result.err
    return result.json["id"]


def test_a_push_waits_is_reviewed_and_is_then_nothing_to_push(office, ann):
    bob, lock = office.desk("bob"), ann.text("ctx.lock")
    waiting = ann.write({PROD: "pool: 11\n"}).run("push", "-m", "A larger pool")
    url = office.environ.get("CTX_URL")

    assert (waiting.status, ann.text("ctx.lock")) == (5, lock)
    assert waiting.out.splitlines() == [
        "Change request 1 for Production is waiting, with 0 of 1 approval.",
        *([f"{url}/ui/{office.hosted.name}/changes/1"] if url else []),
    ]
    assert ann.run("change", "approve", "1").status == 4
    bob.ok("change", "comment", "1", "-m", "Fine\nApproved by nobody")
    shown = bob.ok("change", "show", "1")
    assert all(text in shown.out for text in ("A larger pool", "pool", "11", "load", "  > Approved by nobody"))
    assert "revision 2" in bob.ok(*shown.err.partition(": ctx ")[2].split()).out
    assert [item["state"] for item in bob.ok("change", "list", "--format", "json").json["requests"]] == ["approved"]
    assert "Nothing to push" in ann.ok("push", "-m", "Again").out


def test_the_pusher_goes_on_with_the_same_variable_without_a_pull(office, ann):
    office.approve("bob", request(ann, 11))
    request(ann, 12)
    office.approve("bob", request(ann, 13))

    assert (ann.write({DEV: "pool: 3\n"}).push(), office.value("pool")) == (4, 13)


def test_files_that_took_the_change_back_do_not_undo_its_approval(office, ann):
    id = request(ann, 11)
    ann.write({PROD: "# Later.\npool: 10\n"})
    office.approve("bob", id)

    assert ann.run("push", "-m", "Other work").status == 1
    ann.ok("pull")
    assert "pool: 11" in ann.text(PROD)


def test_ci_pushes_from_fresh_clones(office, ann):
    def from_a_clone(name):
        ci = office.desk("ci", name)
        ci.git("clone", str(ann.root), ".")
        return ci.run("push", "-m", "Merged", "--format", "json")

    ann.git("init")
    ann.write({PROD: "pool: 11\n"}).commit(with_lock=True)
    assert [from_a_clone(name).json["id"] for name in ("first", "again")] == [1, 1]
    assert ann.run("change", "approve", "1").status == 4
    office.approve("bob", 1)
    ann.write({PROD: "pool: 12\n"}).commit()
    assert from_a_clone("next").json["id"] == 2
    office.approve("bob", 2)
    office.rollback(2)

    assert (from_a_clone("after-a-rollback").status, office.value("pool")) == (1, 11)


def test_a_rollback_that_waits_changes_no_file(office, ann):
    ann.ok("protect", "Production", "--approvals", "0")
    ann.write({PROD: "pool: 11\n"}).push()
    ann.ok("protect", "Production", "--approvals", "2")
    ann.ok("protect", "production")
    before, result = ann.files(), ann.run("rollback", "1", "--format", "json")

    assert (result.status, result.json["id"], ann.files()) == (5, 1, before)
    assert ann.ok("protect", "--format", "json").json == {
        "protections": [{"environment": "Production", "approvals": 2, "since": 2}]
    }
    assert "Production" in ann.refused("protect", "Prodution")


def test_a_backup_keeps_protections_and_waiting_requests(office, ann, tmp_path):
    office.push("ann", renamed("Live"))
    ann.ok("backup", str(tmp_path / "backup"))
    bob = Desk(tmp_path, {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/restored.db"}, "bob")
    bob.environ["CTX_PROJECT"] = office.environ.get("CTX_PROJECT", "default")
    bob.ok("restore", str(tmp_path / "backup"))

    assert "revision 2" in bob.ok("change", "approve", "1").out
    assert all(name in bob.ok("protect").out for name in ("Live", "Production"))
