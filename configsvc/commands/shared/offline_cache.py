"""`--max-stale`: a store's last answer stands in for it while it cannot be reached, and at no other time.

What is kept is the store's half: the plan, and the static references that a server read. The runner's half is done
afresh, so its parameters, files, OS variables and time are never old and never on disk.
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
from configsvc.model.definitions import Reading, Reference, references
from configsvc.model.problems import Problem, Refusal, Status, errors
from configsvc.resolve.plan import Plan, Selection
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

_NONCE_BYTES = 12

STALE = "stale"
"""The code of the warning that gives an old answer's age."""

_NOT_THE_STORES_WORD = ("bad-reply", "redirect", "untrusted-server", "server-fault")
_CLOCK_SLACK = timedelta(minutes=1)


class CacheKey(NamedTuple):
    selection: Selection
    name: str | None
    at: str | None


class CacheEntry(NamedTuple):
    time: datetime
    plan: Plan
    served: list[Reference]
    readings: dict[Reference, tuple[datetime, Reading | Problem]]
    """Each with the time at which it was read, which may be before the plan's."""


class OfflineCache:
    """What is kept for one login to one project of one store. Each selection has a folder."""

    def __init__(self, cache: Path | None, login: Sequence[str]) -> None:
        self._secret = json.dumps(login).encode()
        self._folder = cache and cache / self._derived("folder").hex()[:32]

    def answers(self, selection: Selection) -> dict[CacheKey, CacheEntry]:
        """With nothing kept, this costs one look for a folder."""
        try:
            files = list(self._place(selection).iterdir())
        except OSError:
            return {}
        return dict(filter(None, (self._read(selection, file) for file in files)))

    def write(self, question: CacheKey, answer: CacheEntry) -> Problem | None:
        """A warning if it cannot, since the run has its values all the same."""
        from configsvc.workspace.atomic_write import staged

        try:
            file, nonce = self._file(question), os.urandom(_NONCE_BYTES)
            content = nonce + self._cipher(file).encrypt(nonce, _content(question, answer), None)
            for folder in reversed(file.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary = staged(file, content)
            try:
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
        except OSError as failure:
            self.drop(question)  # What is there is no longer the last answer.
            message = f"This answer cannot be kept for --max-stale: {failure.strerror}."
            return Problem("not-kept", message, "Set CTX_CACHE_DIR to a folder that you may write.", warning=True)
        return None

    def drop(self, question: CacheKey) -> None:
        with suppress(OSError):
            self._file(question).unlink()

    def clear(self) -> None:
        import shutil

        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self, selection: Selection, file: Path) -> tuple[CacheKey, CacheEntry] | None:
        from cryptography.exceptions import InvalidTag

        try:
            content = file.read_bytes()
            return _answer(selection, self._cipher(file).decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None))
        except (OSError, InvalidTag, ValueError, TypeError, Refusal):
            return None

    def _cipher(self, file: Path) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._derived("key", file.parent.name, file.name))

    def _place(self, selection: Selection) -> Path:
        if self._folder is None:
            raise FileNotFoundError(0, "this user has no home folder")
        return self._folder / self._derived("selection", selection.environment.casefold(), *selection[1:]).hex()[:32]

    def _file(self, question: CacheKey) -> Path:
        return self._place(question.selection) / self._derived("file", question.name, question.at).hex()[:32]

    def _derived(self, *purpose: object) -> bytes:
        return hmac.digest(self._secret, json.dumps(purpose).encode(), "sha256")


def _content(question: CacheKey, answer: CacheEntry) -> bytes:
    times = [time.isoformat() for time, _ in answer.readings.values()]
    readings = readings_to_json({reference: found for reference, (_, found) in answer.readings.items()})
    served = [reference_to_json(reference) for reference in answer.served]
    plan = plan_to_json(answer.plan)
    return json.dumps([question.name, question.at, answer.time.isoformat(), plan, served, readings, times]).encode()


def _answer(selection: Selection, content: bytes) -> tuple[CacheKey, CacheEntry]:
    name, at, time, plan, served, readings, times = json.loads(content)
    timed = zip(readings_from_json(readings).items(), map(datetime.fromisoformat, times), strict=True)
    return CacheKey(selection, name, at), CacheEntry(
        datetime.fromisoformat(time),
        plan_from_json(plan),
        [reference_from_json(reference) for reference in served],
        {reference: (read, found) for (reference, found), read in timed},
    )


