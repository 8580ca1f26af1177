"""Read `{gcp: PROJECT/NAME}` from Google's Secret Manager, with application default credentials.

The library chooses the host from its own settings. It uses REST, since gRPC does not survive a fork, and no redirect is
followed.
"""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from configsvc.model.definitions import Reading
from configsvc.providers.cloud import CloudStore, Transient, check_ca_bundle, retrying, using_library
from configsvc.providers.cloud_http import (
    LoginLock,
    connection_failure,
    http_failure,
    ignore_netrc,
    is_transient,
    redirected,
    socket_timeout,
)
from configsvc.providers.deadline import Deadline
from configsvc.providers.secret_store import Deleted, Denied, Missing, NotText, SecretError

_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_PROBE_SECONDS = 1
_LOGIN_SERVICE = "Google's login service"
_CREDENTIALS_HINT = "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."

# The causes and hints for a 403, by the reason in its details.
_REFUSALS = {
    "SERVICE_DISABLED": (
        "the Secret Manager API is not enabled",
        "Run `gcloud services enable secretmanager.googleapis.com` for the project, and for any quota project.",
    ),
    "BILLING_DISABLED": ("billing is not enabled for the project", "Link it to a billing account."),
    "CONSUMER_INVALID": ("the project does not exist, or is deleted", "Check its ID."),
    "USER_PROJECT_DENIED": ("the identity may not use its quota project", "Check GOOGLE_CLOUD_QUOTA_PROJECT."),
    "ACCESS_TOKEN_SCOPE_INSUFFICIENT": ("the token's scopes are too narrow", "Give the VM the scope cloud-platform."),
    "SECURITY_POLICY_VIOLATED": ("VPC Service Controls refuse the request", "Read it from inside the perimeter."),
}
_NO_PERMISSION = (
    "the identity may not read it, or it does not exist",
    "Check its name, and give the identity the role roles/secretmanager.secretAccessor.",
)

# These would go to a job's standard error. They concern Python's end of life, and quotas that a read does not need.
warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.(api_core|auth|oauth2|cloud\.secretmanager)")
warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials", module=r"google\.")


