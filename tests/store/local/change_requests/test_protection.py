"""Any change that affects a protected environment needs approval, and nobody approves their own work."""

import pytest

from configsvc.model.access import AuditQuery
from configsvc.store.local.approvals import is_same_person
from tests.store.local.change_requests.estate import BASE, DEV, PROD, SETTINGS, edited, refusal, renamed

NO_RULE = edited("rules:\n  - {check: pool > floor, environments: [Production]}\n", "")
DOORS = {
    "a-value": {PROD: "pool: 11\n"},
    "a-schema-default": edited("5432", "5433"),
    "a-parent": {BASE: "area: other\n"},
    "another-parent": {SETTINGS: "extends: Development\n"},
    "an-intermediate": {PROD: "pool: 10\nhidden: y\n"},
    "a-formula-with-the-same-result": {PROD: "pool: 10\ndoubled: {expr: floor * 2}\n"},
    "a-dropped-rule": NO_RULE,
    "a-dropped-secret": edited("secret: true", "secret: false"),
    "a-load": {SETTINGS: "extends: Base\nload: [/etc/etl/extra.properties]\n"},
    "a-job-load": {"schemas/jobs/load.yaml": "uses: [db]\nload: [/etc/etl/extra.properties]\n"},
    "a-job-override": {"environments/Production/jobs/load.yaml": "db.pool: 20\n"},
    "a-customer": {"environments/Production/customers/acme.yaml": ""},
    "a-rename": renamed("Live"),
    "a-rename-by-case": renamed("PRODUCTION"),
    "a-removal": {SETTINGS: None, PROD: None} | NO_RULE,
}


@pytest.mark.parametrize("files", DOORS.values(), ids=DOORS)
def test_it_waits_until_another_approves(office, files):
    pushed = office.push("ann", files)
    assert (pushed.is_new, office.head, pushed.request.environments) == (False, 1, ("Production",))
    assert not office.store("bob").changes.get(1).diff.is_empty
    assert refusal(office.approve, "ann", 1) == "own-change"

    assert (office.approve("bob", 1).revision, office.direct.head().author) == (2, "ann")


def test_what_production_does_not_get_is_published_at_once(office):
    files = {DEV: "pool: 3\n", BASE: "area: base\npool: 7\n", PROD: "# Sized in May.\npool: 10\n"}

    assert (office.push("ann", files).request, office.head) == (None, 2)


def test_a_renamed_environment_stays_protected_under_both_names(office):
    office.publish(renamed("Live"))

    assert office.push("ann", {"environments/Live/db.yaml": "pool: 11\n"}).request.environments == ("Live",)
    assert office.push("ann", {PROD: "pool: 11\n"}).request.environments == ("Production",)


def test_the_git_author_cannot_approve_what_ci_pushed(office):
    office.push("ci", {PROD: "pool: 11\n"}, "Ann Lee <al@example.com>")

    assert refusal(office.approve, "ann.lee", 1) == "own-change"


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("ann", "Ann Lee <ANN@example.com>", True),
        ("ann@example.com", "A. Lee <ann+git@example.com>", True),
        ("annlee", "A <123+annlee@users.noreply.github.com>", True),
        ("zoe_roy", "Zoë Roy", True),
        ("joann", "Ann <ann@example.com>", False),
        ("ann@one.example", "ann@two.example", False),
        ("bob", "Ann <>", False),
    ],
)
def test_names_and_addresses(one, other, is_same):
    assert is_same_person(one, other) == is_same_person(other, one) == is_same


@pytest.mark.parametrize(("target", "pool"), [(1, 10), (2, 11)], ids=["when-protection-began", "approved-earlier"])
def test_going_back_to_an_approved_state_is_immediate_and_audited(office, target, pool):
    office.publish({PROD: "pool: 11\n"})
    office.publish({PROD: "pool: 12\n"})

    assert (office.rollback(target, "Production").is_new, office.value("pool")) == (True, pool)
    assert [e.detail for e in office.direct.admin.audit(AuditQuery(action="rollback"))] == [
        {"restores_approved": target}
    ]


def test_going_back_to_a_state_from_while_protection_was_lifted_waits(office):
    changes = office.store("root").changes
    changes.protect("production", 0, "root")
    office.push("ann", {PROD: "pool: 666\n"})
    office.push("ann", {PROD: "pool: 12\n"})
    changes.protect("Production", 1, "root")

    assert (office.rollback(2).request.id, office.value("pool")) == (1, 12)
    assert (office.approve("bob", 1).revision, office.value("pool")) == (4, 666)
    audited = office.direct.admin.audit(AuditQuery(action="protect", actor="root"))
    assert [entry.detail["approvals"] for entry in audited] == [1, 0]


def test_going_back_with_one_group_to_a_mix_that_never_was_waits(office):
    office.publish({PROD: "pool: 11\n", "environments/Production/mail.yaml": "host: other\n"})

    assert (office.rollback(1, "Production", "db").request.id, office.head) == (2, 2)


def test_going_back_to_before_a_variable_was_secret_waits_and_warns(office):
    office.publish(edited("required: false}", "required: false}\n  pin: {default: '4711'}"))
    office.publish(edited("required: false}", "required: false}\n  pin: {secret: true, required: false}"))

    preview, back = office.direct.preview_rollback(3, "2", None, None), office.rollback(2)

    assert (preview.protected, back.request.environments, office.head) == (("Production",), ("Production",), 3)
    for warnings in (preview.warnings, back.warnings, office.store("bob").changes.get(back.request.id).problems):
        assert [p.variable for p in warnings if p.code == "secret-dropped"] == ["db.pin"]
    assert office.approve("bob", back.request.id).revision == 4


def test_dropping_secret_warns_where_nothing_is_protected(served):
    served.direct.changes.protect("Production", 0, "root")

    pushed = served.push("ann", DOORS["a-dropped-secret"])

    assert (pushed.is_new, [(p.code, p.variable) for p in pushed.warnings]) == (
        True,
        [("secret-dropped", "db.password")],
    )
