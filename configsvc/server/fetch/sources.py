"""Read the references that an admin has allowed, from the server's own OS variables, files and Vault.

Requests share one read of a static secret's path for at most 2 seconds. Dynamic credentials are never shared.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import KINDS
from configsvc.providers.deadline import Deadline
from configsvc.providers.file import expand_path
from configsvc.providers.leases import GONE, Renewal
from configsvc.providers.registry import Providers
from configsvc.providers.vault.auth import SharedLogin
from configsvc.providers.vault.provider import LOGIN, VaultSecrets, locate
from configsvc.providers.vault.renewal import Lease
from configsvc.providers.vault.secrets import Secret, SecretPath, check_credential_field
from configsvc.server.fetch.lease_tickets import Ticket
from configsvc.server.http.replies import RETRY, unavailable
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.settings import SECRET_SECONDS
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool, expire_at
from configsvc.store.local.allowances import is_allowed, patterns_for

Readings = dict[Reference, Reading | Problem]
_Content = Secret | Reading | Problem | None

_KNOWN_AS_LEASED_SECONDS = 60
_SECRET_ERRORS = {
    f"vault-{fault}"
    for fault in (
        *("secret-missing", "secret-deleted", "secret-destroyed", "version-missing", "role-missing"),
        *("not-versioned", "unsupported"),
    )
}
"""The errors that concern the secret itself. Any other is the server's, and its message may reveal its settings."""
_CAUSES = {
    "vault-sealed": "Vault is sealed",
    "vault-timeout": "Vault did not answer in time",
    "vault-bad-token": "Vault does not accept the server's token",
    "vault-token-uses": "its Vault token has a limit on its uses (num_uses)",
    "vault-login-refused": "Vault refused the server's login",
    "vault-denied": "Vault's policy denies access",
    "vault-mount-denied": "Vault has no such mount, or its policy denies access",
    "vault-no-address": "it has no VAULT_ADDR",
    "vault-no-login": "it has no way to log in to Vault",
}
_PERMANENT_ERROR_HINTS = {
    "vault-no-address": "Start the server with VAULT_ADDR and a login, or remove the allowance.",
    "vault-no-login": "Start the server with a Vault login, or remove the allowance.",
    "vault-token-uses": "Give the server a Vault token or role without that limit.",
    "vault-denied": "Add the path to the server's Vault policy, or remove the allowance.",
    "vault-mount-denied": "Check the mount's name, and the server's Vault policy.",
}
"""Hints for the errors that a retry cannot fix."""


