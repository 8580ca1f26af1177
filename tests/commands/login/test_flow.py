"""`ctx login`, `logout` and `whoami` as a person uses them, with a real OpenID provider and Chromium."""

import json
import re
import shlex
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
import requests

from configsvc.commands.login.callback import listening
from configsvc.commands.login.flow import LoginFlow
from configsvc.commands.shared.stores import Stores
from configsvc.model.browser_login import code_for
from configsvc.model.problems import Refusal
from configsvc.store.remote.saved_logins import SavedLogin
from configsvc.workspace.folder import Workspace
from tests.docs.pages import blocks
from tests.server.auth.test_oidc import at_provider, finish, real_provider
from tests.support.browser import assert_accessible
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.sign_in import Browser
from tests.support.workspaces import CTX, clean_environ

GROUPS = [
    {"group": "etl", "roles": ["editor"]},
    {"group": "release", "roles": ["approver"]},
    {"group": "finance", "roles": ["admin"]},
]
ELSEWHERE = "https://ctx.example.com"
"""Nothing is sent here."""


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    with real_provider(thin_tokens=False) as settings:
        environ = {f"CTX_SERVER_{name.upper()}": value for name, value in settings.items()}
        environ["CTX_SERVER_OIDC_GROUPS"] = json.dumps(GROUPS)
        store, port = f"sqlite:///{tmp_path_factory.mktemp('login')}/store.db", urlsplit(settings["public_url"]).port
        with running_server(store, environ, ["--port", port]) as server:
            yield server.project("default")


@pytest.fixture
def env(hosted, tmp_path):
    return {"CTX_URL": hosted.server.url, "XDG_CONFIG_HOME": str(tmp_path / "config"), "SSH_CONNECTION": ""}


def confirmed(link, person):
    """Follows the link without a real browser, and returns the code that the page shows."""
    browser = Browser(link.partition("/ui/")[0])
    address = browser.get(link, allow_redirects=False).headers["location"]
    page = browser.get(finish(browser, at_provider(address, person)).headers["location"])
    done = browser.post(page.url, data={"csrf": re.search(r'name="csrf" value="(\w+)"', page.text)[1]})
    return re.search(r'class="token">(.*?)<', done.text)[1]


def log_in(env, person):
    flow = LoginFlow(Stores(env, None))
    return flow.finish(confirmed(flow.link(), person)).token


