import socket
import time
from types import SimpleNamespace

import pytest

from configsvc.model.definitions import Reference
from configsvc.providers.azure import vault_host
from configsvc.store.local.allowances import is_allowed
from tests.support.azure import challenge, error
from tests.support.cloud_reads import Reader, in_turn
from tests.support.workspaces import codes, one_group, problems

NAME = "acme-prod/db"
VARIABLE = "password: {type: string, secret: true}"


@pytest.fixture
def azure(key_vault, monkeypatch):
    reader = Reader("azure", key_vault, monkeypatch)
    key_vault.deleted.clear()
    key_vault.write(NAME, "value-canary")
    return reader


@pytest.mark.parametrize(
    "value",
    [
        *(f"'{vault}/db'" for vault in ("a.example.com", "abc:8443", "u@abc", "abc?", "abc\\d", "äbc", "\u212aey")),
        *(f"'{vault}/db'" for vault in ("ab", "a" * 25, "1abc", "abc-", "xn--abc", "https://abc")),
        *(f"'abc/{name}'" for name in ("", "..", "db/versions", "db_1", "db?x", "%2e", "d" * 128, "db#")),
        *(f"abc/db, version: {version}" for version in ("1", "versions", "latest", "..", "g" * 32)),
    ],
)
def test_a_name_or_version_that_azure_does_not_allow_is_refused(value):
    assert codes(problems(one_group(VARIABLE, f"password: {{azure: {value}}}"))) in (["bad-reference"], ["bad-value"])


@pytest.mark.parametrize(
    "value", ["abc/1", f"{'a' * 24}/{'d' * 127}", "Acme-KV1/Db--Main#a/b", f"abc/db, version: {'0' * 31}1"]
)
def test_a_name_or_version_that_azure_allows_is_valid(value):
    assert problems(one_group(VARIABLE, f"password: {{azure: {value}}}")) == []


@pytest.mark.parametrize(("option", "code"), [("", "shared-secret"), (", distinct: true", "not-distinct")])
def test_two_environments_cannot_share_a_secret_in_different_letter_case(option, code):
    files = one_group(f"password: {{type: string, secret: true{option}}}", "password: {azure: Acme-Prod/DB}")
    assert codes(problems(files | {"environments/Prod/g.yaml": f"password: {{azure: {NAME}}}"})) == [code] * 2


@pytest.mark.parametrize(
    ("target", "pattern", "allowed"),
    [
        ("Acme-Prod/DB", "acme-prod/*", True),
        ("acme-prod/db#Key", "ACME-PROD/Db#Key", True),
        ("acme-prod/db#key", "acme-prod/db#KEY", False),
        ("acme-prod2/db", "acme-prod/*", False),
    ],
)
def test_an_allowance_ignores_case_in_the_name_but_not_in_the_key(target, pattern, allowed):
    assert is_allowed(Reference("azure", target), [f"azure:{pattern}"], {}) is allowed


@pytest.mark.parametrize("asked", ["azure:acme-prod/db", "azure:ACME-PROD", "azure:Acme-Prod/DB#key"])
def test_impact_finds_a_secret_in_any_letter_case(folder, asked):
    folder.write(one_group(VARIABLE, "password: {azure: acme-PROD/Db#key}"))
    assert "g.password" in folder.ok("impact", asked).out


def test_a_name_in_two_letter_cases_is_read_once(azure):
    azure.service.write(NAME, '{"a": "1", "A": "2"}')
    assert [found.reveal() for found in azure.read_all(["Acme-Prod/DB#a", f"{NAME}#A"])] == ["1", "2"]
    assert len(azure.service.reads) == 1


