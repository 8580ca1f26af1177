"""What a server serves while rollouts begin, pause and end."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.server.estate import CONTEXT, LOAD, NOTIFY, metric, refusal, unless, values, watching
from tests.support.servers import CANARY

BUILT = "ctx_responses_built_total"
PLAN, REFERENCES = "environments/Prod/plan?job=load", "environments/Prod/references"
MOVE = "environments/Prod/rollouts/move.yaml"
PAST, SATURDAY, SUNDAY, END = "2020-01-01T00:00Z", "2100-01-09T02:00Z", "2100-01-10T02:00Z", "2100-02-01T00:00Z"
SECRET = {"kind": "env", "target": "SERVER_SECRET"}


@pytest.fixture
def project(project):
    return project.publish({f"environments/Prod/customers/{name}.yaml": "" for name in ("acme", "globex")})


def rollout(*stages, values="db.host: new", more=""):
    return f"set: {{{values}}}\nstages: [{', '.join(f'{{from: {stage}}}' for stage in stages)}]\n{more}"


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def host(project, path, token=None):
    return values(project.request("GET", path, token))["host"]


def has_new_host(reply):
    assert reply.status_code == 200, reply.text
    return '"new"' in reply.text


@pytest.mark.parametrize(
    ("now", "hosts"),
    [
        pytest.param("2100-01-09T01:59:59Z", ["prod", "prod"], id="before"),
        pytest.param("2100-01-09T03:00%2B01:00", ["new", "prod"], id="first-stage"),
        pytest.param(SUNDAY, ["new", "new"], id="everyone"),
        pytest.param(END, ["prod", "prod"], id="ended"),
    ],
)
def test_now_previews_a_moment_and_leaves_the_present_alone(project, now, hosts):
    project.publish({MOVE: rollout(f"{SATURDAY}, customers: [acme]", SUNDAY, more=f"until: {END}")})
    assert [host(project, f"{LOAD}&customer={name}&now={now}") for name in ("acme", "globex")] == hosts
    assert host(project, f"{LOAD}&customer=acme") == "prod"


def test_now_is_also_the_time_of_the_run(project):
    project.publish({"environments/Prod/mail.yaml": "relay: {expr: string(run.now.getFullYear())}"})
    assert values(project.request("GET", f"{NOTIFY}&now={SUNDAY}"))["relay"] == "2100"


@pytest.mark.parametrize("query", ["now=2100-01-09T02:00", "now=soon", "now=9999-12-31T23:59Z", "stages=a", "stages="])
def test_a_malformed_time_or_list_of_stages_is_refused(project, query):
    assert refusal(project.request("GET", f"{PLAN}&{query}"))[0] == 400


def test_every_route_serves_a_rollout_and_a_child_environment_does_not_inherit_it(project):
    child = {"environments/Stage.yaml": "extends: Prod", "environments/Stage/db.yaml": "host: stage"}
    project.publish(child | {MOVE: rollout(PAST, values="mail.relay: new")})
    assert has_new_host(project.request("GET", f"/spring/{project.name}/notify/Prod"))
    assert has_new_host(project.request("POST", NOTIFY, json={}))
    assert has_new_host(project.request("GET", "environments/prod/plan?name=mail.relay"))
    viewing = project.request("GET", "environments/Prod/plan", project.new_token("viewer"), headers={"Prefer": "view"})
    assert has_new_host(viewing)
    assert not has_new_host(project.request("GET", "environments/Stage/context?job=notify"))


def test_a_stage_and_an_end_wake_only_their_watchers_and_build_only_their_answers(project):
    acme = f"{LOAD}&customer=acme"
    with watching(project, f"{NOTIFY}&customer=acme") as job, watching(project, f"{LOAD}&customer=globex") as customer:
        with watching(project, acme) as watcher:
            built, start = metric(project, BUILT), soon(1)
            project.publish({MOVE: rollout(f"{start}, customers: [acme]")})
            assert values(watcher.result())["host"] == "new"
            assert (begun := datetime.now(UTC)) >= start
        assert metric(project, BUILT) == built + 1
        with watching(project, acme) as watcher:
            until = soon(1)
            project.publish({MOVE: rollout(f"{start}, customers: [acme]", more=f"until: {until}")})
            assert values(watcher.result())["host"] == "prod"
            assert datetime.now(UTC) >= until
        assert [job.done(), customer.done()] == [False, False]
        assert host(project, f"{acme}&at={begun:%Y-%m-%dT%H:%M:%S.%fZ}") == "new"
        project.publish({MOVE: rollout(PAST, values="db.host: new, mail.relay: new")})
        assert [has_new_host(job.result()), has_new_host(customer.result())] == [True, True]


def test_a_time_that_has_not_come_gives_no_stage_early(project):
    project.publish({MOVE: rollout(SATURDAY)})
    assert host(project, f"{LOAD}&at={SUNDAY}") == "prod"


def test_adding_editing_and_removing_a_rollout_rebuilds_only_what_it_touches(project):
    project.request("GET", NOTIFY)
    built = metric(project, BUILT)
    for text, expected in ((rollout(PAST), "new"), (rollout(PAST, values="db.host: newer"), "newer"), (None, "prod")):
        project.publish({MOVE: text})
        assert host(project, LOAD) == expected
        assert values(project.request("GET", NOTIFY))["relay"] == "one"
    assert metric(project, BUILT) == built + 3


def test_a_plan_has_the_stages_and_its_expiry_outside_its_etag(project):
    assert "Ctx-Stages" not in project.request("GET", PLAN).headers
    project.publish({MOVE: rollout(PAST, more=f"until: {END}")})
    first = project.request("GET", PLAN)
    other = rollout(f"{PAST}, jobs: [notify]", PAST, values="mail.relay: two", more=f"until: {SATURDAY}")
    project.publish({"environments/Prod/rollouts/relay.yaml": other, MOVE: rollout(PAST, more=f"until: {SUNDAY}")})
    again = project.request("GET", PLAN, headers=unless(first))
    assert again.status_code == 304
    assert [reply.headers["Ctx-Stages"] for reply in (first, again)] == ["move:1", "move:1,relay:2"]
    expiries = [datetime.fromisoformat(reply.headers["Ctx-Expires"]) for reply in (first, again)]
    assert expiries == [datetime.fromisoformat(END), datetime.fromisoformat(SUNDAY)]
    assert datetime.fromisoformat(first.headers["Ctx-Time"]) < datetime.fromisoformat(again.headers["Ctx-Time"])
    assert project.request("GET", LOAD).headers["Ctx-Expires"] == again.headers["Ctx-Expires"]


@pytest.mark.parametrize(
    ("query", "is_new"),
    [
        pytest.param("", False, id="own-job"),
        pytest.param("&root_job=notify", True, id="root-in-the-stage"),
        pytest.param("&root_job=notify&stages=none", False, id="root-started-before"),
        pytest.param("&stages=move:2,gone:1", True, id="root-started-in-a-later-stage"),
    ],
)
def test_a_child_gets_the_stages_of_its_root(project, query, is_new):
    project.publish({MOVE: rollout(f"{PAST}, jobs: [notify]", SUNDAY)})
    assert has_new_host(project.request("GET", PLAN + query)) is is_new


def test_a_narrow_token_learns_nothing_of_the_rollouts_of_others(project):
    project.publish(
        {
            MOVE: rollout(f"{PAST}, customers: [acme, globex]"),
            "environments/Prod/rollouts/globex_first.yaml": rollout(
                f"{PAST}, customers: [globex]", values="db.port: 7"
            ),
            "environments/Prod/rollouts/globex_own.yaml": rollout(
                PAST, values="mail.relay: globex", more="customer: globex"
            ),
            "environments/Prod/rollouts/mailing.yaml": rollout(f"{PAST}, jobs: [notify]", values="db.ratio: 7"),
        }
    )
    token = project.new_token("runner", environments=["Prod"], customers=["acme"], jobs=["load"])
    assert "globex_own" in project.request("GET", f"{PLAN}&customer=acme").headers["Ctx-Stages"]
    for query in ("", "&stages=move:1,globex_first:1,globex_own:1,mailing:1"):
        reply = project.request("GET", f"{PLAN}&customer=acme{query}", token)
        assert has_new_host(reply)
        assert reply.headers["Ctx-Stages"] == "move:1"
        assert "globex" not in reply.text
    assert refusal(project.request("GET", f"{PLAN}&customer=acme&root_job=notify", token)) == (403, "forbidden")
    body = {"job": "load", "customer": "acme", "root_job": "notify", "revision": 3, "references": []}
    assert refusal(project.request("POST", REFERENCES, token, json=body)) == (403, "forbidden")


def test_a_rollouts_reference_needs_an_allowance_and_is_read_for_the_plan_that_has_it(project):
    project.publish({MOVE: rollout(SATURDAY, values="db.password: {env: SERVER_SECRET}")})
    body = {"job": "load", "revision": project.direct.head().number, "references": [SECRET], "stages": "move:1"}
    assert values(project.request("GET", f"{CONTEXT}?job=load&now={SUNDAY}"))["password"] is None
    assert refusal(project.request("POST", REFERENCES, json=body)) == (403, "forbidden")
    project.allow("Prod", "env:SERVER_*")
    assert values(project.request("GET", f"{CONTEXT}?job=load&now={SUNDAY}"))["password"] == CANARY
    assert CANARY in project.request("POST", REFERENCES, json=body).text
    for stages in ("none", None):
        assert refusal(project.request("POST", REFERENCES, json=body | {"stages": stages})) == (403, "forbidden")


def test_a_runner_that_sends_no_stages_gets_the_references_of_the_plan_from_before_a_stage(project):
    files = {"environments/Prod/db.yaml": "host: prod\npassword: {env: SERVER_SECRET}"}
    project.publish(files | {MOVE: rollout(PAST, values="db.password: {env: SERVER_FOLDER}")})
    project.allow("Prod", "env:SERVER_*")
    body = {"job": "load", "revision": project.direct.head().number, "references": [SECRET]}
    assert CANARY in project.request("POST", REFERENCES, json=body).text
    assert refusal(project.request("POST", REFERENCES, json=body | {"stages": "move:1"})) == (403, "forbidden")
