"""Secrets Manager and Parameter Store through boto3, against moto. A relay adds the failures that moto lacks."""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, Status
from configsvc.providers import aws as provider
from configsvc.providers import retries
from configsvc.providers.deadline import Deadline
from configsvc.providers.registry import Providers
from tests.support.aws import ACCOUNT, error
from tests.support.processes import free_port
from tests.support.stand_in import HANG_UP, Answer, running_stand_in
from tests.support.workspaces import CTX

CANARY = "aws-canary-7Qx"
LOGIN = json.dumps({"user": "etl", "password": CANARY, "port": 5432})
BOTH = [Reference("aws", "prod/db#password"), Reference("ssm", "/prod/db#password")]
each_kind = pytest.mark.parametrize("reference", BOTH, ids=["aws", "ssm"])


@pytest.fixture(scope="module", autouse=True)
def stored(aws):
    aws.write_parameter("/prod/db", LOGIN)
    return aws.write("prod/db", LOGIN)


@pytest.fixture(autouse=True)
def relay(aws, monkeypatch):
    """This process reaches moto through a stand-in, whose answers a test may replace."""
    monkeypatch.setattr(retries, "RETRY_SECONDS", 0.05)
    with running_stand_in(aws.forward) as server:
        for name, text in (aws.environ | {"AWS_ENDPOINT_URL": server.address}).items():
            monkeypatch.setenv(name, text)
        yield server


def providers(timeout=60):
    return Providers(os.environ, Path(), timeout)


def read(*reference, timeout=60):
    [outcome] = providers(timeout).read([Reference(*reference)]).values()
    assert CANARY not in repr(outcome)
    return outcome


def value(*reference):
    outcome = read(*reference)
    assert not isinstance(outcome, Problem), outcome
    return outcome.reveal()


def without_keys(monkeypatch, file=None):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    if file:
        monkeypatch.setenv("AWS_CONFIG_FILE", str(file))


@pytest.mark.parametrize(("kind", "name"), [("aws", "prod/db"), ("ssm", "/prod/db")])
def test_all_keys_and_the_whole_text_come_from_one_read(relay, kind, name):
    found = providers().read([Reference(kind, name + key) for key in ("#password", "#port", "")])

    assert [reading.reveal() for reading in found.values()] == [CANARY, 5432, LOGIN]
    assert len(relay.requests) == 1


@pytest.mark.parametrize("text", ["1e3", "007", " padded \n", "é€😀", "null", "x" * 65_536], ids=lambda text: text[:8])
def test_text_arrives_unchanged(aws, text):
    aws.write("text", text)

    assert value("aws", "text") == text


def test_a_secret_is_pinned_by_id_or_by_staging_label(aws):
    first, label = aws.write("rotated", "one")["VersionId"], "a-label-that-is-as-long-as-a-version-id"
    aws.secrets.put_secret_value(SecretId="rotated", SecretString="two", ClientRequestToken="terraform-" + "1" * 26)
    last = aws.write("rotated", "three")["VersionId"]
    aws.secrets.update_secret_version_stage(SecretId="rotated", VersionStage=label, MoveToVersionId=first)
    versions = [None, first, "AWSPREVIOUS", "terraform-" + "1" * 26, label]

    assert [value("aws", "rotated", version) for version in versions] == ["three", "one", "two", "two", "one"]
    assert read("aws", "rotated").version == last


def test_a_parameter_is_pinned_by_number_or_by_label(aws):
    for text in ("one", "two", "three"):
        aws.write_parameter("/rotated", text)
    aws.parameters.label_parameter_version(Name="/rotated", ParameterVersion=2, Labels=["approved"])

    assert [value("ssm", "/rotated", version) for version in (None, "1", "approved")] == ["three", "one", "two"]
    assert read("ssm", "/rotated").version == 3


def test_a_binary_secret_must_be_text(aws):
    aws.secrets.create_secret(Name="pem", SecretBinary="clé\n".encode())
    aws.secrets.create_secret(Name="keystore", SecretBinary=b"\xfe\xed" + CANARY.encode())

    assert value("aws", "pem") == "clé\n"
    assert read("aws", "keystore").code == "secret-not-text"


