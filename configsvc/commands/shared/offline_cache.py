"""The offline cache behind `--max-stale`. The store's last response is used only while the store is unreachable.

Only the store's part is cached: the plan, and the static references that a server read. The runner's part is always
recomputed, so its parameters, files, OS variables and time are never stale and never written to disk.

Entries are private, encrypted files in the user's cache folder. The encryption key is derived from the login and is not
stored. A file that is damaged or belongs to another login is treated as missing.
"""

import hmac
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from configsvc.commands.shared.planners import Planner, Server
from configsvc.commands.shared.times import time_of
from configsvc.model.credentials import CACHE_KEY
from configsvc.model.definitions import Reading, Reference, references
from configsvc.model.jwts import unverified_claims
from configsvc.model.problems import Problem, Refusal, Status, errors
from configsvc.resolve.plan import Plan, Selection, rollouts_in
from configsvc.resolve.plan_json import (
    plan_from_json,
    plan_to_json,
    readings_from_json,
    readings_to_json,
    reference_from_json,
    reference_to_json,
)

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    from configsvc.model.rollouts import StagesBegun

_NONCE_BYTES = 12
_SHORTEST_KEY = 32

STALE = "stale"
"""The code of the warning that gives the age of cached values."""

_CODES_NOT_FROM_STORE = ("bad-reply", "redirect", "untrusted-server", "server-fault")
_CLOCK_TOLERANCE = timedelta(minutes=1)


class CacheKey(NamedTuple):
    selection: Selection
    name: str | None
    at: str | None
    stages: "StagesBegun | None" = None
    """The stages that were asked for, by a run that follows its root."""


class CacheEntry(NamedTuple):
    time: datetime
    plan: Plan
    served: list[Reference]
    readings: dict[Reference, tuple[datetime, Reading | Problem]]
    """Each reading with the time at which it was read, which may be earlier than the plan's."""


def server_login(urls: Collection[str], token: str, environ: Mapping[str, str]) -> tuple[list[str], bool]:
    """Return what the cache's key is derived from, and whether that includes a secret.

    A workload's JWT keeps changing, so its claims take its place. They are no secret, unlike CTX_CACHE_KEY.
    """
    if (claims := unverified_claims(token)) is None:
        return [*sorted(urls), token], True
    if 0 < len(key := environ.get(CACHE_KEY, "").strip()) < _SHORTEST_KEY:
        message = f"{CACHE_KEY} needs at least {_SHORTEST_KEY} characters."
        raise Refusal(Problem("bad-setting", message, "Make one with `openssl rand -hex 32`.", status=Status.USAGE))
    return [*sorted(urls), json.dumps([claims.get(name) for name in ("iss", "aud", "sub")]), key], bool(key)


