"""The AWS IAM login on a real Vault. STS is a stand-in, which checks the signature of the request that it receives."""

import os
import re
import sys
from importlib import import_module

import pytest

from configsvc.model.problems import Status
from tests.support.references import PASSWORD, read
from tests.support.servers import CANARY
from tests.support.stand_in import Answer

pytestmark = pytest.mark.usefixtures("loopback_only")

ARN = "arn:aws:iam::123456789012:user/etl"
KEYS = {"AWS_ACCESS_KEY_ID": "AKIAEXAMPLE", "AWS_SECRET_ACCESS_KEY": CANARY, "AWS_SESSION_TOKEN": f"session-{CANARY}"}
IDENTITY = (
    f"<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>{ARN}</Arn><UserId>AIDAEXAMPLE</UserId>"
    "<Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>"
)


def signed_region(request):
    return request.headers["Authorization"].split("/")[2]


def get_caller_identity(request):
    auth, awsrequest, credentials = (
        import_module(f"botocore.{name}") for name in ("auth", "awsrequest", "credentials")
    )
    names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", request.headers["Authorization"]).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    received = awsrequest.AWSRequest(request.method, f"https://{headers['host']}{request.path}", headers, request.body)
    received.context["timestamp"] = headers["x-amz-date"]
    signer = auth.SigV4Auth(credentials.Credentials(*KEYS.values()), "sts", signed_region(request))
    expected = signer.signature(signer.string_to_sign(received, signer.canonical_request(received)), received)
    is_valid = signature == expected and headers["x-amz-security-token"] == KEYS["AWS_SESSION_TOKEN"]
    return Answer(
        200 if is_valid else 403, IDENTITY.encode() if is_valid else b"<Error/>", [("Content-Type", "text/xml")]
    )


@pytest.fixture
def sts(vault, app, stand_in):
    server, mount = stand_in(get_caller_identity), vault.enable_auth("aws")
    client = dict.fromkeys(("endpoint", "sts_endpoint", "iam_endpoint"), server.address)
    client |= {"access_key": "AKIAVAULT", "secret_key": "vaults-own", "sts_region": "us-east-1", "max_retries": 0}
    vault.call("POST", f"auth/{mount}/config/client", client | {"iam_server_id_header_value": "vault.example.com"})
    role = {"auth_type": "iam", "bound_iam_principal_arn": ARN, "resolve_aws_unique_ids": False}
    vault.call("POST", f"auth/{mount}/role/etl", role | {"token_policies": [vault.policy(app)]})
    given = {"ROLE": "etl", "MOUNT": mount, "SERVER_ID": "vault.example.com"}
    server.environ = {"VAULT_ADDR": vault.address} | {f"CTX_VAULT_AWS_{name}": text for name, text in given.items()}
    return server


@pytest.fixture
def keys(monkeypatch):
    for name, text in KEYS.items():
        monkeypatch.setenv(name, text)


def test_request_is_signed_for_the_endpoint_that_vault_asks(app, sts, keys, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    china = {"CTX_VAULT_AWS_REGION": "cn-north-1", "CTX_VAULT_AWS_STS_ENDPOINT": "https://sts.example.com"}
    for given in ({}, {"CTX_VAULT_AWS_REGION": "eu-west-1"}, china):
        assert read(os.environ | sts.environ | given, f"{app}#password") == PASSWORD
    assert [*dict.fromkeys((request.headers["Host"], signed_region(request)) for request in sts.requests)] == [
        ("sts.amazonaws.com", "us-east-1"),
        ("sts.eu-west-1.amazonaws.com", "eu-west-1"),
        ("sts.example.com", "cn-north-1"),
    ]
    # The stand-in signs in its own threads.
    assert not [r for r in caplog.records if CANARY in r.getMessage() and "process_request" not in r.threadName]


def test_keys_come_from_the_given_variables_and_not_from_the_process(app, sts, keys, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "delivered-to-the-job")
    assert read(os.environ | sts.environ, f"{app}#password").code == "vault-login-refused"
    assert read(os.environ | sts.environ | KEYS, f"{app}#password") == PASSWORD


def test_server_logs_in(sts, served, keys):
    assert served(dict(os.environ) | sts.environ)() == PASSWORD


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        pytest.param("CTX_VAULT_AWS_SERVER_ID", "", "vault-login-refused", id="no-server-id"),
        pytest.param("CTX_VAULT_AWS_REGION", "example.com/", "vault-setting", id="host-for-a-region"),
        pytest.param("CTX_VAULT_AWS_STS_ENDPOINT", "sts", "vault-setting", id="endpoint-without-scheme"),
    ],
)
def test_wrong_setting_is_named(app, sts, keys, name, value, code):
    problem = read(os.environ | sts.environ | {name: value}, f"{app}#password")
    assert (problem.code, name in problem.message + problem.hint, sts.requests) == (code, True, [])


def test_incomplete_keys_and_a_missing_extra(app, sts, keys, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    problem = read(os.environ | sts.environ, f"{app}#password")
    assert (problem.status, "are incomplete" in problem.message) == (Status.DENIED, True)
    monkeypatch.setitem(sys.modules, "boto3", None)
    problem = read(os.environ | sts.environ, f"{app}#password")
    assert ("boto3 is not installed" in problem.message, "Run: " in problem.hint) == (True, True)


ROLE = "role_arn = arn:aws:iam::123456789012:role/etl\nsource_profile = own\n"
SSO = "sso_start_url = https://sso.test\nsso_region = eu-west-1\nsso_account_id = 1\nsso_role_name = etl\n"


@pytest.mark.parametrize(
    ("profile", "status", "outcome", "words"),
    [
        pytest.param(f"{ROLE}mfa_serial = m\n", 403, Status.DENIED, "asks for an MFA code", id="MFA"),
        pytest.param(SSO, 403, Status.DENIED, "aws sso login", id="no-single-sign-on"),
        pytest.param(ROLE, 403, Status.DENIED, "trust policy", id="role-refused"),
        pytest.param(ROLE, 503, Status.UNREACHABLE, "AWS failed", id="STS-down"),
    ],
)
def test_credentials_fail_as_for_a_secret_in_aws(app, sts, monkeypatch, tmp_path, profile, status, outcome, words):
    own = "[profile own]\naws_access_key_id = AKID\naws_secret_access_key = key\n"
    (tmp_path / "config").write_text(f"[default]\nregion = eu-west-1\n{profile}{own}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", sts.address)
    sts.answer = lambda request: Answer(status, b"<ErrorResponse><Error><Code>Failed</Code></Error></ErrorResponse>")
    problem = read(os.environ | sts.environ, f"{app}#password")
    assert (problem.status, words in problem.message + problem.hint) == (outcome, True)