def test_an_arn_selects_its_region_and_needs_no_default_one(aws, monkeypatch):
    arn = aws.client("secretsmanager", "us-east-2").create_secret(Name="prod/db", SecretString="ohio")["ARN"]
    aws.client("ssm", "us-east-2").put_parameter(Name="/prod/db", Value="ohio", Type="String")
    references = [("aws", arn), ("ssm", f"arn:aws:ssm:us-east-2:{ACCOUNT}:parameter/prod/db")]

    assert [value(*reference) for reference in references] == ["ohio", "ohio"]
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert [value(*reference) for reference in references] == ["ohio", "ohio"]
    assert "no AWS region is set" in read(*BOTH[0]).message


def test_an_arns_region_selects_the_endpoint_of_aws_itself(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    client = provider._Session().client("ssm", "us-east-2", Deadline(60))  # It sends nothing.

    assert client.meta.endpoint_url == "https://ssm.us-east-2.amazonaws.com"


def test_aws_region_wins_as_in_the_aws_cli(aws, monkeypatch):
    aws.client("secretsmanager", "eu-north-1").create_secret(Name="prod/db", SecretString="stockholm")
    monkeypatch.setenv("AWS_REGION", "eu-north-1")

    assert value("aws", "prod/db") == "stockholm"


@pytest.mark.parametrize("region", ["cn-north-1", "us-iso-east-1", "s3-us-west-2", "zz-nowhere-1"])
def test_an_arn_cannot_lead_out_of_the_machines_partition(relay, region):
    problem = read("aws", f"arn:aws:secretsmanager:{region}:{ACCOUNT}:secret:prod/db-AbCdEf")

    assert (problem.code, relay.requests) == ("secret-unreadable", [])
    assert (": its name or version" if region.startswith("s3") else f": {region} is not ") in problem.message


@pytest.mark.parametrize(
    "reference",
    [
        ("aws", "prod/nope"),
        ("aws", "prod/db", "NOPE"),
        ("aws", "prod/db", "0" * 32),
        ("ssm", "/prod/nope"),
        ("ssm", "/prod/db", "99"),
        ("ssm", "/prod/db", "nope"),
    ],
    ids=":".join,
)
def test_a_missing_secret_or_version(reference):
    assert read(*reference).code == "secret-missing"


def test_a_number_is_no_version_of_a_secret():
    assert "does not number versions" in read("aws", "prod/db", "1").hint


def test_a_secret_that_is_scheduled_for_deletion(aws):
    aws.write("retired", CANARY)
    aws.secrets.delete_secret(SecretId="retired")

    assert read("aws", "retired").code == "secret-deleted"


@each_kind
@pytest.mark.parametrize(
    ("code", "message", "status", "outcome", "words"),
    [
        ("AccessDeniedException", "User: role/kms-reader is not authorized", 400, "denied", "denies access"),
        ("AccessDeniedException", "Access to KMS is not allowed", 400, "denied", "kms:Decrypt"),
        ("AccessDeniedException", "not authorized to perform: kms:Decrypt", 400, "denied", "kms:Decrypt"),
        ("DecryptionFailure", "", 400, "denied", "cannot decrypt"),
        ("InvalidKeyId", "", 400, "denied", "cannot decrypt"),
        ("ExpiredTokenException", "", 400, "denied", "have expired"),
        ("UnrecognizedClientException", "", 400, "denied", "does not accept"),
        ("InvalidSignatureException", "Signature expired: 20260101T000000Z", 400, "denied", "clock"),
        ("InvalidRequestException", "because it was marked for deletion.", 400, "deleted", "restore-secret"),
        ("InternalServiceError", "", 500, "unreachable", "InternalServiceError"),
        ("ValidationException", "", 400, "unreadable", "ValidationException"),
        (CANARY, "", 400, "unreadable", "HTTP 400"),
    ],
)
def test_each_refusal_has_its_error(relay, monkeypatch, reference, code, message, status, outcome, words):
    monkeypatch.setattr(provider, "_SESSION_SECONDS", 3600)
    relay.answer = lambda request: error(code, f"{message} {CANARY}", status)
    problem = read(*reference)

    assert (problem.code, len(relay.requests)) == (f"secret-{outcome}", 3 if status == 500 else 1)
    assert words in problem.message + problem.hint


@each_kind
@pytest.mark.parametrize(("status", "code"), [(200, "unreadable"), (403, "denied"), (502, "unreachable")])
def test_a_proxys_page_is_no_value(relay, reference, status, code):
    relay.answer = lambda request: Answer(status, f"<html>{CANARY}</html>".encode())

    assert read(*reference).code == f"secret-{code}"


@each_kind
@pytest.mark.parametrize(
    "failures",
    [[error("ThrottlingException")] * 4, [HANG_UP, error("InternalServerError", status=500)]],
    ids=["throttled", "brief outage"],
)
def test_a_temporary_failure_is_retried(aws, relay, reference, failures):
    answers = iter(failures)
    relay.answer = lambda request: next(answers, None) or aws.forward(request)

    assert value(*reference) == CANARY


def test_lasting_throttling_is_named_before_the_timeout(relay, monkeypatch):
    monkeypatch.setattr(retries, "_LAST_ATTEMPT_SECONDS", 58)
    relay.answer = lambda request: error("ThrottlingException")
    problem = read(*BOTH[1])

    assert (problem.status, "throttling" in problem.message) == (Status.UNREACHABLE, True)


def test_a_service_that_hangs_or_is_down_is_unreachable(relay, monkeypatch):
    released = threading.Event()
    relay.answer = lambda request: released.wait() and HANG_UP
    hung = read(*BOTH[0], timeout=1)
    released.set()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")

    assert (hung.code, read(*BOTH[0]).code) == ("secret-unreachable", "secret-unreachable")


def test_a_tls_failure_is_not_retried(https_hosts, monkeypatch):
    tunnels, serve = [], https_hosts.finish_request
    monkeypatch.setattr(https_hosts, "finish_request", lambda *tunnel: (tunnels.append(tunnel), serve(*tunnel)))
    monkeypatch.setenv("HTTPS_PROXY", https_hosts.address)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://aws.elsewhere.test")

    assert ("AWS_CA_BUNDLE" in read(*BOTH[0]).hint, len(tunnels)) == (True, 1)


def test_secrets_are_read_concurrently(aws, relay):
    together, names = threading.Barrier(8, timeout=30), [f"many/{number}" for number in range(16)]
    for name in names:
        aws.write(name, name)
    relay.answer = lambda request: (together.wait(), aws.forward(request))[1]
    found = providers().read([Reference("aws", name) for name in names])

    assert [reading.reveal() for reading in found.values()] == names


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ("", "denied", "there are no AWS credentials"),
        ("[default]\naws_access_key_id = AKID", "denied", "incomplete"),
        (f"[default]\ncredential_process = sh -c 'echo {CANARY} >&2; exit 1'", "denied", "getting AWS credentials"),
        ("[default]\nrole_arn = arn:aws:iam::1:role/r\nmfa_serial = m\nsource_profile = p", "denied", "MFA"),
        (f"aws_secret_access_key = {CANARY}", "unreadable", "settings are not valid"),
    ],
    ids=["none", "half a key", "failing process", "MFA", "broken file"],
)
def test_unusable_credentials(relay, monkeypatch, tmp_path, settings, code, words):
    (tmp_path / "config").write_text(settings)
    without_keys(monkeypatch, tmp_path / "config")
    problem = read(*BOTH[0])

    assert (problem.code, relay.requests) == (f"secret-{code}", [])
    assert words in problem.message


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("AWS_PROFILE", "nope", "profile does not exist"),
        ("AWS_CA_BUNDLE", "absent.pem", "AWS_CA_BUNDLE does not name"),
        ("AWS_REGION", "eu west", "region is missing or not valid"),
        ("AWS_ENDPOINT_URL", "not a url", "settings are not valid"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, text, words):
    monkeypatch.setenv(name, text)

    assert words in read(*BOTH[0]).message


