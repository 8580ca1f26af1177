"""A stand-in for Azure Key Vault and Entra ID, with the replies that their documentation gives."""

import uuid
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.https_hosts import Service
from tests.support.stand_in import Answer

CLIENT_SECRET = "azure-client-secret-canary"
TOKEN = "azure-token-canary"
# For any tenant but this one, MSAL would ask Microsoft whether it knows the login host.
_AUTHORITY = "https://login.azure.test/adfs"


def error(status, code, inner=None, headers=()):
    body = {"code": code, "message": "reply-text-canary"} | ({"innererror": {"code": inner}} if inner else {})
    return Answer(status, {"error": body}, headers)


def challenge(resource):
    header = f'Bearer authorization="{_AUTHORITY}", resource="{resource}"'
    return error(401, "Unauthorized", headers=(("WWW-Authenticate", header),))


class KeyVault(Service):
    def __init__(self, hosts):
        super().__init__(hosts, ".vault.azure.test", "login.azure.test")
        self.deleted = set()
        self.environ = hosts.environ | {
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "AZURE_AUTHORITY_HOST": "login.azure.test",
            "AZURE_KEYVAULT_DNS_SUFFIX": "vault.azure.test",
            "AZURE_TENANT_ID": "adfs",
            "AZURE_CLIENT_ID": "runner",
            "AZURE_CLIENT_SECRET": CLIENT_SECRET,
        }

    def write(self, name, text, **attributes):
        """Add a version to VAULT/NAME, and return its id."""
        version = uuid.uuid4().hex
        self.secrets.setdefault(name.lower(), {})[version] = text, {"enabled": True, **attributes}
        return version

    def delete(self, name):
        del self.secrets[name.lower()]
        self.deleted.add(name.lower())

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return challenge("https://vault.azure.test")
        if replaced := self.on_read(request):
            return replaced
        host = request.headers["Host"]
        collection, secret, version, *_ = [*urlsplit(request.path).path.lower().split("/")[1:], ""]
        name = f"{host.partition('.')[0]}/{secret}"
        if collection == "deletedsecrets" and name in self.deleted:
            identity = {"id": f"https://{host}/secrets/{secret}/{'0' * 32}", "attributes": {"enabled": True}}
            return Answer(200, identity | {"recoveryId": f"https://{host}/deletedsecrets/{secret}"})
        versions = self.secrets.get(name, {}) if collection == "secrets" else {}
        version = version or next(reversed(versions), None)
        if version not in versions:
            return error(404, "SecretNotFound")
        text, attributes = versions[version]
        if not attributes["enabled"]:
            return error(403, "Forbidden", "SecretDisabled")
        return Answer(
            200, {"value": text, "id": f"https://{host}/secrets/{secret}/{version}", "attributes": attributes}
        )

    def answer_login(self, request):
        if request.method == "GET":
            endpoints = {"authorization_endpoint": f"{_AUTHORITY}/authorize", "token_endpoint": f"{_AUTHORITY}/token"}
            return Answer(200, endpoints | {"issuer": _AUTHORITY})
        if replaced := self.on_login(request):
            return replaced
        if parse_qs(request.body.decode()).get("client_secret") != [CLIENT_SECRET]:
            return Answer(401, {"error": "invalid_client", "error_description": "AADSTS7000215: reply-text-canary"})
        return Answer(200, {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})


@pytest.fixture(scope="module")
def key_vault(https_hosts, loopback_only):
    return KeyVault(https_hosts)