class CachingPlanner:
    """Without `max_stale` it adds nothing and uses nothing, but still refreshes or drops what other runs have kept."""

    def __init__(
        self,
        live: Planner,
        shelf: Callable[[], OfflineCache],
        at: str | None,
        max_stale: timedelta | None,
    ) -> None:
        self._live = live
        self._server = live if isinstance(live, Server) else None
        self._find_shelf = shelf
        self._at = None if at == "head" else at
        self._max_stale = max_stale
        self._question: CacheKey
        self._others: dict[CacheKey, CacheEntry] = {}
        self._answer: CacheEntry | None = None
        self._outage: Refusal | None = None

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        self._question, self._outage = CacheKey(selection, name, self._at), None
        try:
            plan = self._live.plan(selection, name)
        except Refusal as refusal:
            self._outage = self._absence(refusal)
            self._answer = self._shelf.answers(selection).get(self._question)
            if self._answer is None:
                raise _no_stand_in(refusal, "no answer is kept for this request") from None
            return self._aged(self._answer.plan, self._answer.time, refusal)
        found = dict.fromkeys(reference for entry in plan.entries.values() for reference in references(entry.source))
        served = [reference for reference in found if self.serves(reference)]
        self._answer, self._others = None, self._shelf.answers(selection)
        earlier = self._others.pop(self._question, None)
        withheld = found.keys() - set(served)
        for question, other in list(self._others.items()):
            if self._is_behind(question, other.plan, plan) or not withheld.isdisjoint(other.served):
                self._shelf.drop(question)
                del self._others[question]
        if self._max_stale is None and earlier is None:
            return plan
        readings = {r: earlier.readings[r] for r in served if earlier and r in earlier.readings}
        return self._keep(CacheEntry(_now(), plan, served, readings), plan)

    def checked(self, plan: Plan) -> Plan:
        return self._live.checked(plan)

    def serves(self, reference: Reference) -> bool:
        if self._outage and self._answer:
            return reference in self._answer.served
        return self._server is not None and self._server.serves(reference)

    def explained(self, problem: Problem) -> Problem:
        return self._server.explained(problem) if self._server else problem

    def fill(self, plan: Plan, references: Collection[Reference], *, leases: bool) -> Plan:
        if self._outage or self._server is None:
            return self._fill_from_shelf(plan, references)
        try:
            plan = self._server.fill(plan, references, leases=leases)
        except Refusal as refusal:
            self._outage = self._absence(refusal)
            return self._fill_from_shelf(plan, references)
        found = {reference: plan.readings.get(reference) for reference in references}
        for question, other in self._others.items():
            if changed := {r: item for r, item in found.items() if _differs(other, r, item)}:
                self._others[question] = _with_readings(other, changed)
                self._shelf.write(question, self._others[question])
        return self._keep(_with_readings(self._answer, found), plan) if self._answer and found else plan

    def _is_behind(self, question: CacheKey, kept: Plan, live: Plan) -> bool:
        if question.at == self._at:
            return kept.revision != live.revision
        return question.at is None and (kept.revision or 0) < (live.revision or 0)

    @cached_property
    def _shelf(self) -> OfflineCache:
        return self._find_shelf()

    def _absence(self, refusal: Refusal) -> Refusal:
        """Raises it, unless it says that the store cannot be reached and an old answer is allowed."""
        found = errors(refusal.problems)
        said = [p for p in found if p.status is Status.DENIED or p.code not in _NOT_THE_STORES_WORD]
        if any(problem.status is Status.DENIED and problem.code != "forbidden" for problem in said):
            self._shelf.clear()  # It is the login that is refused, whatever it asks for.
        elif any(problem.status is not Status.UNREACHABLE for problem in said):
            for question in self._shelf.answers(self._question.selection):
                if question.at == self._at:
                    self._shelf.drop(question)
        if self._max_stale is None or not all(map(_is_absence, found)):
            raise refusal
        return refusal

    def _fill_from_shelf(self, plan: Plan, wanted: Collection[Reference]) -> Plan:
        if not (wanted and self._outage and self._answer):
            return plan
        kept = self._answer.readings
        if missing := [str(reference) for reference in wanted if reference not in kept]:
            raise _no_stand_in(self._outage, f"{missing[0]} is not kept. Leased credentials never are")
        plan = plan._replace(readings={**plan.readings, **{reference: kept[reference][1] for reference in wanted}})
        return self._aged(plan, min(self._answer.time, *(kept[reference][0] for reference in wanted)), self._outage)

    def _aged(self, plan: Plan, time: datetime, outage: Refusal) -> Plan:
        age = _now() - time
        if age < -_CLOCK_SLACK:
            raise _no_stand_in(outage, "the clock has gone back, so the kept answer's age is unknown")
        if self._max_stale is None or age > self._max_stale:
            raise _no_stand_in(outage, f"the kept answer is {_spelled(age)} old")
        message = f"The store cannot be reached. These values are {_spelled(age)} old (revision {plan.revision})."
        warning = Problem(STALE, message, outage.problems[0].message, warning=True)
        return plan._replace(problems=(*(problem for problem in plan.problems if problem.code != STALE), warning))

    def _keep(self, answer: CacheEntry, plan: Plan) -> Plan:
        self._answer = answer
        problem = self._shelf.write(self._question, answer)
        return plan._replace(problems=(*plan.problems, problem)) if problem else plan


def _now() -> datetime:
    return datetime.now(UTC)


def _with_readings(answer: CacheEntry, found: Mapping[Reference, Reading | Problem | None]) -> CacheEntry:
    readings = {reference: kept for reference, kept in answer.readings.items() if reference not in found}
    readings |= {r: (_now(), item) for r, item in found.items() if item is not None and _may_keep(item)}
    return answer._replace(readings=readings)


def _differs(answer: CacheEntry, reference: Reference, found: Reading | Problem | None) -> bool:
    if reference not in answer.readings:
        return False
    kept = answer.readings[reference][1]
    return found is None or readings_to_json({reference: kept}) != readings_to_json({reference: found})


def _may_keep(found: Reading | Problem) -> bool:
    """A problem is kept too: an unset OS variable is what lets its default apply."""
    return not found.leased if isinstance(found, Reading) else found.status is not Status.UNREACHABLE


def _is_absence(problem: Problem) -> bool:
    """A server whose Vault is sealed has been reached. One that is stopping, or has lost its database, has not."""
    is_of_store = problem.code.startswith("store-") or problem.code in (
        "unreachable",
        "no-reply",
        "bad-reply",
        "stopping",
    )
    return is_of_store and problem.status is Status.UNREACHABLE


def _no_stand_in(outage: Refusal, reason: str) -> Refusal:
    problem = Problem("nothing-kept", f"--max-stale cannot help: {reason}.", status=Status.UNREACHABLE)
    return Refusal(*outage.problems, problem)


def _spelled(age: timedelta) -> str:
    minutes, seconds = divmod(max(int(age.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if hours or days:
        return f"{days} d {hours} h" if days else f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds} s"
