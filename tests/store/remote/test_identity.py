"""`ctx` as a workload, against a real server."""

import json
import shlex

import pytest

from configsvc.model.runs import RunQuery
from configsvc.store.remote import identity
from configsvc.store.remote.connection import Connection
from tests.support.issuers import AUDIENCE, REQUEST_TOKEN, SUBJECT, workload_environ
from tests.support.servers import CANARY
from tests.support.stand_in import Answer, running_stand_in
from tests.support.state import FILES, current
from tests.support.workspaces import CTX

GET = "get", "size", "--env=Production", "--job=plain"
SECRET = {"schemas/jobs/login.yaml": "variables:\n  password: {secret: true, default: {env: SERVER_SECRET}}\n"}


@pytest.fixture
def hosted(server, issuer):
    hosted = server.project().publish(FILES | SECRET).allow("Production", "env:SERVER_SECRET")
    issuer.trust(hosted)
    return hosted


@pytest.fixture
def file(tmp_path):
    return tmp_path / "jwt"


@pytest.fixture
def environ(hosted, issuer, file, tmp_path):
    return workload_environ(hosted, file, issuer.jwt()) | {"CTX_CACHE_DIR": str(tmp_path / "cache")}


@pytest.fixture
def on_github(hosted, issuer):
    return {"CTX_URL": hosted.server.url, "CTX_PROJECT": hosted.name, "CTX_IDENTITY_AUDIENCE": AUDIENCE} | issuer.github


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_in_any_usual_way(folder, environ, issuer, file, encoding):
    file.write_bytes(f"{issuer.jwt(padding='x' * 5000)}\r\n".encode(encoding))
    assert folder.ok(*GET, env=environ).out == "5\n"


def test_a_token_comes_first_and_may_be_a_jwt(folder, environ, issuer, file):
    file.unlink()
    assert "CTX_IDENTITY_TOKEN_FILE cannot be read" in folder.run(*GET, env=environ).err
    assert folder.ok(*GET, env=environ | {"CTX_TOKEN": issuer.jwt(padding="x" * 5000)}).out == "5\n"


def test_errors_name_the_cause_and_never_the_jwt(folder, environ, issuer, file):
    jwt = issuer.jwt(aud="vault")
    for content, given, cause in (
        (jwt, file, "the audience 'vault'"),
        (f'{{"value": "{jwt}"}}', file, "something other than one JWT"),
        ("", file, "something other than one JWT"),
        ("", jwt, "Put the JWT in CTX_TOKEN"),
        ("", "", "A workload can set CTX_IDENTITY_TOKEN_FILE"),
    ):
        file.write_text(content)
        result = folder.run(*GET, env=environ | {"CTX_IDENTITY_TOKEN_FILE": str(given)})
        assert (result.status, cause in result.err, jwt[-40:] in result.err) == (4, True, False), result.err


def test_a_request_is_repeated_if_its_jwt_was_replaced_while_it_waited(environ, issuer, file):
    def answer(request):
        if request.headers["Authorization"] == f"Bearer {new}":
            return Answer(200, {})
        file.write_text(new)
        return Answer(401, {"problems": [{"code": "unauthenticated", "message": "It is expired."}]})

    new = issuer.jwt()
    with running_stand_in(answer) as stand_in:
        assert Connection(environ, stand_in.address, "default", 30).request("GET", "head").status == 200


def test_a_run_outlives_its_jwt(folder, hosted, environ, issuer, file):
    ctx, expired = shlex.quote(CTX), shlex.quote(issuer.jwt(seconds=-3600))
    script = f"""
        test -z "$CTX_IDENTITY_TOKEN_FILE" && {ctx} return last_id=7 || exit 1
        for attempt in $(seq 20); do {ctx} runs list 2>&1 | grep -q running && break; done
        echo {expired} > {shlex.quote(str(file))}
    """
    result = folder.spawn("run", "--env=Production", "--job=load", "--", "sh", "-c", script, env=environ, timeout=120)
    assert (result.status, result.err) == (0, "")
    assert current(hosted.direct.state) == {"last_id": 7}
    [run] = hosted.direct.runs.list(RunQuery())
    assert (run.actor, run.outcome) == (f"trust:jobs:{SUBJECT}", "succeeded")


def test_github_is_asked_again_after_a_minute_and_may_be_down_for_a_moment(folder, issuer, on_github, monkeypatch):
    assert [folder.ok(*GET, env=on_github).out for _ in range(2)] == ["5\n"] * 2
    assert issuer.count("id-token?api-version=2.0&audience=configsvc") == 1
    monkeypatch.setattr(identity, "_GITHUB_REUSE_SECONDS", 0)
    folder.ok(*GET, env=on_github)
    assert issuer.count("id-token") > 1
    issuer.answer = lambda request: Answer(503)
    assert folder.ok(*GET, env=on_github).out == "5\n"
    assert folder.run(*GET, env=on_github | {"CTX_IDENTITY_AUDIENCE": "other"}).status == 3


def test_a_job_does_not_inherit_githubs_credential_but_its_ctx_logs_in(folder, on_github):
    script = f"echo $ACTIONS_ID_TOKEN_REQUEST_TOKEN; {shlex.quote(CTX)} runs list --format json > runs.json"
    result = folder.spawn("run", "--no-mask", *GET[2:], "--", "sh", "-c", script, env=on_github)
    assert result.status == 0, result.err
    assert REQUEST_TOKEN not in result.out
    assert "runs" in json.loads(folder.text("runs.json"))


@pytest.mark.parametrize("token", ["", "wrong-token"])
def test_github_needs_the_permission(folder, on_github, token):
    result = folder.run(*GET, env=on_github | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": token})
    assert (result.status, "id-token: write" in result.err) == (4, True)


def test_the_offline_cache_survives_a_new_jwt_and_holds_secrets_only_with_a_key(folder, hosted, environ, issuer, file):
    def get(name, job, extra=None):
        options = "--env=Production", f"--job={job}", "--max-stale=1h", "--reveal", f"--timeout={timeout}"
        return folder.run("get", name, *options, env=environ | (extra or {}))

    key, timeout = {"CTX_CACHE_KEY": "k" * 32}, 30
    with running_stand_in(None) as relay:
        relay.answer = lambda request: _relayed(request, hosted)
        environ["CTX_URL"] = relay.address
        assert get("size", "plain").err == ""
        assert "CTX_CACHE_KEY" in get("password", "login").err
        assert get("password", "login", key).err == ""
        assert "32 characters" in get("password", "login", {"CTX_CACHE_KEY": "short"}).err

    file.write_text(issuer.jwt(jti="new"))
    timeout = 0.1
    assert get("size", "plain").out == "5\n"
    assert get("password", "login").status == 3
    assert get("password", "login", key).out == f"{CANARY}\n"
    assert get("password", "login", {"CTX_CACHE_KEY": "x" * 32}).status == 3
    file.write_text(issuer.jwt(sub="another"))
    assert get("size", "plain").status == 3


def _relayed(request, hosted):
    headers = {name: text for name, text in request.headers.items() if name != "Host"}
    reply = hosted.server.request(request.method, request.path, headers=headers, data=request.body)
    return Answer(reply.status_code, reply.content, [item for item in reply.headers.items() if "ctx-" in item[0]])
