"""What wakes a waiting request, and what leaves it and the cached answers alone."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from configsvc.server.settings import SECRET_SECONDS
from tests.server.estate import LOAD, NOTIFY, metric, prod_db, refusal, unless, values, watching
from tests.support.processes import wait_until

BUILT = "ctx_responses_built_total"


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.new_token("runner", environments=["Dev"]),
        lambda project: project.publish({"environments/Dev/customers/acme.yaml": "db.port: 1"}),
        lambda project: project.publish({"schemas/jobs/new.yaml": "uses: [db]"}),
    ],
    ids=["token", "customer", "job"],
)
def test_an_unrelated_change_builds_nothing_again(project, change):
    with watching(project, LOAD) as watcher:
        built = metric(project, BUILT)
        change(project)
        assert project.request("GET", LOAD).headers["Ctx-Revision"] == str(project.direct.head().number)
        assert metric(project, BUILT) == built > 0
        project.publish(prod_db("port: 2"))
        assert values(watcher.result())["port"] == 2
    assert metric(project, BUILT) == built + 1


def test_watchers_of_one_context_share_its_answer_and_only_the_revoked_one_is_refused(project):
    kept, revoked = (project.new_token("runner", name=name, environments=["Prod"]) for name in ("kept", "revoked"))
    with watching(project, LOAD, kept) as one, watching(project, LOAD, kept) as two:
        with watching(project, LOAD, revoked) as three:
            project.direct.admin.revoke_token("revoked", "etl")
            assert refusal(three.result()) == (401, "unauthenticated")
        built = metric(project, BUILT)
        project.publish(prod_db("port: 2"))
        assert [values(watcher.result())["port"] for watcher in (one, two)] == [2, 2]
    assert metric(project, BUILT) == built + 1


def test_a_watcher_hears_that_its_allowance_or_its_job_is_gone(project):
    project.publish(prod_db("password: {env: SERVER_SECRET}")).allow("Prod", "env:SERVER_*")
    with watching(project, LOAD) as load, watching(project, NOTIFY) as notify:
        project.direct.admin.disallow("Prod", ["env:SERVER_*"], "etl")
        assert values(load.result())["password"] is None
        project.publish({"schemas/jobs/notify.yaml": None})
        assert refusal(notify.result()) == (404, "unknown-job")


def test_a_watcher_hears_of_a_changed_file_after_a_push_has_moved_it_there(project, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for file in (first, second):
        file.write_text("same")
    project.publish(prod_db(f"password: {{file: {first}}}")).allow("Prod", f"file:{tmp_path}/*")
    with watching(project, LOAD) as watcher:
        built = metric(project, BUILT)
        project.publish(prod_db(f"password: {{file: {second}}}"))
        wait_until(lambda: metric(project, BUILT) > built, "the watch has been checked")
        (tmp_path / "new").write_text("rotated")
        (tmp_path / "new").replace(second)
        assert values(watcher.result())["password"] == "rotated"


def test_a_watcher_that_posts_its_inputs_hears_of_a_push(project):
    body = {"set": {"ratio": "0.5"}}
    headers = unless(project.request("POST", LOAD, json=body))
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(project.request, "POST", f"{LOAD}&wait=30", json=body, headers=headers)
        wait_until(lambda: metric(project, "ctx_watchers"), "the request waits")
        project.publish(prod_db("port: 2"))
        assert [values(watcher.result())[name] for name in ("port", "ratio")] == [2, 0.5]


def test_a_wait_does_not_end_in_a_304_on_an_old_read(project, tmp_path):
    """So many other files are watched that the poll would not come to this one before the wait is over."""
    files = [tmp_path / f"file{n}" for n in range(400)]
    for file in files:
        file.write_text("old")
    variables = ", ".join(f"{file.name}: {{default: {{file: {file}}}}}" for file in files[1:])
    project.publish(
        prod_db(f"password: {{file: {files[0]}}}") | {"schemas/jobs/notify.yaml": f"variables: {{{variables}}}"}
    )
    project.allow("Prod", f"file:{tmp_path}/*")
    with watching(project, NOTIFY):
        headers = unless(project.request("GET", LOAD))
        files[0].write_text("rotated")
        assert (
            values(project.request("GET", f"{LOAD}&wait={SECRET_SECONDS + 0.1}", headers=headers))["password"]
            == "rotated"
        )
        project.publish({"schemas/jobs/notify.yaml": "uses: [mail]"})


def test_a_scoped_token_never_shares_a_refusal_that_names_other_customers(project):
    project.publish({"environments/Prod/customers/other.yaml": ""})
    wide, narrow = (project.new_token("runner", environments=["Prod"], customers=names) for names in ([], ["gone"]))
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(partial(project.request, "GET", f"{LOAD}&customer=gone"), [wide, narrow] * 100))
    assert ["other" in reply.text for reply in replies] == [True, False] * 100
