"""Read the progress of rollouts, and resume them, through a server."""

from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import Pause
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.records import read_record


class RemoteRollouts:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def progress(self, environment: str, with_runs: bool = False) -> EnvironmentProgress:
        query = [("environment", environment), ("with_runs", "true" if with_runs else None)]
        return read_record(EnvironmentProgress, self._request("GET", "rollouts", query))

    def resume(self, environment: str, name: str, author: str) -> Pause:
        """Resume. It is never retried, because a repeat could end a pause that nobody has seen."""
        body = {"environment": environment, "name": name}
        return read_record(Pause, self._request("POST", "rollouts/resume", body=body, repeatable=False))
