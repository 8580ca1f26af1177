"""Read the references that an admin has allowed, from the server's own OS variables, files and secret stores.

A request never gets a static secret that was read more than 2 seconds before it arrived, so all the requests of a
burst can share one read of each secret. Dynamic credentials are never shared.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from cachetools import TTLCache

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.templates import expanded_target
from configsvc.providers.deadline import Deadline, Item, Result
from configsvc.providers.file import expand_path
from configsvc.providers.leases import Renewal
from configsvc.providers.registry import Providers
from configsvc.providers.sealed import SealedSecrets
from configsvc.providers.secret_store import SecretError, Unreachable
from configsvc.providers.vault.auth import SharedLogin
from configsvc.providers.vault.errors import timed_out
from configsvc.providers.vault.provider import LOGIN, VaultSecrets, locate
from configsvc.providers.vault.renewal import Lease
from configsvc.providers.vault.secrets import Secret, SecretPath, check_credential_field
from configsvc.server.fetch.lease_tickets import Ticket
from configsvc.server.fetch.own_credentials import is_own_credential
from configsvc.server.fetch.polls import Polls
from configsvc.server.fetch.source_problems import raise_if_server_failed, renewal_problem, with_server_hint
from configsvc.server.fetch.targets import (
    Content,
    LocalFile,
    ReadTarget,
    SealedValue,
    fingerprint_of,
    pick,
    read_target,
    store_of,
)
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.settings import SECRET_SECONDS, Settings
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool
from configsvc.store.local.allowances import covering_patterns, patterns_for

Readings = dict[Reference, Reading | Problem]
Allowed = Mapping[Reference, ReadTarget | None]
"""The references that the server may read for an environment, each with what it reads for it."""
Fingerprints = tuple[tuple[ReadTarget, int], ...]
"""A hash of each target's content. It shows that the content has changed, and never leaves the process."""

