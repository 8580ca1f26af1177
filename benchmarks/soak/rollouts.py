"""Publish the rollouts, pause and resume one of them, and fetch and watch the job that gets their values."""

import math
import time
from datetime import UTC, datetime

from benchmarks.soak.clients import Client, Failed, failed_command
from benchmarks.soak.oracle import ENVIRONMENT, ROLLED_JOB
from benchmarks.soak.records import REPLICAS, Answer, Push
from benchmarks.soak.runners import DatabaseRunner, HttpRunner, Runner, SdkRunner, context_path
from benchmarks.soak.timetable import FIRST, PAUSED, SELECTIONS, SHORT_ROLLOUTS, Timetable

_FAILURE_SECONDS = 20
"""The time that the failing run has to pause its rollout."""


class Releaser(Client):
    """Has an admin's token."""

    pause = 1.0
    _resume_at = math.inf

    def begin(self, seconds: float) -> None:
        """Publish the rollouts between a run that succeeds and one that fails. Call this before any fault or push."""
        self._run(0)
        start, epoch = self.cluster.now(), time.time() - self.cluster.now()
        timetable = self.records.timetable = Timetable(start, seconds / SHORT_ROLLOUTS / 3, start + _FAILURE_SECONDS)
        changes = timetable.documents(lambda moment: datetime.fromtimestamp(epoch + moment, UTC).isoformat())
        body = {"parent": 1, "changes": changes, "message": "Roll out"}
        revision = self.http(REPLICAS[0], "revisions", body).body["head"]["revision"]
        self.records.pushes.append(Push(self.name, "Roll out", "rollouts", start, self.cluster.now(), revision))
        self._run(7)
        self._resume_at = (timetable.second_stage + start + seconds) / 2

    def turn(self) -> None:
        """Resume the paused rollout when its time has come, and try again until that is acknowledged."""
        before = self.records.timetable
        if self.cluster.now() < self._resume_at or before.resumed < math.inf:
            return
        with self.attempt() as start:
            self.records.timetable = before._replace(resuming=min(before.resuming, start))
            try:
                self.ctx("rollout", "resume", PAUSED, f"--env={ENVIRONMENT}", "--timeout=3")
            except Failed as failed:
                if before.resuming == math.inf or "not paused" not in failed.said:  # An earlier try may have done it.
                    raise
            self.records.timetable = self.records.timetable._replace(resumed=self.cluster.now())

    def _run(self, status: int) -> None:
        selection = f"--env={ENVIRONMENT}", f"--job={ROLLED_JOB}", f"--customer={FIRST.customer}"
        # A failure pauses every rollout whose value the run got, so it is given the value of the short ones.
        done = self.spawn("run", *selection, "--set=number=0", "--", "sh", "-c", f"exit {status}")
        if done.returncode != status:
            raise failed_command(done, is_clear=False)


class _RolloutRunner(Runner):
    def turn(self) -> None:
        selection = self.chance.choice(SELECTIONS)
        with self.attempt() as start:
            revision, values = self.fetch(selection, None)
            self.records.rolled.append(Answer(self.name, selection, start, self.cluster.now(), revision, values))


class HttpRolloutRunner(_RolloutRunner, HttpRunner):
    pause = 0.02


class SdkRolloutRunner(_RolloutRunner, SdkRunner):
    pause = 0.2


class DatabaseRolloutRunner(_RolloutRunner, DatabaseRunner):
    pause = 0.5


class RolloutWatcher(Client):
    """Records the values that it held while it waited, so a change that it hears of late counts as a wrong answer."""

    pause = 0.05
    _LATE_SECONDS = 2
    _etag: str | None = None
    _answer: Answer | None = None

    def turn(self) -> None:
        with self.attempt() as start:
            body, headers = self.http(self.chance.choice(REPLICAS), context_path(FIRST, wait=10), etag=self._etag)
            end, held = self.cluster.now(), self._answer
            if held and (moment := end - self._LATE_SECONDS) > start:
                self.records.awaited.append(held._replace(start=moment, end=end))
            if body:
                self._etag, self._answer = headers["etag"], Answer(self.name, FIRST, start, end, None, body["values"])
                self.records.rolled.append(self._answer)
