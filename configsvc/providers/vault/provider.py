"""The entry points to Vault: `VaultSecrets` reads references and renews leases, and `VaultWriter` stores secrets.

Within one resolution each path and version is read once, so keys that share a path agree, and different paths are read
concurrently. The login, the mounts and the connections are cached between reads. Secrets never are.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.vault_targets import split_target
from configsvc.providers.deadline import Deadline
from configsvc.providers.leases import LeaseRenewer, Renewal
from configsvc.providers.vault.adapter import Budget, Transport
from configsvc.providers.vault.auth import Login, Session, SharedLogin, Token, Use, token_refused
from configsvc.providers.vault.errors import Failure, timed_out
from configsvc.providers.vault.mounts import Mount, Mounts
from configsvc.providers.vault.renewal import Lease, Send, renew
from configsvc.providers.vault.secrets import (
    Secret,
    SecretPath,
    add_fields,
    check_credential_field,
    check_writable,
    read_secret,
)
from configsvc.providers.vault.settings import Variables

LOGIN = "the Vault login"

_TOKEN_CHECK_SECONDS = 180
"""The token is checked at least this often, since it can be replaced by one with a shorter TTL."""
_WRAPPING_CHECK_SECONDS = 15
"""The server looks for a new wrapping token three times within this time."""


class VaultSecrets:
    def __init__(
        self,
        environ: Mapping[str, str],
        folder: Path,
        clock: Callable[[], float] = time.monotonic,
        shared: SharedLogin = None,
    ) -> None:
        self._variables = Variables(environ, folder)
        self._clock = clock
        self._lock = threading.Lock()
        self._connection: _Connection | None = None
        self._shared = shared
        self._is_kept_alive = False
        self.renewer = LeaseRenewer()

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        found: dict[Reference, Reading | Problem] = {}
        wanted: dict[Reference, tuple[SecretPath, str]] = {}
        for reference in references:
            try:
                wanted[reference] = locate(reference)
            except BadValue as failure:
                found[reference] = failure.problem
        faults = {
            r: fault for r, at in wanted.items() if "/creds/" in at[0].path and (fault := check_credential_field(*at))
        }
        # Only its mount tells whether such a path is a lease, so it is first read without creating credentials.
        ambiguous = list(dict.fromkeys(wanted[reference][0] for reference in faults))
        secrets = self.secrets(ambiguous, deadline, leases=False) if ambiguous else {}
        faults = {reference: fault for reference, fault in faults.items() if secrets[wanted[reference][0]] is None}
        others = list(dict.fromkeys(place for place, _ in wanted.values() if place not in secrets))
        secrets |= self.secrets(others, deadline, leases and not faults)
        if not self._is_kept_alive and any(isinstance(secret, Secret) for secret in secrets.values()):
            self._is_kept_alive = True
            self.renewer.add(LOGIN, partial(self.keep_alive, deadline.seconds))
        for place, secret in secrets.items():
            if isinstance(secret, Secret) and secret.lease:
                self.renewer.add(place.path, partial(self.renew, secret.lease, deadline.seconds))
        for reference, (place, key) in wanted.items():
            if secret := secrets[place]:
                found[reference] = secret if isinstance(secret, Problem) else secret.field(key)
            elif reference in faults or leases:
                found[reference] = faults.get(reference) or next(iter(faults.values()))
        return found

    def secrets(
        self, places: list[SecretPath], deadline: Deadline, leases: bool
    ) -> dict[SecretPath, Secret | Problem | None]:
        """Read whole secrets. Unless `leases` is true, one whose read would create credentials is None."""
        try:
            return self._connect().read(places, deadline, leases)
        except Failure as failure:
            return dict.fromkeys(places, failure.problem)

    def renew(self, lease: Lease, timeout: float) -> Renewal | Problem:
        try:
            return renew(lease.id, self._connect().sender_for(lease.token, Deadline(timeout)))
        except Failure as failure:
            return failure.problem

    def renew_for(self, lease_id: str, accessor: str, deadline: Deadline) -> Renewal | Problem:
        """Renew a lease that another process, or an earlier login, may have read."""
        try:
            connection = self._connect()
            with suppress(Failure):
                connection.login.keep_alive(Budget(deadline))
            token = connection.login.token(Budget(deadline), Use.FREE)
            if accessor in ("", token.accessor):
                return renew(lease_id, connection.sender_for(token, deadline))
            return renew(lease_id, connection.session(deadline).send, accessor)
        except Failure as failure:
            return failure.problem

    def keep_alive(self, timeout: float) -> Renewal | Problem:
        """Log in or renew the token, for a process that may be idle for longer than the token lives."""
        try:
            token = self._connect().login.keep_alive(Budget(Deadline(timeout)))
        except Failure as failure:
            return failure.problem
        seconds = token.expires - self._clock()
        return Renewal(seconds if 0 < seconds < _TOKEN_CHECK_SECONDS else _TOKEN_CHECK_SECONDS)

    def unwrap(self, timeout: float) -> Renewal | Problem:
        """Unwrap a new wrapped secret ID at once, since its wrapping token may expire before the next login."""
        try:
            self._connect().login.unwrap(Budget(Deadline(timeout)))
        except Failure as failure:
            return failure.problem
        return Renewal(_WRAPPING_CHECK_SECONDS)

    def share_login(self, timeout: float) -> SharedLogin:
        """Log in once for all of a server's workers, since a secret ID may be good for only one."""
        try:
            return self._connect().login.share(Budget(Deadline(timeout)))
        except Failure:
            return None

    def _connect(self) -> "_Connection":
        with self._lock:
            self._connection = self._connection or _Connection(self._variables, self._clock, self._shared)
            return self._connection


