"""Send one request to Vault. This module alone uses hvac and requests, and none of their exceptions leaves it.

A request is repeated as Vault's own client does, except one that may have created a database user although its reply
was lost. It goes only to configured addresses, and takes nothing from the process's OS variables.
"""

import json
import random
import ssl
import time
import warnings
from collections.abc import Callable, Iterator
from http.cookiejar import DefaultCookiePolicy
from itertools import count
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import requests
import urllib3.exceptions as urllib3_errors
from hvac.adapters import RawAdapter
from requests.adapters import HTTPAdapter

from configsvc.model import limits
from configsvc.model.numbers import exact
from configsvc.model.problems import BadValue, Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.failures import Failure, Reply, outage, timed_out
from configsvc.providers.vault.settings import Settings, Variables, origin
from configsvc.providers.vault.tls import tls_context

RETRIES = 2
RETRY_SECONDS = 1.0
"""As in Vault's own client, the nth retry waits n times this long, and up to half as long again."""
REDIRECTS = 3
REPLY_BYTES = 8 * limits.MIB
IDLE_CONNECTIONS = 32

_LAST_ATTEMPT_SECONDS = 0.5
_NEVER_CONNECTED = "vault-unreachable"
_REPLY_LOST = "vault-reply-lost"


class Budget:
    """What the requests of one read share: once one finds Vault down, the others do not wait to find the same."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self.outage: Failure | None = None
        self.login_failure: Failure | None = None


class Transport:
    def __init__(self, settings: Settings, variables: Variables) -> None:
        self.address = settings.address
        self.namespace = (settings.namespace or "").strip("/")
        self._settings = settings
        self._session = _Session()
        if any(address.startswith("https:") for address in [origin(self.address), *settings.redirects]):
            context = tls_context(variables)
            self._session.mount("https://", _TlsAdapter(context, variables.text("VAULT_TLS_SERVER_NAME")))

    def send(
        self,
        budget: Budget,
        path: str,
        token: Callable[[], str] = str,
        *,
        body: object = None,
        version: int | None = None,
        creates: bool = False,
    ) -> Reply:
        """A GET, or a POST if there is a body. Raises if there is no reply, or one that says Vault is out of use.

        `token` is called for each attempt, since Vault may count each as a use.
        """
        url = f"/v1/{quote(path)}" + (f"?version={version}" if version else "")
        for attempt in count():
            if budget.outage:
                raise budget.outage.again()
            text = token()
            try:
                reply, retry_after = self._follow(budget.deadline, url, text, body)
            except Failure as failure:
                code = failure.problem.code
                may_repeat = code == _NEVER_CONNECTED or (code == _REPLY_LOST and not creates)
                if may_repeat and self._pause(budget.deadline, attempt):
                    continue
                if failure.problem.status is Status.UNREACHABLE and code != _REPLY_LOST:
                    budget.outage = failure.again()
                raise
            may_repeat = reply.is_transient and (reply.is_turned_away or not creates)
            if not (may_repeat and self._pause(budget.deadline, attempt, reply.status == 429, retry_after)):
                break
        if down := outage(reply, self.address):
            budget.outage = down
            raise down.again()
        return reply

    def _pause(self, deadline: Deadline, attempt: int, patient: bool = False, at_least: float = 0) -> bool:
        """Waits before another attempt, or says that there is to be none."""
        allowed = self._settings.max_retries
        if allowed is None and not patient:
            allowed = RETRIES
        # An attempt that the deadline cuts short would report a timeout in place of the cause.
        longest = deadline.remaining() - _LAST_ATTEMPT_SECONDS
        if (allowed is not None and attempt >= allowed) or longest <= at_least:
            return False
        time.sleep(min(longest, max(at_least, RETRY_SECONDS * (attempt + 1) * random.uniform(1, 1.5))))
        return True

    def _follow(self, deadline: Deadline, url: str, token: str, body: object) -> tuple[Reply, float]:
        """The reply at the end of any redirects, and the seconds that it asks to wait."""
        address = self.address
        for _ in range(REDIRECTS + 1):
            response, content = self._exchange(deadline, address, url, token, body)
            if not 300 <= response.status_code < 400:
                wait = response.headers.get("Retry-After", "")
                return Reply(response.status_code, _parse(content)), float(wait) if wait.isdecimal() else 0
            target = _redirect_origin(address, response.headers.get("Location", ""))
            is_downgrade = origin(address).startswith("https:") and target.startswith("http:")
            if response.status_code not in (307, 308) or target not in self._settings.redirects or is_downgrade:
                break
            # Only the origin is taken, so that a redirect cannot have another secret read.
            address = self.address if target == origin(self.address) else target
        message = f"Vault at {self.address} redirects to {target or 'no address'}, and that was not followed."
        hint = "Set VAULT_ADDR to the active node, or list the cluster's nodes in CTX_VAULT_REDIRECTS."
        if is_downgrade:
            hint = "The token would travel unencrypted. Have the active node's api_addr start with https://."
        raise Failure("vault-redirect", message, hint)

    def _exchange(
        self, deadline: Deadline, address: str, url: str, token: str, body: object
    ) -> tuple[requests.Response, bytes]:
        settings = self._settings
        timeout = min(deadline.remaining(), settings.request_timeout or deadline.seconds)
        if timeout <= 0:
            raise timed_out(address, deadline.seconds)
        # An adapter holds its token, so threads cannot share one. They share the session's connections.
        adapter = RawAdapter(address, token, session=self._session, namespace=settings.namespace, allow_redirects=False)
        proxies = {"all": settings.proxy} if settings.proxy else {}
        try:
            with adapter.request(
                "GET" if body is None else "POST",
                url,
                headers=dict(settings.headers),
                raise_exception=False,
                json=body,
                proxies=proxies,
                timeout=timeout,
                stream=True,
            ) as response:
                return response, _content(response, deadline)
        except (OSError, ValueError, urllib3_errors.HTTPError) as error:
            failure = self._explain(list(_causes(error)), address, deadline)
        # Raised out here so that it does not keep the library's exception, which holds the request and its token.
        raise failure

    def _explain(self, causes: list[BaseException], address: str, deadline: Deadline) -> Failure:
        def found(*kinds: type[BaseException]) -> Any:
            return next((cause for cause in causes if isinstance(cause, kinds)), None)

        if untrusted := found(ssl.SSLCertVerificationError):
            reason = getattr(untrusted, "verify_message", "verification failed").rstrip(".")
            message = f"The certificate of Vault at {address} is not trusted: {reason}."
            hint = "Name its CA in VAULT_CACERT. If it is for another host name, set VAULT_TLS_SERVER_NAME."
            return Failure("vault-untrusted", message, hint, Status.UNREACHABLE)
        # A ProxyError proves nothing: urllib3 also raises it for a connection that broke after the request was sent.
        no_tunnel = any(str(cause).startswith("Tunnel connection failed") for cause in causes)
        if no_tunnel or found(urllib3_errors.ConnectTimeoutError, urllib3_errors.LocationValueError):
            system = next((c.strerror for c in causes if isinstance(c, OSError) and c.strerror), None)
            route = " through its proxy" if self._settings.proxy else ""
            message = f"Vault at {address} cannot be reached{route}{f': {system}' if system else ''}."
            hint = "Check VAULT_ADDR and the network. A proxy is used only if VAULT_PROXY_ADDR names it."
            return Failure(_NEVER_CONNECTED, message, hint, Status.UNREACHABLE)
        if found(ssl.SSLError):
            hint = "Check that it serves https://, and whether it wants VAULT_CLIENT_CERT and VAULT_CLIENT_KEY."
            return Failure("vault-tls", f"TLS with Vault at {address} failed.", hint, Status.UNREACHABLE)
        if found(TimeoutError, urllib3_errors.TimeoutError):
            return timed_out(address, min(deadline.seconds, self._settings.request_timeout or deadline.seconds))
        message = f"The connection to Vault at {address} broke before its reply was complete."
        hint = "Try again. A read of new credentials is not repeated, since Vault may have created them."
        return Failure(_REPLY_LOST, message, hint, Status.UNREACHABLE)


class _Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        # Else HTTP_PROXY would receive the token, and REQUESTS_CA_BUNDLE and .netrc would apply.
        self.trust_env = False
        # A cookie jar cannot be read by one thread while another adds to it.
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self.mount("http://", HTTPAdapter(pool_maxsize=IDLE_CONNECTIONS))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even with redirects off, requests would read a redirect's whole body and parse its address."""


