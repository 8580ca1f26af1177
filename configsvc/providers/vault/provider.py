"""Read the Vault references of one resolution.

Each path and version is read once, so keys that share a path agree, and distinct ones are read concurrently. Between
reads it keeps the login, the mounts and the connections, and never a secret that it read.
"""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Problem
from configsvc.model.vault_targets import split_target
from configsvc.providers.deadline import Deadline
from configsvc.providers.leases import LeaseRenewer, Renewal
from configsvc.providers.vault.failures import Failure, timed_out
from configsvc.providers.vault.login import Login, SharedLogin
from configsvc.providers.vault.mounts import Mount, Mounts
from configsvc.providers.vault.reading import Secret, SecretPath, not_in_a_lease, read_secret
from configsvc.providers.vault.renewal import Lease, Send, renew
from configsvc.providers.vault.session import Session, refused
from configsvc.providers.vault.settings import Variables, read_settings
from configsvc.providers.vault.tokens import Token, Use
from configsvc.providers.vault.transport import Budget, Transport

LOGIN = "the Vault login"

_LONGEST_UNWATCHED_SECONDS = 180
"""A token can be replaced by one with a shorter life."""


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
        self._client: _Client | None = None
        self._shared = shared
        self._is_kept_alive = False
        self.upkeep = LeaseRenewer()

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
        faults = {r: fault for r, at in wanted.items() if "/creds/" in at[0].path and (fault := not_in_a_lease(*at))}
        # Only its mount tells whether such a path is a lease, so it is first read in the way that creates nothing.
        doubted = list(dict.fromkeys(wanted[reference][0] for reference in faults))
        secrets = self.secrets(doubted, deadline, leases=False) if doubted else {}
        faults = {reference: fault for reference, fault in faults.items() if secrets[wanted[reference][0]] is None}
        others = list(dict.fromkeys(place for place, _ in wanted.values() if place not in secrets))
        secrets |= self.secrets(others, deadline, leases and not faults)
        if not self._is_kept_alive and any(isinstance(secret, Secret) for secret in secrets.values()):
            self._is_kept_alive = True
            self.upkeep.add(LOGIN, partial(self.keep_alive, deadline.seconds))
        for place, secret in secrets.items():
            if isinstance(secret, Secret) and secret.lease:
                self.upkeep.add(place.path, partial(self.renew, secret.lease, deadline.seconds))
        for reference, (place, key) in wanted.items():
            if secret := secrets[place]:
                found[reference] = secret if isinstance(secret, Problem) else secret.field(key)
            elif reference in faults or leases:
                found[reference] = faults.get(reference) or next(iter(faults.values()))
        return found

    def secrets(
        self, places: list[SecretPath], deadline: Deadline, leases: bool
    ) -> dict[SecretPath, Secret | Problem | None]:
        """Whole secrets. None for one whose read would create credentials, unless `leases` is true."""
        try:
            return self._connect().read(places, deadline, leases)
        except Failure as failure:
            return dict.fromkeys(places, failure.problem)

    def renew(self, lease: Lease, timeout: float) -> Renewal | Problem:
        try:
            return renew(lease.id, self._connect().as_owner(lease.token, Deadline(timeout)))
        except Failure as failure:
            return failure.problem

    def renew_for(self, lease_id: str, accessor: str, deadline: Deadline) -> Renewal | Problem:
        """A lease that another process, or an earlier login, may have read."""
        try:
            client = self._connect()
            with suppress(Failure):
                client.login.keep_alive(Budget(deadline))
            token = client.login.token(Budget(deadline), Use.FREE)
            if accessor in ("", token.accessor):
                return renew(lease_id, client.as_owner(token, deadline))
            return renew(lease_id, client.as_logged_in(deadline), accessor)
        except Failure as failure:
            return failure.problem

    def keep_alive(self, timeout: float) -> Renewal | Problem:
        """Log in or renew the token, for a process that may be idle for longer than the token lives."""
        try:
            token = self._connect().login.keep_alive(Budget(Deadline(timeout)))
        except Failure as failure:
            return failure.problem
        seconds = token.expires - self._clock()
        return Renewal(seconds if 0 < seconds < _LONGEST_UNWATCHED_SECONDS else _LONGEST_UNWATCHED_SECONDS)

    def share_login(self, timeout: float) -> SharedLogin:
        """One login for all of a server's workers, since a secret ID may be good for only one."""
        try:
            return self._connect().login.share(Budget(Deadline(timeout)))
        except Failure:
            return None

    def _connect(self) -> "_Client":
        with self._lock:
            self._client = self._client or _Client(self._variables, self._clock, self._shared)
            return self._client


class _Client:
    """What is made from the settings, once they have proved good."""

    def __init__(self, variables: Variables, clock: Callable[[], float], shared: SharedLogin) -> None:
        self._transport = Transport(read_settings(variables), variables)
        self.login = Login(variables, self._transport, clock, shared)
        self._mounts = Mounts(variables, clock)

    def as_owner(self, token: Token, deadline: Deadline) -> Send:
        budget = Budget(deadline)
        return lambda path, body: self._transport.send(budget, path, lambda: self.login.spend(token).text, body=body)

    def as_logged_in(self, deadline: Deadline) -> Send:
        session = Session(self._transport, self.login, deadline)
        return lambda path, body: session.send(path, body=body)

    def read(
        self, places: list[SecretPath], deadline: Deadline, leases: bool
    ) -> dict[SecretPath, Secret | Problem | None]:
        session = Session(self._transport, self.login, deadline)

        def find(path: str) -> Mount | Problem:
            try:
                return self._mounts.find(path, session)
            except Failure as failure:
                return failure.problem

        def read(place: SecretPath) -> Secret | Problem | None:
            mount = scouted.get(place.path) or find(place.path)
            if isinstance(mount, Problem):
                return mount
            try:
                return read_secret(place, mount, session, leases)
            except Failure as failure:
                doubted.add(mount)
                return failure.problem

        # Paths that start alike are most often in one mount, so one of them asks for all.
        scouts = {place.path.partition("/")[0]: place.path for place in places if not self._mounts.known(place.path)}
        scouted = deadline.run_each(find, scouts.values())
        doubted: set[Mount] = set()
        finished = deadline.run_each(read, places)
        # A token that may not look itself up can have a limit of uses, which these reads may have reached.
        unsure = {
            place: secret.lease.token
            for place, secret in finished.items()
            if isinstance(secret, Secret) and secret.lease and secret.lease.token.max_uses is None
        }
        finished |= {p: refused(token).problem for p, token in unsure.items() if not session.is_accepted(token)}
        # A mount that was upgraded since it was found fails like a missing or forbidden secret.
        for mount in doubted.copy():
            self._mounts.forget(mount)
        late = timed_out(self._transport.address, deadline.seconds).problem
        return {place: finished.get(place, late) for place in places}


def locate(reference: Reference) -> tuple[SecretPath, str]:
    """Checked here as well as in documents, since a reference can also arrive in a plan."""
    path, key = split_target(reference.target)
    if reference.version is not None and not 0 < reference.version < 2**31:
        # Vault would take zero or less for the latest.
        raise BadValue("bad-vault-reference", "A Vault version counts from 1.", "Remove `version` for the latest.")
    return SecretPath(path, reference.version), key