_MAX_FAILURES = 10_000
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

    content: Content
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
        self,
        environ: Mapping[str, str],
        workspace: Path | None,
        settings: Settings,
        metrics: Metrics,
        login: SharedLogin,
    ) -> None:
        folder = workspace or Path.cwd()
        self._workspace = workspace
        self._environ = environ
        self._timeout = settings.timeout
        self._metrics = metrics
        self._providers = Providers(environ, folder, settings.timeout)
        self._vault = VaultSecrets(environ, folder, shared=login)
        self._sealed = SealedSecrets(environ, folder)
        self._threads = cache(lambda kind: ThreadPool(kind, _CONCURRENT_READS))
        self._vault_threads = ThreadPool("vault", 64)
        self._vault_turns = asyncio.Semaphore(_CONCURRENT_READS)
        self._flights = SingleFlight()
        self._expiry = -math.inf
        self._cache: dict[ReadTarget, _CachedRead] = {}
        self._failures: TTLCache[ReadTarget, Collection[Problem]] = TTLCache(_MAX_FAILURES, SECRET_SECONDS)
        self._inline: Readings = {}
        self._allowed_one = lru_cache(16_384)(self._find_allowed)
        self.polls = Polls(settings.secret_poll_seconds)

    def allowed(self, state: ProjectState, environment: str, references: Collection[Reference]) -> Allowed:
        patterns = tuple(patterns_for(state.access.allowances, environment)) if references else ()
        return dict(filter(None, (self._allowed_one(reference, patterns) for reference in references)))

    async def read(self, allowed: Allowed, arrived: float) -> Read:
        """Read allowed references without creating credentials. Raise Refusal if the server cannot use a store."""
        targets = dict.fromkeys(filter(None, allowed.values()))
        return self._assemble(allowed, await self._read_all(targets, arrived))

    def cached(self, allowed: Allowed, arrived: float) -> Read | None:
        """Return what `read` would, if that needs no waiting. Any thread may call this."""
        reads = {}
        for target in filter(None, allowed.values()):
            if not (found := self._fresh(target, arrived)):
                return None
            reads[target] = found
        return self._assemble(allowed, reads)

    async def poll(self, target: ReadTarget) -> int | None:
        """Read a watched target if it is due. Return its last fingerprint, or None if the server cannot read it."""
        if await self.polls.wait_for_turn(target):
            try:
                return (await self._read_shared(target, time.monotonic())).fingerprint
            except Refusal:
                self.polls.record(target)
        return self.polls.fingerprint(target)

    async def are_unchanged(self, fingerprints: Fingerprints, arrived: float, may_wait: bool, has_waited: bool) -> bool:
        """Return whether these secrets are still the same, by reading those that have expired.

        A request that may wait relies on the last poll. So does one whose wait is over, but only for the stores that
        are polled slowly: the ends of many waits would otherwise read them all the time.
        """
        unknown = {
            target: fingerprint
            for target, fingerprint in fingerprints
            if not ((may_wait or (has_waited and store_of(target))) and self.polls.is_unchanged(target, fingerprint))
        }
        reads = await self._read_all(unknown, arrived)
        return all(reads[target].fingerprint == fingerprint for target, fingerprint in unknown.items())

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
        readings = {r: pick(r, secret) for r in leased if (secret := secrets[locate(r)[0]])}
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
            if self._environ.get(file := "CTX_VAULT_WRAPPED_SECRET_ID_FILE"):
                self._vault.renewer.add(file, partial(self._vault.unwrap, self._timeout))
            yield

    async def renew(self, ticket: Ticket) -> Renewal | Problem:
        deadline = Deadline(self._timeout)
        found = await self._vault_threads.run(self._vault.renew_for, ticket.lease_id, ticket.accessor, deadline)
        return renewal_problem(found) if isinstance(found, Problem) else found

    def _find_allowed(
        self, reference: Reference, patterns: tuple[str, ...]
    ) -> tuple[Reference, ReadTarget | None] | None:
        covering = covering_patterns(reference, patterns, self._environ)
        return (reference, read_target(reference, covering)) if covering else None

    async def _read_all(self, targets: Collection[ReadTarget], arrived: float) -> dict[ReadTarget, _CachedRead]:
        reads = {target: found for target in targets if (found := self._fresh(target, arrived))}
        if missing := [target for target in targets if target not in reads]:
            reads |= zip(missing, await asyncio.gather(*(self._read_shared(h, arrived) for h in missing)), strict=True)
        return {target: reads[target] for target in targets}

    def _assemble(self, allowed: Allowed, reads: Mapping[ReadTarget, _CachedRead]) -> Read:
        readings: Readings = {}
        leased = []
        for reference, target in allowed.items():
            picked = reads[target].readings if target else self._inline
            if reference not in picked:
                content = reads[target].content if target else self._providers.read([reference])[reference]
                if not (found := pick(reference, content) if content else check_credential_field(*locate(reference))):
                    leased.append(reference)
                    continue
                picked[reference] = with_server_hint(found)
            readings[reference] = picked[reference]
        until = min((found.until for found in reads.values()), default=math.inf)
        # A sealed value changes only with a push, so nothing has to check it again.
        changing = ((target, x.fingerprint) for target, x in reads.items() if not isinstance(target, SealedValue))
        return Read(readings, leased, until, tuple(changing))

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
        content: Content
        if isinstance(target, SecretPath):
            async with self._vault_turns:
                start, until = self._begin_read()
                content = await self._secret(target, deadline, leases=False)
        elif isinstance(target, LocalFile):
            content = await self._threads(target.reference.kind).run(self._read_file, *target, Deadline(self._timeout))
        else:
            content = await self._stored_secret(target)
        if not content:
            until = start + _KNOWN_AS_LEASED_SECONDS
        elif isinstance(content, Problem) and isinstance(target, SecretPath | LocalFile):
            until = start  # These are cheap to try again. A cloud charges for a failed read too.
        fingerprint, earlier = fingerprint_of(content), self._cache.get(target)
        found = _CachedRead(
            content, until, fingerprint, earlier.readings if earlier and earlier.fingerprint == fingerprint else {}
        )
        self.polls.record(target, fingerprint, until)
        self._cache[target] = found
        return found

    def _read_static(self, reference: Reference, deadline: Deadline) -> Reading | Problem:
        if found := self._providers.read([reference], leases=False, deadline=deadline):
            return found[reference]
        message = f"Reading {reference} creates credentials, which the server cannot do for this kind of reference."
        return Problem("not-allowed", message, "Remove the allowance, so that the runner reads it.")

    def _open(self, sealed: Reference, public_keys: Collection[str]) -> Reading | Problem:
        try:
            return self._sealed.open(sealed.target, public_keys)
        except SecretError as failure:
            return failure.problem(sealed)

    def _read_file(self, file: Reference, patterns: tuple[str, ...], deadline: Deadline) -> Reading | Problem:
        try:
            path = Path(expand_path(file.target, self._environ)[0])
        except BadValue as failure:
            return failure.problem
        if not (self._workspace or path.is_absolute()):
            message = f"The path {file.target} is relative, and this server has no workspace to resolve it against."
            return Problem("relative-path", message, "Write an absolute path, or remove the allowance.")
        is_own = partial(is_own_credential, self._environ, self._workspace or Path())
        if expanded_target(file, self._environ) not in patterns and deadline.run_each(is_own, [path]).get(path):
            message = f"The file {file.target} holds a credential of the server, which a wildcard does not allow."
            return Problem("not-allowed", message, "Use another file, or have an admin allow its exact path.")
        return self._read_static(file, deadline)

    async def _secret(self, place: SecretPath, deadline: Deadline, leases: bool) -> Secret | Problem | None:
        found = await _in_time(self._vault_threads.run(self._vault.secrets, [place], deadline, leases), deadline)
        secret = found[place] if found else timed_out("its address", self._timeout).problem
        self._metrics.secret_read("vault", secret)
        raise_if_server_failed(secret, place)
        return secret

    async def _stored_secret(self, target: Reference | SealedValue) -> Reading | Problem:
        """Read a secret from a `SecretStore`. A failure is repeated for 2 seconds, so that retries do not reach it."""
        if failure := self._failures.get(target):
            raise Refusal(*failure)
        deadline = Deadline(self._timeout)
        if isinstance(target, SealedValue):
            secret, read = target.reference, partial(self._open, *target)
        else:
            secret, read = target, partial(self._read_static, target, deadline)
        found = await _in_time(self._threads(secret.kind).run(read), deadline)
        found = found or Unreachable(f"there was no answer within {self._timeout:g} s").problem(secret)
        self._metrics.secret_read(secret.kind, found)
        try:
            raise_if_server_failed(found, secret)
        except Refusal as refusal:
            self._failures[target] = refusal.problems
            raise
        return found


async def _in_time(reading: "asyncio.Future[Result]", deadline: Deadline) -> Result | None:
    """Return a read's result, or None if it is late. Looking up a host or starting a provider ignores the deadline."""
    await asyncio.wait([reading], timeout=deadline.remaining() + _GRACE_SECONDS)
    return None if reading.cancel() else reading.result()
