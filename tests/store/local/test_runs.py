"""Recording runs and finding them, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import product
from random import Random

import pytest

from configsvc.db.database import Database
from configsvc.model.access import AuditQuery
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship, content_hash, tree_digest
from configsvc.model.runs import Input, RunDetails, RunQuery
from tests.support.runs import NOON, Timeline, numbers, report, run_id

DETAILS = RunDetails(NOON, (Input("set", "job.day", "2026-01-01"),))


@pytest.fixture
def store(database_url):
    with closing(Database(database_url)) as database:
        yield Timeline(database)


def audited(store):
    return [entry.action for entry in store.project.admin.audit(AuditQuery())][::-1]


def refused(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    return caught.value.problems[0].code


def publish(store, variables):
    head = store.project.head()
    files = {
        "schemas/jobs/load.yaml": f"variables: {variables}\n".encode(),
        "environments/Production/jobs/load.yaml": b"{}",
    }
    return store.project.push(head.number if head else 0, files, Authorship("ann", "Change")).revision


def test_a_run_goes_from_its_start_to_a_final_end_and_is_audited_once(store):
    start, end = report(1, details=DETAILS, host="etl1", milliseconds=400), report(1, 3, milliseconds=9000)
    store.record(start, start)
    store.wait(seconds=8)
    store.record(report(1, milliseconds=8500))
    running = store.runs.get(run_id(1))
    store.record(end, end, report(1, 0), start)
    ended = store.runs.get(run_id(1))

    assert (running.outcome, running.milliseconds) == ("running", 8500)
    assert (ended.outcome, ended.status, ended.milliseconds, ended.host) == ("failed", 3, 9000, "etl1")
    assert (ended.started, ended.details) == (NOON + timedelta(milliseconds=600), DETAILS)
    assert audited(store) == ["run-start", "run"]


def test_an_end_may_overtake_its_start(store):
    store.record(report(1, 0, milliseconds=20), report(1, details=DETAILS))

    run = store.runs.get(run_id(1))
    assert (run.outcome, run.details, audited(store)) == ("succeeded", DETAILS, ["run-start", "run"])


def test_a_refused_run_has_no_start(store):
    store.record(report(1, 125, problems=["missing-value"]), report(2, 125, problems=["limit"], run=None))

    assert [run.outcome for run in store.runs.list(RunQuery(failed=True))] == ["refused", "refused"]
    assert audited(store) == ["run", "run"]


@pytest.mark.parametrize("marked", [False, True], ids=["overdue", "marked"])
def test_a_silent_run_is_lost_until_it_reports_again(store, marked):
    store.record(report(1, lost_after=30), report(2, lost_after=30), report(3))
    store.wait(seconds=31)
    if marked:
        store.database.runs("default").clean_up(store.now)

    assert [run.outcome for run in store.runs.list(RunQuery())] == ["running", "lost", "lost"]
    assert (store.listed(failed=True), store.listed(failed=True, job="other")) == ([2, 1], [])
    store.runs.record([report(1, 0), report(2, lost_after=30)], "etl")
    assert [run.outcome for run in store.runs.list(RunQuery())] == ["running", "running", "succeeded"]
    store.wait(days=1)
    assert store.listed(failed=True) == [3, 2]


def test_a_report_must_match_its_run_and_a_refused_batch_writes_nothing(store):
    store.record(report(1))

    assert refused(store.runs.record, [report(2), report(1, 0, customer="acme")], "etl") == "exists"
    assert refused(store.runs.record, [report(1, 0)], "someone") == "exists"
    assert [(run.id, run.outcome) for run in store.runs.list(RunQuery())] == [(run_id(1), "running")]


def test_simultaneous_reports_of_the_same_runs_end_each_once(store):
    def send(seed):
        ends = [report(number, 1) for number in range(20)]
        store.runs.record(Random(seed).sample(ends, 15) if seed else ends, "etl")

    store.record(*(report(number) for number in range(0, 20, 2)))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(send, range(8)))

    assert sorted(audited(store)) == ["run"] * 20 + ["run-start"] * 20


def test_a_run_from_files_gets_the_revision_with_the_same_documents(store):
    first, _ = publish(store, "{day: {default: a}}"), publish(store, "{day: {default: b}}")
    store.record(report(1, revision=None), report(1, 0, revision=None, details=RunDetails(NOON, files=first.digest)))
    store.record(report(2, 0, revision=None, details=RunDetails(NOON, files="0" * 64)))

    assert [run.revision for run in store.runs.list(RunQuery())] == [None, 1]


def test_a_run_gets_the_revision_of_files_that_are_published_later(store):
    files = {"schemas/db.yaml": b"variables: {host: {}}\n", "environments/Production/db.yaml": b"host: a\n"}
    digest = tree_digest({path: content_hash(content) for path, content in files.items()})
    store.record(report(1, 0, revision=None, details=RunDetails(NOON, files=digest)), report(2, 1))
    assert store.runs.get(run_id(1)).revision is None

    store.project.push(0, files, Authorship("ann", "Start"))

    assert store.runs.get(run_id(1)).revision == store.runs.last_success(run_id(2)).revision == 1


def test_an_input_is_hidden_once_its_variable_is_secret(store):
    read, other = (Input("reference", f"env:{name}", "x", read_by=(f"jobs/load:{name}",)) for name in ("day", "area"))
    store.record(report(1, 0, details=DETAILS._replace(inputs=(*DETAILS.inputs, read, other))), report(2, 1))
    publish(store, "{day: {secret: true, required: false}}")

    hidden = (Input("set", "job.day", omitted="secret"), read._replace(value=None, omitted="secret"), other)
    assert store.runs.get(run_id(1)).details.inputs == store.runs.last_success(run_id(2)).details.inputs == hidden


def test_the_inputs_of_an_included_job_stay_within_the_scope(store):
    inputs = (Input("set", "job.day", "1"), Input("state", "child/job.until", 5))
    store.record(report(1, 0, details=RunDetails(NOON, inputs, included=("child",))))

    assert store.opened("viewer", jobs=("load",)).runs.get(run_id(1)).details.inputs == inputs[:1]
    assert store.opened("viewer", jobs=("load", "child")).runs.get(run_id(1)).details.inputs == inputs


def test_every_filter_and_scope_lists_what_a_plain_search_finds(store):
    random, names = Random(1), {"environment": ["Production", "Test"], "job": ["load", "send", None]}
    names |= {"customer": ["acme", "bolt", None], "instance": ["eu", None], "parent": [run_id(0), None]}
    reports = [
        report(n, random.choice([0, 0, 1, None]), lost_after=1, **{k: random.choice(v) for k, v in names.items()})
        for n in range(120)
    ]
    store.runs.record(reports, "etl")
    store.wait(seconds=5)
    many = tuple(f"other{n}" for n in range(1100))
    scopes = [
        {},
        {"environments": ("test",)},
        {"jobs": ("load", "send")},
        {"jobs": ("load",), "customers": ("acme", *many)},
    ]
    filters = [{}, {"job": "load"}, {"job": "load", "instance": "eu"}, {"customer": "acme"}, {"parent": run_id(0)}]
    filters += [{"environment": "Test", "job": "load", "customer": "acme"}]

    for scope, wanted, failed in product(scopes, filters, (False, True)):
        expected = [
            int(each.run, 16)
            for each in reversed(reports)
            if all(getattr(each, key) == name for key, name in wanted.items())
            and all((getattr(each, key[:-1]) or "").casefold() in allowed for key, allowed in scope.items())
            and not (failed and each.status == 0)
        ]
        found = store.opened("viewer", **scope).runs.list(RunQuery(**wanted, failed=failed, limit=7))
        assert numbers(found) == expected[:7], (scope, wanted, failed)


def test_a_period_includes_both_its_ends(store):
    store.record(*(report(number, 0) for number in range(1, 6)))

    assert store.listed(since=NOON + timedelta(seconds=2), until=NOON + timedelta(seconds=4)) == [4, 3, 2]


def test_a_run_is_found_by_a_unique_prefix_within_the_scope(store):
    store.record(report(0xABCD1 << 44, 0), report(0xABCD2 << 44, 0, job="send"), report(7, 0, groups=["db"]))
    narrow = store.opened("runner", environments=("Production",), jobs=("load",)).runs

    assert (store.runs.get(" ABCD2").job, narrow.get("abcd").job) == ("send", "load")
    assert [refused(store.runs.get, id) for id in ("abcd", "abc", "last", "ffff")] == [
        *("ambiguous-run", "bad-run", "bad-run", "unknown-run")
    ]
    assert {refused(call, id) for call in (narrow.get, narrow.last_success) for id in ("abcd2", run_id(7))} == {
        "unknown-run"
    }


def test_the_last_success_is_the_one_before_or_else_the_newest_other(store):
    store.record(report(1, 1), report(2, 0), report(3, 0, environment="PRODUCTION", details=DETAILS))
    store.record(report(4, 0, customer="acme"), report(5, 0, instance="eu"), report(6, 1), report(7, 0))

    found = {number: store.runs.last_success(run_id(number)) for number in (1, 2, 4, 6, 7)}
    assert {number: run and int(run.id, 16) for number, run in found.items()} == {1: 7, 2: 7, 4: None, 6: 3, 7: 3}
    assert found[6].details == DETAILS


def test_old_runs_go_but_each_last_success_stays_until_it_is_replaced(store):
    store.record(report(1, 0), report(2, 0), report(3, 1), report(4, 0, customer="acme"), report(5))
    store.wait(days=89)
    store.record(report(6, 1), report(5))
    assert store.listed() == [6, 5, 4, 3, 2, 1]

    store.wait(hours=23, minutes=30)
    store.record(report(5))
    assert store.listed() == [6, 5, 4, 3, 2, 1]
    store.wait(hours=2)
    store.record(report(7, 1))
    assert store.listed() == [7, 6, 5, 4, 2]

    store.record(report(8, 0))
    assert store.listed() == [8, 7, 6, 5, 4]


def test_an_admin_sets_how_long_runs_are_kept(store):
    store.record(report(1, 1))
    assert (store.runs.days_kept(), refused(store.runs.keep, 0, "ann")) == (90, "limit")

    store.runs.keep(365, "ann")
    store.runs.keep(7, "ann")
    store.wait(days=8)
    store.record(report(2, 1))

    assert (store.runs.days_kept(), store.listed()) == (7, [2])
    assert sorted(e.detail["days"] for e in store.project.admin.audit(AuditQuery(action="runs-keep"))) == [7, 365]


def test_a_report_deletes_only_a_small_batch(store):
    store.runs.record([report(number, 1) for number in range(600)], "etl")
    store.wait(days=91)
    store.record(report(999, 1))

    assert len(store.listed(limit=1000)) == 601 - 500
