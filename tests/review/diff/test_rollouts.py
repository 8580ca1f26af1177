import pytest

from configsvc.model.access import Grant
from configsvc.model.definitions import MASK
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import affected_environments, effect_digest
from configsvc.review.scope.affected import affected_by_edit
from configsvc.store.local.change_check import touched_by
from configsvc.store.local.permissions import affected_scope, covers
from tests.support.workspaces import snapshot

FILE, DB = "environments/Prod/rollouts/move.yaml", "environments/Prod/db.yaml"
STAGES = "stages: [{from: 2027-01-09T02:00Z, customers: [acme]}, {from: 2027-01-10T02:00Z}]\n"
MOVE = {FILE: "set: {db.host: new}\n" + STAGES}
FILES = {
    "schemas/db.yaml": "variables: {host: {}, url: {default: {template: 'db://${host}'}}}",
    "schemas/site.yaml": "variables: {zone: {default: eu}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db]",
    "schemas/jobs/mail.yaml": "uses: [site]",
    DB: "host: old",
    "environments/Prod/customers/acme/report.yaml": "host: own",
    "environments/Prod/customers/globex.yaml": "",
    "environments/Copy.yaml": "extends: Prod",
}
COMPUTED = {FILE: "set: {db.host: {template: 'new.${site.zone}'}}\n" + STAGES}


def sides(before, after):
    part = affected_by_edit(snapshot(FILES | before), snapshot(FILES | after))
    return part.old, part.new


def diff_of(before, after, job=None):
    return compare(*sides(before, after), job=job, intermediates=True)


def digest(before, after):
    return effect_digest(*sides(before, after), diff_of(before, after))


def values(changes):
    return [(change.variable, change.old, change.new) for change in changes]


def test_an_added_rollout_has_its_values_and_the_jobs_of_each_stage():
    diff = diff_of({}, MOVE)

    (rollout,) = diff.rollouts
    assert (rollout.kind, diff.changes, diff.jobs) == ("added", (), ("load", "report"))
    assert values(rollout.values) == [("db.host", "old", "new"), ("db.url", "db://old", "db://new")]
    assert [stage.jobs_affected for stage in rollout.new.stages] == [("load",), ("load", "report")]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        pytest.param({}, MOVE, "added", id="added"),
        pytest.param({}, {FILE: "set: {db.host: old}\n" + STAGES}, "added", id="added-with-the-same-value"),
        pytest.param(MOVE, {}, "removed", id="removed"),
        pytest.param(MOVE, {FILE: MOVE[FILE].replace("01-10", "01-11")}, "changed", id="later"),
        pytest.param(MOVE, {FILE: MOVE[FILE].replace("acme", "globex")}, "changed", id="other-customer"),
        pytest.param(MOVE, {FILE: MOVE[FILE] + "until: 2027-02-01T00:00Z"}, "changed", id="given-an-end"),
    ],
)
def test_a_rollout_is_a_change_of_its_own_environment(before, after, kind):
    diff = diff_of(before, after)

    assert [rollout.kind for rollout in diff.rollouts] == [kind]
    assert affected_environments(diff) == {"Prod"}
    assert [tuple(item) for item in touched_by(diff)] == [("Prod", "db", ())]


def test_comments_and_the_spelling_of_a_time_are_no_change():
    assert diff_of(MOVE, {FILE: "# Why.\n" + MOVE[FILE].replace("09T02:00Z", "09T03:00+01:00")}).is_empty


