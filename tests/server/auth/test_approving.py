"""A person who signs in is one approver under all their names, for as long as they have the role."""

import json
import socket
from contextlib import contextmanager

import pytest

from configsvc.model.access import Caller, Grant
from configsvc.model.revisions import Authorship
from configsvc.store.local.project import Project
from tests.server.auth.test_oidc import approve, csrf, finish, start
from tests.store.estate import FILES, PROD, push
from tests.store.local.change_requests.estate import refusal
from tests.support.servers import running_server

RELEASE = {"groups": ["release"]}
PROJECTS = [f"p{number}" for number in range(30)]


@contextmanager
def serving(provider, store, role="approver"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    roles = {"release": role, "staff": "viewer"}
    groups = [{"group": group, "project": name, "roles": [roles[group]]} for name in PROJECTS for group in roles]
    settings = provider.settings | {"public_url": f"http://127.0.0.1:{port}", "oidc_groups": json.dumps(groups)}
    environ = {f"CTX_SERVER_{name.upper()}": value for name, value in settings.items()}
    with running_server(store, environ, ["--port", port]) as server:
        yield server


@pytest.fixture(scope="module")
def served(provider, tmp_path_factory):
    with serving(provider, f"sqlite:///{tmp_path_factory.mktemp('people')}/store.db") as server:
        yield server, iter(PROJECTS)


@pytest.fixture
def hosted(served):
    server, names = served
    hosted = server.project(next(names)).publish(FILES)
    hosted.direct.changes.protect("Production", 2, "etl")
    push(hosted, hosted.new_token("editor", name="ana.lind"), {PROD: "host: other.example.com\n"})
    return hosted


@pytest.fixture
def enter(provider, hosted):
    def as_person(claims, project=None):
        browser, address = start(hosted, project or hosted.name)
        finish(browser, provider.authorize(address, {"sub": f"{hosted.name}-subject"} | claims))
        return browser

    return as_person


def causes(hosted):
    return [approval["cause"] for approval in hosted.request("GET", "changes/1").json()["approvals"]]


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "Ana.Lind@example.com"},
        {"email": "al@example.com", "email_verified": True, "preferred_username": "ana.lind"},
        {"upn": "ana.lind@example.com"},
        {"unique_name": "CORP\\ana.lind"},
        {"name": "Ana Lind"},
        {"name": "Lind, Ana", "given_name": "Ana", "family_name": "Lind"},
    ],
    ids=lambda claims: "-".join(claims),
)
def test_any_of_their_names_keeps_them_from_approving_their_tokens_push(hosted, enter, claims):
    reply = approve(hosted, enter(RELEASE | claims))

    assert (reply.status_code, causes(hosted)) == (403, [])


def test_a_name_that_they_have_since_changed_still_counts(hosted, enter):
    enter(RELEASE | {"email": "ana.lind@example.com", "email_verified": True})

    reply = approve(hosted, enter(RELEASE | {"email": "other@example.com", "email_verified": True}))

    assert (reply.status_code, causes(hosted)) == (403, [])


def test_their_token_cannot_approve_what_they_saved_while_signed_in(hosted, enter):
    enter(RELEASE | {"email": "ben@example.com"})
    person = Project(hosted.server.database, hosted.name, Caller(f"oidc:{hosted.name}-subject", Grant(("editor",))))
    person.push(1, {PROD: b"host: bens.example.com\n"}, Authorship("", "Mine"))

    reply = hosted.request("POST", "changes/2/approve", hosted.new_token("approver", name="ben"), json={})

    assert (reply.status_code, reply.json()["problems"][0]["code"]) == (403, "own-change")


def test_their_token_and_their_sign_in_are_one_approval(hosted, enter):
    approve(hosted, enter(RELEASE | {"email": "ben@example.com"}))

    reply = hosted.request("POST", "changes/1/approve", hosted.new_token("approver", name="ben"), json={})

    assert (reply.json()["state"], causes(hosted)) == ("open", [None])


def test_signing_out_leaves_an_approval(hosted, enter):
    browser = enter(RELEASE)
    approve(hosted, browser)

    browser.post(f"/ui/{hosted.name}/sign-out", data={"csrf": csrf(browser, hosted.name)})

    assert hosted.request("POST", "changes/1/approve", json={}).json()["revision"] == 2


@pytest.mark.parametrize(
    ("groups", "project"), [(["staff"], None), ([], None), ([], PROJECTS[-1])], ids=["a-viewer", "refused", "elsewhere"]
)
def test_a_sign_in_without_the_group_ends_their_approvals_and_earlier_sign_ins(hosted, enter, groups, project):
    earlier = enter(RELEASE)
    approve(hosted, earlier)

    enter({"groups": groups}, project)

    assert (causes(hosted), hosted.direct.changes.get(1).approved_by) == (["the approver has lost that role"], [])
    assert "/ui/sign-in" in earlier.get(f"/ui/{hosted.name}/").url


def test_an_admin_revokes_a_person_and_a_new_sign_in_brings_nothing_back(hosted, enter):
    earlier = enter(RELEASE)
    approve(hosted, earlier)

    assert hosted.request("POST", "revocations", json={"token": f"oidc:{hosted.name}-subject"}).ok
    later = enter(RELEASE)

    assert causes(hosted) == ["the sign-in was revoked"]
    assert "/ui/sign-in" in earlier.get(f"/ui/{hosted.name}/").url
    assert (approve(hosted, later).status_code, causes(hosted)) == (200, ["the sign-in was revoked", None])
    assert refusal(hosted.direct.admin.revoke_token, "oidc:nobody", "etl") == "unknown-person"


def test_the_page_offers_no_approval_of_their_own_change_and_says_why_one_lapsed(hosted, enter):
    hosted.request("POST", "changes/1/approve", hosted.new_token("approver", name="ben"), json={})
    browser = enter(RELEASE | {"email": "ana.lind@example.com"})
    before = browser.get(f"/ui/{hosted.name}/changes/1").text
    hosted.direct.admin.revoke_token("ben", "etl")

    after = browser.get(f"/ui/{hosted.name}/changes/1").text

    assert "1 of 2 given" in before and "It is your change" in before and "/approve" not in before
    assert "0 of 2 given" in after and "lapsed: the token was revoked" in after


def test_an_approval_lapses_when_the_server_takes_the_role_from_its_group(hosted, enter, provider):
    approve(hosted, enter(RELEASE))

    with serving(provider, hosted.server.database_url, "viewer") as restarted:
        request = hosted._replace(server=restarted).request("POST", "changes/1/approve", json={}).json()

    assert (request["state"], request["approvals"][0]["cause"]) == ("open", "the approver has lost that role")