class _TlsAdapter(HTTPAdapter):
    """Leaves TLS to one context. hvac drops `verify` when given a session, and requests adds its own authorities."""

    def __init__(self, context: ssl.SSLContext, server_name: str) -> None:
        super().__init__(pool_maxsize=IDLE_CONNECTIONS)
        self._tls = {"ssl_context": context, "cert_reqs": context.verify_mode, "server_hostname": server_name or None}
        self._unverified = context.verify_mode == ssl.CERT_NONE

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, self._tls

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        if self._unverified:
            # The user asked for this, and urllib3 would say so at every request.
            host = (urlsplit(url).hostname or "").replace(".", r"\.")
            warnings.filterwarnings("ignore", f".*'{host}'", urllib3_errors.InsecureRequestWarning)


def _content(response: requests.Response, deadline: Deadline) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(16 * limits.KIB):
        content += chunk
        if len(content) > REPLY_BYTES:
            raise Failure(*limits.too_large("Vault's reply", REPLY_BYTES).problem[:3])
        if not deadline.remaining():
            raise TimeoutError
    return bytes(content)


def _parse(content: bytes) -> object:
    try:
        return json.loads(content, parse_float=exact)
    except (ValueError, RecursionError, BadValue):
        return None


def _redirect_origin(address: str, location: str) -> str:
    try:
        return origin(urljoin(address, location)) if location else ""
    except ValueError:
        return ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
