"""Log in and explain failures for the cloud libraries that send their requests with `requests`.

The libraries' own errors quote replies, so they are not shown.
"""

import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy

import requests
from urllib3.exceptions import ProxyError

from configsvc.providers import retries
from configsvc.providers.cloud import Transient
from configsvc.providers.deadline import Deadline
from configsvc.providers.secret_store import SecretError, Unreachable


def ignore_netrc(session: requests.Session) -> None:
    """Keep a login in ~/.netrc from replacing the Authorization header. Proxies and the CA bundle still apply."""
    session.auth = lambda request: request


def socket_timeout(deadline: Deadline) -> float:
    """Return the time that is left, but never zero, which `requests` refuses."""
    return max(deadline.remaining(), 0.001)


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def http_failure(host: str, status: int, headers: Mapping[str, str]) -> SecretError:
    """Return the error for a status that means the same for every service."""
    if status == 429:
        wait = headers.get("Retry-After", "")
        hint = "Try again, or raise --timeout."
        return Transient(f"{host} is throttling requests", hint, float(wait) if wait.isdecimal() else 0)
    if is_transient(status):
        return Transient(f"{host} failed with HTTP status {status}", "Try again.")
    if 300 <= status < 400:
        return redirected(host)
    return SecretError(f"{host} sent an unexpected reply with HTTP status {status}", "Check any proxy on the way.")


def redirected(host: str) -> SecretError:
    return SecretError(f"{host} sent a redirect, which was not followed", "Check any proxy on the way.")


def connection_failure(host: str, error: BaseException | None, unresolved_hint: str = "Check DNS.") -> Unreachable:
    """Return the error for a request that got no complete reply."""
    causes: list[BaseException] = []
    while error is not None and error not in causes:
        causes.append(error)
        # requests and urllib3 pass the original error as an argument.
        wrapped = (argument for argument in error.args if isinstance(argument, Exception))
        error = next(wrapped, error.__cause__ or error.__context__)
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return Unreachable(f"the certificate of {host} is not trusted", "Name its CA in REQUESTS_CA_BUNDLE.")
    if any(isinstance(cause, ProxyError) for cause in causes):
        return Transient(f"{host} cannot be reached through the proxy", "Check HTTPS_PROXY and the network.")
    if any(isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN for cause in causes):
        return Unreachable(f"the name {host} does not resolve", unresolved_hint)
    return Transient(f"{host} does not answer", "Check the network, or raise --timeout.")


class LoginLock:
    """Lets one thread log in at a time. A failure stands for a moment, so a run does not repeat it for each secret."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure: tuple[SecretError, float] | None = None

    @contextmanager
    def held(self, deadline: Deadline) -> Iterator[None]:
        if not self._lock.acquire(timeout=deadline.remaining()):
            raise Unreachable("logging in takes too long", "Try again, or raise --timeout.")
        try:
            if self._failure and time.monotonic() < self._failure[1]:
                raise copy(self._failure[0])
            try:
                yield
            except SecretError as failure:
                self._failure = copy(failure), time.monotonic() + retries.RETRY_SECONDS
                raise
        finally:
            self._lock.release()
