"""Signing in through a real OpenID provider on loopback."""

import json
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc.jwk import RSAKey

from configsvc.model.access import AuditQuery, Grant
from configsvc.model.problems import Refusal
from configsvc.server.auth import oidc
from configsvc.server.auth.oidc_groups import GroupRights, grant_for
from configsvc.server.settings import Settings, read_settings
from configsvc.store.local.approvals import is_same_person
from tests.store.estate import FILES, PROD, push
from tests.support.browser import assert_accessible
from tests.support.processes import tethered, wait_until
from tests.support.servers import CANARY, running_server
from tests.support.shared import ROOT
from tests.support.sign_in import Browser
from tests.support.workspaces import clean_environ

GROUPS = [
    {"group": "etl", "project": "hr", "roles": ["editor"], "environments": ["Development"]},
    {"group": "release", "project": "hr", "roles": ["approver"]},
    {"group": "finance", "project": "ledger", "roles": ["viewer"]},
]
PEOPLE = {
    "ana": {"email": "Ana@example.com", "email_verified": True, "groups": ["etl", "staff"]},
    "admin": {"email": "ana@example.com", "groups": "etl"},
    "Zk3-x9": {"email": "ana@example.com", "groups": ["release"]},
    "guest": {"groups": ["staff"]},
    "clerk": {"groups": ["finance"]},
}


@pytest.fixture(scope="module", params=[False, True], ids=["claims-in-the-id-token", "claims-only-as-user-info"])
def settings(request):
    with real_provider(request.param) as found:
        yield found


@contextmanager
def real_provider(thin_tokens):
    """Yields the settings of a server that uses it."""
    if not (ROOT / ".tools/oidc/node_modules/oidc-provider").exists() or not shutil.which("node"):
        pytest.skip("oidc-provider is not installed: run .ci/install")
    with socket.create_server(("127.0.0.1", 0)) as free:
        public = f"http://127.0.0.1:{free.getsockname()[1]}"
    client = {"client_id": "configsvc", "client_secret": CANARY, "redirect_uris": [public + oidc.CALLBACK]}
    environ = clean_environ({"PROVIDER": json.dumps({"client": client, "people": PEOPLE, "thinTokens": thin_tokens})})
    command = ["node", ROOT / "tests/server/auth/provider.mjs"]
    with tethered(command, signal.SIGTERM, env=environ, stdout=subprocess.PIPE, text=True) as provider, provider:
        try:
            issuer = next(line.split()[-1] for line in provider.stdout if line.startswith("listening"))
            yield {
                "public_url": public,
                "oidc_issuer": issuer,
                "oidc_client_id": "configsvc",
                "oidc_client_secret": CANARY,
            }
        finally:
            provider.terminate()


@pytest.fixture(scope="module")
def hosted(settings, tmp_path_factory):
    environ = {f"CTX_SERVER_{name.upper()}": value for name, value in settings.items()}
    environ["CTX_SERVER_OIDC_GROUPS"] = json.dumps(GROUPS)
    store, port = f"sqlite:///{tmp_path_factory.mktemp('oidc')}/store.db", urlsplit(settings["public_url"]).port
    with running_server(store, environ, ["--port", port]) as server:
        yield server.project("hr").publish(FILES)


def at_provider(address, person, **changed):
    """Gives the query with which the provider sends the browser back."""
    browser, (page, _, query) = Browser(""), address.partition("?")
    asked = browser.get(page, params=dict(parse_qsl(query)) | changed)
    onward = browser.get(asked.url, params={"person": person}, allow_redirects=False).headers["location"]
    back = urlsplit(browser.get(onward, allow_redirects=False).headers["location"])
    assert back.path == oidc.CALLBACK
    return dict(parse_qsl(back.query))


def start(hosted, project="hr", **query):
    browser = Browser(hosted.server.url)
    reply = browser.get("/ui/sign-in/provider", params={"project": project} | query, allow_redirects=False)
    return browser, reply.headers["location"]


