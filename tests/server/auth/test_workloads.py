import json
import time
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from joserfc.jwk import OctKey

from configsvc.model.access import AuditQuery, Grant
from configsvc.store import wire
from tests.store.estate import codes
from tests.support.issuers import SUBJECT, Issuer, new_key
from tests.support.processes import wait_until
from tests.support.stand_in import Answer, in_background
from tests.support.state import FILES, current, success

CONTEXT = "environments/Production/context?job=plain"
NAME = f"trust:jobs:{SUBJECT}"
HOUR = 3600


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


def with_given_keys(issuer, hosted, *arguments, **fields):
    issuer.trust(hosted, *arguments, keys=json.dumps(issuer.key_set), **fields)


def unsigned(jwt):
    header = urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    return f"{header}.{jwt.split('.')[1]}."


def test_a_workload_gets_its_trusts_grant_under_its_own_name(hosted, issuer):
    issuer.trust(hosted)
    jwt = issuer.jwt()
    assert hosted.request("GET", CONTEXT, jwt).json() == hosted.request("GET", CONTEXT).json()
    assert hosted.request("GET", CONTEXT.replace("Production", "Test"), jwt).status_code == 403
    assert hosted.request("GET", "trusts", jwt).status_code == 403
    assert hosted.request("GET", "whoami", jwt).json().items() >= {"name": NAME, "kind": "workload"}.items()
    wait_until(lambda: hosted.direct.admin.audit(AuditQuery(action="denied")), "the audit is written")
    assert {entry.action for entry in hosted.direct.admin.audit(AuditQuery(actor=NAME))} == {"fetch", "denied"}
    assert jwt not in hosted.server.log.read_text()