class OfflineCache:
    """The cache entries of one login to one project of one store. Each selection has a folder."""

    def __init__(self, cache: Path | None, login: Sequence[str], keeps_readings: bool = True) -> None:
        self._keeps_readings = keeps_readings
        self._secret = json.dumps(login).encode()
        self._folder = cache and cache / self._derive("folder").hex()[:32]

    def entries(self, selection: Selection) -> dict[CacheKey, CacheEntry]:
        """Return the entries of a selection. If there are none, this costs one directory lookup."""
        try:
            files = list(self._selection_folder(selection).iterdir())
        except OSError:
            return {}
        return dict(filter(None, (self._read(selection, file) for file in files)))

    def write(self, key: CacheKey, entry: CacheEntry) -> Problem | None:
        """Save an entry. A failure is returned as a warning, since the run still has its values."""
        from configsvc.workspace.atomic_write import write_temporary

        if entry.readings and not self._keeps_readings:
            message = "What the server read for this workload is not cached for --max-stale, as there is no key for it."
            warning = Problem("not-kept", message, f"Set {CACHE_KEY} to a random secret.", warning=True)
            return self.write(key, entry._replace(readings={})) or warning
        try:
            file, nonce = self._file(key), os.urandom(_NONCE_BYTES)
            content = nonce + self._cipher(file).encrypt(nonce, _serialise(key, entry), None)
            for folder in reversed(file.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary = write_temporary(file, content)
            try:
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
        except OSError as failure:
            self.drop(key)  # The existing entry is out of date.
            message = f"The context cannot be cached for --max-stale: {failure.strerror}."
            return Problem("not-kept", message, "Set CTX_CACHE_DIR to a folder that you may write.", warning=True)
        return None

    def drop(self, key: CacheKey) -> None:
        with suppress(OSError):
            self._file(key).unlink()

    def clear(self) -> None:
        import shutil

        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self, selection: Selection, file: Path) -> tuple[CacheKey, CacheEntry] | None:
        from cryptography.exceptions import InvalidTag

        try:
            content = file.read_bytes()
            return _deserialise(
                selection, self._cipher(file).decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None)
            )
        except (OSError, InvalidTag, ValueError, TypeError, Refusal):
            return None

    def _cipher(self, file: Path) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._derive("key", file.parent.name, file.name))

    def _selection_folder(self, selection: Selection) -> Path:
        if self._folder is None:
            raise FileNotFoundError(0, "this user has no home folder")
        return self._folder / self._derive("selection", selection.environment.casefold(), *selection[1:]).hex()[:32]

    def _file(self, key: CacheKey) -> Path:
        return (
            self._selection_folder(key.selection)
            / self._derive("file", key.name, key.at, *(key.stages or ())).hex()[:32]
        )

    def _derive(self, *purpose: object) -> bytes:
        return hmac.digest(self._secret, json.dumps(purpose).encode(), "sha256")


def _serialise(key: CacheKey, entry: CacheEntry) -> bytes:
    times = [time.isoformat() for time, _ in entry.readings.values()]
    readings = readings_to_json({reference: found for reference, (_, found) in entry.readings.items()})
    served = [reference_to_json(reference) for reference in entry.served]
    plan = plan_to_json(entry.plan)
    record: list[object] = [key.name, key.at, entry.time.isoformat(), plan, served, readings, times]
    if key.stages or entry.plan.stages:  # An older ctx cannot read a longer record, and so cannot ignore its expiry.
        record += [key.stages, entry.plan.stages, entry.plan.expires, entry.plan.time, entry.plan.scoped_stages]
    return json.dumps(record, default=datetime.isoformat).encode()


def _deserialise(selection: Selection, content: bytes) -> tuple[CacheKey, CacheEntry]:
    name, at, time, plan, served, readings, times, *rollouts = json.loads(content)
    key, plan = CacheKey(selection, name, at), plan_from_json(plan)
    if rollouts:
        from configsvc.model.rollouts import stages_from_json

        asked, stages = map(stages_from_json, rollouts[:2])
        expires, decided = (text and datetime.fromisoformat(text) for text in rollouts[2:4])
        key = key._replace(stages=asked)
        plan = plan._replace(stages=stages, expires=expires, time=decided, scoped_stages=rollouts[4])
    timed = zip(readings_from_json(readings).items(), map(datetime.fromisoformat, times), strict=True)
    return key, CacheEntry(
        datetime.fromisoformat(time),
        plan,
        [reference_from_json(reference) for reference in served],
        {reference: (read, found) for (reference, found), read in timed},
    )


