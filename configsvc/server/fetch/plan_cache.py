"""Cache plans within a size limit, and reuse a plan across the pushes that cannot have changed it."""

from collections.abc import Callable, Hashable, MutableMapping
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from configsvc.db.database import Database
from configsvc.db.history import History
from configsvc.documents.contents import differences
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.views import RecordingView
from configsvc.model.access import Caller
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import nothing_published
from configsvc.resolve.plan import Plan, Selection, unread_references
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool, cache_if_fits
from configsvc.store.local.plans import plan_for_caller
from configsvc.store.local.revisions import find_revision
from configsvc.store.local.snapshot_cache import open_revision

_Argument = TypeVar("_Argument", bound=Hashable)
_Result = TypeVar("_Result")

_MAX_REVISION_DISTANCE = 16
"""An older plan is rebuilt, which is cheaper than a comparison of revisions that few other plans would share."""


class Basis(NamedTuple):
    """The revision and the documents that a plan or an answer was built from."""

    revision: int
    stems: frozenset[str]
    """The paths, without extension, of the schemas and value files that were read."""


class Planned(NamedTuple):
    plan: Plan
    """The plan's `revision` may be an earlier one that gave the same plan."""
    basis: Basis
    references: list[Reference]


class PlanCache:
    def __init__(
        self, database: Database, store_threads: ThreadPool, compute_thread: ThreadPool, max_values: int
    ) -> None:
        self._database = database
        self._store_threads = store_threads
        self._compute_thread = compute_thread
        self._flights = SingleFlight()
        self._plans: LRUCache[Hashable, Planned] = LRUCache(max_values, _cache_size)
        self._revision_numbers: LRUCache[Hashable, int] = LRUCache(1024)
        self._edits: LRUCache[Hashable, frozenset[str] | None] = LRUCache(16 * _MAX_REVISION_DISTANCE)
        self._snapshots: WeakValueDictionary[Hashable, Snapshot] = WeakValueDictionary()
        """The snapshots that `opened` still has in its cache. Calling it would query the database each time."""

    async def number(self, state: ProjectState, at: str | None) -> int:
        """Return the number of the revision that `at` names. The result is cached until the head changes."""
        head = state.row.head
        if not head:
            raise Refusal(nothing_published())
        if at is None or at == str(head):
            return head
        return await self._read(self._revision_numbers, state, _number, at, state.row)

    async def is_valid_for(self, state: ProjectState, basis: Basis, number: int) -> bool:
        """Return whether something built from `basis` is still valid for this revision."""
        if basis.revision == number:
            return True
        if abs(basis.revision - number) > _MAX_REVISION_DISTANCE:
            return False
        edited = await self._read(self._edits, state, _edited_stems, (basis.revision, number))
        return edited is not None and edited.isdisjoint(basis.stems)

    async def plan(
        self, state: ProjectState, number: int, caller: Caller, selection: Selection, name: str | None = None
    ) -> Planned:
        """Return the plan for a selection. The caller's permission is not checked again if the plan is cached."""
        # The stamp changes when a push marks a variable secret, which affects the plans of all revisions.
        pinned = None if number == state.row.head else number
        key = (state.generation, state.access.stamp, pinned, caller.grant, selection, name)
        if (cached := self._plans.get(key)) and await self.is_valid_for(state, cached.basis, number):
            planned = cached._replace(basis=Basis(number, cached.basis.stems))
        else:
            snapshot = await self._read(self._snapshots, state, _snapshot, number, state.access.stamp)
            planning = partial(self._compute_thread.run, _plan, snapshot, number, caller, selection, name)
            planned = await self._flights.share((key, number), planning)
        cache_if_fits(self._plans, key, planned)
        return planned

    async def _read(
        self,
        cache: MutableMapping[Hashable, _Result],
        state: ProjectState,
        read: Callable[[History, _Argument], _Result],
        argument: _Argument,
        valid_while: Hashable = None,
    ) -> _Result:
        key = (read, argument, state.generation, valid_while)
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


def _snapshot(history: History, number: int) -> Snapshot:
    return open_revision(history, number).snapshot


def _edited_stems(history: History, numbers: tuple[int, int]) -> frozenset[str] | None:
    """Return the stems of the files that differ between two revisions, or None if any plan could be affected."""
    old, new = (_snapshot(history, number) for number in numbers)
    if old.contents.keys() != new.contents.keys():
        return None
    changed = differences(old.contents, new.contents)
    if not all(_affects_only_readers(path, old, new) for path in changed):
        return None
    return frozenset(path.rpartition(".")[0].casefold() for path in changed)


def _cache_size(planned: Planned) -> int:
    """Return a plan's size in the cache, counted in variables. The groups account for the size of the key."""
    return len(planned.plan.entries) + len(planned.plan.selection.groups) + 10


def _affects_only_readers(path: str, old: Snapshot, new: Snapshot) -> bool:
    """Return whether a change to this document can affect only the plans that read it.

    A group that gains or loses a variable can change what a name means in any document. A Snapshot caches names and
    then does not read the group again, which is safe only if the group has the same variables.
    """
    top, *names = path.rpartition(".")[0].split("/")
    if top != "schemas" or len(names) > 1:
        return len(names) > 1
    before, after = old.group(names[0]), new.group(names[0])
    return bool(before and after and before.variables.keys() == after.variables.keys())


def _plan(snapshot: Snapshot, number: int, caller: Caller, selection: Selection, name: str | None) -> Planned:
    view = RecordingView(snapshot)
    plan = plan_for_caller(caller, view, number, selection, name)
    return Planned(
        plan, Basis(number, frozenset(map(str.casefold, view.stems_read))), unread_references(plan, plan.entries)
    )
