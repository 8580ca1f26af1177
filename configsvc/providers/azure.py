"""Read `{azure: VAULT/NAME}` from Azure Key Vault, with the credentials that azure-identity finds.

The host is the vault's name, which has no dot, and a suffix from an OS variable. No redirect is followed.
"""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from configsvc.model.definitions import Reading
from configsvc.providers.cloud import CloudStore, Transient, check_ca_bundle, retrying, using_library
from configsvc.providers.cloud_http import (
    LoginLock,
    connection_failure,
    http_failure,
    ignore_netrc,
    is_transient,
    socket_timeout,
)
from configsvc.providers.deadline import Deadline
from configsvc.providers.secret_store import Deleted, Denied, Missing, SecretError

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken
    from azure.identity import DefaultAzureCredential
    from azure.keyvault.secrets import KeyVaultSecret, SecretClient

_SUFFIX_VARIABLE = "AZURE_KEYVAULT_DNS_SUFFIX"
_IDLE_CONNECTIONS = 32
_LOGIN_SECONDS = 15
_TOKEN_MARGIN_SECONDS = 300


class KeyVaultSecrets(CloudStore):
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        super().__init__(environ, folder)
        self._session = requests.Session()
        self._tokens = _Tokens(self._session)
        ignore_netrc(self._session)
        # A cookie jar cannot be read by one thread while another adds to it.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.mount("https://", HTTPAdapter(pool_maxsize=_IDLE_CONNECTIONS))

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        vault, _, secret = name.partition("/")
        check_ca_bundle("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        with using_library("azure", "azure.identity", "azure.keyvault.secrets"):
            return retrying(partial(self._get, vault_host(vault, os.environ), secret, version), timeout)

    def _get(self, host: str, name: str, version: str | None, deadline: Deadline) -> Reading:
        from azure.core.exceptions import AzureError, HttpResponseError

        client = self._client(host, deadline)
        try:
            return _reading(host, client.get_secret(name, version))
        except AzureError as error:
            response: Any = error.response if isinstance(error, HttpResponseError) else None
            if response is None:
                hint = f"Check the vault's name, {_SUFFIX_VARIABLE} and DNS. A deleted vault does not resolve either."
                raise connection_failure(host, error.inner_exception, hint) from None
        except ValueError as error:
            if not str(error).startswith("The challenge"):
                raise http_failure(host, 200, {}) from None
            cause = f"{host} asked for a token that is meant for another service, and got none"
            raise SecretError(cause, f"Check {_SUFFIX_VARIABLE}.") from None
        codes = _error_codes(response)
        if "SecretNotFound" in codes:
            raise _not_found(client, name, version)
        if response.status_code == 401:
            self._tokens.forget()
        raise _refusal(host, response.status_code, codes) or http_failure(host, response.status_code, response.headers)

    def _client(self, host: str, deadline: Deadline) -> "SecretClient":
        """Return a client for one read. Its handling of a 401 is not thread-safe, but tokens and sockets are shared."""
        from azure.core.pipeline.transport import RequestsTransport
        from azure.keyvault.secrets import SecretClient

        seconds = socket_timeout(deadline)
        transport = RequestsTransport(
            session=self._session, session_owner=False, connection_timeout=seconds, read_timeout=seconds
        )
        credential = _Credential(self._tokens, deadline)
        return SecretClient(f"https://{host}", credential, transport=transport, retry_total=0, permit_redirects=False)


def vault_host(vault: str, environ: Mapping[str, str]) -> str:
    # The Azure CLI prints the suffix with a leading dot.
    suffix = environ.get(_SUFFIX_VARIABLE, "").strip().removeprefix(".") or "vault.azure.net"
    if not re.fullmatch(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+", suffix):
        raise SecretError(f"{_SUFFIX_VARIABLE} is not a domain name", "Write it like vault.usgovcloudapi.net.")
    return f"{vault}.{suffix}"


def _reading(host: str, secret: "KeyVaultSecret") -> Reading:
    """Return a secret that is valid at present. Key Vault itself also returns one that is not."""
    properties, now = secret.properties, datetime.now(UTC)
    if not isinstance(secret.value, str) or not secret.id:
        raise http_failure(host, 200, {})
    if properties.expires_on and properties.expires_on <= now:
        cause = f"it expired on {properties.expires_on:%Y-%m-%d at %H:%M} UTC"
        raise Deleted(cause, "Add a new version, or change its expiration date.")
    if properties.not_before and now < properties.not_before:
        cause = f"it is not valid before {properties.not_before:%Y-%m-%d at %H:%M} UTC"
        raise Deleted(cause, "Pin an earlier version, or change its activation date.")
    return Reading(secret.value, properties.version)


def _error_codes(response: Any) -> list[object]:
    """Return the codes of an error and of the errors nested in it."""
    codes = []
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        error = response.json()["error"]
        while error:
            codes.append(error.get("code"))
            error = error.get("innererror")
    return codes


def _not_found(client: "SecretClient", name: str, version: str | None) -> SecretError:
    """Ask whether the secret is soft-deleted, since a read gets the same reply as for one that never existed."""
    from azure.core.exceptions import AzureError, ResourceNotFoundError

    cause = f"the vault has no such secret{' or version' if version else ''}"
    try:
        client.get_deleted_secret(name)
    except ResourceNotFoundError:
        return Missing(cause, "Check its name, or create it.")
    except (AzureError, ValueError):
        return Missing(cause, "Check its name. The vault did not say whether it was deleted.")
    return Deleted("it is deleted", "Restore it with `az keyvault secret recover`.")


def _refusal(host: str, status: int, codes: list[object]) -> SecretError | None:
    if status == 401:
        return Denied(f"{host} does not accept the token", "Check that the identity is in the vault's tenant.")
    if status != 403:
        return None
    if "SecretDisabled" in codes:
        return Deleted("it is disabled", "Enable it, or add a new version.")
    if "ForbiddenByFirewall" in codes or "ForbiddenByConnection" in codes:
        hint = "Add this machine's address to the vault's firewall, or use its private endpoint."
        return Denied(f"the network rules of {host} refuse this machine", hint)
    hint = "Give it the role Key Vault Secrets User, or an access policy with Get on secrets."
    return Denied("the identity may not read it", hint)


class _Tokens:
    """The tokens that all reads share. Some of azure-identity's credentials would run a program for each request."""

    def __init__(self, session: requests.Session) -> None:
        self._session = session
        self._lock = LoginLock()
        self._chain: DefaultAzureCredential | None = None
        self._tokens: dict[object, AccessToken] = {}
        # The chain reports every failure as the same exception, so its last request and reply tell them apart.
        self._last_url = ""
        self._last_reply: Any = None

    def get(self, deadline: Deadline, scopes: tuple[str, ...], options: dict[str, Any]) -> "AccessToken":
        key = scopes, options.get("tenant_id")
        with self._lock.held(deadline):
            token = self._tokens.get(key)
            if not token or options.get("claims") or token.expires_on - time.time() < _TOKEN_MARGIN_SECONDS:
                token = self._tokens[key] = self._log_in(scopes, options)
            return token

    def forget(self) -> None:
        self._tokens.clear()

    def _log_in(self, scopes: tuple[str, ...], options: dict[str, Any]) -> "AccessToken":
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential

        try:
            self._chain = self._chain or DefaultAzureCredential(
                session=self._session,
                session_owner=False,
                retry_total=0,
                connection_timeout=_LOGIN_SECONDS,
                read_timeout=_LOGIN_SECONDS,
                raw_request_hook=self._note_request,
                raw_response_hook=self._note_reply,
            )
        except (ValueError, TypeError, OSError):
            hint = "Check AZURE_TOKEN_CREDENTIALS, AZURE_TENANT_ID, AZURE_AUTHORITY_HOST and any client certificate."
            raise SecretError("the settings for logging in to Azure are not valid", hint) from None
        try:
            return self._chain.get_token(*scopes, **options)
        except AzureError as error:
            failure = self._explain(str(error))
        if isinstance(failure, Denied):
            self._chain = None  # A certificate is read only once, and may have been renewed.
        raise failure

    def _note_request(self, request: Any) -> None:
        self._last_url, self._last_reply = request.http_request.url, None

    def _note_reply(self, response: Any) -> None:
        self._last_reply = response.http_response

    def _explain(self, text: str) -> SecretError:
        # If the chain got as far as the Azure CLI, it did not stop at any request.
        url, reply = (
            (urlsplit(""), None) if "AzureCliCredential" in text else (urlsplit(self._last_url), self._last_reply)
        )
        if reply is not None and (is_transient(reply.status_code) or 300 <= reply.status_code < 400):
            return http_failure(f"the login service {url.hostname}", reply.status_code, reply.headers)
        # Only the probe for a managed identity is plain HTTP, and outside Azure it is normal that nothing answers.
        if reply is None and url.scheme == "https":
            hint = "Check the network, HTTPS_PROXY and REQUESTS_CA_BUNDLE."
            return Transient(f"the login service {url.hostname} cannot be reached", hint)
        if "additionally_allowed_tenants" in text:
            return Denied("the vault is in another tenant than the identity", "Check its name and AZURE_TENANT_ID.")
        code = re.search(r"AADSTS\d{1,10}\b", text)
        if code or url.scheme == "https":
            hint = "Check the tenant and the client ID. The secret, the certificate or `az login` may have expired."
            return Denied(f"Azure refused the credentials{f' with {code[0]}' if code else ''}", hint)
        hint = (
            "Use a managed identity, run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."
        )
        return Denied("no Azure credentials were found", hint)


class _Credential:
    """Gives a client the shared tokens, within its read's deadline."""

    def __init__(self, tokens: _Tokens, deadline: Deadline) -> None:
        self._tokens, self._deadline = tokens, deadline

    def get_token(self, *scopes: str, **options: Any) -> "AccessToken":
        return self._tokens.get(self._deadline, scopes, options)
