"""A plain HTTP client gets a job's current state, and hears when it changes."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import wait_until
from tests.support.state import FILES, JOB, LOAD, save

CONTEXT = "environments/Production/context?job=load"


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


def values(hosted, query=""):
    found = hosted.request("GET", CONTEXT + query).json()["values"]
    return found["last_id"], found["label"]


def metric(hosted, name):
    text = hosted.request("GET", f"/metrics?project={hosted.name}").text
    return float(re.search(rf"(?m)^{name}\S* (\S+)", text)[1])


def test_each_request_sees_the_latest_state(hosted):
    state = hosted.direct.state
    assert values(hosted) == (0, "after 0")
    save(state, last_id=7)
    assert values(hosted) == (7, "after 7")
    assert values(hosted, "&customer=acme") == (0, "after 0")
    assert values(hosted, "&set=last_id=3") == (3, "after 3")
    assert hosted.request("POST", CONTEXT, json={}).json()["values"]["last_id"] == 7
    assert "last_id=7" in hosted.request("GET", f"/spring/{hosted.name}/load-Production.properties").text
    hosted.publish({"schemas/other.yaml": "variables:\n  a: {default: x}\n"})
    state.reset(LOAD, ["last_id"], "ann")
    assert values(hosted) == (0, "after 0")


def test_an_old_revision_gets_todays_state(hosted):
    hosted.publish({"schemas/jobs/load.yaml": JOB.replace("after", "from")})
    save(hosted.direct.state, last_id=7)

    assert values(hosted, "&at=1") == (7, "after 7")


def test_the_etag_changes_exactly_when_a_value_does(hosted):
    save(hosted.direct.state, last_id=7)
    headers = {"If-None-Match": hosted.request("GET", CONTEXT).headers["etag"]}

    save(hosted.direct.state, last_id=7)
    assert hosted.request("GET", CONTEXT, headers=headers).status_code == 304
    save(hosted.direct.state, last_id=8)
    assert hosted.request("GET", CONTEXT, headers=headers).status_code == 200


def test_a_stored_value_that_no_longer_fits_is_refused(hosted):
    save(hosted.direct.state, last_id=7)
    hosted.publish({"schemas/jobs/load.yaml": JOB.replace("min: 0", "max: 5")})

    reply = hosted.request("GET", CONTEXT)

    assert (reply.status_code, "above-max" in reply.text) == (422, True)


def test_stored_state_needs_no_reference_of_the_starting_value(hosted):
    hosted.publish({"schemas/jobs/load.yaml": JOB.replace("default: 0", "default: {env: FIRST_ID}")})
    assert not hosted.request("GET", CONTEXT).ok
    save(hosted.direct.state, last_id=7)

    assert values(hosted) == (7, "after 7")


def test_a_watcher_hears_of_a_save(hosted):
    headers = {"If-None-Match": hosted.request("GET", CONTEXT).headers["etag"]}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(hosted.request, "GET", f"{CONTEXT}&wait=55", headers=headers)
        wait_until(lambda: metric(hosted, "ctx_watchers"), "the request waits")
        save(hosted.direct.state, LOAD._replace(customer="acme"), last_id=5)
        save(hosted.direct.state, last_id=7)

        assert waiting.result(30).json()["values"]["last_id"] == 7