class VaultWriter:
    """Adds fields to KV secrets. Each method raises Refusal, and the timeout applies to one secret."""

    def __init__(self, environ: Mapping[str, str], folder: Path, timeout: float) -> None:
        self._timeout = timeout
        with _as_refusal():
            self._connection = _Connection(Variables(environ, folder), time.monotonic)

    def check(self, path: str, keys: Iterable[str]) -> None:
        """Refuse whatever `add` would refuse, without writing anything."""
        with _as_refusal():
            check_writable(path, keys, *self._open(path))

    def add(self, path: str, fields: Mapping[str, Reading]) -> dict[str, str]:
        """Add the fields that the secret lacks, and return the outcome for each."""
        with _as_refusal():
            return add_fields(path, {key: reading.reveal() for key, reading in fields.items()}, *self._open(path))

    def _open(self, path: str) -> tuple[Mount, Session]:
        session = self._connection.session(Deadline(self._timeout))
        return self._connection.mounts.find(path, session), session


class _Connection:
    """The transport, login and mount cache for one Vault. Creating it validates the settings."""

    def __init__(self, variables: Variables, clock: Callable[[], float], shared: SharedLogin = None) -> None:
        self._transport = Transport(variables)
        self.login = Login(variables, self._transport, clock, shared)
        self.mounts = Mounts(variables, clock)

    def session(self, deadline: Deadline) -> Session:
        return Session(self._transport, self.login, deadline)

    def sender_for(self, token: Token, deadline: Deadline) -> Send:
        return partial(self._transport.send, Budget(deadline), token=lambda: self.login.spend(token).text)

    def read(
        self, places: list[SecretPath], deadline: Deadline, leases: bool
    ) -> dict[SecretPath, Secret | Problem | None]:
        session = self.session(deadline)

        def find(path: str) -> Mount | Problem:
            try:
                return self.mounts.find(path, session)
            except Failure as failure:
                return failure.problem

        def read(place: SecretPath) -> Secret | Problem | None:
            mount = found.get(place.path) or find(place.path)
            if isinstance(mount, Problem):
                return mount
            try:
                return read_secret(place, mount, session, leases)
            except Failure as failure:
                failed_mounts.add(mount)
                return failure.problem

        # Paths with the same first segment are usually in one mount, so one lookup serves them all.
        samples = {place.path.partition("/")[0]: place.path for place in places if not self.mounts.known(place.path)}
        found = deadline.run_each(find, samples.values())
        failed_mounts: set[Mount] = set()
        finished = deadline.run_each(read, places)
        # A token that may not look itself up can have a limit of uses, which these reads may have reached.
        unverified = {
            place: secret.lease.token
            for place, secret in finished.items()
            if isinstance(secret, Secret) and secret.lease and secret.lease.token.max_uses is None
        }
        finished |= {
            p: token_refused(token).problem for p, token in unverified.items() if not session.is_accepted(token)
        }
        # A mount that was upgraded since it was found fails like a missing or forbidden secret.
        for mount in failed_mounts.copy():
            self.mounts.forget(mount)
        late = timed_out(self._transport.settings.address, deadline.seconds).problem
        return {place: finished.get(place, late) for place in places}


def locate(reference: Reference) -> tuple[SecretPath, str]:
    """Return a reference's secret and field. It is validated again here, since it can also arrive in a plan."""
    path, key = split_target(reference.target)
    if isinstance(reference.version, str) or (reference.version is not None and not 0 < reference.version < 2**31):
        # Vault would read the latest version for zero or less.
        raise BadValue("bad-vault-reference", "A Vault version counts from 1.", "Remove `version` for the latest.")
    return SecretPath(path, reference.version), key


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Refusal(failure.problem) from None
