"""Open the revision that a fetch asks for, and tell whether something built from another revision is valid for it."""

from collections.abc import Callable, Hashable, Iterable, MutableMapping
from functools import partial
from itertools import count
from sys import intern
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from cachetools import LRUCache

from configsvc.db.database import Database
from configsvc.db.history import History
from configsvc.documents import unused_files
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import content_hash, nothing_published
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool
from configsvc.store.local.revisions import find_revision
from configsvc.store.local.snapshot_cache import open_revision

_Argument = TypeVar("_Argument", bound=Hashable)
_Result = TypeVar("_Result")

_WHOLE_PROJECT = ""
_serials = count(1)


class Versions:
    """The version of everything in one revision that a plan can depend on, by the names that a RecordingView uses."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.serial = next(_serials)
        contents = snapshot.contents
        self.of: dict[str, object] = {document[0].rpartition(".")[0]: document for document in contents.items()}
        for folder in {path.rpartition("/")[0] for path in contents} | {"schemas"}:
            while folder and f"{folder}/" not in self.of:
                self.of[f"{folder}/"] = snapshot.documents.entries(folder)
                folder = folder.rpartition("/")[0]
        environments = list(snapshot.environment_names.values())
        self.environments_with_rollouts = {
            name.casefold() for name in environments if f"environments/{name}/rollouts/" in self.of
        }
        shared = [
            [(name, self.of.get(f"environments/{name}")) for name in environments],
            sorted(snapshot.secrets),
            unused_files.in_schemas(snapshot),
            [problem for name in environments for problem in unused_files.below_environment(snapshot, name)],
        ]
        self.of[_WHOLE_PROJECT] = content_hash(ascii(shared).encode())


class Dependencies:
    """The documents and folders that a result was built from, with the versions that they had."""

    __slots__ = ("_valid_for", "_versions", "names")

    def __init__(self, versions: Versions, names: Iterable[str]) -> None:
        self.names = (_WHOLE_PROJECT, *map(intern, names))
        self._versions = tuple(map(versions.of.get, self.names))
        self._valid_for = versions.serial

    def __len__(self) -> int:
        return len(self.names)

    def are_unchanged(self, versions: Versions) -> bool:
        if self._valid_for != versions.serial:
            if tuple(map(versions.of.get, self.names)) != self._versions:
                return False
            self._valid_for = versions.serial
        return True


class OpenRevision(NamedTuple):
    number: int
    snapshot: Snapshot
    versions: Versions


class Revisions:
    def __init__(self, database: Database, store_threads: ThreadPool) -> None:
        self._database = database
        self._store_threads = store_threads
        self._flights = SingleFlight()
        self._numbers: LRUCache[Hashable, int] = LRUCache(1024)
        self._snapshots: WeakValueDictionary[Hashable, Snapshot] = WeakValueDictionary()
        """The snapshots that `open_revision` still has in its cache. Calling it would query the database each time."""
        self._versions: WeakKeyDictionary[Snapshot, Versions] = WeakKeyDictionary()

    async def open(self, state: ProjectState, at: str | None) -> OpenRevision:
        """Return the revision that `at` names, or the head."""
        number = state.row.head
        if not number:
            raise Refusal(nothing_published())
        if at is not None and at != str(number):
            number = await self._read(self._numbers, state, _number, at)
        snapshot = await self._read(self._snapshots, state, self._snapshot, number)
        return OpenRevision(number, snapshot, self._versions[snapshot])

    def _snapshot(self, history: History, number: int) -> Snapshot:
        snapshot = open_revision(history, number).snapshot
        if snapshot not in self._versions:
            self._versions[snapshot] = Versions(snapshot)
        return snapshot

    async def _read(
        self,
        cache: MutableMapping[Hashable, _Result],
        state: ProjectState,
        read: Callable[[History, _Argument], _Result],
        argument: _Argument,
    ) -> _Result:
        """Read from the store, and cache the result until the project's state changes.

        A tag or a restore changes what a name means, and a variable that is marked secret affects every revision.
        """
        key = (state.project, state.row, argument)
        try:
            return cache[key]
        except KeyError:
            reading = partial(self._store_threads.run, read, self._database.history(state.project), argument)
        cache[key] = found = await self._flights.share(key, reading)
        return found


def _number(history: History, at: str) -> int:
    try:
        return find_revision(history, at).number
    except Refusal as refusal:
        if refusal.problems[0].code != "unknown-revision":
            raise
    # The usual hint lists the tags, which a runner is not allowed to see.
    hint = "Give a revision's number, a tag, or a time with its zone, such as 2026-12-30T03:00Z."
    raise Refusal(Problem("unknown-revision", "There is no such revision, tag or time.", hint))
