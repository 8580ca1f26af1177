from datetime import datetime

import pytest

from configsvc.model.problems import Refusal
from configsvc.model.rollouts import Pause, RolloutProgress
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollouts import select_with_rollouts, stages_begun
from tests.support import workspaces

FILE = "environments/Prod/rollouts/move.yaml"
STAGES = "stages: [{from: 2027-01-09T02:00Z, customers: [acme]}, {from: 2027-01-10 03:00+01:00%s}]\n"
FILES = {
    "schemas/db.yaml": "variables: {host: {}, url: {default: {template: 'db://${host}'}}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db]",
    "environments/Prod/db.yaml": "host: old",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Prod/customers/globex.yaml": "",
    "environments/Copy.yaml": "extends: Prod",
    FILE: "set: {db.host: new}\n" + STAGES % "" + "until: 2027-02-01T00:00Z",
}


def day(text):
    return datetime.fromisoformat(f"2027-{text}Z")


def url(files, now, customer=None, job="load", environment="Prod", progress=None, root=None):
    snapshot = workspaces.snapshot(FILES | files)
    begun = stages_begun(snapshot.rollouts(environment).values(), day(now), lambda _: progress or RolloutProgress())
    plan = select_with_rollouts(snapshot, Selection(environment, job, None, customer), begun._replace(job=root))
    return context_of(plan, evaluate(plan, Stage.RUN)).values["url"].reveal().removeprefix("db://")


@pytest.mark.parametrize(
    ("now", "acme", "globex"),
    [
        ("01-09T01:59:59", "old", "old"),
        ("01-09T02:00", "new", "old"),
        ("01-10T02:00", "new", "new"),
        ("01-31T23:59:59", "new", "new"),
        ("02-01T00:00", "old", "old"),
    ],
)
def test_each_stage_begins_at_its_time_and_all_end_together(now, acme, globex):
    assert (url({}, now, "acme"), url({}, now, "globex")) == (acme, globex)


def test_a_child_environment_does_not_inherit_a_rollout():
    assert url({}, "01-15T00:00", "acme", environment="Copy") == "old"


def test_an_override_wins_over_a_rollout_for_the_group_and_loses_to_one_for_the_job():
    files = {"environments/Prod/jobs/load.yaml": "host: own"}
    for_job = {FILE: "job: load\nset: {host: new}\n" + STAGES % ""}

    assert url(files, "01-15T00:00") == "own"
    assert (url(files | for_job, "01-15T00:00"), url(for_job, "01-15T00:00", job="report")) == ("new", "old")


def test_the_job_of_the_root_decides_for_its_children():
    files = {FILE: "set: {db.host: new}\nstages: [{from: 2027-01-09T02:00Z, jobs: [load]}]"}

    assert url(files, "01-15T00:00", job="report", root="load") == "new"
    assert url(files, "01-15T00:00", job="load", root="report") == "old"


def test_a_pause_holds_later_stages_until_it_ends():
    held, resumed = (RolloutProgress([Pause(day("01-09T03:00"), end)]) for end in (None, day("01-12T00:00")))

    assert [url({}, "01-15T00:00", name, progress=held) for name in ("acme", "globex")] == ["new", "old"]
    assert [url({}, now, "globex", progress=resumed) for now in ("01-11T00:00", "01-12T00:00")] == ["old", "new"]


def test_a_stage_waits_for_its_successes():
    files, times = {FILE: "set: {db.host: new}\n" + STAGES % ", after_successes: 2"}, [day("01-09T03:00")]
    one, two = (RolloutProgress(successes={1: found}) for found in (times, [*times, day("01-13T00:00")]))

    assert url(files, "01-15T00:00", progress=one) == "old"
    assert [url(files, now, progress=two) for now in ("01-12T00:00", "01-13T00:00")] == ["old", "new"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        pytest.param("stages: [{from: 2027-01-09 02:00}]", "bad-time", id="no-zone"),
        pytest.param("stages: [{from: saturday}]", "bad-time", id="no-time"),
        pytest.param("stages: []", "bad-schema", id="no-stage"),
        pytest.param("stages:\n-\n", "bad-schema", id="empty-stage"),
        pytest.param("stages: [{customers: [acme]}]", "bad-schema", id="no-from"),
        pytest.param("stages: [{from: 2027-01-09T02:00Z, customers: [acne]}]", "unknown-customer", id="misspelt"),
        pytest.param("stages: [{from: 2027-01-09T02:00Z, customers: []}]", "bad-schema", id="nobody"),
        pytest.param("stages: [{from: 2027-01-09T02:00Z, after_successes: 1}]", "bad-schema", id="first-waits"),
        pytest.param(STAGES % "" + "until: 2027-01-10T02:00Z", "bad-schema", id="ends-too-early"),
        pytest.param(STAGES.replace("01-10", "01-08") % "", "bad-schema", id="out-of-order"),
        pytest.param(STAGES % "" + "job: lod", "unknown-job", id="unknown-job"),
    ],
)
def test_an_invalid_rollout_refuses_every_context_of_its_environment(text, code):
    with pytest.raises(Refusal) as caught:
        url({FILE: f"set: {{db.host: new}}\n{text}"}, "01-01T00:00")

    assert [(problem.code, problem.file) for problem in caught.value.problems] == [(code, FILE)]