def csrf(browser, project):
    return re.search(r'name="csrf" value="(\w+)"', browser.get(f"/ui/{project}/").text)[1]


def approve(hosted, browser):
    """Posts the form for request 1, also where the page offers none."""
    effect = hosted.direct.changes.get(1).effect
    form = {"csrf": csrf(browser, hosted.name), "effect": effect, "publishes": False}
    return browser.post(f"/ui/{hosted.name}/changes/1/approve", data=form)


def finish(browser, answer):
    return browser.get("/ui/sign-in/callback", params=answer, allow_redirects=False)


@pytest.mark.parametrize(("person", "name"), [("ana", "oidc:ana@example.com"), ("admin", "oidc:admin")])
def test_a_person_enters_with_their_groups_scope_under_a_name_they_cannot_choose(hosted, person, name):
    browser, address = start(hosted, next="/ui/hr/?a=1")

    reply = finish(browser, at_provider(address, person))
    page = browser.get(reply.headers["location"])

    assert "/ui/sign-in/provider?project=hr" in browser.get("/ui/sign-in?project=hr").text
    assert page.url.endswith("/ui/hr/?a=1")
    assert name in page.text and "editor, scoped" in page.text and "Hiddenenv" not in page.text
    assert browser.cookies.keys() == ["ctx_sign_in"]
    assert hosted.direct.admin.audit(AuditQuery(action="sign-in"))[0].actor == name


def test_an_unverified_address_keeps_a_person_from_approving_what_their_token_pushed(hosted):
    hosted.direct.changes.protect("Production", 1, "etl")
    push(hosted, hosted.new_token("editor", name="ana"), {PROD: "host: other.example.com\n"})
    browser, address = start(hosted)
    finish(browser, at_provider(address, "Zk3-x9"))

    reply = approve(hosted, browser)

    assert (reply.status_code, hosted.direct.head().number) == (403, 1)
    assert "taken to be the same person as ana" in reply.text


def test_from_the_first_page_a_person_reaches_their_project_though_it_has_no_token(hosted):
    browser, address = start(hosted, "default")

    reply = finish(browser, at_provider(address, "clerk"))

    assert "oidc:clerk" in browser.get(reply.headers["location"]).text
    assert reply.headers["location"] == "/ui/ledger/"


@pytest.mark.parametrize("person", ["guest", "clerk"])
def test_without_a_group_for_the_project_there_is_no_entry(hosted, person):
    browser, address = start(hosted)

    reply = finish(browser, at_provider(address, person))

    assert (reply.status_code, browser.cookies.keys()) == (403, [])
    assert "is not in a group" in reply.text
    denied = AuditQuery(action="denied")
    wait_until(
        lambda: f"oidc:{person}" in [entry.actor for entry in hosted.direct.admin.audit(denied)], "it is audited"
    )


@pytest.mark.parametrize(
    ("person", "asked", "answered", "said"),
    [
        pytest.param("nobody", {}, {}, "did not sign you in", id="declined"),
        pytest.param("ana", {}, {"state": "other"}, "another sign-in", id="another state"),
        pytest.param("ana", {"nonce": "other"}, {}, "invalid_claim", id="another nonce"),
        pytest.param("ana", {"code_challenge": "A" * 43}, {}, "invalid_grant", id="another challenge"),
        pytest.param("ana", {}, {"code": "other"}, "invalid_grant", id="another code"),
    ],
)
def test_an_answer_that_is_not_for_this_attempt_is_refused(hosted, person, asked, answered, said):
    browser, address = start(hosted)

    reply = finish(browser, at_provider(address, person, **asked) | answered)

    assert (reply.status_code, browser.cookies.keys()) == (401, [])
    assert said in reply.text


def test_an_answer_is_refused_in_another_browser(hosted):
    _, address = start(hosted)

    assert finish(Browser(hosted.server.url), at_provider(address, "ana")).status_code == 401