class CachingPlanner:
    """Wraps a store's planner, and falls back to the cache during an outage.

    Without `max_stale` it neither adds nor uses entries, but it still refreshes or drops those of other runs.
    """

    def __init__(
        self,
        live: Planner,
        open_cache: Callable[[], OfflineCache],
        at: str | None,
        max_stale: timedelta | None,
        stages: "StagesBegun | None" = None,
        started: datetime | None = None,
    ) -> None:
        """`stages` are those that the live planner was given, and `started` is when a child's job tree started."""
        self._stages = stages
        self._started = started
        self._live = live
        self._server = live if isinstance(live, Server) else None
        self._open_cache = open_cache
        self._at = None if at == "head" else at
        self._max_stale = max_stale
        self._key: CacheKey
        self._others: dict[CacheKey, CacheEntry] = {}
        self._entry: CacheEntry | None = None
        self._outage: Refusal | None = None

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        self._key, self._outage = CacheKey(selection, name, self._at, self._stages), None
        try:
            plan = self._live.plan(selection, name)
        except Refusal as refusal:
            self._outage = self._handle_refusal(refusal)
            self._entry = self._find_entry()
            if self._entry is None:
                raise _cache_miss(refusal, "nothing is cached for this request") from None
            self._refuse_expired(self._entry, refusal)
            return self._with_age_warning(self._entry.plan, self._entry.time, refusal)
        if plan.view_only:
            return plan
        found = dict.fromkeys(reference for entry in plan.entries.values() for reference in references(entry.source))
        served = [reference for reference in found if self.serves(reference)]
        self._entry, self._others = None, self._cache.entries(selection)
        earlier = self._others.pop(self._key, None)
        withheld = found.keys() - set(served)
        for key, other in list(self._others.items()):
            if self._is_outdated(key, other.plan, plan) or not withheld.isdisjoint(other.served):
                self._cache.drop(key)
                del self._others[key]
        if self._max_stale is None and earlier is None:
            return plan
        readings = {r: earlier.readings[r] for r in served if earlier and r in earlier.readings}
        return self._save(CacheEntry(_now(), plan, served, readings), plan)

    def checked(self, plan: Plan) -> Plan:
        return self._live.checked(plan)

    def serves(self, reference: Reference) -> bool:
        if self._outage and self._entry:
            return reference in self._entry.served
        return self._server is not None and self._server.serves(reference)

    def explained(self, reference: Reference, problem: Problem) -> Problem:
        return self._server.explained(reference, problem) if self._server else problem

    def fill(self, plan: Plan, references: Collection[Reference], *, leases: bool) -> Plan:
        if self._outage or self._server is None:
            return self._fill_from_cache(plan, references)
        try:
            plan = self._server.fill(plan, references, leases=leases)
        except Refusal as refusal:
            self._outage = self._handle_refusal(refusal)
            return self._fill_from_cache(plan, references)
        found = {reference: plan.readings.get(reference) for reference in references}
        for key, other in self._others.items():
            if changed := {r: item for r, item in found.items() if _differs(other, r, item)}:
                self._others[key] = _with_readings(other, changed)
                self._cache.write(key, self._others[key])
        return self._save(_with_readings(self._entry, found), plan) if self._entry and found else plan

    def _find_entry(self) -> CacheEntry | None:
        """Find the entry of this request. A child may also use the head's, if that has its revision and its stages."""
        entries = self._cache.entries(self._key.selection)
        if self._key in entries or self._started is None:
            return entries.get(self._key)
        head = entries.get(self._key._replace(at=None, stages=None))
        if head is None or str(head.plan.revision) != self._at:
            return None
        asked, had = self._stages and self._stages.for_job(self._key.selection.job), head.plan.stages
        # The root's job matters only while some rollout is in force.
        if asked == had or (asked and had and not (asked.counts or had.counts)):
            return head._replace(plan=head.plan._replace(stages=asked))
        return None

    def _is_outdated(self, key: CacheKey, cached: Plan, live: Plan) -> bool:
        if key.at == self._at:
            return cached.revision != live.revision or (key.stages == self._stages and cached.stages != live.stages)
        return key.at is None and (cached.revision or 0) < (live.revision or 0)

    @cached_property
    def _cache(self) -> OfflineCache:
        return self._open_cache()

    def _handle_refusal(self, refusal: Refusal) -> Refusal:
        """Drop the entries that a refusal invalidates. Re-raise it, unless it is an outage and `max_stale` is set."""
        found = errors(refusal.problems)
        from_store = [p for p in found if p.status is Status.DENIED or p.code not in _CODES_NOT_FROM_STORE]
        if any(problem.status is Status.DENIED and problem.code != "forbidden" for problem in from_store):
            self._cache.clear()  # The login itself is refused, so none of its entries may be used.
        elif any(problem.status is not Status.UNREACHABLE for problem in from_store):
            for key in self._cache.entries(self._key.selection):
                if key.at == self._at:
                    self._cache.drop(key)
        if self._max_stale is None or not all(map(_is_outage, found)):
            raise refusal
        return refusal

    def _fill_from_cache(self, plan: Plan, wanted: Collection[Reference]) -> Plan:
        if not (wanted and self._outage and self._entry):
            return plan
        cached = self._entry.readings
        if missing := [str(reference) for reference in wanted if reference not in cached]:
            raise _cache_miss(self._outage, f"{missing[0]} is not cached. Leased credentials never are")
        plan = plan._replace(readings={**plan.readings, **{reference: cached[reference][1] for reference in wanted}})
        return self._with_age_warning(
            plan, min(self._entry.time, *(cached[reference][0] for reference in wanted)), self._outage
        )

    def _refuse_expired(self, entry: CacheEntry, outage: Refusal) -> None:
        """Refuse a plan with the values of a rollout that had ended when the job tree started, by either clock."""
        plan = entry.plan
        if plan.expires is None:
            return
        behind = max((plan.time or entry.time) - entry.time, timedelta())
        if plan.expires <= time_of(self._at, (self._started or _now()) + behind):
            names = " or ".join(rollouts_in(plan))
            end = f"{plan.expires.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
            raise _cache_miss(outage, f"the cached values are from the rollout {names}, which ended at {end}")

    def _with_age_warning(self, plan: Plan, time: datetime, outage: Refusal) -> Plan:
        age = _now() - time
        if age < -_CLOCK_TOLERANCE:
            raise _cache_miss(outage, "the clock has gone back, so the cache entry's age is unknown")
        if self._max_stale is None or age > self._max_stale:
            raise _cache_miss(outage, f"the cache entry is {_format_age(age)} old")
        message = f"The store cannot be reached. These values are {_format_age(age)} old (revision {plan.revision})."
        warning = Problem(STALE, message, outage.problems[0].message, warning=True)
        return plan._replace(problems=(*(problem for problem in plan.problems if problem.code != STALE), warning))

    def _save(self, entry: CacheEntry, plan: Plan) -> Plan:
        self._entry = entry
        problem = self._cache.write(self._key, entry)
        return plan._replace(problems=(*plan.problems, problem)) if problem else plan


