"""Read a job's state for a context that the server evaluates. It is read for every request, and never cached."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from configsvc.db.database import Database
from configsvc.model.access import Caller
from configsvc.model.state import StateOwner, StateValue
from configsvc.server.thread_pool import ThreadPool
from configsvc.store.local.state import read_state


class NeedsJobState(NamedTuple):
    """A context cannot be built until this state has been read."""

    owner: StateOwner
    revision: int
    until: float = math.inf


class StateVersions(NamedTuple):
    """Identifies the state that an answer was built with."""

    owner: StateOwner
    changes: Hashable


class JobState(NamedTuple):
    owner: StateOwner
    values: list[StateValue]

    @property
    def versions(self) -> StateVersions:
        # After a restore or a rename, a version alone could stand for another value.
        return StateVersions(self.owner, tuple((value.name, value.version, value.time) for value in self.values))


class JobStateReader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPool("job-state", 2)

    async def read(self, project: str, owner: StateOwner, revision: int, caller: Caller) -> JobState:
        return JobState(owner, await self._threads.run(read_state, self._database, project, caller, owner, revision))