REFUSED = {
    "other-subject": (lambda i: i.jwt(sub=f"{SUBJECT}2"), "The claim sub does not match the trust jobs."),
    "other-audience": (lambda i: i.jwt(aud="vault"), "The claim aud does not match the trust jobs."),
    "no-audience": (lambda i: i.jwt(aud=None), "The claim aud does not match the trust jobs."),
    "other-issuer": (lambda i: i.jwt(iss=f"{i.address}/other"), "No trust has the JWT's issuer."),
    "no-subject": (lambda i: i.jwt(sub=None), "no subject"),
    "no-expiry": (lambda i: i.jwt(exp=None), "no expiry"),
    "endless": (lambda i: i.jwt(exp=float("inf")), "no expiry"),
    "not-yet": (lambda i: i.jwt(nbf=time.time() + HOUR), "not valid yet"),
    "other-key": (lambda i: i.jwt(new_key(), {"kid": i.key.kid}), "No key of the trust jobs"),
    "own-key": (lambda i: i.jwt(key := new_key(), {"jwk": key.as_dict(private=False)}), "No key of the trust jobs"),
    "unsigned": (lambda i: unsigned(i.jwt()), "No key of the trust jobs"),
    "symmetric": (
        lambda i: i.jwt(OctKey.import_key(json.dumps(i.key_set)), {"alg": "HS256", "kid": i.key.kid}),
        "No key of the trust jobs",
    ),
    "bad-header": (lambda i: f"eyJ{i.jwt()[10:]}", "No key of the trust jobs"),
    "not-a-jwt": (lambda i: "eyJ.\xff.", "not a JWT"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_wrong_jwt_learns_nothing_and_the_log_has_the_cause(hosted, issuer, case):
    with_given_keys(issuer, hosted)
    make, cause = REFUSED[case]
    reply = hosted.request("GET", CONTEXT, jwt := make(issuer))
    assert reply.status_code == 401
    assert reply.text == hosted.request("GET", f"/v1/projects/missing/{CONTEXT}", jwt).text

    def logged():
        return [line for line in hosted.server.log.read_text().splitlines() if hosted.name in line]

    wait_until(logged, "the request is logged")
    assert cause in json.loads(logged()[0])["cause"]
    assert not issuer.requests


def test_keys_never_come_from_an_address_in_the_jwt(hosted, issuer):
    issuer.trust(hosted)
    with in_background(Issuer()) as other:
        header = {"jku": f"{other.address}/keys", "x5u": f"{other.address}/keys"}
        assert hosted.request("GET", CONTEXT, issuer.jwt(other.key, header)).status_code == 401
        assert hosted.request("GET", CONTEXT, other.jwt()).status_code == 401
        assert not other.requests


def test_a_trust_is_for_one_project_and_not_for_the_pages(hosted, issuer, server):
    issuer.trust(hosted, grant=Grant(("viewer",)))
    jwt = issuer.jwt()
    assert hosted.request("GET", "head", jwt).ok
    assert server.project().request("GET", "head", jwt).status_code == 401
    form = {"project": hosted.name, "token": jwt}
    page = server.request("POST", "/ui/sign-in", data=form, headers={"Origin": server.url}, allow_redirects=False)
    assert page.status_code == 400
    assert "not for the pages" in page.text


def test_an_issuer_that_is_down_is_an_outage_only_for_its_workloads(hosted, issuer):
    issuer.trust(hosted)
    issuer.answer = lambda request: Answer(502)
    reply = hosted.request("GET", CONTEXT, issuer.jwt())
    assert (reply.status_code, codes(reply)) == (503, ["issuer-unreachable"])
    assert hosted.request("GET", CONTEXT, issuer.jwt(sub="stranger")).status_code == 401


def test_only_the_most_specific_trust_applies(hosted, issuer):
    issuer.trust(hosted, "all", Grant(("runner", "viewer"), ("Test",)), claims={"sub": "system:serviceaccount:etl:*"})
    issuer.trust(hosted)
    paths = CONTEXT, CONTEXT.replace("Production", "Test"), "head"
    for subject, statuses in (SUBJECT, [200, 403, 403]), (f"{SUBJECT}2", [403, 200, 200]):
        assert [hosted.request("GET", path, issuer.jwt(sub=subject)).status_code for path in paths] == statuses


def test_long_subjects_stay_apart(hosted, issuer):
    issuer.trust(hosted, claims={"sub": "job*"})
    for end in "ab":
        report = wire.to_json(success())
        assert hosted.request("POST", "runs", issuer.jwt(sub=f"job\n{'x' * 900}{end}"), json={"runs": [report]}).ok
    actors = {run["actor"] for run in hosted.request("GET", "runs").json()["runs"]}
    assert [(len(actor), actor.isprintable()) for actor in actors] == [(255, True)] * 2


def test_not_even_an_admins_workload_approves(hosted, issuer):
    issuer.trust(hosted, grant=Grant(("admin",)))
    assert hosted.request("GET", "trusts", issuer.jwt()).ok
    reply = hosted.request("POST", "changes/1/approve", issuer.jwt(), json={})
    assert reply.status_code == 403
    assert "not a person" in reply.text


def test_a_watch_sees_a_push_and_ends_when_its_trust_is_removed(hosted, issuer):
    issuer.trust(hosted)
    jwt = issuer.jwt()

    def watched(change):
        def watchers():
            return "\nctx_watchers 1" in hosted.request("GET", f"/metrics?project={hosted.name}").text

        wait_until(lambda: not watchers(), "nobody waits")
        headers = {"If-None-Match": hosted.request("GET", CONTEXT, jwt).headers["ETag"]}
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(hosted.request, "GET", f"{CONTEXT}&wait=50", jwt, headers=headers)
            wait_until(watchers, "the request waits")
            change()
            return waiting.result(30).status_code

    assert watched(lambda: hosted.publish({"environments/Production/jobs/plain.yaml": "size: 6\n"})) == 200
    assert watched(lambda: hosted.direct.trusts.remove("jobs", "etl")) == 401
    assert hosted.request("GET", CONTEXT, jwt).status_code == 401


def test_an_expired_jwt_only_finishes_the_runs_that_it_began(hosted, issuer):
    issuer.trust(hosted, claims={"sub": "job*"})
    valid, expired = issuer.jwt(sub="job"), issuer.jwt(sub="job", seconds=-HOUR)
    own, ended, unknown = (wire.to_json(success()) for _ in range(3))

    def report(jwt, *runs):
        return hosted.request("POST", "runs", jwt, json={"runs": runs}).status_code

    def save(jwt, run):
        body = {"report": run, "changes": [{"name": "last_id", "value": 7, "replaces": 0}]}
        return hosted.request("POST", "state/save", jwt, json=body).status_code

    assert report(valid, own | {"status": None}, ended) == 204
    for path in CONTEXT, "runs", "state/current?environment=Production&job=load":
        reply = hosted.request("GET", path, expired)
        assert (reply.status_code, "is expired" in reply.text) == (401, True)
    assert hosted.request("POST", CONTEXT, expired, json={}).status_code == 401
    assert [report(expired, unknown), save(expired, unknown), save(expired, ended)] == [401] * 3
    assert save(issuer.jwt(sub="job2", seconds=-HOUR), own) == 401
    assert save(issuer.jwt(sub="job", seconds=-8 * 24 * HOUR), own) == 401
    assert current(hosted.direct.state) == {}

    assert report(expired, own | {"status": None}) == 204
    assert [save(expired, own), save(expired, own), report(expired, own)] == [200, 200, 204]
    assert current(hosted.direct.state) == {"last_id": 7}
    assert len(hosted.request("GET", "runs").json()["runs"]) == 2
