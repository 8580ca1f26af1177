"""Get and cache the public keys of the issuers that trusts name, from their OpenID discovery documents."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Callable
from functools import partial

from cachetools import LRUCache

from configsvc.model.problems import Refusal
from configsvc.model.signing_keys import Key, is_signed_by, signing_keys
from configsvc.model.trusts import MAX_TRUSTS, Accepted
from configsvc.model.webhooks import is_private_in_transit
from configsvc.server.http.replies import unavailable
from configsvc.server.logs import log
from configsvc.server.thread_pool import ThreadPool
from configsvc.store.remote.json_download import DownloadFailed, download_json

# In seconds.
FRESH_SECONDS = 300
OUTAGE_SECONDS = 86_400
"""How long keys are used while their issuer is down."""
RETRY_SECONDS = 2.0
"""The shortest pause between two downloads from one issuer."""


class _Issuer:
    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.downloaded = self.tried = -math.inf
        self.failure: DownloadFailed | None = None
        self.download: asyncio.Task[None] | None = None


class IssuerKeys:
    def __init__(self, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._timeout = timeout
        self._clock = clock
        self._threads = ThreadPool("issuers", 8)
        self._issuers: LRUCache[tuple[str, str | None], _Issuer] = LRUCache(MAX_TRUSTS)

    async def have_signed(self, accepted: Accepted, text: str) -> bool:
        """Return whether the issuer signed this JWT. Raise Refusal if it is down, and the known keys cannot tell."""
        issuer = self._issuers.setdefault((accepted.issuer, accepted.ca), _Issuer())
        age = self._clock() - issuer.downloaded
        is_signed = age < OUTAGE_SECONDS and is_signed_by(text, issuer.keys)
        if is_signed and age < FRESH_SECONDS:
            return True
        # The keys are old, or the issuer may have a new one.
        pause = max(issuer.tried + RETRY_SECONDS - self._clock(), 0)
        if not (issuer.failure and pause):
            issuer.download = issuer.download or asyncio.create_task(self._refresh(issuer, accepted, pause))
            if not (is_signed and issuer.failure):  # An issuer that hangs must not slow down every login.
                await asyncio.shield(issuer.download)
        if not issuer.failure:
            return is_signed_by(text, issuer.keys)
        if is_signed:
            return True
        raise _unreachable(accepted, issuer.failure)

    async def _refresh(self, issuer: _Issuer, accepted: Accepted, pause: float) -> None:
        try:
            await asyncio.sleep(pause)
            keys = await asyncio.wait_for(self._threads.run(_download, accepted, self._timeout), self._timeout)
            issuer.keys, issuer.downloaded, issuer.failure = keys, self._clock(), None
        except (DownloadFailed, TimeoutError) as failure:
            known = failure if isinstance(failure, DownloadFailed) else DownloadFailed("did not answer in time")
            if not issuer.failure:
                log("issuer-unreachable", logging.WARNING, issuer=accepted.issuer, cause=f"It {known}.")
            issuer.failure = known
        finally:
            issuer.tried, issuer.download = self._clock(), None


def _download(accepted: Accepted, timeout: float) -> list[Key]:
    get = partial(download_json, environ=os.environ, timeout=timeout, ca=accepted.ca)
    discovery = get(f"{accepted.issuer.rstrip('/')}/.well-known/openid-configuration")
    if not accepted.has_issuer(discovery.get("issuer")):
        raise DownloadFailed("names another issuer in its discovery document")
    address = str(discovery.get("jwks_uri"))
    is_downgrade = accepted.issuer.lower().startswith("https:") and not address.lower().startswith("https:")
    if is_downgrade or not is_private_in_transit(address):
        raise DownloadFailed("does not name an https address for its keys")
    if not (keys := signing_keys(get(address))):
        raise DownloadFailed("has no usable signing key")
    return keys


def _unreachable(accepted: Accepted, failure: DownloadFailed) -> Refusal:
    hint = "Try again. If the server cannot reach the issuer, add the trust with --ca-file or --keys-file."
    if failure.status in (401, 403):
        hint = "It wants a login for its keys. Make them public, or add the trust with --keys-file."
    return unavailable(
        "issuer-unreachable", f"The JWT cannot be checked: its issuer {accepted.issuer} {failure}.", hint
    )