@pytest.mark.parametrize(
    ("owner", "grant", "is_allowed"),
    [
        pytest.param("", Grant((), ("Copy",)), False, id="other-environment"),
        pytest.param("", Grant((), (), ("load", "report")), False, id="jobs-for-a-shared-value"),
        pytest.param("", Grant((), (), (), ("acme",)), False, id="customer-for-a-shared-value"),
        pytest.param("job: load\n", Grant((), ("Prod",), ("load",)), True, id="own-job"),
        pytest.param("customer: acme\n", Grant((), ("Prod",), (), ("acme",)), True, id="own-customer"),
        pytest.param("job: load\n", Grant((), (), ("load",), ("globex",)), False, id="other-customer"),
    ],
)
@pytest.mark.parametrize("value", ["new", "old"])
def test_a_rollout_needs_the_scope_of_its_values(owner, grant, is_allowed, value):
    rollout = {FILE: f"{owner}set: {{db.host: {value}}}\n{STAGES}"}

    assert [covers(grant, affected_scope(diff_of(*pair))) for pair in (({}, rollout), (rollout, {}))] == [
        is_allowed
    ] * 2


def test_an_ordinary_change_shows_what_a_rollout_computes_from_it():
    diff = diff_of(COMPUTED, COMPUTED | {"environments/Prod/site.yaml": "zone: us"})

    (rollout,) = diff.rollouts
    assert (rollout.kind, rollout.new, diff.jobs) == ("affected", None, ("load", "mail", "report"))
    assert values(rollout.changes) == [("db.host", "new.eu", "new.us"), ("db.url", "db://new.eu", "db://new.us")]


def test_an_override_that_only_a_rollout_reads_is_a_change():
    override = "environments/Prod/jobs/load.yaml"
    before, one, other = (COMPUTED | {override: f"site.zone: {zone}"} for zone in ("uk", "us", "asia"))

    diff = diff_of(before, one)

    assert (affected_environments(diff), diff.jobs) == ({"Prod"}, ("load",))
    assert digest(before, one) != digest(before, other)


def test_an_ordinary_change_that_a_rollout_hides_is_marked():
    (rollout,) = diff_of(MOVE, MOVE | {DB: "host: other"}).rollouts

    assert (rollout.kind, rollout.changes) == ("affected", ())
    assert [change.variable for change in rollout.covered] == ["db.host", "db.url"]


def test_an_unrelated_change_has_the_diff_and_the_digest_that_it_has_without_rollouts():
    edit = {"environments/Prod/site.yaml": "zone: us"}

    assert diff_of(MOVE, MOVE | edit) == diff_of({}, edit)
    assert digest(MOVE, MOVE | edit) == digest({}, edit)


def test_a_finished_rollout_covers_the_changes_of_its_environment_only():
    diff = diff_of(MOVE, {DB: "host: new"})

    (rollout,) = diff.rollouts
    assert (rollout.kind, rollout.changes, rollout.unaffected_jobs) == ("finished", (), ("load", "report"))
    assert list(rollout.covered) == [change for change in diff.changes if change.environment == "Prod"]
    assert affected_environments(diff) == {"Prod", "Copy"}


def test_the_digest_covers_the_schedule_the_values_and_what_they_replace():
    edits = [("", ""), ("01-10", "01-11"), ("acme", "globex"), ("new", "newer"), ("Z}]", "Z, after_successes: 2}]")]
    digests = [digest({}, {FILE: MOVE[FILE].replace(*edit)}) for edit in edits]
    digests.append(digest({DB: "host: other"}, MOVE | {DB: "host: other"}))

    assert len(set(digests)) == len(digests)
    assert digest({}, {FILE: "# Why.\n" + MOVE[FILE]}) == digests[0]


def test_passwords_are_masked_and_still_count_in_the_digest():
    one, other = ({FILE: f"set: {{db.host: 'ann:{word}@h'}}\n{STAGES}"} for word in ("hunter2-a", "hunter2-b"))

    diff = diff_of(one | {DB: "host: old"}, other)

    assert MASK in diff.rollouts[0].values[1].new
    assert digest({}, one) != digest({}, other)


def test_a_job_sees_only_the_rollouts_that_reach_it():
    assert diff_of({}, MOVE, "mail").is_empty
    assert diff_of({}, MOVE, "load").rollouts[0].jobs == ("load",)
