"""The references that the server reads: its own OS variables, files and Vault, once an admin has allowed them.

All who want a static secret share one read of its path, for at most 2 seconds. A leased one is never shared.
"""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.providers import Providers
from configsvc.providers.deadline import Deadline
from configsvc.providers.file import Files
from configsvc.providers.vault.provider import VaultSecrets, locate
from configsvc.providers.vault.reading import Place, Secret
from configsvc.server.freshness import Standing
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.replies import unavailable
from configsvc.server.settings import SECRET_SECONDS
from configsvc.server.sharing import Flights, Threads, forget_at
from configsvc.service.allowances import is_allowed, patterns_for

Readings = dict[Reference, Reading | Problem]
_Content = Secret | Reading | Problem | None

_KNOWN_AS_LEASED_SECONDS = 60
_OF_THE_SECRET = {
    f"vault-{fault}"
    for fault in (
        *("secret-missing", "secret-deleted", "secret-destroyed", "version-missing", "role-missing"),
        *("not-versioned", "unsupported"),
    )
}
"""Every other failure at Vault is the server's own, and its message may show the server's settings."""
_CAUSES = {
    "vault-sealed": "Vault is sealed",
    "vault-timeout": "Vault did not answer in time",
    "vault-bad-token": "Vault does not accept the server's token",
    "vault-login-refused": "Vault refused the server's login",
    "vault-denied": "Vault's policy does not let it",
    "vault-mount-denied": "Vault has no such mount, or its policy does not let it",
    "vault-no-address": "it has no VAULT_ADDR",
}


class Read(NamedTuple):
    readings: Readings
    leased: list[Reference]
    """Left unread, since that would create credentials."""
    until: float
    """On the monotonic clock: when these must be forgotten."""


class Sources:
    def __init__(self, environ: Mapping[str, str], folder: Path, timeout: float, metrics: Metrics) -> None:
        self._environ = environ
        self._timeout = timeout
        self._metrics = metrics
        self._variables = Providers(environ, folder)
        self._files = Files(environ, folder)
        self._vault = VaultSecrets(environ, folder)
        self._file_threads = Threads("file", 8)
        self._vault_threads = Threads("vault", 64)
        self._flights = Flights()
        self._expiry = -math.inf
        self._kept: dict[Hashable, tuple[_Content, float]] = {}

    def allowed(self, standing: Standing, environment: str, references: Iterable[Reference]) -> list[Reference]:
        patterns = patterns_for(standing.access.allowances, environment)
        return [reference for reference in references if is_allowed(reference, patterns, self._environ)]

    async def read(self, allowed: Collection[Reference]) -> Read:
        """Refuses as a whole if the server cannot use Vault."""
        readings = self._variables.read([reference for reference in allowed if reference.kind == "env"])
        holders = {r: locate(r)[0] if r.kind == "vault" else r for r in allowed if r not in readings}
        distinct = list(dict.fromkeys(holders.values()))
        contents = dict(zip(distinct, await asyncio.gather(*map(self._shared, distinct)), strict=True))
        leased = [reference for reference, holder in holders.items() if contents[holder][0] is None]
        readings |= _picked({reference: contents[holder][0] for reference, holder in holders.items()})
        until = min((until for _, until in contents.values()), default=math.inf)
        return Read({reference: _as_the_servers(found) for reference, found in readings.items()}, leased, until)

    async def lease(self, leased: Collection[Reference]) -> Readings:
        """New credentials: one set for each path."""
        places = list(dict.fromkeys(locate(reference)[0] for reference in leased))
        secrets = dict(zip(places, await asyncio.gather(*(self._secret(p, leases=True) for p in places)), strict=True))
        readings = _picked({reference: secrets[locate(reference)[0]] for reference in leased})
        return {reference: _as_the_servers(found) for reference, found in readings.items()}

    async def _shared(self, holder: Place | Reference) -> tuple[_Content, float]:
        kept = self._kept.get(holder)
        if kept and time.monotonic() < kept[1]:
            return kept
        return await self._flights.share(holder, lambda: self._read(holder))

    async def _read(self, holder: Place | Reference) -> tuple[_Content, float]:
        start = time.monotonic()
        # All expire together: at staggered times, a context with five secrets would be made five times as often.
        if start >= self._expiry:
            self._expiry = start + SECRET_SECONDS
        until = self._expiry
        content: _Content
        if isinstance(holder, Place):
            content = await self._secret(holder, leases=False)
        else:
            content = (await self._file_threads.run(self._files.read, [holder], Deadline(self._timeout), False))[holder]
        if isinstance(content, Problem):
            return content, start
        kept = self._kept[holder] = content, until if content else start + _KNOWN_AS_LEASED_SECONDS
        forget_at(kept[1], self._kept, holder)
        return kept

    async def _secret(self, place: Place, leases: bool) -> Secret | Problem | None:
        secret = (await self._vault_threads.run(self._vault.secrets, [place], Deadline(self._timeout), leases))[place]
        self._metrics.vault_reads.labels(secret.code if isinstance(secret, Problem) else "ok").inc()
        if isinstance(secret, Problem) and secret.code not in _OF_THE_SECRET:
            log("vault-failed", logging.ERROR, code=secret.code, cause=secret.message, hint=secret.hint)
            cause = _CAUSES.get(secret.code, "it cannot use Vault")
            raise unavailable(secret.code, f"The server cannot read {place}: {cause}.")
        return secret


def versions(readings: Readings) -> list[str]:
    """For the audit: the Vault paths that were read, each with its version if it has one."""
    found = {
        (locate(r)[0].path, x.version) for r, x in readings.items() if r.kind == "vault" and isinstance(x, Reading)
    }
    return sorted(f"{path}@{version}" if version else path for path, version in found)


def _picked(contents: Mapping[Reference, _Content]) -> Readings:
    return {
        reference: content.field(locate(reference)[1]) if isinstance(content, Secret) else content
        for reference, content in contents.items()
        if content
    }


def _as_the_servers(found: Reading | Problem) -> Reading | Problem:
    if isinstance(found, Reading):
        return found
    if found.code == "vault-field-missing":
        return found._replace(hint="Check the field's name.")  # The other fields may not be allowed.
    if found.code == UNSET or found.code.startswith(("file-", "path-")):
        return found._replace(hint="It is allowed, so the server reads it: provide it there, or remove the allowance.")
    return found