def test_a_role_is_assumed_and_its_refusal_is_named(relay, monkeypatch, tmp_path):
    role = f"[default]\nrole_arn = arn:aws:iam::{ACCOUNT}:role/etl\nsource_profile = own\n"
    (tmp_path / "config").write_text(role + "[profile own]\naws_access_key_id = AKID\naws_secret_access_key = key\n")
    without_keys(monkeypatch, tmp_path / "config")
    assert value(*BOTH[0]) == CANARY
    assert "X-Amz-Security-Token" in relay.requests[-1].headers

    denial = b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    relay.answer = lambda request: Answer(403, denial)
    assert "AWS refused AssumeRole with AccessDenied" in read(*BOTH[0]).message


@pytest.mark.parametrize("before", ["", "[default]\naws_access_key_id = OLD\naws_secret_access_key = key"])
def test_a_server_picks_up_credentials_that_are_written_later(aws, relay, monkeypatch, tmp_path, before):
    (file := tmp_path / "config").write_text(before)
    without_keys(monkeypatch, file)
    monkeypatch.setattr(provider, "_SESSION_SECONDS", 0)
    relay.answer = lambda r: error("ExpiredTokenException") if "=OLD/" in r.headers["Authorization"] else aws.forward(r)
    long_lived = providers()
    assert long_lived.read(BOTH[:1])[BOTH[0]].code == "secret-denied"

    file.write_text("[default]\naws_access_key_id = NEW\naws_secret_access_key = key")
    assert long_lived.read(BOTH[:1])[BOTH[0]].reveal() == CANARY


