"""Check a soak test's records. Each check yields its violations, and none of them quotes a secret."""

import math
import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby

from benchmarks.soak import oracle
from benchmarks.soak.records import (
    NO_CONNECTION,
    OVERLOADED,
    POSTGRESQL,
    RECOVERY_SECONDS,
    REFUSED,
    REPLICAS,
    SESSIONS,
    UNAVAILABLE,
    VAULT,
    Answer,
    Failure,
    Records,
)
from benchmarks.soak.timetable import FIRST

SECRET_SECONDS = 2
"""How long a server may cache a secret, according to the manual."""
GROWTH_MB = 4
FAULTS = ("killed", "restarted", "stopped at once", "hung", "sealed")

_BURST = "a burst"
_CAUSES = {
    OVERLOADED: (_BURST,),
    "store-unreachable": (POSTGRESQL, SESSIONS),
    "store-no-reply": (POSTGRESQL, SESSIONS),
    "store-locked": (SESSIONS,),
    "vault-sealed": (VAULT,),
    "unreachable": (*REPLICAS, SESSIONS),
}


def exact(records: Records) -> Iterator[str]:
    states = _states(records)
    for answer in records.answers:
        if not _revisions(answer, states) or answer.at not in (None, answer.revision):
            plain = {name: value for name, value in answer.values.items() if oracle.SECRET not in str(value)}
            yield f"{_named(answer)} is not that revision's context: {plain}"


def in_order(records: Records) -> Iterator[str]:
    """Check linearizability: once any client has seen a change, every later request must see it too."""
    states = _states(records)
    heads = [(a, fits) for a in records.answers if a.at is None and (fits := _revisions(a, states))]
    acknowledged = [(push.end, push.outcome) for push in records.pushes if isinstance(push.outcome, int)]
    known = _highest_before([*acknowledged, *((answer.end, min(fits)) for answer, fits in heads)])
    sent = {push.message: push.start for push in records.pushes}
    begun = _highest_before((sent.get(message, 0), n) for n, message in enumerate(records.history, 2))
    for answer, fits in heads:
        oldest, newest = known(answer.start), begun(answer.end)
        if min(fits) > newest:
            yield f"{_named(answer)} came before that revision was pushed"
        elif not any(oldest <= number <= newest for number in fits):
            yield f"{_named(answer)} goes back behind revision {oldest}"


def fresh_secrets(records: Records) -> Iterator[str]:
    rotations = {(rotation.path, rotation.version): rotation for rotation in records.rotations}
    for answer in records.answers:
        if held := oracle.secret_in(answer.values):
            own, following = rotations.get(held), rotations.get((held[0], held[1] + 1))
            if own is None or own.start > answer.end:
                yield f"{_named(answer)} has a secret that was not written yet"
            elif following and (age := answer.start - following.end) > SECRET_SECONDS:
                yield f"{_named(answer)} has a secret that was replaced {age:.1f} s before"


def pushed_once(records: Records) -> Iterator[str]:
    landed = Counter(records.history)
    for push in records.pushes:
        name = f'"{push.message}" by {push.client}'
        if isinstance(push.outcome, int) and records.history[push.outcome - 2 : push.outcome - 1] != [push.message]:
            yield f"{name} was acknowledged as revision {push.outcome}, and is not there"
        if landed[push.message] > 1:
            yield f"{name} was applied {landed[push.message]} times"
        if push.outcome == REFUSED and landed[push.message]:
            yield f"{name} was refused, and applied"
    for message in landed.keys() - {push.message for push in records.pushes}:
        yield f'Nobody pushed "{message}"'


def moved_by_success(records: Records) -> Iterator[str]:
    loads, successes = {load.run: load for load in records.loads}, set(records.successes)
    for run, times in Counter(records.trail).items():
        if run not in loads or loads[run].job_status or loads[run].has_overlapped or times > 1:
            yield f"The run {run} moved the state, though it failed, lost to another, or had already moved it"
        elif run not in successes:
            yield f"The run {run} moved the state, and is not recorded as a success"
    for load in records.loads:
        if load.is_acknowledged and load.run not in records.trail:
            yield f"The run {load.run} succeeded, and its state is lost"
        if load.job_status and load.run in successes:
            yield f"The run {load.run} failed, and is recorded as a success"