def _now() -> datetime:
    return datetime.now(UTC)


def _with_readings(entry: CacheEntry, found: Mapping[Reference, Reading | Problem | None]) -> CacheEntry:
    readings = {reference: cached for reference, cached in entry.readings.items() if reference not in found}
    readings |= {r: (_now(), item) for r, item in found.items() if item is not None and _is_cacheable(item)}
    return entry._replace(readings=readings)


def _differs(entry: CacheEntry, reference: Reference, found: Reading | Problem | None) -> bool:
    if reference not in entry.readings:
        return False
    cached = entry.readings[reference][1]
    return found is None or readings_to_json({reference: cached}) != readings_to_json({reference: found})


def _is_cacheable(found: Reading | Problem) -> bool:
    """Return whether a reading may be cached. Problems may be too: an unset OS variable selects its default."""
    return not found.leased if isinstance(found, Reading) else found.status is not Status.UNREACHABLE


def _is_outage(problem: Problem) -> bool:
    """Return whether a problem means that the store is unreachable.

    A server that is stopping or has lost its database counts as unreachable. One whose Vault is sealed does not.
    """
    is_of_store = problem.code.startswith("store-") or problem.code in (
        "unreachable",
        "no-reply",
        "bad-reply",
        "stopping",
        "overloaded",
        "issuer-unreachable",
    )
    return is_of_store and problem.status is Status.UNREACHABLE


def _cache_miss(outage: Refusal, reason: str) -> Refusal:
    problem = Problem("nothing-kept", f"--max-stale cannot help: {reason}.", status=Status.UNREACHABLE)
    return Refusal(*outage.problems, problem)


def _format_age(age: timedelta) -> str:
    minutes, seconds = divmod(max(int(age.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if hours or days:
        return f"{days} d {hours} h" if days else f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds} s"