def test_a_server_refreshes_credentials_that_are_about_to_expire(relay, monkeypatch, tmp_path):
    def issue(key, minutes):
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        issued = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "key", "Expiration": expiry}
        (tmp_path / "issued").write_text(json.dumps(issued))

    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path / 'issued'}")
    without_keys(monkeypatch, tmp_path / "config")
    long_lived = providers()
    for key, minutes in (("FIRST", 5), ("SECOND", 60)):
        issue(key, minutes)
        assert long_lived.read(BOTH[:1])[BOTH[0]].reveal() == CANARY
        assert f"={key}/" in relay.requests[-1].headers["Authorization"]


@each_kind
def test_a_debug_log_gets_neither_the_secret_nor_the_token(monkeypatch, caplog, reference):
    monkeypatch.setenv("AWS_SESSION_TOKEN", f"token-{CANARY}")
    caplog.set_level(logging.DEBUG)

    assert value(*reference) == CANARY
    assert caplog.text
    assert CANARY not in caplog.text


def test_a_missing_extra_says_what_to_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    problem = read(*BOTH[0])

    assert (problem.message, problem.hint[:4]) == ("Cannot read aws:prod/db: boto3 is not installed.", "Run:")


def test_a_python_callers_own_settings_are_used(aws, relay):
    found = Providers(os.environ | {"AWS_ENDPOINT_URL": aws.address}, Path(), 60).read(BOTH)

    assert ([reading.reveal() for reading in found.values()], relay.requests) == ([CANARY, CANARY], [])


FILES = {
    "schemas/db.yaml": "variables:\n  password: {secret: true}\n  hosts: {type: list}\n",
    "environments/Prod/db.yaml": "password: {aws: prod/db#password}\nhosts: {ssm: /prod/hosts, version: 1}\n",
}


def test_ctx_exports_masks_and_validates(aws, relay, folder):
    missing = folder.write(FILES).spawn("validate", "--live")
    aws.write_parameter("/prod/hosts", "a,b", "StringList")
    table = folder.ok("export", "--env=Prod")

    assert (missing.status, "ssm:/prod/hosts (version 1): it does not exist" in missing.err) == (1, True)
    assert (table.out.count("********"), CANARY in table.both) == (2, False)
    assert folder.ok("export", "--env=Prod", "--format=json", "--reveal").json == {
        "password": CANARY,
        "hosts": ["a", "b"],
    }
    folder.ok("validate", "--live")
    relay.answer = lambda request: error("AccessDeniedException")
    folder.ok("validate")
    assert folder.run("export", "--env=Prod", "--format=json", "--reveal")[:2] == (Status.DENIED, "")


def test_a_context_cannot_redirect_the_ctx_inside_its_job(aws, relay, folder):
    with running_stand_in(aws.forward) as other:
        folder.write(
            {
                "schemas/db.yaml": "variables:\n  password: {secret: true}\n  AWS_ENDPOINT_URL: {}\n",
                "environments/Prod/db.yaml": f"password: {{aws: prod/db#password}}\nAWS_ENDPOINT_URL: {other.address}",
            }
        )
        script = f'echo "$AWS_ENDPOINT_URL"; "{CTX}" get password --reveal --timeout=60 > got'
        result = folder.spawn("run", "--env=Prod", "--", "sh", "-c", script)

    assert (result.status, result.out, folder.text("got")) == (0, f"{other.address}\n", f"{CANARY}\n"), result.err
    assert (len(relay.requests), other.requests) == (2, [])