def current_state(records: Records) -> Iterator[str]:
    for load in records.loads:
        if load.trail != records.trail[: len(load.trail)]:
            yield f"The run {load.run} got a state that was never saved, or was overwritten"
        elif any(e.is_acknowledged and e.end < load.start and e.run not in load.trail for e in records.loads):
            yield f"The run {load.run} got a state from before an earlier success"


def on_schedule(records: Records) -> Iterator[str]:
    # A replica cannot wake a watcher while it is cut off from the store or busy with a burst.
    disturbed = [(each.start, each.end) for each in (*records.outages, *records.bursts)]
    calm = [a for a in records.awaited if not any(start <= a.end and a.start <= end for start, end in disturbed)]
    for answer in (*records.rolled, *calm):
        if answer.values not in records.timetable.contexts(answer.selection, answer.start, answer.end):
            yield f"{_named(answer)} is not what the rollouts gave {answer.selection.customer} then: {answer.values}"


def clear_refusals(records: Records) -> Iterator[str]:
    for failure in records.failures:
        if not _is_explained(failure, records):
            said = "" if _holds_a_secret(failure.said, records) else failure.said
            yield f"{failure.client} at {failure.start:.2f} s: {failure.status} {failure.codes} {said}"


def revoked_at_once(records: Records) -> Iterator[str]:
    for use in records.revoked_uses:
        if not use.is_refused:
            yield f"At {use.time:.2f} s, {use.replica} answered a token that was revoked"


def nothing_old(records: Records) -> Iterator[str]:
    for outage in records.outages:
        if outage.part in (POSTGRESQL, VAULT):
            since = outage.down + (SECRET_SECONDS if outage.part == VAULT else 0)
            for answer in records.answers:
                needs_it = outage.part == POSTGRESQL or answer.selection.has_secrets
                if needs_it and since < answer.start and answer.end < outage.rising:
                    yield f"{_named(answer)} was served without {outage.part}"


def watchers_current(records: Records) -> Iterator[str]:
    last, state = {answer.client: answer for answer in records.answers}, _states(records)[len(records.history) + 1]
    path = oracle.VAULT_PATHS[state["db"] % 2]
    version = max(rotation.version for rotation in records.rotations if rotation.path == path)
    for watcher in records.watchers:
        answer = last.get(watcher)
        if answer is None or answer.values != oracle.context(state, answer.selection, version):
            yield f"{watcher} ends behind the last revision or secret"


def no_leaks(records: Records) -> Iterator[str]:
    for name, text in (records.texts | {"A refusal": " ".join(f.said for f in records.failures)}).items():
        if _holds_a_secret(text, records):
            yield f"{name} holds a secret, a token or a password"


def no_crashes(records: Records) -> Iterator[str]:
    for name, text in records.texts.items():
        for line in text.splitlines():
            if '"exception"' in line or "Traceback" in line or '"event": "library"' in line:
                shown = "" if _holds_a_secret(line, records) else line
                yield f"{name} tells of an exception, or of a library's complaint: {shown}"


def flat_memory(records: Records) -> Iterator[str]:
    early, late = memory_levels(records)
    if not late - early <= GROWTH_MB:
        yield f"The worker went from {early:.1f} MB to {late:.1f} MB"


def exercised(records: Records) -> Iterator[str]:
    """Check that enough happened, since an idle run would pass all the other checks."""
    served = {a.client for a in records.answers} | {p.client for p in records.pushes if isinstance(p.outcome, int)}
    served |= {load.client for load in records.loads if load.is_acknowledged}
    served |= {answer.client for answer in records.rolled}
    yield from (f"{client} never succeeded" for client in records.clients if client not in served)
    yield from (f"Nothing was {how}" for how in FAULTS if how not in {outage.how for outage in records.outages})
    if not any((oracle.secret_in(answer.values) or ("", 1))[1] > 1 for answer in records.answers):
        yield "No rotated secret was served"
    others = [answer for answer in records.rolled if answer.selection != FIRST]
    if not any(answer.values["number"] for answer in others):
        yield "No rollout was seen to reach everyone"
    if {a.values["held"] for a in others if a.start > records.timetable.second_stage} != {False, True}:
        yield "No rollout was seen to be paused and resumed"
    if not records.revoked_uses:
        yield "No revoked token was tried"
    guests = [a for a in records.answers if a.selection == oracle.GUEST and a.at is None]
    if len(list(groupby(answer.values == oracle.NO_SUCH_CUSTOMER for answer in guests))) < 3:
        yield "No customer was seen to come and go"


