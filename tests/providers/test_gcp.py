import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from configsvc.providers import retries
from tests.support.cloud_reads import Reader, in_turn
from tests.support.gcp import CREDENTIALS, TOKEN, error, payload
from tests.support.workspaces import codes, one_group, problems

NAME = "acme-prod/db"
VERSION = "projects/1/secrets/db/versions/1"
VARIABLE = "password: {type: string, secret: true}"


@pytest.fixture
def gcp(secret_manager, monkeypatch):
    reader = Reader("gcp", secret_manager, monkeypatch)
    secret_manager.write(NAME, "value-canary")
    return reader


@pytest.fixture
def use_credentials(gcp, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
    return (tmp_path / "credentials.json").write_text


@pytest.mark.parametrize(
    "value",
    [
        *(
            f"'{project}/db'"
            for project in ("short", "a" * 31, "Acme-Prod", "acme-prod-", "1acme-prod", "..", "-", "*")
        ),
        *(f"'acme-prod/{name}'" for name in ("", "..", "db/versions/1", "db:destroy", "db?x", "dä", "d" * 256)),
        "projects/acme-prod/secrets/db",
        *(f"{NAME}, version: '{version}'" for version in ("0", "..", "1:destroy", "-a", "1a", "a" * 64)),
    ],
)
def test_a_name_or_version_that_google_does_not_allow_is_refused(value):
    assert codes(problems(one_group(VARIABLE, f"password: {{gcp: {value}}}"))) in (["bad-reference"], ["bad-value"])


@pytest.mark.parametrize("name", ["123456789012/DB_main-1", "example.com:acme-prod/db", f"{'a' * 30}/{'d' * 255}"])
def test_a_name_that_google_allows_is_read(gcp, folder, name):
    gcp.service.write(name, "pinned")
    gcp.service.write(name, "latest")
    folder.write(one_group(VARIABLE, f"password: {{gcp: '{name}', version: 1}}"))
    assert folder.ok("get", "password", "--env", "Dev", "--reveal").out == "pinned\n"


def test_an_alias_reports_the_version_that_it_stands_for(gcp):
    gcp.service.write(NAME, "approved", alias="Live_1")
    gcp.service.write(NAME, "newest")
    found = gcp.read(NAME, "Live_1")
    assert (found.reveal(), found.version) == ("approved", "2")


@pytest.mark.parametrize(("name", "version"), [("acme-prod/absent", None), ("acme-prod/DB", None), (NAME, "2")])
def test_a_secret_or_version_that_does_not_exist_is_missing(gcp, name, version):
    assert gcp.refusal(name, version).startswith("secret-missing")


@pytest.mark.parametrize("state", ["DISABLED", "DESTROYED"])
def test_an_earlier_version_does_not_replace_one_that_is_out_of_use(gcp, state):
    gcp.service.write(NAME, "value-canary", state)
    assert gcp.refusal(NAME).startswith(f"secret-deleted: Cannot read gcp:{NAME}: the version is {state.lower()}.")


@pytest.mark.parametrize(
    ("reply", "code", "cause"),
    [
        (error(403, "PERMISSION_DENIED", reason="IAM_PERMISSION_DENIED"), "secret-denied", "secretAccessor"),
        (error(403, "PERMISSION_DENIED", reason="SERVICE_DISABLED"), "secret-denied", "API is not enabled"),
        (error(403, "PERMISSION_DENIED", reason="SECURITY_POLICY_VIOLATED"), "secret-denied", "VPC Service Controls"),
        (error(403, "PERMISSION_DENIED", reason="CONSUMER_INVALID"), "secret-denied", "project does not exist"),
        (error(401, "UNAUTHENTICATED"), "secret-denied", "does not accept the token"),
        (error(400, "FAILED_PRECONDITION", "The key's state is: DISABLED."), "secret-unreadable", "Cloud KMS"),
    ],
)
def test_a_refusal_names_its_cause(gcp, reply, code, cause):
    gcp.service.on_read = lambda request: reply
    refusal = gcp.refusal(NAME)
    assert refusal.startswith(code) and cause in refusal


@pytest.mark.parametrize("checksum", [0, 1])
def test_a_damaged_value_is_read_again_and_never_delivered(gcp, checksum):
    damaged = payload(VERSION, b"damaged-canary", checksum)
    gcp.service.on_read = in_turn(damaged)
    assert gcp.value(NAME) == "value-canary"
    gcp.service.on_read = lambda request: damaged
    assert "checksum does not match" in gcp.refusal(NAME)


def test_the_checksum_is_optional(gcp):
    gcp.service.on_read = in_turn(payload(VERSION, b"unchecked", None))
    assert gcp.value(NAME) == "unchecked"


@pytest.mark.parametrize("data", [b"canary\xff\x00", "canary".encode("utf-16")])
def test_a_value_that_is_not_utf_8_is_refused(gcp, data):
    gcp.service.write(NAME, data)
    assert gcp.refusal(NAME).startswith("secret-not-text")


@pytest.mark.parametrize("text", [None, "canary", '{"type": "canary"}', '{"type": "service_account"}', '["canary"]'])
def test_a_bad_file_of_credentials_is_named(gcp, use_credentials, text):
    if text:
        use_credentials(text)
    assert "file of Google credentials" in gcp.refusal(NAME)


def test_revoked_credentials_are_denied_until_their_file_is_replaced(gcp, use_credentials):
    use_credentials(json.dumps(CREDENTIALS | {"refresh_token": "revoked-canary"}))
    refusal = gcp.refusal(NAME)
    assert refusal.startswith("secret-denied") and "gave no token" in refusal
    use_credentials(json.dumps(CREDENTIALS))
    time.sleep(retries.RETRY_SECONDS)
    assert gcp.value(NAME) == "value-canary"


def test_the_library_s_warning_about_gcloud_s_login_does_not_reach_a_job(gcp, use_credentials, folder):
    from google.auth._cloud_sdk import CLOUD_SDK_CLIENT_ID

    # The token is still valid, so the library asks for no other.
    login = {"type": "authorized_user", "client_id": CLOUD_SDK_CLIENT_ID, "token": TOKEN}
    use_credentials(json.dumps(CREDENTIALS | login | {"expiry": "2200-01-01T00:00:00Z"}))
    folder.write(one_group(VARIABLE, f"password: {{gcp: {NAME}}}"))
    assert folder.spawn("get", "password", "--env", "Dev", "--reveal")[:3] == (0, "value-canary\n", "")


def test_a_service_account_s_key_signs_its_own_token(gcp, use_credentials):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {"type": "service_account", "client_email": "runner@google.test", "private_key": pem.decode()}
    use_credentials(json.dumps(account | {"token_uri": CREDENTIALS["token_url"], "universe_domain": "google.test"}))
    gcp.service.on_read = in_turn(payload(VERSION, b"signed", None))
    assert gcp.value(NAME) == "signed"
    token = gcp.service.reads[0].headers["Authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, key.public_key(), ["RS256"], {"verify_aud": False})["iss"] == "runner@google.test"
    assert gcp.service.logins == []
