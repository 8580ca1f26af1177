"""A failed `ctx run` pauses a rollout, from the files and through a server."""

import pytest

import configsvc
from configsvc.commands.run import recorder
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.store.local.runs import ProjectRuns
from tests.support.released import released_ctx
from tests.support.rollout_runs import FILES, NEW, rollout
from tests.support.trees import ENVIRON

WAITING = rollout(successes=1)
"""Its times are past, so everyone gets it after one success, unless it is paused."""


@pytest.fixture
def estate(folder):
    """The job has succeeded for acme, and the files have an unpublished rollout since."""
    folder.write(FILES).ok("push", "-m", "Start", env=ENVIRON)
    run(folder, "true")
    return folder.write({NEW: WAITING})


def run(estate, script, environ=ENVIRON):
    options = {"job": "load", "customer": "acme", "directory": estate.root, "environ": environ}
    return configsvc.run(["sh", "-c", script], "Production", **options).status


def host(estate, environment="Production", environ=ENVIRON):
    return configsvc.fetch(environment, job="load", customer="globex", directory=estate.root, environ=environ)["host"]


def test_the_embedded_store_pauses_unpublished_files_through_an_edit_a_rename_and_a_push(estate):
    assert (run(estate, "exit 3"), run(estate, "true"), host(estate)) == (3, 0, "old")

    estate.write({NEW: f"# Tried once.\n{WAITING}"})
    assert host(estate) == "old"
    estate.ok("env", "rename", "Production", "Live", env=ENVIRON)
    assert host(estate, "Live") == "old"
    estate.ok("push", "-m", "Roll out", env=ENVIRON)
    assert host(estate, "Live") == "old"

    estate.ok("rollout", "resume", "new", "--env", "Live", env=ENVIRON)
    assert host(estate, "Live") == "new"


def test_a_run_counts_for_the_files_that_it_started_with(estate, monkeypatch):
    monkeypatch.setattr(recorder, "_BATCH_INTERVAL", 60)
    run(estate, f"rm {estate.root / NEW}; exit 1")
    estate.write({NEW: WAITING})

    assert (run(estate, "true"), host(estate)) == (0, "old")


@pytest.mark.parametrize(("outages", "is_lost"), [(2, False), (9, True)], ids=["brief", "lasting"])
def test_the_report_of_a_failure_is_retried_and_its_loss_is_said(estate, monkeypatch, caplog, outages, is_lost):
    attempts, record = [], ProjectRuns.record

    def unreliable(self, reports, author):
        attempts.append(reports)
        if len(attempts) <= outages:
            raise Refusal(Problem("unreachable", "The store is away.", status=Status.UNREACHABLE))
        record(self, reports, author)

    monkeypatch.setattr(ProjectRuns, "record", unreliable)
    monkeypatch.setattr(recorder, "_BATCH_INTERVAL", 60)
    monkeypatch.setattr(recorder, "_LAST_RETRIES", (0, 0))

    assert (run(estate, "exit 3"), len(attempts)) == (3, 3)
    assert ("may not pause the rollout new" in caplog.text) == is_lost
    assert estate.run("rollout", "resume", "new", "--env", "Production", env=ENVIRON).status == int(is_lost)


def test_a_released_runner_pauses_and_advances_a_rollout_on_a_server(server, folder, tmp_path_factory):
    hosted = server.project().publish(FILES)
    environ, ctx = ENVIRON | hosted.environ, released_ctx(tmp_path_factory.mktemp("released"), hosted.environ)
    job = ("run", "--env", "Production", "--job", "load", "--customer", "acme", "--")
    assert run(folder, "true", environ) == 0
    hosted.publish({NEW: WAITING})

    assert (ctx(*job, "false").returncode, ctx(*job, "true").returncode) == (1, 0)
    assert host(folder, environ=environ) == "old"
    folder.ok("rollout", "resume", "new", "--env", "Production", env=environ)
    assert host(folder, environ=environ) == "new"