class SecretManagerSecrets(CloudStore):
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        super().__init__(environ, folder)
        self._lock = LoginLock()
        self._client: Any = None
        self._login = _LoginSession()

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        project, _, secret = name.partition("/")
        check_ca_bundle("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        with using_library("gcp", "google.cloud.secretmanager_v1", "google_crc32c"):
            path = f"projects/{project}/secrets/{secret}/versions/{version or 'latest'}"
            return retrying(partial(self._access, path), timeout)

    def _access(self, path: str, deadline: Deadline) -> Reading:
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import GoogleAuthError
        from google.protobuf.json_format import ParseError

        client = self._logged_in(deadline)
        host = urlsplit(client.transport.host).netloc
        try:
            return _reading(host, client.access_secret_version(name=path, retry=None, timeout=socket_timeout(deadline)))
        except GoogleAPICallError as error:
            if error.code == 401:
                self._forget(client, deadline)
            raise _refusal(host, error.response) from None
        except GoogleAuthError as error:  # The library logs in again after a 401.
            self._forget(client, deadline)
            raise _login_failure(error, None) from None
        except requests.TooManyRedirects:
            raise redirected(host) from None
        except requests.RequestException as error:
            raise connection_failure(host, error) from None
        except (ParseError, UnicodeDecodeError):
            raise http_failure(host, 200, {}) from None

    def _forget(self, client: Any, deadline: Deadline) -> None:
        """Make the next read look for credentials again, as after a key was replaced."""
        with self._lock.held(deadline):
            if self._client is client:
                self._client = None

    def _logged_in(self, deadline: Deadline) -> Any:
        """Return the client with a valid token. Left to the library, each thread would ask for a token of its own."""
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        with self._lock.held(deadline):
            self._login.last_reply = None
            try:
                if self._client is None:
                    self._request = Request(self._login)
                    self._login.seconds = _PROBE_SECONDS
                    self._client = _new_client(self._request)
                # The client has its own copy of a service account's credentials.
                if not (credentials := self._client.transport._session.credentials).valid:
                    self._login.seconds = socket_timeout(deadline)
                    credentials.refresh(self._request)
            except (GoogleAuthError, ValueError, OSError) as error:
                failure = _login_failure(error, self._login.last_reply)
                if isinstance(failure, Denied):
                    self._client = None  # The file of credentials is read only once, and may have been replaced.
                raise failure from None
            return self._client


class _LoginSession(requests.Session):
    """Limits the time of each request for credentials, and keeps its reply, whose status the library's errors lack."""

    seconds: float = _PROBE_SECONDS
    last_reply: requests.Response | None = None

    def __init__(self) -> None:
        super().__init__()
        _restrict(self)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        self.last_reply, options["timeout"] = None, self.seconds
        self.last_reply = super().send(request, **options)
        return self.last_reply


def _new_client(request: Any) -> Any:
    import google.auth
    from google.auth.credentials import with_scopes_if_required
    from google.cloud.secretmanager_v1 import SecretManagerServiceClient

    # With its own timeout, the search for a metadata server would outlast ours. Given scopes, it looks up a project.
    try:
        credentials, _ = google.auth.default(request=request)
    except (AttributeError, TypeError):  # The file is JSON of another shape.
        raise ValueError from None
    credentials = with_scopes_if_required(credentials, None, default_scopes=_SCOPES)  # type: ignore[no-untyped-call]
    client: Any = SecretManagerServiceClient(credentials=credentials, transport="rest")
    # The library has no setting for its sessions. The second one logs in again after a 401.
    session = client.transport._session
    _restrict(session)
    _restrict(session._auth_request.session)
    return client


def _restrict(session: requests.Session) -> None:
    session.max_redirects = 0
    ignore_netrc(session)


def _login_failure(error: Exception, reply: requests.Response | None) -> SecretError:
    from google.auth import exceptions

    if isinstance(error, exceptions.DefaultCredentialsError) and "credentials were not found" in str(error):
        return Denied("no Google credentials were found", _CREDENTIALS_HINT)
    if isinstance(error, exceptions.MutualTLSChannelError):
        return SecretError("the settings for mutual TLS are not valid", "Check the GOOGLE_API_USE_ variables.")
    if isinstance(error, exceptions.DefaultCredentialsError | ValueError | OSError) and reply is None:
        return Denied("the file of Google credentials is missing or not valid", _CREDENTIALS_HINT)
    if reply is not None and is_transient(reply.status_code):
        return http_failure(_LOGIN_SERVICE, reply.status_code, reply.headers)
    if isinstance(error.__cause__, requests.TooManyRedirects):
        return redirected(_LOGIN_SERVICE)
    is_transport = any(isinstance(each, exceptions.TransportError) for each in (error, error.__cause__))
    if is_transport and reply is None:
        return connection_failure(_LOGIN_SERVICE, error)
    return Denied("Google gave no token for the credentials", f"They may have expired. {_CREDENTIALS_HINT}")


def _refusal(host: str, response: requests.Response) -> SecretError:
    status, message, reasons = "", "", []
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        error = response.json()["error"]
        status, message = error["status"], str(error.get("message"))
        reasons = [str(detail.get("reason")) for detail in error.get("details", ())]
    if status == "NOT_FOUND":
        hint = "Check its name. Secret Manager answers the same for a secret that was deleted or has expired."
        return Missing("the project has no such secret or version", hint)
    if status == "FAILED_PRECONDITION":
        if state := re.search("is in (DISABLED|DESTROYED) state", message):
            return Deleted(f"the version is {state[1].lower()}", "Add a new version, or pin one that is enabled.")
        return SecretError("Secret Manager cannot serve it in its present state", "Check its Cloud KMS key, if any.")
    if response.status_code == 401:
        return Denied(f"{host} does not accept the token", f"Its key may be disabled. {_CREDENTIALS_HINT}")
    if response.status_code == 403:
        return Denied(*next((_REFUSALS[reason] for reason in reasons if reason in _REFUSALS), _NO_PERMISSION))
    return http_failure(host, response.status_code, response.headers)


def _reading(host: str, response: Any) -> Reading:
    import google_crc32c

    if not response.name or "payload" not in response:
        raise http_failure(host, 200, {})
    payload = response.payload
    if "data_crc32c" in payload and payload.data_crc32c != google_crc32c.value(payload.data):
        raise Transient("its checksum does not match, so it was damaged on the way", "Try again.")
    try:
        return Reading(payload.data.decode(), response.name.rpartition("/")[2])
    except UnicodeDecodeError:
        raise NotText from None
