"""JWT, userpass and LDAP logins on a real Vault, with a real slapd. Only GitHub's token endpoint is a stand-in."""

import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from configsvc.model.problems import Status
from tests.support.processes import free_port, wait_until
from tests.support.references import PASSWORD, read
from tests.support.servers import CANARY
from tests.support.slapd import BASE, running_slapd
from tests.support.stand_in import HANG_UP, Answer, forward
from tests.support.trees import FILES, lines, run

KEY = ec.generate_private_key(ec.SECP256R1())
AUDIENCE = "https://vault.example.com/?team=a&b"
LOGIN_PASSWORD = f" {CANARY} é "
LDAP_USER = "etl user?#%41"


def id_token(audience=AUDIENCE, seconds=600):
    now = int(time.time())
    return jwt.encode({"sub": "repo:acme/etl", "aud": audience, "nbf": now - 3600, "exp": now + seconds}, KEY, "ES256")


@pytest.fixture
def pipeline(vault, app):
    """The OS variables of a CI job, but for its JWT."""
    mount = vault.enable_auth("jwt")
    public = KEY.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    vault.call("POST", f"auth/{mount}/config", {"jwt_validation_pubkeys": [public.decode()], "default_role": "etl"})
    role = {"role_type": "jwt", "user_claim": "sub", "bound_audiences": [AUDIENCE], "token_type": "batch"}
    vault.call("POST", f"auth/{mount}/role/etl", role | {"token_policies": [vault.policy(app)], "token_ttl": 1000})
    return {"VAULT_ADDR": vault.address, "CTX_VAULT_JWT_ROLE": "etl", "CTX_VAULT_JWT_MOUNT": mount}


@pytest.fixture
def github(stand_in):
    def issue(request):
        query = parse_qs(urlsplit(request.path).query)
        if request.headers["Authorization"] != f"Bearer {CANARY}" or query["api-version"] != ["2.0"]:
            return Answer(401, {"message": request.headers["Authorization"]})
        return Answer(200, {"value": id_token(query.get("audience", "https://github.com/acme"))})

    server = stand_in(issue)
    server.environ = {
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{server.address}/token?api-version=2.0",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": CANARY,
        "CTX_VAULT_JWT_AUDIENCE": AUDIENCE,
    }
    return server


def test_jwt_from_a_variable(app, pipeline, github):
    environ = pipeline | github.environ | {"CTX_VAULT_JWT": f"{id_token()}\n"}
    assert read(environ, f"{app}#password") == PASSWORD
    assert read(environ | {"CTX_VAULT_JWT_ROLE": ""}, f"{app}#password") == PASSWORD
    for wrong in (id_token("another"), id_token(seconds=-600), CANARY):
        assert read(environ | {"CTX_VAULT_JWT": wrong}, f"{app}#password").code == "vault-login-refused"
    assert github.requests == []


def test_server_reads_its_jwt_file_at_every_login(pipeline, served, tmp_path):
    (tmp_path / "jwt").write_text(CANARY)
    fetch = served(pipeline | {"CTX_VAULT_JWT_FILE": str(tmp_path / "jwt")})
    (tmp_path / "jwt").write_text(id_token())
    assert fetch() == PASSWORD


def test_github_issues_a_jwt_for_each_login(app, pipeline, github, long_lived):
    client = long_lived(pipeline | github.environ)
    for client.now, issued in ((0, 1), (100, 1), (600, 2)):
        assert (client.read(f"{app}#password"), len(github.requests)) == (PASSWORD, issued)
    problem = read(pipeline | github.environ | {"CTX_VAULT_JWT_AUDIENCE": ""}, f"{app}#password")
    assert (problem.code, "CTX_VAULT_JWT_AUDIENCE" in problem.hint) == ("vault-login-refused", True)


def test_job_keeps_githubs_variables_unless_they_are_the_vault_login(vault, app, pipeline, github, folder):
    folder.write(FILES | {"environments/Dev/db.yaml": f"password: {{vault: {app}#password}}"})
    script = "ctx run --job child -- sh -c 'env > seen; echo $password > got'; env >> seen"
    for login, copies in ((pipeline, 0), (vault.approle(app), 2)):
        lines(run(folder, script, env=login | github.environ))
        assert (folder.text("got"), folder.text("seen").count(CANARY)) == (f"{PASSWORD}\n", copies)