@pytest.mark.parametrize(
    ("suffix", "host"), [("", "abc.vault.azure.net"), (".vault.usgovcloudapi.net", "abc.vault.usgovcloudapi.net")]
)
def test_the_suffix_comes_from_an_os_variable(suffix, host):
    assert vault_host("abc", {"AZURE_KEYVAULT_DNS_SUFFIX": suffix}) == host


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("AZURE_KEYVAULT_DNS_SUFFIX", "https://vault.azure.test/"),
        ("AZURE_TENANT_ID", "not a tenant"),
        ("AZURE_AUTHORITY_HOST", "http://login.azure.test"),
    ],
)
def test_a_bad_setting_is_named(azure, monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    refusal = azure.refusal(NAME)
    assert refusal.startswith("secret-unreadable") and name in refusal


def test_missing_and_deleted_differ(azure):
    assert azure.refusal("acme-prod/absent").startswith("secret-missing")
    assert azure.refusal(NAME, "f" * 32).startswith("secret-missing")
    azure.service.delete(NAME)
    assert azure.refusal(NAME).startswith("secret-deleted")


def test_a_secret_is_missing_if_the_vault_does_not_say_that_it_was_deleted(azure):
    azure.service.delete(NAME)
    azure.service.on_read = in_turn(None, error(403, "Forbidden", "ForbiddenByRbac"))
    refusal = azure.refusal(NAME)
    assert refusal.startswith("secret-missing") and "whether it was deleted" in refusal


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"enabled": False}, "is disabled"),
        ({"exp": 1_000_000_000}, "expired on 2001-09-09 at 01:46 UTC"),
        ({"nbf": 4_102_444_800}, "not valid before 2100-01-01 at 00:00 UTC"),
    ],
)
def test_a_secret_that_is_not_in_force_is_refused(azure, attributes, cause):
    azure.service.write(NAME, "value-canary", **attributes)
    refusal = azure.refusal(NAME)
    assert refusal.startswith("secret-deleted") and cause in refusal


def test_a_secret_within_its_dates_is_read(azure):
    azure.service.write(NAME, "current", nbf=int(time.time()) - 600, exp=int(time.time()) + 600)
    assert azure.value(NAME) == "current"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(403, "Forbidden", "ForbiddenByRbac"), "Key Vault Secrets User"),
        (error(403, "Forbidden", "AccessDenied"), "access policy"),
        (error(403, "Forbidden", "ForbiddenByFirewall"), "network rules"),
        (error(403, "Forbidden", "ForbiddenByConnection"), "network rules"),
        (challenge("https://vault.azure.test"), "does not accept the token"),
    ],
)
def test_a_refusal_names_its_cause(azure, reply, cause):
    azure.service.on_read = lambda request: reply
    refusal = azure.refusal(NAME)
    assert refusal.startswith("secret-denied") and cause in refusal


def test_a_wrong_client_secret_is_denied_with_azure_s_code(azure, monkeypatch):
    monkeypatch.setenv("AZURE_CLIENT_SECRET", "wrong-canary")
    assert azure.refusal(NAME).startswith(
        f"secret-denied: Cannot read azure:{NAME}: Azure refused the credentials with AADSTS7000215."
    )


@pytest.mark.parametrize(
    ("report", "code"),
    [
        pytest.param("ManagedIdentityCredential: failed", "secret-unreachable", id="managed-identity-is-down"),
        pytest.param("AzureCliCredential: not on the path", "secret-denied", id="a-proxy-answers-the-probe"),
    ],
)
def test_a_failed_probe_counts_only_if_the_chain_stopped_there(azure, monkeypatch, report, code):
    """The chain is a mock, because the real one would look for a metadata service."""
    from azure.core.exceptions import ClientAuthenticationError

    def chain(raw_request_hook, raw_response_hook, **options):
        def get_token(*scopes, **options):
            raw_request_hook(SimpleNamespace(http_request=SimpleNamespace(url="http://metadata.test/token")))
            raw_response_hook(SimpleNamespace(http_response=SimpleNamespace(status_code=503, headers={})))
            raise ClientAuthenticationError(report)

        return SimpleNamespace(get_token=get_token)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", chain)
    assert azure.refusal(NAME).startswith(code)


def test_a_vault_cannot_ask_for_another_service_s_token(azure, monkeypatch):
    monkeypatch.setitem(azure.service.hosts.domains, ".vault.azure.test", lambda _: challenge("https://elsewhere.test"))
    assert "meant for another service" in azure.refusal("acme-other/db")
    assert azure.service.logins == azure.service.reads == []


def test_a_vault_s_name_that_does_not_resolve_is_pointed_out(azure, monkeypatch):
    def no_such_name(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    monkeypatch.delenv("HTTPS_PROXY")
    refusal = azure.refusal("acme-porf/db")
    assert refusal.startswith("secret-unreachable") and "acme-porf.vault.azure.test does not resolve" in refusal
