"""Start the clients, inject faults, wait for recovery, and check the records."""

import io
import logging
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from benchmarks.soak import checks, oracle
from benchmarks.soak.bursts import Scheduler
from benchmarks.soak.clients import Client
from benchmarks.soak.cluster import Cluster
from benchmarks.soak.editors import CtxEditor, HttpEditor, SdkEditor
from benchmarks.soak.loads import DatabaseLoader, Loader
from benchmarks.soak.records import REFUSED, REPLICAS, UNKNOWN, Load, Records
from benchmarks.soak.rollouts import (
    DatabaseRolloutRunner,
    HttpRolloutRunner,
    Releaser,
    RolloutWatcher,
    SdkRolloutRunner,
)
from benchmarks.soak.runners import (
    CtxRunner,
    DatabaseRunner,
    GuestRunner,
    HttpRunner,
    HttpWatcher,
    SdkRunner,
    SdkWatcher,
)
from benchmarks.soak.tokens import Admin

SECONDS = 170
_SETTLING_SECONDS = 10
_PATIENCE_SECONDS = 60
_SHOWN = 5


def main(seconds: float = SECONDS, seed: int = 1) -> bool:
    records = Records()
    with TemporaryDirectory(prefix="configsvc-soak-") as folder, ExitStack() as stack:
        handler, logger = logging.StreamHandler(log := io.StringIO()), logging.getLogger("configsvc")
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        cluster = Cluster(stack, Path(folder), records)
        _soak(cluster, seconds, seed)
        cluster.collect_texts()
        records.texts["The SDK's log"] = log.getvalue()
    _describe(records, seconds, seed)
    verdicts = [_passes(what, list(check(records))) for what, check in checks.CHECKS.items()]
    return all(verdicts)


def _soak(cluster: Cluster, seconds: float, seed: int) -> None:
    records, chance, work_ends, watching_ends = cluster.records, random.Random(seed), Event(), Event()
    runner = cluster.project.new_token("runner", name="runner", environments=[oracle.ENVIRONMENT])
    editor = cluster.project.new_token("editor")
    records.credentials += [runner, editor]
    runners = (HttpRunner, HttpRunner, HttpRunner, GuestRunner, SdkRunner, DatabaseRunner, CtxRunner, Scheduler)
    workers: list[Client] = [kind(cluster, runner, seed) for kind in runners]
    workers += [kind(cluster, runner, seed) for kind in (HttpRolloutRunner, SdkRolloutRunner, DatabaseRolloutRunner)]
    workers.append(RolloutWatcher(cluster, runner, seed))
    writers: list[Client] = [kind(cluster, editor, seed) for kind in (HttpEditor, SdkEditor, CtxEditor)]
    writers.append(Admin(cluster, cluster.project.token, seed))
    writers += [kind(cluster, runner, seed) for kind in (Loader, DatabaseLoader)]
    writers.append(releaser := Releaser(cluster, cluster.project.token, seed))
    releaser.begin(seconds)
    records.writers = [one.name for one in writers]
    watchers = [kind(cluster, runner, seed, one) for kind in (HttpWatcher, SdkWatcher) for one in oracle.SELECTIONS]
    # Its threads are daemons, so a client that hangs fails the run and does not prolong it.
    with ThreadPool(len(records.clients) + 2) as pool:

        def repeat(turn: Callable[[], None], pause: float, end: Event = work_ends) -> AsyncResult[None]:
            def loop() -> None:
                while not end.wait(chance.uniform(0, 2 * pause)):
                    turn()

            return pool.apply_async(loop)

        watching = [repeat(one.turn, one.pause, watching_ends) for one in watchers]
        working = [repeat(one.turn, one.pause) for one in workers + writers]
        working.append(repeat(lambda: cluster.rotate(chance.choice(oracle.VAULT_PATHS)), 1.5))
        try:
            end, faults = cluster.now() + seconds, random.Random(seed)
            _break_things(cluster, faults, end, REPLICAS)
            working.append(repeat(lambda: records.memory.append((cluster.now(), cluster.megabytes(REPLICAS[0]))), 0.5))
            while cluster.now() < end:
                _break_things(cluster, faults, end, (REPLICAS[1],) * 2)
            work_ends.set()
            for loop in working:
                loop.get(_PATIENCE_SECONDS)
            records.history, records.trail, records.successes = cluster.history(), cluster.trail(), cluster.successes()
            end = cluster.now() + _SETTLING_SECONDS
            while any(checks.watchers_current(records)) and cluster.now() < end:
                time.sleep(0.2)
        finally:
            work_ends.set()
            watching_ends.set()
        cluster.is_over = True
        cluster.project.direct.admin.revoke_token("runner", "soak")
        for loop in watching:
            loop.get(_PATIENCE_SECONDS)


def _break_things(cluster: Cluster, chance: random.Random, end: float, killed: tuple[str, ...]) -> None:
    """Inject every fault once, in random order. Some overlap, and each is timed to hit a push in progress."""
    kills = [partial(cluster.kill, replica) for replica in killed]
    faults = [*kills, cluster.restart_postgresql, cluster.crash_postgresql, cluster.hang_sessions, cluster.seal]
    for fault in chance.sample(faults, len(faults)):
        time.sleep(chance.uniform(1, 4))
        if cluster.now() > end:
            return
        cluster.pushing.clear()
        cluster.pushing.wait(2)
        time.sleep(chance.random() * _usual_push(cluster.records))
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(fault, chance.uniform(0, 4.5))
            if chance.random() < 0.3:
                (chance.choice(kills) if fault == cluster.seal else cluster.seal)(chance.uniform(0, 3))
            first.result()


def _usual_push(records: Records) -> float:
    """Return the typical duration of a push, in seconds."""
    return statistics.median([p.end - p.start for p in records.pushes if isinstance(p.outcome, int)] or [0])


def _describe(records: Records, seconds: float, seed: int) -> None:
    def line(what: str, counts: Counter[str]) -> None:
        print(f"{counts.total():>9,} {what}: {', '.join(f'{n:,} {kind}' for kind, n in sorted(counts.items()))}")

    def outcome(told: int | str, message: str) -> str:
        if told == UNKNOWN:
            return "in doubt and applied" if message in records.history else "in doubt and not applied"
        return REFUSED if told == REFUSED else "acknowledged"

    def ending(load: Load) -> str:
        if load.status != load.job_status:
            return "in doubt and saved" if load.run in records.trail else "in doubt and not saved"
        return "failed" if load.status else "overlapped" if load.has_overlapped else "saved"

    print(f"{seconds:g} s with the seed {seed}, {len(records.rotations)} rotations and {len(records.bursts)} bursts")
    print(f"{len(records.revoked_uses):>9,} fetches with a revoked token")
    line("outages", Counter(f"{outage.part} {outage.how}" for outage in records.outages))
    line("answers", Counter(answer.client.split()[0] for answer in records.answers))
    line("answers with rollouts", Counter(answer.client.split()[0] for answer in records.rolled))
    line("failures", Counter(" and ".join(dict.fromkeys(f.codes)) or f.status for f in records.failures))
    line("pushes", Counter(outcome(push.outcome, push.message) for push in records.pushes))
    line("runs", Counter(map(ending, records.loads)))
    early, late = checks.memory_levels(records)
    print(f"The worker of {REPLICAS[0]} holds {early:.1f} MB in its second quarter, and {late:.1f} MB in its last")


def _passes(what: str, violations: list[str]) -> bool:
    print(f"{what:<70}{f'VIOLATED {len(violations):,} times' if violations else 'holds'}")
    for violation in violations[:_SHOWN]:
        print(f"  {violation}")
    return not violations