def test_github_gives_no_jwt(app, pipeline, github):
    environ = pipeline | github.environ
    assert "id-token: write" in read(pipeline, f"{app}#password").hint
    assert read(environ | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "stale-one"}, f"{app}#password").status is Status.DENIED
    assert read(environ | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "two\nlines"}, f"{app}#password").code == "vault-setting"
    for answer in (HANG_UP, Answer(503, b"<html>"), Answer(200, []), Answer(302, None, [("Location", "/moved")])):
        github.answer = lambda _, answer=answer: answer
        assert read(environ, f"{app}#password").code == "vault-login-unavailable"
    assert github.count("moved") == 0


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with running_slapd(tmp_path_factory.mktemp("slapd"), {LDAP_USER: LOGIN_PASSWORD}) as url:
        yield url


@pytest.fixture
def user(request, vault, app, relay):
    """The OS variables of a user of userpass, or of the method in the parameter."""
    method = getattr(request, "param", "userpass")
    mount, policies = vault.enable_auth(method), {"token_policies": [vault.policy(app)]}
    if method == "ldap":
        config = {"url": request.getfixturevalue("directory"), "userdn": BASE, "userattr": "cn"}
        vault.call("POST", f"auth/{mount}/config", config | policies)
    else:
        vault.call("POST", f"auth/{mount}/users/etl", {"password": LOGIN_PASSWORD} | policies)
    given = {"MOUNT": mount, "USERNAME": LDAP_USER if method == "ldap" else "etl", "PASSWORD": LOGIN_PASSWORD}
    return {"VAULT_ADDR": relay.address} | {f"CTX_VAULT_{method.upper()}_{name}": text for name, text in given.items()}


@pytest.mark.parametrize("user", ["userpass", "ldap"], indirect=True)
def test_wrong_password_is_sent_once_by_a_server_with_several_workers(app, user, relay, served, tmp_path):
    [name] = [name for name in user if name.endswith("PASSWORD")]
    (file := tmp_path / "password").write_text(CANARY)
    fetch = served(user | {name: "", f"{name}_FILE": str(file), "CTX_SERVER_WORKERS": "2"})
    with ThreadPoolExecutor(4) as pool:
        assert all("vault-login-refused" in text for text in pool.map(lambda _: fetch(), range(8)))
    assert relay.count("login") == 1

    file.write_text(f"{LOGIN_PASSWORD}\r\n  \r\n", encoding="utf-16", newline="")
    wait_until(lambda: fetch() == PASSWORD, "the corrected password is used")
    assert ({fetch() for _ in range(8)}, relay.count("login")) == ({PASSWORD}, 2)
    assert read(user, f"{app}#password") == PASSWORD


def test_wrong_password_is_not_repeated_by_a_programs_next_client(app, user, relay, long_lived):
    for minute in range(0, 20, 2):
        client = long_lived(user | {"CTX_VAULT_USERPASS_PASSWORD": CANARY})
        client.now = 60 * minute
        assert client.read(f"{app}#password").code == "vault-login-refused"
    assert relay.count("login") == 2
    assert read(user, f"{app}#password") == PASSWORD


@pytest.mark.parametrize(
    "answer", [HANG_UP, Answer(502), Answer(500, {"errors": ["failed"]})], ids=["lost", "502", "500"]
)
def test_password_without_an_answer_is_sent_less_and_less_often(vault, app, user, relay, long_lived, answer):
    relay.answer = lambda request: answer if "login" in request.path else forward(request, vault.address)
    client = long_lived(user)
    for client.now, attempts in ((0, 1), (0, 2), (59, 2), (60, 3), (179, 3), (180, 4)):
        assert (client.read(f"{app}#password").status, relay.count("login")) == (Status.UNREACHABLE, attempts)


