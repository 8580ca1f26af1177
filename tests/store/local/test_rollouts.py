"""Pausing and resuming rollouts, and counting their runs, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from configsvc.db.database import Database
from configsvc.model.problems import Refusal
from configsvc.model.rollout_progress import RunCounts
from configsvc.model.runs import RunDetails
from configsvc.model.state import StateChange
from tests.support.rollout_runs import BY, FILES, NEW, RolloutTimeline, hour, rollout
from tests.support.runs import NOON

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
GOT = ["new"]


@pytest.fixture
def store(database_url):
    """The job has succeeded for acme, and the first stage has begun since."""
    with closing(Database(database_url)) as database:
        store = RolloutTimeline(database)
        store.publish(FILES | {NEW: rollout()})
        store.run(0)
        store.now = hour(2)
        yield store


def refused(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    return caught.value.problems[0].code


def test_a_failure_holds_the_later_stage_until_someone_resumes(store):
    failure = store.run(3, GOT)
    store.record(failure, store.report(1, GOT))
    assert store.stages() == 1

    store.now = hour(7)
    pause = store.project.rollouts.resume("production", "new", "bo")

    assert (pause.run, pause.end, store.stages(at=6), store.stages(at=7)) == (failure.run, hour(7), 1, 2)
    assert [(entry.action, entry.actor, entry.customer, entry.detail["run"]) for entry in store.audited()] == [
        ("rollout-pause", "etl", "acme", failure.run),
        ("rollout-resume", "bo", None, failure.run),
    ]
    assert refused(store.project.rollouts.resume, "Production", "new", "bo") == "not-paused"
    assert refused(store.project.rollouts.resume, "Production", "mew", "bo") == "unknown-rollout"


@sqlite_only
@pytest.mark.parametrize(
    ("earlier", "fields", "stages"),
    [
        pytest.param(None, {"problems": ["bad-value"]}, 1, id="refused"),
        pytest.param(None, {"rollouts": None}, 1, id="older-runner"),
        pytest.param({"status": 0, "rollouts": GOT}, {}, 1, id="after-a-success-with-it"),
        pytest.param({"status": 1, "details": RunDetails(NOON, like="a" * 16)}, {}, 1, id="after-a-failed-repeat"),
        pytest.param({"status": 1, "revision": None}, {}, 1, id="after-a-failed-draft"),
        pytest.param({"status": 1}, {}, 2, id="was-failing-already"),
        pytest.param(None, {"job": "send"}, 2, id="never-ran-before"),
        pytest.param(None, {"rollouts": []}, 2, id="did-not-get-it"),
        pytest.param(None, {"rollouts": None, "overridden": ["db.host"]}, 2, id="older-runner-with-set"),
        pytest.param({"status": 0, "job": "other"}, {"rollouts": None, "job": "other"}, 2, id="older-runner-other-job"),
        pytest.param({"status": 0, "customer": "globex"}, {"customer": "globex"}, 2, id="false-claim"),
        pytest.param(None, {"details": RunDetails(NOON, like="a" * 16)}, 2, id="repeat"),
        pytest.param(None, {"revision": None, "details": RunDetails(NOON, files="ab")}, 2, id="unpublished-files"),
        pytest.param(None, {"revision": 99}, 2, id="unknown-revision"),
    ],
)
def test_only_a_new_failure_with_the_rollout_pauses_it(store, earlier, fields, stages):
    if earlier:
        store.run(**earlier)
    store.run(**{"status": 1, "rollouts": GOT} | fields)

    assert store.stages() == stages


@sqlite_only
def test_files_that_a_revision_has_count_as_published(store):
    start = store.run(None, GOT, revision=None, details=RunDetails(NOON, files=store.project.head().digest))
    store.record(start._replace(status=1, details=None))

    assert store.stages() == 1


@sqlite_only
def test_an_older_runner_is_judged_by_its_start(store):
    store.now = hour(0.5)
    start = store.run(None, None)
    store.now = hour(2)
    store.record(start._replace(status=1))

    assert store.stages() == 2


@sqlite_only
def test_nothing_pauses_once_the_last_stage_has_begun(store):
    store.now = hour(6)
    store.run(1, GOT)

    assert (store.stages(), store.audited()) == (2, [])


@sqlite_only
def test_only_a_run_that_started_after_the_resume_pauses_again(store):
    slow = store.run(None, GOT)
    store.run(1, GOT)
    store.project.rollouts.resume("Production", "new", "bo")
    store.record(slow._replace(status=1))
    assert store.stages() == 2

    store.run(1, GOT)
    assert store.stages() == 1


@pytest.mark.parametrize("is_served", [False, True], ids=["direct", "served"])
def test_a_lost_run_pauses_and_takes_back_no_stage_that_was_served(store, is_served):
    if is_served:
        store.project.admin.allow("Production", ["env:A"], "ann")
    store.run(None, GOT, lost_after=60)
    store.now = hour(6)
    if is_served:
        store.database.runs("default").clean_up(store.now)

    assert store.stages() == (2 if is_served else 1)


@sqlite_only
def test_a_server_pauses_when_it_marks_a_run_as_lost(store):
    store.project.admin.allow("Production", ["env:A"], "ann")
    stamp = store.database.access("default").state().stamp
    store.run(None, GOT, lost_after=60)
    store.now = hour(3)
    store.database.runs("default").clean_up(store.now)

    state = store.database.access("default").state()
    assert (state.stamp != stamp, state.rollouts["production"][0].pauses[0].start) == (True, hour(3))


def test_a_pause_survives_edits_renames_and_a_cancel_that_is_rolled_back(store):
    store.publish({NEW: rollout("newer")})
    store.run(1, GOT)
    store.publish({NEW: rollout("newest", first=3, then=8)})
    assert store.stages() == 1
    store.publish({NEW: None})
    store.project.rollback("1", BY, None, None)
    assert store.stages() == 1

    old = {path: text for path, text in (FILES | {NEW: rollout()}).items() if "Production" in path}
    moved = {p.replace("Production", "Live").replace("acme", "apex"): t.replace("acme", "apex") for p, t in old.items()}
    store.publish(dict.fromkeys(old) | moved)
    assert store.stages("Live") == 1
    store.project.rollouts.resume("Live", "new", "bo")
    store.project.rollback("1", BY, None, None)
    assert store.stages() == 2


@sqlite_only
def test_a_pause_holds_a_stage_that_an_edit_dates_before_it_and_does_not_change_the_past(store):
    store.run(1, GOT)
    store.publish({NEW: rollout(then=1.5)})

    assert (store.stages(), store.stages(at=1.75)) == (1, 2)


@sqlite_only
def test_a_later_rollout_of_the_same_name_starts_clean(store):
    store.run(1, GOT)
    store.publish({NEW: None})
    store.publish({NEW: rollout("unrelated")})
    assert store.stages() == 2

    store.project.rollback("1", BY, None, None)
    assert store.stages() == 1


@sqlite_only
def test_an_edit_that_needs_no_approval_ends_no_pause(store):
    store.publish({NEW: None})
    store.publish({NEW: rollout(more="# The second attempt.")})
    store.project.changes.protect("Production", 1, "ann")
    store.run(1, GOT)

    assert (refused(store.publish, {NEW: rollout()}), store.stages()) == ("rollout-progress", 1)
    assert (store.publish({NEW: rollout(more="# A comment.")}), store.stages()) == (4, 1)


@sqlite_only
@pytest.mark.parametrize("is_cancelled", [True, False], ids=["earlier-rollout", "other-spelling"])
def test_an_edit_that_needs_no_approval_switches_no_successes(store, is_cancelled):
    first = rollout(successes=1, more="job: load\n")
    store.publish({NEW: first})
    store.run(0, GOT)
    if is_cancelled:
        store.publish({NEW: None})
        store.publish({NEW: f"{first}# The second attempt."})
    store.project.changes.protect("Production", 1, "ann")

    edited = first if is_cancelled else first.replace("db.host", "host")
    assert (refused(store.publish, {NEW: edited}), store.stages()) == ("rollout-progress", 1 if is_cancelled else 2)


@sqlite_only
def test_a_stage_is_inserted_during_a_pause_only_after_those_that_have_begun(store):
    store.run(1, GOT)
    stage = f"{{from: '{hour(1)}', customers: [globex]}}, "

    assert refused(store.publish, {NEW: rollout().replace("stages: [", f"stages: [{stage}")}) == "rollout-held"
    assert (store.publish({NEW: rollout().replace("[acme]}, ", f"[acme]}}, {stage}")}), store.stages()) == (2, 1)
    assert store.publish({NEW: rollout().replace("acme", "globex")}) == 3


@sqlite_only
@pytest.mark.parametrize(("first", "is_advised"), [(2, False), (3, True)], ids=["meant-for-now", "overtaken"])
def test_an_approval_advises_a_later_start_only_if_the_stage_fell_due_meanwhile(store, first, is_advised):
    store.publish({NEW: None})
    store.project.changes.protect("Production", 1, "ann")
    store.publish({NEW: rollout("other", first=first)})
    store.now = hour(4)

    (warning,) = store.project.changes.approve(1, None, "bo").problems
    assert (warning.code, bool(warning.hint)) == ("rollout-begun", is_advised)


@sqlite_only
@pytest.mark.parametrize(
    ("audience", "more", "stages"),
    [
        pytest.param("customers: [acme]", "", 2, id="stage-of-another-customer"),
        pytest.param("jobs: [send]", "customer: acme", 2, id="override-of-another-customer"),
        pytest.param("jobs: [send]", "job: send", 2, id="override-of-another-job"),
        pytest.param("jobs: [send]", "", 1, id="stage-of-its-root"),
    ],
)
def test_a_child_pauses_only_a_rollout_that_it_can_have(store, audience, more, stages):
    store.publish({NEW: rollout(more=more).replace("customers: [acme]", audience)})
    store.run(0, customer="globex")
    store.run(1, GOT, customer="globex", parent="a" * 16)

    assert store.stages() == stages


@sqlite_only
def test_an_approval_is_refused_if_a_rollout_published_since_would_break(store):
    changes = store.project.changes
    schema = "variables: {host: {default: old}, port: {type: int, default: 1%s}}"
    store.publish({"schemas/db.yaml": schema % ""})
    changes.protect("Production", 1, "ann")
    store.publish({"schemas/db.yaml": schema % ", max: 5"})
    store.publish({NEW.replace("new", "port"): rollout().replace("db.host: new", "db.port: 9")})
    assert changes.approve(2, None, "bo").revision == 3

    with pytest.raises(Refusal) as caught:
        changes.approve(1, None, "bo")
    assert NEW.replace("new", "port") in [problem.file for problem in caught.value.problems]
    assert store.project.head().number == 3


@sqlite_only
def test_a_rollback_is_refused_if_a_rollout_that_stays_would_break(store):
    site = "environments/Production/rollouts/site.yaml"
    computed = "variables: {url: {default: none}}"
    store.publish({"schemas/db.yaml": "variables: {host: {default: old}, zone: {default: eu}}"})
    store.publish({"schemas/site.yaml": computed, site: rollout().replace("db.host: new", "site.url: {expr: db.zone}")})

    with pytest.raises(Refusal) as caught:
        store.project.rollback("1", BY, None, "db")
    assert site in [problem.file for problem in caught.value.problems]
    assert store.project.head().number == 3


def test_a_stage_waits_for_its_successes_and_counts_each_run_once(store):
    store.publish({NEW: rollout(successes=3)})
    first = store.run(0, GOT)
    store.record(first, store.report(0), store.report(0, None))
    assert store.stages() == 1

    store.now = hour(7)
    store.runs.record([store.report(0, GOT, run=None) for _ in range(5)], "etl")

    assert (store.stages(at=6), store.stages(at=7)) == (1, 2)
    (history,) = store.project.rollouts.progress("Production", with_runs=True).rollouts
    assert (len(history.successes[0].times), history.runs) == (3, RunCounts(succeeded=7))


@sqlite_only
@pytest.mark.parametrize(("edited", "stages"), [(3, 1), (6, 2)], ids=["before-the-stage", "after-it-began"])
def test_other_values_need_their_own_successes_but_take_no_stage_back(store, edited, stages):
    store.publish({NEW: rollout(successes=1)})
    store.run(0, GOT)
    store.now = hour(edited)
    store.publish({NEW: rollout("other", successes=1)})

    assert store.stages() == stages


@sqlite_only
def test_a_success_that_saves_state_counts(store):
    job = "uses: [db]\nvariables: {mark: {type: int, state: true, default: 0}}"
    store.publish({NEW: rollout(successes=1), "schemas/jobs/load.yaml": job})
    store.project.state.save(store.report(0, GOT), [StateChange("mark", 1, 0)], "etl")

    assert store.stages() == 2


def test_simultaneous_reports_pause_once_and_store_no_extra_success(store):
    store.publish({NEW: rollout(successes=3)})
    reports = [store.report(number % 2, GOT) for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda one: store.runs.record([one], "etl"), reports))

    (history,) = store.project.rollouts.progress("Production").rollouts
    assert (len(history.pauses), len(store.audited()), len(history.successes[0].times)) == (1, 1, 3)


def test_the_last_success_without_the_rollout_outlasts_the_retention(store):
    store.publish({NEW: rollout(then=1000)})
    store.runs.keep(1, "ann")
    store.run(0, GOT)
    store.run(0, GOT)
    store.wait(days=3)
    store.database.runs("default").clean_up(store.now)
    assert store.listed() == [3, 1]

    store.run(1, GOT)
    assert store.stages(at=2000) == 1


@sqlite_only
@pytest.mark.parametrize(
    ("role", "scope", "approvals", "is_allowed"),
    [
        pytest.param("editor", {}, 0, True, id="editor"),
        pytest.param("editor", {}, 1, False, id="editor-if-protected"),
        pytest.param("approver", {"environments": ("Production",)}, 1, True, id="approver-if-protected"),
        pytest.param("approver", {"customers": ("acme",)}, 0, False, id="one-customer-of-many"),
        pytest.param("editor", {"jobs": ("load",)}, 0, False, id="one-job-of-many"),
        pytest.param("runner", {"environments": ("Production",)}, 0, False, id="runner"),
    ],
)
def test_who_may_resume(store, role, scope, approvals, is_allowed):
    store.run(1, GOT)
    if approvals:
        store.project.changes.protect("Production", approvals, "ann")
    resume = store.opened(role, **scope).rollouts.resume

    outcome = resume("Production", "new", "").end if is_allowed else refused(resume, "Production", "new", "")
    assert (outcome, store.stages()) == ((store.now, 2) if is_allowed else ("forbidden", 1))


@sqlite_only
def test_a_narrow_token_learns_nothing_of_other_customers(store):
    own = rollout(first=20, then=21, more="customer: acme").replace("db.host: new", "db.port: 2")
    schema = "variables: {host: {default: old}, port: {default: 1}}"
    store.publish({NEW.replace("new", "for_acme"): own, "schemas/db.yaml": schema})
    store.run(1, GOT)
    rollouts = store.opened("editor", customers=("globex",)).rollouts

    (history,) = rollouts.progress("Production", with_runs=True).rollouts
    assert (history.name, history.pauses[0].run, history.runs) == ("new", None, RunCounts())
    assert refused(rollouts.resume, "Production", "for_acme", "") == "unknown-rollout"
