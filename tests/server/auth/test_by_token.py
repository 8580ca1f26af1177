"""Signing in with a token, what ends a sign-in, and what a form must show."""

from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from sqlalchemy import update

from configsvc.db import tables
from configsvc.model.access import AuditQuery
from tests.store.estate import FILES
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.sign_in import Browser, signed_in


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


def is_in(browser, hosted):
    reply = browser.get(f"/ui/{hosted.name}/", allow_redirects=False)
    assert reply.status_code == 200 or reply.headers["location"].startswith("/ui/sign-in?")
    return reply.status_code == 200


def attempt(hosted, token=None, headers=None, verify=True, **form):
    form = {"project": hosted.name, "token": hosted.token if token is None else token} | form
    browser = Browser(hosted.server.url)
    return browser.post("/ui/sign-in", data=form, headers=headers, allow_redirects=False, verify=verify)


def audited(hosted, action):
    return [(entry.actor, entry.detail.get("code")) for entry in hosted.direct.admin.audit(AuditQuery(action=action))]


def test_a_link_leads_through_the_sign_in_and_back(hosted):
    page = f"/ui/{hosted.name}/?q=a%26b"
    asked = Browser(hosted.server.url).get(page)
    query = parse_qs(urlsplit(asked.url).query)

    assert query == {"project": [hosted.name], "next": [page]}
    assert attempt(hosted, f" {hosted.token}\n", next=page).headers["location"] == page
    assert audited(hosted, "sign-in") == [("admin", None)]


@pytest.mark.parametrize(
    "elsewhere",
    [
        "https://example.com/",
        "//example.com",
        "/\\example.com",
        "/v1/projects",
        "{}../../x",
        "{}%2e%2e/x",
        "{}\r\nA: b",
    ],
)
def test_the_way_back_stays_in_the_project(hosted, elsewhere):
    home = f"/ui/{hosted.name}/"

    assert attempt(hosted, next=elsewhere.format(home)).headers["location"] == home


def test_the_cookie_is_private_and_opens_only_its_projects_pages(hosted, server):
    other, header = server.project(), attempt(hosted).headers["set-cookie"]
    cookie, *attributes = header.split("; ")

    def status(path, text=cookie):
        return server.request("GET", path, headers={"Cookie": text}, allow_redirects=False).status_code

    assert set(attributes) == {"HttpOnly", "Max-Age=28800", f"Path=/ui/{hosted.name}", "SameSite=lax"}
    assert hosted.token not in header
    assert status(f"/ui/{hosted.name}/") == 200
    assert status(f"/ui/{hosted.name}/", cookie[:-9]) == status(f"/ui/{hosted.name}/", "ctx_sign_in=é") == 303
    assert status(f"/ui/{other.name}/") == 303
    assert status(f"/v1/projects/{hosted.name}/head") == status(f"/metrics?project={hosted.name}") == 401


def test_revoking_a_token_ends_its_sign_in_even_if_its_name_is_used_again(hosted):
    browser = signed_in(hosted, hosted.new_token("viewer", name="ana"))
    assert is_in(browser, hosted)

    hosted.direct.admin.revoke_token("ana", "etl")
    hosted.new_token("admin", name="ana")

    assert not is_in(browser, hosted)


@pytest.mark.parametrize("table", [tables.tokens, tables.sign_ins], ids=["the token", "the sign-in"])
def test_expiry_ends_a_sign_in(hosted, table):
    browser = signed_in(hosted)
    with hosted.server.database.transactions.writing() as connection:
        past = datetime.now(UTC) - timedelta(seconds=1)
        connection.execute(update(table).where(table.c.project == hosted.name).values(expires=past))
    hosted.new_token("viewer")  # So that the server reads the tokens again.

    assert not is_in(browser, hosted)


def test_signing_out_ends_a_copy_of_the_cookie_but_no_other_sign_in(hosted):
    browser, other, copy = signed_in(hosted), signed_in(hosted), Browser(hosted.server.url)
    copy.cookies.update(browser.cookies)

    browser.post(f"/ui/{hosted.name}/sign-out", data={"csrf": browser.csrf})

    assert not browser.cookies
    assert (is_in(copy, hosted), is_in(other, hosted)) == (False, True)
    assert audited(hosted, "sign-out") == [("admin", None)]


def test_a_form_needs_its_own_field_and_origin(hosted):
    browser, other = signed_in(hosted), signed_in(hosted)

    def status(csrf, **headers):
        options = {"data": {"csrf": csrf}, "headers": headers, "allow_redirects": False}
        return browser.post(f"/ui/{hosted.name}/sign-out", **options).status_code

    assert {status(csrf) for csrf in (None, "", "é", other.csrf)} == {403}
    assert {status(browser.csrf, Origin=origin) for origin in ("null", "http://127.0.0.1:1")} == {403}
    assert status(browser.csrf, **{"Sec-Fetch-Site": "same-site"}) == 403
    assert attempt(hosted, headers={"Origin": "https://example.com"}).status_code == 403
    assert is_in(browser, hosted)
    assert status(browser.csrf, Origin=hosted.server.url) == 303


def test_a_refused_sign_in_says_why_and_is_audited(hosted):
    wrong, runner = "ctx_" + "A" * 43, hosted.new_token("runner", name="nightly", environments=["Production"])

    replies = [attempt(hosted, token) for token in (wrong, runner, "")] + [attempt(hosted, project=wrong)]

    assert [reply.status_code for reply in replies] == [401, 403, 400, 401]
    assert "no such token" in replies[0].text
    assert not [reply for reply in replies if reply.cookies or wrong in reply.text or runner in reply.text]
    expected = {("(unknown token)", "unauthenticated"), ("nightly", "forbidden")}
    wait_until(lambda: set(audited(hosted, "denied")) == expected, "both refusals are audited")


def test_every_kind_of_answer_has_the_strict_headers(hosted):
    browser = signed_in(hosted)
    replies = [browser.get(path) for path in ("/ui/sign-in", f"/ui/{hosted.name}/", "/ui/sign-in/provider")]
    replies += [attempt(hosted), attempt(hosted, "x" * 17_000)]

    assert [reply.status_code for reply in replies] == [200, 200, 404, 303, 413]
    for reply in replies:
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (reply.headers["cache-control"], reply.headers["x-content-type-options"]) == ("no-store", "nosniff")


def test_a_replica_behind_a_proxy_shares_sign_ins_and_limits_guesses(hosted):
    settings = {"CTX_SERVER_PUBLIC_URL": "https://CTX.example.com:443/", "CTX_SERVER_FAILED_LOGINS": "2"}
    browser = signed_in(hosted)
    with running_server(hosted.server.database_url, settings) as replica:
        there, browser.url = hosted._replace(server=replica), replica.url

        assert is_in(browser, there)
        assert 429 in [attempt(there, "guess").status_code for _ in range(6)]
        assert "Secure" in attempt(there, headers={"Origin": "https://ctx.example.com"}).headers["set-cookie"]


def test_under_tls_the_cookie_is_secure(tmp_path, database_url):
    authority, (ca, pem, key) = trustme.CA(), (tmp_path / name for name in ("ca.pem", "cert.pem", "key.pem"))
    issued = authority.issue_cert("127.0.0.1")
    for blob, path in ((authority.cert_pem, ca), (issued.cert_chain_pems[0], pem), (issued.private_key_pem, key)):
        blob.write_to_path(path)
    with running_server(database_url, args=["--tls-cert", pem, "--tls-key", key], verify=str(ca)) as server:
        reply = attempt(server.project(), headers={"Origin": server.url}, verify=str(ca))

    assert "Secure" in reply.headers["set-cookie"]
