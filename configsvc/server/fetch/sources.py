"""Read the references that an admin has allowed, from the server's own OS variables, files and Vault.

A request never gets a static secret that was read more than 2 seconds before it arrived, so all the requests of a
burst can share one read of each path. Dynamic credentials are never shared.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.model.data import as_json
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.references import KINDS
from configsvc.providers.deadline import Deadline, Item, Result
from configsvc.providers.file import expand_path
from configsvc.providers.leases import Renewal
from configsvc.providers.registry import Providers
from configsvc.providers.vault.auth import SharedLogin
from configsvc.providers.vault.errors import timed_out
from configsvc.providers.vault.provider import LOGIN, VaultSecrets, locate
from configsvc.providers.vault.renewal import Lease
from configsvc.providers.vault.secrets import Secret, SecretPath, check_credential_field
from configsvc.server.fetch.lease_tickets import Ticket
from configsvc.server.fetch.source_problems import raise_if_server_failed, renewal_problem, with_server_hint
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.settings import SECRET_SECONDS
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool
from configsvc.store.local.allowances import is_allowed, patterns_for

Readings = dict[Reference, Reading | Problem]
ReadTarget = SecretPath | Reference
"""What one read returns whole: a Vault secret with all its fields, or the target of any other reference."""
Fingerprints = tuple[tuple[ReadTarget, int], ...]
"""A hash of each target's content. It shows that the content has changed, and never leaves the process."""
_Content = Secret | Reading | Problem | None

_MAX_FINGERPRINTS = 100_000
_CONCURRENT_READS = 32
_GRACE_SECONDS = 1
_KNOWN_AS_LEASED_SECONDS = 60


class Read(NamedTuple):
    readings: Readings
    leased: list[Reference]
    """The references that were not read, because reading them would create credentials."""
    until: float
    """When the readings expire, on the monotonic clock."""
    fingerprints: Fingerprints


class _CachedRead(NamedTuple):
    """The result of reading one target."""

    content: _Content
    """None if reading it would create credentials."""
    until: float
    fingerprint: int
    readings: Readings
    """The fields picked so far. While a reading is the same object, the values computed from it can be reused."""


class _InThisThread(Deadline):
    """A deadline for a read that has a thread of its own already. Starting another would double its cost."""

    def run_each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        return {item: work(item) for item in items if self.remaining()}


