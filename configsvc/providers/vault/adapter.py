"""Send `hvac.Client` requests through an adapter that adds what hvac lacks: a deadline, safe retries and redirects.

Requests are retried as by Vault's own client, except one that may have created a database user before its reply was
lost. They go only to configured addresses, and take nothing from the process's OS variables. Every hvac method returns
a `Reply` or raises `Failure`, because hvac's exceptions quote the response body and those of requests hold the token.
"""

import json
import ssl
import warnings
from collections.abc import Callable, Iterator
from http.cookiejar import DefaultCookiePolicy
from itertools import count
from typing import Any, cast
from urllib.parse import urljoin, urlsplit

import hvac
import requests
import urllib3.exceptions as urllib3_errors
from hvac.adapters import RawAdapter
from requests.adapters import HTTPAdapter

from configsvc.model import limits
from configsvc.model.numbers import exact
from configsvc.model.problems import BadValue, Status
from configsvc.providers.deadline import Deadline
from configsvc.providers.retries import RETRIES, wait_to_retry
from configsvc.providers.vault.errors import Failure, Reply, outage, timed_out
from configsvc.providers.vault.settings import Settings, Variables, origin, read_settings, tls_context

_MAX_REDIRECTS = 3
_REPLY_BYTES = 8 * limits.MIB
_IDLE_CONNECTIONS = 32

_NEVER_CONNECTED = "vault-unreachable"
_REPLY_LOST = "vault-reply-lost"

Request = Callable[[Any], Reply]
"""Calls one method of an `hvac.Client`. The client is untyped, since hvac's stubs assume hvac's own adapters."""


