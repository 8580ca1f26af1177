"""The credentials of `ctx login`, on two replicas that share a PostgreSQL store."""

import json
import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from configsvc.db.tables import metadata, sign_ins
from configsvc.model.access import AuditQuery, Grant
from configsvc.model.browser_login import challenge_for
from tests.server.auth.test_oidc import approve, csrf, finish, start
from tests.store.estate import FILES, PROD, codes, push
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.sign_in import signed_in

PROJECTS = [f"p{number}" for number in range(30)]
ROLES = {"release": "approver", "staff": "viewer", "platform": "admin"}


@pytest.fixture(scope="module")
def replicas(provider, postgres):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    groups = [{"group": group, "project": name, "roles": [ROLES[group]]} for name in PROJECTS for group in ROLES]
    settings = provider.settings | {"public_url": f"http://127.0.0.1:{port}", "oidc_groups": json.dumps(groups)}
    environ = {f"CTX_SERVER_{name.upper()}": value for name, value in settings.items()}
    store = postgres.create_database()
    with running_server(store, environ, ["--port", port]) as first, running_server(store, environ) as second:
        yield first, second, iter(PROJECTS)


@pytest.fixture
def hosted(replicas):
    return replicas[0].project(next(replicas[2])).publish(FILES)


@pytest.fixture
def other(hosted, replicas):
    """The same project on the second replica."""
    return hosted._replace(server=replicas[1])


class Ana:
    """She has signed in with her browser, and has started `ctx login`."""

    def __init__(self, provider, hosted, groups=("release",)):
        self.hosted, self.name = hosted, f"oidc:ana-{hosted.name}"
        self.browser, address = start(hosted, hosted.name)
        finish(self.browser, provider.authorize(address, {"sub": f"ana-{hosted.name}", "groups": list(groups)}))
        self.verifier = secrets.token_urlsafe(32)
        self.page = f"/ui/{hosted.name}/login?challenge={challenge_for(self.verifier)}"

    def confirm(self, field=None):
        reply = self.browser.post(self.page, data={"csrf": field or csrf(self.browser, self.hosted.name)})
        return re.search(r'class="token">(.*?)<', reply.text)[1]

    def redeem(self, code, at=None, verifier=None):
        body = {"code": code, "verifier": verifier or self.verifier}
        return (at or self.hosted).request("POST", "login", "", json=body)

    def log_in(self):
        return self.redeem(self.confirm()).json()["token"]


@pytest.fixture
def ana(provider, hosted):
    return Ana(provider, hosted)


def expire_in(hosted, **time):
    """Moves the end of every sign-in, code and credential of the project."""
    with hosted.server.database.transactions.writing() as connection:
        own = update(sign_ins).where(sign_ins.c.project == hosted.name)
        connection.execute(own.values(expires=datetime.now(UTC) + timedelta(**time)))


def test_the_challenge_is_that_of_the_example_in_rfc_7636():
    assert challenge_for("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk") == "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


def test_a_code_from_one_replica_gives_a_credential_at_another_and_the_store_has_neither(ana, hosted, other):
    code = ana.confirm()
    token = ana.redeem(code, other).json()["token"]

    found = hosted.request("GET", "whoami", token).json()

    assert (found["name"], found["kind"], found["roles"]) == (ana.name, "person", ["approver"])
    assert timedelta(hours=7) < datetime.fromisoformat(found["expires"]) - datetime.now(UTC) <= timedelta(hours=8)
    assert hosted.direct.admin.audit(AuditQuery(action="sign-in"))[0].detail == {"client": "ctx"}
    with hosted.server.database.transactions.reading() as connection:
        stored = str([connection.execute(select(table)).all() for table in metadata.sorted_tables])
    assert ana.name in stored
    assert not [
        text for text in (code[:43], token[-43:], ana.verifier) if text in stored + other.server.log.read_text()
    ]


def test_a_code_works_once_even_if_it_reaches_both_replicas_together(ana, hosted, other):
    code = ana.confirm()

    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda at: ana.redeem(code, at), [hosted, other] * 3))

    assert sorted(reply.status_code for reply in replies) == [201, *[401] * 5]


def test_neither_the_code_nor_the_verifier_is_enough_alone(ana, hosted, replicas):
    code = ana.confirm()
    elsewhere = replicas[0].project(next(replicas[2]))

    assert ana.redeem(code, verifier=secrets.token_urlsafe(32)).status_code == 401
    assert ana.redeem(challenge_for(ana.verifier)).status_code == 401
    assert ana.redeem(code, elsewhere).status_code == 401
    assert hosted.request("GET", "whoami", code).status_code == 401
    assert elsewhere.request("GET", "whoami", ana.redeem(code).json()["token"]).status_code == 401


def test_opening_the_link_issues_nothing(ana, hosted):
    page = ana.browser.get(f"{ana.page}&port=5000")

    assert "Confirm only if" in page.text and "refresh" not in page.headers
    with hosted.server.database.transactions.reading() as connection:
        assert len(connection.execute(select(sign_ins).where(sign_ins.c.project == hosted.name)).all()) == 1


