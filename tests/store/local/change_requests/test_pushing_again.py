"""A change request records all its authors, and a later push closes it only by superseding it."""

import pytest

from configsvc.model.revisions import Authorship
from tests.store.local.change_requests.estate import DEV, PROD, edited, refusal


def codes(published):
    return [warning.code for warning in published.warnings]


def test_a_request_inherits_the_authors_of_the_one_it_replaces(office):
    office.push("ci", {PROD: "pool: 11\n"}, "Alice <a@example.com>")
    second = office.push("ci", {PROD: "pool: 11\n", DEV: "pool: 3\n"}, "Bob <b@example.com>")

    assert (second.replaced, codes(second)) == ((1,), ["replaced"])
    assert [refusal(office.approve, name, 2) for name in ("alice", "bob")] == ["own-change"] * 2


def test_the_same_push_adds_its_author_whose_approval_lapses(served):
    served.direct.changes.protect("Production", 2, "root")
    served.push("ci", {PROD: "pool: 11\n"}, "Alice <a@example.com>")
    served.approve("bob", 1)
    by = Authorship("ci", "Reworded", "a" * 40, "Bob <b@example.com>")
    request = served.store("ci").push(1, {PROD: b"pool: 11\n"}, by).request

    assert (request.id, request.description, request.git_commit, request.approved_by) == (1, "Reworded", "a" * 40, [])
    assert refusal(served.approve, "alice", 1) == "own-change"


@pytest.mark.parametrize("pulls", [False, True], ids=["pushed as committed", "pulled in between"])
def test_one_push_of_several_commits_names_all_who_wrote_them(served, pulls):
    founder, alice, bob, ci = (served.desk(name, "clone") for name in ("founder", "alice", "bob", "ci"))
    founder.ok("pull")
    founder.git("init")
    founder.commit(with_lock=True)
    alice.write({PROD: "pool: 11\n"}).commit()
    if pulls:
        served.push("dee", {"environments/Development/mail.yaml": "host: other\n"})
        alice.ok("pull")
    bob.write({DEV: "pool: 3\n"}).commit(with_lock=True)

    assert ci.run("push", "-m", "Merged").status == 5
    assert refusal(served.approve, "alice", 1) == "own-change"
    assert served.approve("founder", 1).revision


def test_a_save_of_one_variable_leaves_a_larger_request_open(served):
    served.push("ann", {PROD: "pool: 11\n", DEV: "pool: 3\n"})
    saved = served.push("ann", {DEV: "pool: 5\n"})

    assert (saved.replaced, codes(saved), served.direct.changes.get_summary(1).state) == ((), ["still-open"], "open")


def test_files_replace_the_request_they_stand_on_and_taking_all_back_names_it(served):
    ann = served.desk("ann")
    ann.ok("pull")
    ann.write({PROD: "pool: 11\narea: apart\n"}).run("push", "-m", "Two")

    assert "replaces your change request 1" in ann.write({PROD: "pool: 11\n"}).run("push", "-m", "One").err
    assert "ctx change reject 2" in ann.write({PROD: "pool: 10\n"}).ok("push", "-m", "None").err


def test_a_published_request_refuses_another_effect(served):
    served.push("ann", {PROD: "pool: 11\n"})
    effect = served.direct.changes.get(1).effect
    served.approve("bob", 1)

    assert refusal(served.approve, "cy", 1, "0" * 12) == "other-effect"
    assert served.approve("cy", 1, effect).revision == 2


def test_making_a_literal_secret_asks_for_its_rotation(served):
    secret = edited("hidden: {default: x,", "hidden: {secret: true, required: false,")

    assert codes(served.push("ann", secret)) == ["secret-in-history"]