@contextmanager
def started(folder, env, *arguments):
    """Yields the process of `ctx login`, and the link that it printed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([CTX, *arguments], cwd=folder.root, env=clean_environ(env), text=True, **pipes) as process:
        try:
            yield process, next(line.strip() for line in process.stderr if "/ui/" in line)
        finally:
            process.kill()


def confirm_in(tab, link):
    tab.goto(link)
    tab.locator("input[name=person]").fill("ana")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/ui/default/login?*")
    assert_accessible(tab)
    tab.get_by_role("button", name="Confirm").click()


def test_the_guides_example_in_chromium(hosted, env, folder, tab, tmp_path):
    text = next(block.text for block in blocks("access") if block.heading == "Log in from the command line")
    export, *lines = (shlex.split(line) for line in text.replace(ELSEWHERE, hosted.server.url).splitlines())
    login, whoami, logout = (line[1:] for line in lines)
    assert export == ["export", f"CTX_URL={env['CTX_URL']}"]
    opened = tmp_path / "opened"
    browser = f"""sh -c 'echo "$0" > {opened}' %s"""

    with started(folder, env | {"BROWSER": browser}, *login) as (process, link):
        wait_until(lambda: opened.exists() and opened.read_text().strip() == link, "the browser is opened")
        confirm_in(tab, link)
        tab.get_by_text("return to the terminal").wait_for()
        said = process.stderr.read()
        assert process.wait(30) == 0, said

    (file,) = (tmp_path / "config/configsvc/logins").iterdir()
    token = json.loads(file.read_text())["token"]
    assert "as oidc:ana@example.com, until" in said and token not in said
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert re.match(r"name +oidc:ana@example.com\nkind +person\n", folder.ok(*whoami, env=env).out)
    assert "Logged out" in folder.ok(*logout, env=env).err
    assert (file.exists(), hosted.request("GET", "whoami", token).status_code) == (False, 401)
    assert "ctx login" in folder.run(*whoami, env=env).err
    assert "not logged in" in folder.ok(*logout, env=env).err


def test_over_ssh_the_code_is_pasted(hosted, env, folder, tab):
    remote = env | {"SSH_CONNECTION": "127.0.0.1 50000 127.0.0.1 22", "DISPLAY": ":0", "CTX_URL": ""}

    with started(folder, remote | {"CTX_TOKEN": hosted.token}, "login", f"{hosted.server.url}/") as (process, link):
        confirm_in(tab, link)
        code = tab.locator(".token").inner_text()
        assert_accessible(tab)
        said = process.communicate(f" {code[:30]} {code[30:]}\r\n", 30)[1]

    assert process.returncode == 0 and "CTX_TOKEN is set" in said and "set CTX_URL=" in said
    assert folder.ok("whoami", "--format=json", env=env).json["name"] == "oidc:ana@example.com"
    assert folder.ok("whoami", "--format=json", env=env | {"CTX_TOKEN": hosted.token}).json["name"] == "admin"


def test_people_push_and_approve_under_their_own_names_and_a_job_finds_the_login(hosted, env, example, tmp_path):
    ana, reviewer, admin = (env | {"XDG_CONFIG_HOME": str(tmp_path / name)} for name in "abc")
    *_, token = map(log_in, (ana, reviewer, admin), ("ana", "Zk3-x9", "clerk"))
    example.ok("push", "-m", "Start", env=ana | {"CTX_AUTHOR": "someone else"})
    example.ok("protect", "Production", env=admin)
    example.ok("set", "hr_db.pool_max=19", "--env", "Production")

    assert example.run("push", "-m", "A larger pool", env=ana).status == 5
    # The reviewer's unverified address is Ana's, so they are taken for one person.
    assert [example.run("change", "approve", "1", env=who).status for who in (ana, reviewer, admin)] == [4, 4, 0]

    assert hosted.direct.head().author == "oidc:ana@example.com"
    assert hosted.direct.changes.get(1).approved_by == ["oidc:clerk"]
    job = example.spawn(
        "run", "--env", "Production", "--group", "dwh_db", "--", "sh", "-c", "env; ctx whoami", env=admin
    )
    assert "oidc:clerk" in job.out and token not in job.out, job.err


def test_a_new_login_ends_the_one_that_it_replaces(hosted, env):
    tokens = log_in(env, "ana"), log_in(env, "clerk")

    assert [hosted.request("GET", "whoami", token).status_code for token in tokens] == [401, 200]


def test_a_login_goes_only_to_its_own_addresses_and_project(env, folder, server):
    log_in(env, "ana")
    others = [{"CTX_PROJECT": "other"}, {"CTX_URL": server.url}, {"CTX_URL": f"{env['CTX_URL']},{server.url}"}]

    assert all("The server needs a token" in folder.run("whoami", env=env | other).err for other in others)


def test_a_login_confirms_the_server_in_ctx_yaml_but_not_for_a_token(env, example):
    example.write({"ctx.yaml": f"store: {ELSEWHERE}\n"})
    env, workspace = env | {"CTX_URL": ""}, Workspace(example.root)
    with pytest.raises(Refusal, match="cannot decide"):
        _ = Stores(env, workspace).connection

    SavedLogin(env, ["https://CTX.example.com:443"], "default").write("ctx_login_mine")

    assert Stores(env, workspace).connection.token == "ctx_login_mine"
    with pytest.raises(Refusal, match="cannot decide"):
        _ = Stores(env | {"CTX_TOKEN": "ctx_for_another_server"}, workspace).connection


def test_a_revoked_person_is_told_to_log_in_and_can_still_log_out(hosted, env, folder):
    log_in(env, "ana")
    hosted.direct.admin.revoke_token("oidc:ana@example.com", "etl")

    result = folder.run("whoami", env=env)

    assert (result.status, "Run `ctx login`" in result.err) == (4, True)
    folder.ok("logout", env=env)


def test_logging_out_during_an_outage_deletes_the_login_and_says_what_is_left(env, folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        saved = SavedLogin(env, [url], "default")
        saved.write("ctx_login_mine")

        result = folder.run("logout", url, "--timeout=0.1", env=env)

    assert (result.status, saved.read(), "the server did not end it" in result.err) == (3, None, True)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"token": 1}', b'{"token": "a\\nb"}', b"\xff"], ids=range(5))
def test_a_damaged_file_counts_as_no_login(env, content):
    saved = SavedLogin(env, [ELSEWHERE], "default")
    saved.write("ctx_login_mine")
    next(saved.prepare().iterdir()).write_bytes(content)

    assert saved.read() is None


@pytest.mark.parametrize("fault", ["cut-short", "another-server"])
def test_a_code_that_is_not_from_this_server_is_not_sent_to_it(env, fault):
    flow = LoginFlow(Stores(env, None))
    code = confirmed(flow.link(), "ana")

    with pytest.raises(Refusal, match="not a complete code"):
        flow.finish(code[:-1] if fault == "cut-short" else code_for(code[:43], ELSEWHERE))
    assert flow.finish(code).name == "oidc:ana@example.com"
    with pytest.raises(Refusal, match="was used already"):
        flow.finish(code)


def test_a_login_that_cannot_work_is_refused_before_the_browser_opens(env, folder, server, tmp_path):
    (tmp_path / "file").touch()
    cases = {
        "No server is named": {"CTX_URL": ""},
        "no OpenID Connect provider": {"CTX_URL": server.url},
        "not the address that you gave": {"CTX_URL": env["CTX_URL"].replace("127.0.0.1", "localhost")},
        "cannot be written": {"XDG_CONFIG_HOME": str(tmp_path / "file")},
    }

    for message, changed in cases.items():
        result = folder.run("login", "--no-browser", env=env | changed)
        assert result.status and message in result.err and "/ui/" not in result.err


def test_the_listener_waits_for_its_own_state_and_then_gives_up():
    with listening("mine") as callback, requests.Session() as browser:
        browser.trust_env, address = False, f"http://127.0.0.1:{callback.port}/"
        with socket.create_connection(("127.0.0.1", callback.port)):  # A browser's spare connection sends nothing.
            assert browser.get(f"{address}?state=other&code=wrong", timeout=10).status_code == 404
            assert browser.get(f"{address}?state=mine&code=right", timeout=10).ok

        assert callback.wait() == "right"
        with pytest.raises(Refusal, match="not confirmed in time"):
            callback.wait(0)


def test_whoami_describes_a_token_and_the_author_without_a_server(hosted, example):
    token = hosted.new_token("runner", name="nightly", environments=["Test"])

    assert example.ok("whoami", "--format=json", env=hosted.environ | {"CTX_TOKEN": token}).json == {
        "name": "nightly",
        "kind": "token",
        "store": hosted.server.url,
        "project": "default",
        "expires": None,
        "roles": ["runner"],
        "environments": ["Test"],
        "jobs": [],
        "customers": [],
    }
    assert re.match(r"name +etl\nkind +database\n", example.ok("whoami", env={"CTX_AUTHOR": "etl"}).out)