@pytest.mark.parametrize("query", ["&port=80", "&port=5000@example.com", "x"], ids=["low-port", "host", "challenge"])
def test_a_damaged_link_is_refused(ana, query):
    assert ana.browser.post(ana.page + query, data={"csrf": csrf(ana.browser, ana.hosted.name)}).status_code == 400


def test_a_double_click_shows_the_same_code_and_does_not_revive_it(ana):
    field = csrf(ana.browser, ana.hosted.name)
    code = ana.confirm(field)

    assert (ana.confirm(field), ana.redeem(code).status_code) == (code, 201)
    assert (ana.confirm(field), ana.redeem(code).status_code) == (code, 401)


@pytest.mark.parametrize("kind", ["an-hour-old", "by-token"])
def test_only_a_recent_sign_in_at_the_provider_can_confirm(ana, hosted, kind):
    browser = signed_in(hosted) if kind == "by-token" else ana.browser
    if kind == "an-hour-old":
        expire_in(hosted, hours=7)

    opened = browser.get(ana.page, allow_redirects=False)
    confirmed = browser.post(ana.page, data={"csrf": csrf(browser, hosted.name)})

    assert opened.headers["location"].startswith("/ui/sign-in/provider?")
    assert (confirmed.status_code, "in the last few minutes" in confirmed.text) == (403, True)


def test_a_link_for_a_project_without_groups_does_not_lead_to_another_project(provider, hosted):
    browser, address = start(hosted, "mistyped", next=f"/ui/mistyped/login?challenge={'a' * 43}")

    reply = finish(browser, provider.authorize(address, {"groups": ["staff"]}))

    assert (reply.status_code, "is not in a group" in reply.text) == (403, True)


def test_codes_and_credentials_expire(ana, hosted):
    token, code = ana.log_in(), ana.confirm()
    expire_in(hosted, seconds=-1)

    reply = hosted.request("GET", "whoami", token)

    assert (reply.status_code, reply.json()["problems"][0]["hint"]) == (401, "Run `ctx login`.")
    assert ana.redeem(code).status_code == 401


@pytest.mark.parametrize("how", ["logout", "revoked", "lost-group"])
def test_it_ends_at_once_on_every_replica_and_for_a_waiting_fetch(provider, hosted, other, how):
    ana = Ana(provider, hosted, ["platform"])
    token, path = ana.log_in(), "environments/Production/plan"
    headers = {"If-None-Match": other.request("GET", path, token).headers["etag"]}

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(other.request, "GET", f"{path}?wait=30", token, headers=headers)
        metrics = f"/metrics?project={hosted.name}"
        wait_until(lambda: "ctx_watchers 1" in other.request("GET", metrics).text, "the fetch waits")
        if how == "logout":
            assert hosted.request("POST", "logout", token).status_code == 204
        elif how == "revoked":
            hosted.direct.admin.revoke_token(ana.name, "etl")
        else:
            Ana(provider, hosted, [])

        assert (other.request("GET", "whoami", token).status_code, waiting.result().status_code) == (401, 401)


def test_revoking_a_person_ends_their_codes_and_a_new_sign_in_brings_nothing_back(ana, provider, hosted):
    token, code = ana.log_in(), ana.confirm()

    hosted.direct.admin.revoke_token(ana.name, "etl")
    Ana(provider, hosted)

    assert (hosted.request("GET", "whoami", token).status_code, ana.redeem(code).status_code) == (401, 401)


def test_a_person_is_one_approver_in_the_pages_and_in_ctx_and_logging_out_leaves_the_approval(ana, hosted):
    hosted.direct.changes.protect("Production", 2, "etl")
    push(hosted, hosted.new_token("editor"), {PROD: "host: other.example.com\n"})
    token = ana.log_in()

    assert hosted.request("POST", "changes/1/approve", token, json={}).ok
    approve(hosted, ana.browser)
    hosted.request("POST", "logout", token)

    request = hosted.direct.changes.get(1)
    assert (request.state, request.approved_by) == ("open", [ana.name])


def test_a_person_cannot_approve_what_they_pushed_with_their_own_jwt(provider, hosted, issuer):
    hosted.direct.changes.protect("Production", 1, "etl")
    issuer.trust(hosted, grant=Grant(("editor",)), claims={"sub": "ana-*"})
    push(hosted, issuer.jwt(sub=f"ana-{hosted.name}"), {PROD: "host: other.example.com\n"})

    reply = hosted.request("POST", "changes/1/approve", Ana(provider, hosted).log_in(), json={})

    assert codes(reply) == ["own-change"]


def test_revoking_a_credential_by_its_text_says_how_to_end_it(ana, hosted):
    token = ana.log_in()

    reply = hosted.request("POST", "revocations", json={"token": token})

    assert ("ctx token revoke oidc:NAME" in reply.text, token in reply.text) == (True, False)


def test_a_credential_cannot_prolong_itself_through_the_pages(ana, hosted):
    reply = hosted.server.request("POST", "/ui/sign-in", data={"project": hosted.name, "token": ana.log_in()})

    assert (reply.status_code, "set-cookie" in reply.headers) == (400, False)


def test_a_token_cannot_log_out(hosted):
    assert codes(hosted.request("POST", "logout")) == ["bad-request"]
    assert hosted.request("GET", "whoami").json()["kind"] == "token"