class Budget:
    """The deadline and failures that the requests of one read share. If one finds Vault down, the rest fail at once."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self.outage: Failure | None = None
        self.login_failure: Failure | None = None


class Transport:
    """The settings and the connection pool, which all threads share."""

    def __init__(self, variables: Variables) -> None:
        self.settings = read_settings(variables)
        self._variables = variables
        self.reconnect()

    def reconnect(self) -> None:
        """Start a new connection pool, with the certificates that the files hold at this moment."""
        session, settings, variables = HttpSession(), self.settings, self._variables
        if any(address.startswith("https:") for address in [origin(settings.address), *settings.redirects]):
            session.mount("https://", _TlsAdapter(tls_context(variables), variables.text("VAULT_TLS_SERVER_NAME")))
        self._session = session

    def send(
        self,
        budget: Budget,
        request: Request,
        token: Callable[[], str] = str,
        creates: bool = False,
        once: bool = False,
    ) -> Reply:
        """Make one hvac call. Raise Failure if there is no reply, or if the reply says that Vault is out of service.

        `token` is called for each attempt, since Vault may count each as a use. `creates` marks a read of credentials.
        `once` marks a request that is not repeated even after Vault's own 500, such as an attempt with a password.
        """
        # An adapter holds one token, so each call gets a client of its own.
        adapter = _Adapter(self.settings, self._session, budget, token, creates or once, once)
        # The empty token keeps hvac from reading ~/.vault-token. The lambda drops the options it takes from os.environ.
        return request(hvac.Client(self.settings.address, token="", adapter=cast(Any, lambda **_: adapter)))


class _Adapter(RawAdapter):
    def __init__(
        self,
        settings: Settings,
        session: requests.Session,
        budget: Budget,
        token: Callable[[], str],
        creates: bool,
        once: bool,
    ) -> None:
        proxies = {"all": settings.proxy} if settings.proxy else {}
        super().__init__(proxies=proxies, allow_redirects=False, session=session, namespace=settings.namespace)
        self._settings, self._budget, self._next_token, self._creates = settings, budget, token, creates
        self._once, self._deadline = once, budget.deadline
        self._timeout = min(budget.deadline.seconds, settings.request_timeout or budget.deadline.seconds)

    def request(self, method: str, url: str, *_: Any, **options: Any) -> Any:
        budget, creates = self._budget, self._creates
        for attempt in count():
            if budget.outage:
                raise budget.outage.copy()
            self.token = self._next_token()
            try:
                reply, retry_after = self._follow_redirects(method, url, options)
            except Failure as failure:
                code = failure.problem.code
                may_repeat = code == _NEVER_CONNECTED or (code == _REPLY_LOST and not creates)
                if may_repeat and self._wait_to_retry(attempt):
                    continue
                if failure.problem.status is Status.UNREACHABLE and code != _REPLY_LOST:
                    budget.outage = failure.copy()
                raise
            may_repeat = reply.is_transient and (reply.was_not_processed or not creates)
            if self._once and reply.status == 500:
                break
            if not (may_repeat and self._wait_to_retry(attempt, reply.status == 429, retry_after)):
                break
        if down := outage(reply, self._settings.address):
            budget.outage = down
            raise down.copy()
        return reply

    def _wait_to_retry(self, attempt: int, is_rate_limited: bool = False, at_least: float = 0) -> bool:
        """Wait before the next attempt, or return False if there should be none."""
        allowed = self._settings.max_retries
        if allowed is None and not is_rate_limited:
            allowed = RETRIES
        return wait_to_retry(self._deadline, attempt, allowed, at_least)

    def _follow_redirects(self, method: str, url: str, options: dict[str, Any]) -> tuple[Reply, float]:
        """Return the final reply and its Retry-After in seconds."""
        address = first = self._settings.address
        for _ in range(_MAX_REDIRECTS + 1):
            response, content = self._send_once(address, method, url, options)
            if not 300 <= response.status_code < 400:
                wait = response.headers.get("Retry-After", "")
                return Reply(response.status_code, _parse(content)), float(wait) if wait.isdecimal() else 0
            target = _redirect_origin(address, response.headers.get("Location", ""))
            is_downgrade = origin(address).startswith("https:") and target.startswith("http:")
            if response.status_code not in (307, 308) or target not in self._settings.redirects or is_downgrade:
                break
            # Only the origin is taken, so that a redirect cannot point to another secret.
            address = first if target == origin(first) else target
        message = f"Vault at {first} redirects to {target or 'no address'}, and that was not followed."
        hint = "Set VAULT_ADDR to the active node, or list the cluster's nodes in CTX_VAULT_REDIRECTS."
        if is_downgrade:
            hint = "The token would travel unencrypted. Have the active node's api_addr start with https://."
        raise Failure("vault-redirect", message, hint)

    def _send_once(
        self, address: str, method: str, url: str, options: dict[str, Any]
    ) -> tuple[requests.Response, bytes]:
        timeout = min(self._deadline.remaining(), self._timeout)
        if timeout <= 0:
            raise timed_out(address, self._deadline.seconds)
        self.base_uri, headers = address, dict(self._settings.headers)
        try:
            with super().request(
                method, url, headers, raise_exception=False, timeout=timeout, stream=True, **options
            ) as response:
                return response, _read_body(response, self._deadline)
        except (OSError, ValueError, urllib3_errors.HTTPError) as error:
            failure = self._explain(list(_causes(error)), address)
        # Raised outside the handler, so that it is not chained to the library's exception, which holds the token.
        raise failure

    def _explain(self, causes: list[BaseException], address: str) -> Failure:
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
            hint = "Check that it serves https://, and whether it requires VAULT_CLIENT_CERT and VAULT_CLIENT_KEY."
            return Failure("vault-tls", f"TLS with Vault at {address} failed.", hint, Status.UNREACHABLE)
        if found(TimeoutError, urllib3_errors.TimeoutError):
            return timed_out(address, self._timeout)
        message = f"The connection to Vault at {address} broke before its reply was complete."
        hint = "Try again. A read of new credentials is not repeated, since Vault may have created them."
        return Failure(_REPLY_LOST, message, hint, Status.UNREACHABLE)


class HttpSession(requests.Session):
    """A session that takes nothing from OS variables, and keeps no cookies."""

    def __init__(self) -> None:
        super().__init__()
        # Otherwise HTTP_PROXY would receive the token, and REQUESTS_CA_BUNDLE and .netrc would apply.
        self.trust_env = False
        # A cookie jar cannot be read by one thread while another adds to it.
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self.mount("http://", HTTPAdapter(pool_maxsize=_IDLE_CONNECTIONS))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Report no redirect. Even with redirects off, requests would read the whole body and parse the address."""


class _TlsAdapter(HTTPAdapter):
    """Uses only our TLS context. hvac drops `verify` when given a session, and requests adds its own authorities."""

    def __init__(self, context: ssl.SSLContext, server_name: str) -> None:
        super().__init__(pool_maxsize=_IDLE_CONNECTIONS)
        self._tls = {"ssl_context": context, "cert_reqs": context.verify_mode, "server_hostname": server_name or None}
        self._unverified = context.verify_mode == ssl.CERT_NONE

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, self._tls

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        if self._unverified:
            # The user asked for this, and urllib3 would warn at every request.
            host = (urlsplit(url).hostname or "").replace(".", r"\.")
            warnings.filterwarnings("ignore", f".*'{host}'", urllib3_errors.InsecureRequestWarning)


def _read_body(response: requests.Response, deadline: Deadline) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(16 * limits.KIB):
        content += chunk
        if len(content) > _REPLY_BYTES:
            raise Failure(*limits.too_large("Vault's reply", _REPLY_BYTES).problem[:3])
        if not deadline.remaining():
            raise TimeoutError
    return bytes(content)


def _parse(content: bytes) -> object:
    try:
        # hvac's JSONAdapter would round decimals to floats.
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
