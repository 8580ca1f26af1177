"""A stand-in for Google's Secret Manager and its token service, with the replies that their documentation gives."""

import base64
import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support.https_hosts import Service
from tests.support.stand_in import Answer

REFRESH_TOKEN = "google-refresh-token-canary"
TOKEN = "google-token-canary"
CREDENTIALS = {
    # Unlike gcloud's own kind of file, this one may name its token service.
    "type": "external_account_authorized_user",
    "token_url": "https://sts.google.test/v1/oauthtoken",
    "universe_domain": "google.test",
    "client_id": "runner",
    "client_secret": "google-client-secret-canary",
    "refresh_token": REFRESH_TOKEN,
}


def error(code, status, message="reply-text-canary", reason=None, headers=()):
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}] if reason else []
    return Answer(code, {"error": {"code": code, "status": status, "message": message, "details": details}}, headers)


def payload(name, data, checksum):
    content = {"data": base64.b64encode(data).decode()} | ({} if checksum is None else {"dataCrc32c": str(checksum)})
    return Answer(200, {"name": name, "payload": content})


def _checksum(data):
    """CRC32C, a bit at a time."""
    remainder = 0xFFFFFFFF
    for bit in (byte >> shift & 1 for byte in data for shift in range(8)):
        remainder = remainder >> 1 ^ (0x82F63B78 if remainder & 1 != bit else 0)
    return remainder ^ 0xFFFFFFFF


class SecretManager(Service):
    def __init__(self, hosts, folder):
        super().__init__(hosts, "secretmanager.google.test", "sts.google.test")
        (folder / "credentials.json").write_text(json.dumps(CREDENTIALS))
        self.environ = hosts.environ | {
            "NO_GCE_CHECK": "true",
            "GOOGLE_CLOUD_UNIVERSE_DOMAIN": "google.test",
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "credentials.json"),
        }

    def write(self, name, text, state="ENABLED", alias=None):
        """Add a version to PROJECT/NAME, and return its number."""
        versions = self.secrets.setdefault(name, {})
        number = str(int(versions["latest"][0]) + 1 if versions else 1)
        data = text if isinstance(text, bytes) else text.encode()
        versions |= dict.fromkeys((number, "latest", alias), (number, data, state))
        return number

    def answer(self, request):
        if replaced := self.on_read(request):
            return replaced
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return error(401, "UNAUTHENTICATED")
        _, _, _, project, _, secret, _, version = (
            unquote(urlsplit(request.path).path).removesuffix(":access").split("/")
        )
        if not (found := self.secrets.get(f"{project}/{secret}", {}).get(version)):
            return error(404, "NOT_FOUND")
        number, data, state = found
        name = f"projects/123456789012/secrets/{secret}/versions/{number}"
        if state != "ENABLED":
            return error(400, "FAILED_PRECONDITION", f"Secret Version [{name}] is in {state} state.")
        return payload(name, data, _checksum(data))

    def answer_login(self, request):
        if replaced := self.on_login(request):
            return replaced
        if parse_qs(request.body.decode()).get("refresh_token") != [REFRESH_TOKEN]:
            return Answer(400, {"error": "invalid_grant", "error_description": "reply-text-canary"})
        return Answer(200, {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})


@pytest.fixture(scope="module")
def secret_manager(https_hosts, loopback_only, tmp_path_factory):
    return SecretManager(https_hosts, tmp_path_factory.mktemp("gcp"))
