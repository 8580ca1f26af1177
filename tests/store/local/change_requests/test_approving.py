"""An approval publishes what was reviewed, once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from configsvc.model.access import AuditQuery
from configsvc.model.revisions import HEAD_MOVED
from configsvc.store.local import publishing
from tests.store.local.change_requests.estate import BASE, DEV, PROD, edited, refusal

LARGER = {PROD: "pool: 11\n"}


def states(office):
    return [request.state for request in reversed(office.direct.changes.list())]


def test_it_takes_the_required_number_of_different_people(office):
    office.direct.changes.protect("Production", 2, "root")
    office.push("ann", LARGER)

    assert [office.approve(name, 1).revision for name in ("bob", "bob", "Bob", "cy")] == [None, None, None, 2]
    entries = [e for e in office.direct.admin.audit(AuditQuery()) if e.detail == {"request": 1}]
    assert sorted((e.action, e.actor, e.revision) for e in entries) == [
        ("approve", "bob", None),
        ("approve", "cy", 2),
        ("push", "ann", 2),
        ("request", "ann", None),
    ]


def test_an_unrelated_revision_in_the_same_file_keeps_approvals_and_is_kept(office):
    office.direct.changes.protect("Production", 2, "root")
    office.push("ann", LARGER)
    office.approve("bob", 1)
    office.push("dee", {PROD: "# Moves every line.\narea: mine\npool: 10\n"})
    office.approve("bob", 2), office.approve("cy", 2)

    assert office.approve("cy", 1).revision == 3
    assert (office.value("pool"), office.value("area")) == (11, "mine")


def test_approvals_lapse_when_the_effect_changes(office):
    office.direct.changes.protect("Production", 2, "root")
    office.push("ann", {BASE: "area: other\n"})
    seen = office.approve("bob", 1).effect
    office.push("dee", {"environments/Development.yaml": "extends: Base\n"})
    now = office.store("cy").changes.get(1)

    assert ([approval.lapsed for approval in now.approvals], now.diff.jobs) == ([True], ("load", "report"))
    assert [refusal(office.approve, "cy", 1, effect) for effect in (None, seen)] == ["effect-changed"] * 2
    assert [office.approve(name, 1, now.effect[:12]).revision for name in ("cy", "bob")] == [None, 3]


@pytest.mark.parametrize(
    ("landed", "code"),
    [("pool: 12\n", "conflict"), ("pool: 10\nfloor: 8\n", "rule"), ("pool: 5\n", "nothing-left")],
    ids=["the-same-variable", "invalid-together", "the-same-change"],
)
def test_it_is_checked_again_on_the_head(office, landed, code):
    office.push("ann", {PROD: "pool: 5\n"})
    office.publish({PROD: landed})
    request = office.store("bob").changes.get(1)

    assert request.effect is None
    assert code in request.problems[0].code
    assert (refusal(office.approve, "bob", 1), office.head) == (request.problems[0].code, 2)


@pytest.mark.parametrize("required", [1, 2])
def test_approvals_at_once_publish_once(office, required):
    office.direct.changes.protect("Production", required, "root")
    office.push("ann", LARGER)
    stores = {name: office.store(name) for name in ("bob", "cy", "dee", "eve")}

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda name: stores[name].changes.approve(1, None, name), stores))

    assert {answer.revision for answer in answers} - {None} == {2}
    assert (office.head, len(office.direct.changes.get(1).approvals)) == (2, required)


def test_protection_that_begins_during_a_push_holds_it(served, monkeypatch):
    shown = publishing.visible_diff

    def protecting(*arguments):
        served.direct.changes.protect("Development", 1, "root")
        return shown(*arguments)

    monkeypatch.setattr(publishing, "visible_diff", protecting)
    by = publishing.Authorship("ann", "Quick")

    assert (refusal(served.direct.push, 1, {DEV: b"pool: 3\n"}, by), served.head) == (HEAD_MOVED, 1)


def test_the_same_push_keeps_a_request_and_newer_work_replaces_it(office):
    office.direct.changes.protect("Production", 2, "root")
    office.push("ann", LARGER)
    office.approve("bob", 1)
    office.push("dee", {DEV: "pool: 3\n"})

    assert office.push("ann", LARGER).request.approved_by == ["bob"]
    assert office.push("ann", {PROD: "pool: 10\narea: apart\n"}).request.id == 2
    assert office.push("dee", {PROD: "pool: 13\n"}).request.id == 3
    assert office.push("ann", {PROD: "pool: 12\n"}).request.approvals == ()
    assert states(office) == ["replaced", "open", "open", "open"]
    assert refusal(office.approve, "cy", 1) == "closed"


def test_a_rejected_request_keeps_its_story_and_cannot_be_approved(office):
    office.push("ann", LARGER)
    changes = office.store("bob").changes
    changes.comment(1, "'; --\x00 Łódź", "bob")
    changes.reject(1, "Too many", "bob")
    request = changes.get(1)

    assert (request.state, request.reason, request.comments[0].text) == ("rejected", "Too many", "'; --\x00 Łódź")
    assert [(change.old, change.new) for change in request.diff.changes] == [(10, 11)]
    assert (refusal(office.approve, "cy", 1), changes.list("open")) == ("closed", [])


def test_a_preview_stores_nothing(served):
    preview = served.direct.preview(1, {PROD: b"pool: 11\n"})

    assert (preview.protected, len(preview.diff.changes), served.head, states(served)) == (("Production",), 1, 1, [])


def test_a_scope_must_cover_the_protected_effect(served):
    served.push("ann", edited("5432", "5433"))
    served.push("ann", LARGER)
    served.push("ann", {"environments/Production/jobs/load.yaml": "db.pool: 20\n"})
    seen = {
        "development": ({"environments": ["Development"]}, []),
        "production": ({"environments": ["Production"]}, [3, 2, 1]),
        "load": ({"jobs": ["load"]}, [3]),
        "acme": ({"customers": ["acme"]}, []),
    }

    for name, (scope, ids) in seen.items():
        changes = served.store(name, "approver", "editor", **scope).changes
        assert [request.id for request in changes.list()] == ids
        for id in {1, 2, 3, 99} - set(ids):
            tries = (changes.get, id), (changes.approve, id, None, ""), (changes.reject, id, "", "")
            assert {refusal(*attempt) for attempt in (*tries, (changes.comment, id, "?", ""))} == {"unknown-change"}
    assert served.store("development").changes.protections() == []
    assert served.approve("load", 3).revision == 2


def test_a_protected_effect_that_has_grown_beyond_a_scope_is_not_shown(served):
    served.push("ann", LARGER)
    served.push("ann", {"environments/Hiddenenv.yaml": "extends: Production\n"})
    served.direct.changes.protect("Hiddenenv", 1, "root")
    token = served.login("bob", "approver", environments=["Production"])["CTX_TOKEN"]
    reply = served.hosted.request("GET", "changes/1", token)

    assert "Hiddenenv" not in reply.text
    assert refusal(served.approve, "bob", 1) == "effect-changed"
    waiting = served.approve("bob", 1, reply.json()["effect"])
    assert (waiting.state, waiting.required, waiting.environments) == ("open", 2, ("Production",))
    served.login("eve", "approver", environments=["Hiddenenv"])
    assert served.approve("eve", 1, reply.json()["effect"]).revision == 3


def test_an_editor_withdraws_only_their_own(served):
    ann, dee = (served.store(name, "editor").changes for name in ("ann", "dee"))
    served.push("ann", LARGER)

    assert refusal(dee.reject, 1, "", "ann") == "forbidden"
    assert ann.reject(1, "", "").state == "rejected"