class Read(NamedTuple):
    readings: Readings
    leased: list[Reference]
    """The references that were not read, because reading them would create credentials."""
    until: float
    """When the readings expire, on the monotonic clock."""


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
        self._flights = SingleFlight()
        self._expiry = -math.inf
        self._cache: dict[Hashable, tuple[_Content, float]] = {}

    def allowed(self, state: ProjectState, environment: str, references: Iterable[Reference]) -> list[Reference]:
        patterns = patterns_for(state.access.allowances, environment)
        return [reference for reference in references if is_allowed(reference, patterns, self._environ)]

    async def read(self, allowed: Collection[Reference]) -> Read:
        """Read allowed references without creating credentials. Raise Refusal if the server cannot use Vault."""
        readings = self._providers.read([reference for reference in allowed if reference.rules.server_read == "inline"])
        holders = {r: locate(r)[0] if _is_in_vault(r) else r for r in allowed if r not in readings}
        distinct = list(dict.fromkeys(holders.values()))
        contents = dict(zip(distinct, await asyncio.gather(*map(self._read_cached, distinct)), strict=True))
        leased = [reference for reference, holder in holders.items() if contents[holder][0] is None]
        readings |= _pick_fields({reference: contents[holder][0] for reference, holder in holders.items()})
        faults = {reference: fault for reference in leased if (fault := check_credential_field(*locate(reference)))}
        readings |= faults
        leased = [reference for reference in leased if reference not in faults]
        until = min((until for _, until in contents.values()), default=math.inf)
        return Read({reference: _with_server_hint(found) for reference, found in readings.items()}, leased, until)

    async def lease(
        self, leased: Collection[Reference], created: Callable[[str], None]
    ) -> tuple[Readings, dict[Reference, Lease]]:
        """Create one set of credentials for each path, and return each lease under one of its references.

        `created` is called with each path, even if the request then fails or is cancelled.
        """

        async def create(place: SecretPath) -> Secret | Problem | None:
            secret = await self._secret(place, leases=True)
            if isinstance(secret, Secret):
                created(place.path)
            return secret

        places = list(dict.fromkeys(locate(reference)[0] for reference in leased))
        secrets = dict(zip(places, await asyncio.shield(asyncio.gather(*map(create, places))), strict=True))
        readings = _pick_fields({reference: secrets[locate(reference)[0]] for reference in leased})
        named = {locate(reference)[0]: reference for reference in leased}
        leases = {named[p]: found.lease for p, found in secrets.items() if isinstance(found, Secret) and found.lease}
        return {reference: _with_server_hint(found) for reference, found in readings.items()}, leases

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
        if isinstance(found, Problem) and found.code != GONE:
            log("vault-failed", logging.ERROR, code=found.code, cause=found.message, hint=found.hint)
            if found.code != "vault-renewal-denied":
                message = f"The server cannot renew them: {_CAUSES.get(found.code, 'it cannot use Vault')}."
                return Problem(found.code, message, "The server's log has the cause.")
        return found

    async def _read_cached(self, holder: SecretPath | Reference) -> tuple[_Content, float]:
        entry = self._cache.get(holder)
        if entry and time.monotonic() < entry[1]:
            return entry
        return await self._flights.share_fresh(holder, lambda: self._read(holder), lambda read: read[1])

    async def _read(self, holder: SecretPath | Reference) -> tuple[_Content, float]:
        start = time.monotonic()
        # All entries expire together. Otherwise a context with five secrets would be rebuilt five times as often.
        if start >= self._expiry:
            self._expiry = start + SECRET_SECONDS
        until = self._expiry
        content: _Content
        if isinstance(holder, SecretPath):
            content = await self._secret(holder, leases=False)
        elif holder.rules.is_local_path and not self._workspace and self._is_relative(holder):
            message = f"The path {holder.target} is relative, and this server has no workspace to resolve it against."
            content = Problem("relative-path", message, "Write an absolute path, or remove the allowance.")
        else:
            content = await self._threads[holder.kind].run(self._read_static, holder, Deadline(self._timeout))
        if isinstance(content, Problem):
            return content, start
        entry = self._cache[holder] = content, until if content else start + _KNOWN_AS_LEASED_SECONDS
        expire_at(entry[1], self._cache, holder)
        return entry

    def _read_static(self, reference: Reference, deadline: Deadline) -> Reading | Problem:
        if found := self._providers.read([reference], leases=False, deadline=deadline):
            return found[reference]
        message = f"Reading {reference} creates credentials, which the server cannot do for this kind of reference."
        return Problem("not-allowed", message, "Remove the allowance, so that the runner reads it.")

    def _is_relative(self, file: Reference) -> bool:
        with suppress(BadValue):  # Reading the file reports this error.
            return not Path(expand_path(file.target, self._environ)[0]).is_absolute()
        return False

    async def _secret(self, place: SecretPath, leases: bool) -> Secret | Problem | None:
        secret = (await self._vault_threads.run(self._vault.secrets, [place], Deadline(self._timeout), leases))[place]
        self._metrics.vault_reads.labels(secret.code if isinstance(secret, Problem) else "ok").inc()
        if isinstance(secret, Problem) and secret.code not in _SECRET_ERRORS:
            log("vault-failed", logging.ERROR, code=secret.code, cause=secret.message, hint=secret.hint)
            cause = _CAUSES.get(secret.code, "it cannot use Vault")
            raise unavailable(
                secret.code, f"The server cannot read {place}: {cause}.", _PERMANENT_ERROR_HINTS.get(secret.code, RETRY)
            )
        return secret


def versions(readings: Readings) -> list[str]:
    """Return the Vault paths that were read, each with its version if it has one, for the audit."""
    found = {(locate(r)[0].path, x.version) for r, x in readings.items() if _is_in_vault(r) and isinstance(x, Reading)}
    return sorted(f"{path}@{version}" if version else path for path, version in found)


def _is_in_vault(reference: Reference) -> bool:
    return reference.rules.server_read == "vault"


def _pick_fields(contents: Mapping[Reference, _Content]) -> Readings:
    return {
        reference: content.field(locate(reference)[1]) if isinstance(content, Secret) else content
        for reference, content in contents.items()
        if content
    }


def _with_server_hint(found: Reading | Problem) -> Reading | Problem:
    if isinstance(found, Reading):
        return found
    if found.code == "vault-field-missing":
        return found._replace(hint="Check the field's name.")  # Do not list the other fields, which may not be allowed.
    if found.code == UNSET or found.code.startswith(("file-", "path-")):
        return found._replace(hint="It is allowed, so the server reads it: provide it there, or remove the allowance.")
    return found