class Sources:
    def __init__(
        self, environ: Mapping[str, str], workspace: Path | None, timeout: float, metrics: Metrics, login: SharedLogin
    ) -> None:
        folder = workspace or Path.cwd()
        self._workspace = workspace
        self._environ = environ
        self._timeout = timeout
        self._metrics = metrics
        self._providers = Providers(environ, folder, timeout)
        self._vault = VaultSecrets(environ, folder, shared=login)
        self._threads = {name: ThreadPool(name, 8) for name, kind in KINDS.items() if kind.server_read == "thread"}
        self._vault_threads = ThreadPool("vault", 64)
        self._vault_turns = asyncio.Semaphore(_CONCURRENT_READS)
        self._flights = SingleFlight()
        self._expiry = -math.inf
        self._cache: dict[ReadTarget, _CachedRead] = {}
        self._inline: Readings = {}
        self._is_allowed = lru_cache(16_384)(partial(is_allowed, environ=environ))
        self._last_seen: LRUCache[ReadTarget, tuple[int, float]] = LRUCache(_MAX_FINGERPRINTS)
        self.poll_cycle_seconds = 0.0
        """How long it takes to read every watched secret in turn."""

    def allowed(self, state: ProjectState, environment: str, references: Collection[Reference]) -> list[Reference]:
        patterns = tuple(patterns_for(state.access.allowances, environment)) if references else ()
        return [reference for reference in references if self._is_allowed(reference, patterns)]

    async def read(self, allowed: Collection[Reference], arrived: float) -> Read:
        """Read allowed references without creating credentials. Raise Refusal if the server cannot use Vault."""
        targets = dict.fromkeys(filter(None, map(_read_target, allowed)))
        return self._assemble(allowed, await self._read_all(targets, arrived))

    def cached(self, allowed: Collection[Reference], arrived: float) -> Read | None:
        """Return what `read` would, if that needs no waiting. Any thread may call this."""
        reads = {}
        for target in filter(None, map(_read_target, allowed)):
            if not (found := self._fresh(target, arrived)):
                return None
            reads[target] = found
        return self._assemble(allowed, reads)

    async def fingerprint(self, target: ReadTarget) -> int | None:
        """Return the fingerprint of a target's current content, or None if the server cannot use Vault."""
        try:
            return (await self._read_shared(target, time.monotonic())).fingerprint
        except Refusal:
            self._last_seen.pop(target, None)
            return None

    async def are_unchanged(self, fingerprints: Fingerprints, arrived: float) -> bool:
        """Return whether these secrets are still the same, by reading those that have expired."""
        reads = await self._read_all([target for target, _ in fingerprints], arrived)
        return all(reads[target].fingerprint == fingerprint for target, fingerprint in fingerprints)

    def were_unchanged(self, fingerprints: Fingerprints) -> bool:
        """Return whether these secrets were the same when last read, within the last two poll cycles."""
        since = time.monotonic() - 2 * self.poll_cycle_seconds
        for target, fingerprint in fingerprints:
            seen, until = self._last_seen.get(target, (None, 0))
            if seen != fingerprint or until <= since:
                return False
        return True

    async def lease(
        self, leased: Collection[Reference], created: Callable[[str], None]
    ) -> tuple[Readings, dict[Reference, Lease]]:
        """Create one set of credentials for each path, and return each lease under one of its references.

        `created` is called with each path, even if the request then fails or is cancelled.
        """

        async def create(place: SecretPath) -> Secret | Problem | None:
            secret = await self._secret(place, Deadline(self._timeout), leases=True)
            if isinstance(secret, Secret):
                created(place.path)
            return secret

        places = list(dict.fromkeys(locate(reference)[0] for reference in leased))
        secrets = dict(zip(places, await asyncio.shield(asyncio.gather(*map(create, places))), strict=True))
        readings = {r: _pick(r, secret) for r in leased if (secret := secrets[locate(r)[0]])}
        named = {locate(reference)[0]: reference for reference in leased}
        leases = {named[p]: found.lease for p, found in secrets.items() if isinstance(found, Secret) and found.lease}
        return {reference: with_server_hint(found) for reference, found in readings.items()}, leases

    @contextmanager
    def renewing_login(self) -> Iterator[None]:
        """Keep renewing the Vault token, even while no runner asks for a secret."""

        def warn(problem: Problem) -> None:
            log("vault-failed", logging.WARNING, code=problem.code, cause=problem.message, hint=problem.hint)

        with self._vault.renewer.renewing(warn):
            if self._environ.get("VAULT_ADDR") or self._environ.get("VAULT_AGENT_ADDR"):
                self._vault.renewer.add(LOGIN, partial(self._vault.keep_alive, self._timeout))
            yield

    async def renew(self, ticket: Ticket) -> Renewal | Problem:
        deadline = Deadline(self._timeout)
        found = await self._vault_threads.run(self._vault.renew_for, ticket.lease_id, ticket.accessor, deadline)
        return renewal_problem(found) if isinstance(found, Problem) else found

    async def _read_all(self, targets: Collection[ReadTarget], arrived: float) -> dict[ReadTarget, _CachedRead]:
        reads = {target: found for target in targets if (found := self._fresh(target, arrived))}
        if missing := [target for target in targets if target not in reads]:
            reads |= zip(missing, await asyncio.gather(*(self._read_shared(h, arrived) for h in missing)), strict=True)
        return {target: reads[target] for target in targets}

    def _assemble(self, allowed: Collection[Reference], reads: Mapping[ReadTarget, _CachedRead]) -> Read:
        readings: Readings = {}
        leased = []
        for reference in allowed:
            target = _read_target(reference)
            picked = reads[target].readings if target else self._inline
            if reference not in picked:
                content = reads[target].content if target else self._providers.read([reference])[reference]
                if not (found := _pick(reference, content) if content else check_credential_field(*locate(reference))):
                    leased.append(reference)
                    continue
                picked[reference] = with_server_hint(found)
            readings[reference] = picked[reference]
        until = min((found.until for found in reads.values()), default=math.inf)
        return Read(readings, leased, until, tuple((target, found.fingerprint) for target, found in reads.items()))

    def forget(self, before: float) -> set[Reading | Problem]:
        """Drop what expired before this time, so that no secret stays in memory unused. Return the readings left."""
        self._cache = {target: found for target, found in self._cache.items() if found.until > before}
        picked = (self._inline, *(found.readings for found in self._cache.values()))
        return {reading for readings in picked for reading in list(readings.values())}

    def _fresh(self, target: ReadTarget, arrived: float) -> _CachedRead | None:
        found = self._cache.get(target)
        return found if found and arrived < found.until else None

    async def _read_shared(self, target: ReadTarget, arrived: float) -> _CachedRead:
        read = partial(self._read, target)
        return self._fresh(target, arrived) or await self._flights.share_fresh(target, read, arrived)

    def _begin_read(self) -> tuple[float, float]:
        """Return the present time, and when a read that begins now expires."""
        # All entries expire together. Otherwise a context with five secrets would be rebuilt five times as often.
        if (start := time.monotonic()) >= self._expiry:
            self._expiry = start + SECRET_SECONDS
        return start, self._expiry

    async def _read(self, target: ReadTarget) -> _CachedRead:
        (start, until), deadline = self._begin_read(), _InThisThread(self._timeout)
        content: _Content
        if isinstance(target, SecretPath):
            async with self._vault_turns:
                start, until = self._begin_read()
                content = await self._secret(target, deadline, leases=False)
        elif target.rules.is_local_path and not self._workspace and self._is_relative(target):
            message = f"The path {target.target} is relative, and this server has no workspace to resolve it against."
            content = Problem("relative-path", message, "Write an absolute path, or remove the allowance.")
        else:
            content = await self._threads[target.kind].run(self._read_static, target, Deadline(self._timeout))
        until = start if isinstance(content, Problem) else until if content else start + _KNOWN_AS_LEASED_SECONDS
        fingerprint, earlier = _fingerprint(content), self._cache.get(target)
        found = _CachedRead(
            content, until, fingerprint, earlier.readings if earlier and earlier.fingerprint == fingerprint else {}
        )
        self._last_seen[target] = found.fingerprint, until
        self._cache[target] = found
        return found

    def _read_static(self, reference: Reference, deadline: Deadline) -> Reading | Problem:
        if found := self._providers.read([reference], leases=False, deadline=deadline):
            return found[reference]
        message = f"Reading {reference} creates credentials, which the server cannot do for this kind of reference."
        return Problem("not-allowed", message, "Remove the allowance, so that the runner reads it.")

    def _is_relative(self, file: Reference) -> bool:
        with suppress(BadValue):  # Reading the file reports this error.
            return not Path(expand_path(file.target, self._environ)[0]).is_absolute()
        return False

    async def _secret(self, place: SecretPath, deadline: Deadline, leases: bool) -> Secret | Problem | None:
        reading = self._vault_threads.run(self._vault.secrets, [place], deadline, leases)
        # Looking up a host's name ignores the deadline.
        await asyncio.wait([reading], timeout=deadline.remaining() + _GRACE_SECONDS)
        secret = reading.result()[place] if reading.done() else timed_out("its address", self._timeout).problem
        self._metrics.vault_reads.labels(secret.code if isinstance(secret, Problem) else "ok").inc()
        if isinstance(secret, Problem):
            raise_if_server_failed(secret, place)
        return secret


def versions(readings: Mapping[Reference, Reading | Problem]) -> list[str]:
    """Return the Vault paths that were read, each with its version if it has one, for the audit."""
    read = ((_read_target(reference), x) for reference, x in readings.items() if isinstance(x, Reading))
    found = {(target.path, x.version) for target, x in read if isinstance(target, SecretPath)}
    return sorted(f"{path}@{version}" if version else path for path, version in found)


@lru_cache(maxsize=16_384)
def _read_target(reference: Reference) -> ReadTarget | None:
    """Return what must be read for a reference, or None if it is read on the spot."""
    if reference.rules.server_read == "inline":
        return None
    return locate(reference)[0] if reference.rules.server_read == "vault" else reference


def _pick(reference: Reference, content: Secret | Reading | Problem) -> Reading | Problem:
    return content.field(locate(reference)[1]) if isinstance(content, Secret) else content


def _fingerprint(content: _Content) -> int:
    if isinstance(content, Reading):
        return hash((as_json(content.reveal()), content.version))
    return content.fingerprint() if isinstance(content, Secret) else hash(content)
