"""Run an incremental job whose state is the list of the runs that moved it, so its last value shows every move.

The limit on a value's size leaves room for about 3,800 moves.
"""

from benchmarks.soak.clients import Client, failed_command
from benchmarks.soak.oracle import ENVIRONMENT, INCREMENTAL_JOB
from benchmarks.soak.records import Load

_JOB = 'echo "$CTX_RUN_ID $trail"; echo "trail=$trail $CTX_RUN_ID" > "$CTX_RESULTS_FILE"; '
_ENDINGS = {"exit 0": 0, "exit 7": 7, "kill -9 $$": 137}


class Loader(Client):
    """All loaders share one state, so some of their runs overlap."""

    pause = 1.5

    def turn(self) -> None:
        [ending] = self.chance.choices(list(_ENDINGS), weights=(6, 1, 1))
        with self.attempt() as start:
            selection = f"--env={ENVIRONMENT}", f"--job={INCREMENTAL_JOB}"
            done = self.spawn("run", *selection, "--timeout=3", "--", "sh", "-c", _JOB + ending)
            if done.stdout:
                run, *trail = done.stdout.split()
                has_overlapped = "while it was running" in done.stderr
                outcome = _ENDINGS[ending], done.returncode, has_overlapped
                self.records.loads.append(Load(self.name, run, start, self.cluster.now(), trail, *outcome))
            if done.returncode != _ENDINGS[ending]:
                raise failed_command(done, is_clear=done.returncode == 125)


class DatabaseLoader(Loader):
    def environ(self) -> dict[str, str]:
        return super().environ() | self.cluster.without_a_server