@pytest.mark.parametrize("answer", [HANG_UP, Answer(502)], ids=["lost", "502"])
def test_password_is_sent_as_soon_as_an_outage_ends(app, user, relay, answer):
    working, relay.answer = relay.answer, lambda _: answer
    assert {read(user, f"{app}#password").status for _ in range(4)} == {Status.UNREACHABLE}
    relay.answer = working
    assert (read(user, f"{app}#password"), relay.count("login")) == (PASSWORD, 2)


def test_login_that_had_no_time_to_be_sent_delays_no_other(app, user, relay, long_lived):
    client = long_lived(user)
    assert {client.secrets.keep_alive(0).code for _ in range(4)} == {"vault-timeout"}
    assert (client.read(f"{app}#password"), relay.count("login")) == (PASSWORD, 1)


@pytest.mark.parametrize("user", ["ldap"], indirect=True)
def test_directory_that_is_down_is_not_taken_for_a_wrong_password(vault, app, user, directory):
    config = f"auth/{user['CTX_VAULT_LDAP_MOUNT']}/config"
    vault.call("POST", config, {"url": f"ldap://127.0.0.1:{free_port()}"})
    assert {read(user, f"{app}#password").code for _ in range(3)} == {"vault-login-unavailable"}
    vault.call("POST", config, {"url": directory})
    assert read(user, f"{app}#password") == PASSWORD


def test_mfa_is_named(vault, app, user):
    accessor = vault.call("GET", f"sys/auth/{user['CTX_VAULT_USERPASS_MOUNT']}")["data"]["accessor"]
    method = vault.call("POST", "identity/mfa/method/totp", {"issuer": "example"})["data"]["method_id"]
    rule = {"mfa_method_ids": [method], "auth_method_accessors": [accessor]}
    vault.call("POST", f"identity/mfa/login-enforcement/{vault.unique()}", rule)
    problem = read(user, f"{app}#password")
    assert (problem.status, "MFA" in problem.message) == (Status.DENIED, True)


def test_user_name_cannot_change_the_path(app, user, relay):
    for name in ("../../token/create", "..", "a/b", "a\nb"):
        assert read(user | {"CTX_VAULT_USERPASS_USERNAME": name}, f"{app}#password").code == "vault-setting"
    for name in ("etl?a", "etl#a", "%2e%2e"):
        assert read(user | {"CTX_VAULT_USERPASS_USERNAME": name}, f"{app}#password").code == "vault-login-refused"
    assert [request.path.partition("/login/")[2] for request in relay.requests] == ["etl%3Fa", "etl%23a", "%252e%252e"]


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["VAULT_ROLE_ID", "CTX_VAULT_JWT_ROLE"], id="two-methods"),
        pytest.param(["CTX_VAULT_USERPASS_USERNAME", "CTX_VAULT_LDAP_PASSWORD"], id="halves-of-two-methods"),
        pytest.param(["VAULT_SECRET_ID", "CTX_VAULT_WRAPPED_SECRET_ID"], id="plain-and-wrapped"),
        pytest.param(["CTX_VAULT_JWT", "CTX_VAULT_JWT_FILE"], id="two-jwts"),
        pytest.param(["CTX_VAULT_LDAP_USERNAME"], id="no-password"),
        pytest.param(["CTX_VAULT_LDAP_PASSWORD"], id="no-user-name"),
        pytest.param(["CTX_VAULT_CERT_ROLE"], id="no-certificate"),
    ],
)
def test_unclear_login_names_its_variables_and_sends_nothing(stand_in, names):
    server = stand_in(lambda _: Answer(500))
    problem = read({"VAULT_ADDR": server.address} | dict.fromkeys(names, PASSWORD), "secret/app#password")
    assert (problem.code, server.requests) == ("vault-setting", [])
    assert all(name in problem.message + problem.hint for name in names)


def test_other_tools_variables_do_not_choose_a_method(vault, app, github):
    others = {"VAULT_ID_TOKEN": id_token(), "VAULT_AUTH_ROLE": "etl", "AWS_ROLE_ARN": "etl"}
    assert read(vault.environ(app) | github.environ | others, f"{app}#password") == PASSWORD
    assert github.requests == []