def test_in_chromium_a_link_leads_through_the_provider_to_its_page_and_out_again(hosted, tab):
    page = f"{hosted.server.url}/ui/hr/history"
    tab.goto(page)
    assert_accessible(tab)

    tab.get_by_role("link", name="Sign in with your organization").click()
    tab.locator("input[name=person]").fill("ana")
    tab.keyboard.press("Enter")
    tab.wait_for_url(page)
    tab.get_by_role("button", name="Sign out").click()
    tab.wait_for_url("**/ui/sign-in?project=hr")

    assert "/ui/sign-in?" in tab.goto(page).url


@pytest.mark.parametrize("fault", ["keys", "issuer"])
def test_an_id_token_of_another_key_or_issuer_is_refused(settings, monkeypatch, fault):
    given, get, discover = Settings(**settings), oidc._get, oidc._discover
    address, attempt = oidc.start(given)
    answer = at_provider(address, "ana")

    def with_other_keys(*arguments):
        found = get(*arguments)
        other = RSAKey.generate_key(2048).as_dict(private=False)
        return {"keys": [key | {"n": other["n"]} for key in found["keys"]]} if "keys" in found else found

    if fault == "keys":
        monkeypatch.setattr(oidc, "_get", with_other_keys)
    else:
        monkeypatch.setattr(oidc, "_discover", lambda given: discover(given) | {"issuer": "https://example.com"})

    with pytest.raises(Refusal, match="bad_signature" if fault == "keys" else "invalid_claim"):
        oidc.finish(given, attempt, answer["state"], answer["code"])


@pytest.mark.parametrize(("author", "is_same"), [("Ana Lind <ana@example.com>", True), ("ana", True), ("ben", False)])
def test_signing_in_does_not_make_a_changes_author_another_person(author, is_same):
    assert is_same_person("oidc:ana@example.com", author) == is_same


def test_a_wrong_issuer_is_named_as_the_cause(settings):
    with pytest.raises(Refusal, match="provider answered with status 404"):
        oidc.start(Settings(**settings | {"oidc_issuer": settings["oidc_issuer"] + "/realms/none"}))


@pytest.mark.parametrize(
    ("groups", "grant"),
    [
        ({"etl", "release"}, Grant(("editor", "approver"), ("Test",))),
        ({"etl", "auditors"}, Grant(("editor",), ("Test",))),
        ({"etl", "platform"}, Grant(("admin",))),
        ({"staff"}, None),
    ],
)
def test_no_mix_of_groups_gives_more_than_one_of_them(groups, grant):
    mapping = [
        GroupRights(group="etl", roles=["editor"], environments=["Test"]),
        GroupRights(group="auditors", roles=["viewer"], environments=["Production"]),
        GroupRights(group="release", roles=["approver"]),
        GroupRights(group="platform", roles=["admin"]),
    ]

    assert grant_for(mapping, "default", groups) == grant


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OIDC_GROUPS", "etl=editor", "is not JSON"),
        ("OIDC_GROUPS", '[{"group": "etl", "roles": ["runner"]}]', "entry 1, roles"),
        ("OIDC_GROUPS", '[{"group": "etl", "roles": ["editor"], "env": ["Test"]}]', "entry 1, env"),
        ("OIDC_GROUPS", '[{"group": "etl", "roles": ["admin"], "jobs": ["load"]}]', "cannot have a scope"),
        ("OIDC_ISSUER", "http://login.example.com", "https URL"),
        ("OIDC_CLIENT_ID", "configsvc", "also needs CTX_SERVER_OIDC_ISSUER"),
        ("PUBLIC_URL", "https://example.com/ctx", "no path"),
    ],
)
def test_a_wrong_setting_stops_the_server_and_names_the_cause(monkeypatch, name, value, said):
    monkeypatch.setenv(f"CTX_SERVER_{name}", value)

    with pytest.raises(Refusal, match=said):
        read_settings()