CHECKS: dict[str, Callable[[Records], Iterator[str]]] = {
    "each answer is exactly one revision's context": exact,
    "no answer goes back behind a push or another answer": in_order,
    f"no secret is served over {SECRET_SECONDS} s after its rotation": fresh_secrets,
    "each acknowledged push is there once, and no refused one": pushed_once,
    "state moves with each success that is reported, and with no failure": moved_by_success,
    "each run gets the state of the last success": current_state,
    "each answer has the rollouts of its moment, and none that is paused": on_schedule,
    "each failure is the right refusal for an outage or a burst then": clear_refusals,
    "no replica answers a revoked token": revoked_at_once,
    "nothing is served without the database or Vault": nothing_old,
    "watchers end on the last revision and secret": watchers_current,
    "no log, refusal or table holds a secret": no_leaks,
    "no log tells of an exception": no_crashes,
    f"the worker grows by at most {GROWTH_MB} MB": flat_memory,
    "each client succeeded, and each fault happened": exercised,
}


def memory_levels(records: Records) -> tuple[float, float]:
    """Return the medians of the second and last quarters of the worker's life. Its caches fill in the first."""
    sizes = [megabytes for _, megabytes in records.memory]
    if not (quarter := len(sizes) // 4):
        return math.nan, math.nan
    return statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])


def _states(records: Records) -> dict[int, oracle.State]:
    slots = {push.message: push.slot for push in records.pushes}
    edits = (Counter([slots.get(message, "")]) for message in records.history)
    return dict(enumerate(accumulate(edits, initial=Counter()), 1))


def _revisions(answer: Answer, states: dict[int, oracle.State]) -> list[int]:
    """Return the candidate revisions whose context matches the answer."""
    _, version = oracle.secret_in(answer.values) or ("", 0)
    numbers = states if answer.revision is None else states.keys() & {answer.revision}
    return [n for n in numbers if answer.values == oracle.context(states[n], answer.selection, version)]


def _highest_before(facts: Iterable[tuple[float, int]]) -> Callable[[float], int]:
    ordered = sorted(facts)
    times, highest = [time for time, _ in ordered], list(accumulate((n for _, n in ordered), max, initial=1))
    return lambda time: highest[bisect_left(times, time)]


def _is_explained(failure: Failure, records: Records) -> bool:
    out = {outage.part for outage in records.outages if outage.start <= failure.end and failure.start <= outage.end}
    if failure.status == NO_CONNECTION:
        return failure.replica in out
    hangs = [outage for outage in records.outages if outage.part == SESSIONS and outage.start <= failure.end]
    # Only a client that writes may fail for longer, because a stopped backend keeps the locks of a push.
    if failure.client not in records.writers and all(failure.start > hang.down + RECOVERY_SECONDS for hang in hangs):
        out.discard(SESSIONS)
    if OVERLOADED in failure.codes and any(b.start <= failure.end and failure.start <= b.end for b in records.bursts):
        out.add(_BURST)
    if not failure.needs_vault:
        out.discard(VAULT)
    # A client that uses both replicas must not notice the loss of one.
    is_excused = bool(out - set(REPLICAS)) or out >= set(REPLICAS)
    names_causes = all(out.intersection(_CAUSES.get(code, ())) for code in failure.codes)
    return failure.status == UNAVAILABLE and is_excused and names_causes


def _holds_a_secret(text: str, records: Records) -> bool:
    return any(secret in text for secret in (oracle.SECRET, *records.credentials))


def _named(answer: Answer) -> str:
    return f"The answer to {answer.client} at {answer.start:.2f} s (revision {answer.revision})"
