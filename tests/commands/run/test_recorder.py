"""Reports reach the store while a job runs, in spite of outages, and never decide the job's fate."""

import threading
from contextlib import closing

import pytest

import configsvc
from configsvc.commands.run import recorder
from configsvc.commands.run.start import Starter
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.runs import RunQuery
from configsvc.store.local.runs import ProjectRuns
from configsvc.workspace.folder import Workspace
from tests.support.trees import ENVIRON

WAIT = "for n in $(seq 2000); do [ -e go ] && exit 0; sleep 0.01; done; exit 1"


@pytest.fixture
def estate(folder, monkeypatch):
    monkeypatch.setattr(recorder, "_BATCH_INTERVAL", 0.01)
    folder.write({"environments/Dev.yaml": "", "schemas/jobs/load.yaml": "variables: {n: {default: 1}}"})
    folder.ok("push", "-m", "Start", env=ENVIRON)
    return folder


def intercept(monkeypatch, before):
    """Call `before` with the batches so far whenever one is sent, and return that list."""
    batches, record = [], ProjectRuns.record

    def intercepted(self, reports, author):
        batches.append(list(reports))
        before(batches)
        record(self, reports, author)

    monkeypatch.setattr(ProjectRuns, "record", intercepted)
    return batches


def run(estate, script, **options):
    command = ["sh", "-c", f"cd {estate.root}; {script}"]
    return configsvc.run(command, "Dev", job="load", directory=estate.root, environ=ENVIRON, **options)


def stored(estate):
    with closing(Stores(ENVIRON, Workspace(estate.root))) as stores:
        return [stores.store.runs.get(found.id) for found in stores.store.runs.list(RunQuery())]


def test_no_thread_runs_while_the_context_is_resolved(estate, monkeypatch):
    before, counts, prepare = threading.active_count(), [], Starter.prepare

    def counting(*arguments, **options):
        counts.append(threading.active_count())
        return prepare(*arguments, **options)

    monkeypatch.setattr(Starter, "prepare", counting)
    run(estate, "true")

    assert len(stored(estate)) == len(counts) == 1
    assert counts[0] <= before


def test_heartbeats_of_all_rows_share_a_request_and_grow_apart(estate, monkeypatch):
    monkeypatch.setattr(recorder, "_FIRST_HEARTBEAT", 0.1)
    monkeypatch.setattr(recorder, "_LONGEST_HEARTBEAT", 0.4)
    monkeypatch.setattr(recorder, "_HEARTBEATS_UNTIL_LOST", 100)
    estate.write({"rows.csv": "n\n1\n2\n3\n"})

    def heartbeats(batches):
        return [batch for batch in batches if all(r.details is None and r.status is None for r in batch)]

    batches = intercept(monkeypatch, lambda sent: len(heartbeats(sent)) >= 3 and (estate.root / "go").touch())

    assert run(estate, WAIT, each=estate.root / "rows.csv", parallel=3).status == 0

    assert [(report.lost_after, report.status) for report in heartbeats(batches)[2]] == [(40, None)] * 3
    assert sum(report.details is not None for batch in batches for report in batch) == 3
    assert [found.outcome for found in stored(estate)] == ["succeeded"] * 3


def test_a_failed_report_is_sent_again_while_the_job_runs(estate, monkeypatch, caplog):
    def fail_twice(batches):
        if len(batches) <= 2:
            raise Refusal(Problem("unreachable", "The store is away.", status=Status.UNREACHABLE))
        (estate.root / "go").touch()

    batches = intercept(monkeypatch, fail_twice)

    assert run(estate, WAIT, set={"n": "5"}).status == 0

    (found,) = stored(estate)
    assert (found.outcome, found.details.inputs[0].value, caplog.text) == ("succeeded", "5", "")
    assert batches[2][0].milliseconds > batches[0][0].milliseconds  # So the store still learns when it started.


@pytest.mark.parametrize("status", [Status.UNREACHABLE, Status.DENIED], ids=["outage", "revoked"])
def test_a_lasting_failure_is_one_warning(estate, monkeypatch, caplog, status):
    def fail(_):
        (estate.root / "go").touch()
        raise Refusal(Problem("failed", "The store says no.", status=status))

    intercept(monkeypatch, fail)
    estate.write({"rows.csv": "n\n1\n2\n"})

    assert run(estate, WAIT, each=estate.root / "rows.csv").status == 0
    assert caplog.text.count("may be missing") == caplog.text.count("The store says no.") == 1


def test_a_run_is_recorded_even_if_its_details_cannot_be_built(estate, monkeypatch, caplog):
    monkeypatch.setattr("configsvc.commands.run.details.inputs_of", lambda *_: 1 / 0)

    assert run(estate, "exit 4").status == 4
    assert [(found.status, found.details) for found in stored(estate)] == [(4, None)]
    assert "ZeroDivisionError" in caplog.text


def test_a_run_from_edited_files_has_their_digest_and_no_revision(estate):
    run(estate, "true")
    estate.write({"environments/Dev/jobs/load.yaml": "n: 2"})
    run(estate, "true")

    edited, published = stored(estate)

    assert (edited.revision, published.revision) == (None, 1)
    assert edited.details.files not in (None, published.details.files)


@pytest.mark.parametrize(
    ("script", "revision"), [("true", 2), ("echo >> environments/Other.yaml", None)], ids=["unchanged", "changed"]
)
def test_files_that_change_before_they_are_read_have_no_digest(estate, monkeypatch, script, revision):
    estate.write({"environments/Other.yaml": ""}).ok("push", "-m", "More", env=ENVIRON)
    monkeypatch.setattr(recorder, "_BATCH_INTERVAL", 60)
    monkeypatch.setattr("configsvc.runner.tree.pinned_files.MAX_COPIED", 0)

    run(estate, script)

    (found,) = stored(estate)
    assert (found.revision, found.details.files is None) == (revision, revision is None)
