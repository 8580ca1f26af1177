"""Revisions and the plans made from them, within bounds. What a push cannot have changed is not made again.

A Snapshot parses as it is asked, so only the one computing thread ever touches it.
"""

from collections.abc import Hashable
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.model.access import Caller
from configsvc.model.definitions import Reference
from configsvc.model.documents import InMemory
from configsvc.model.layout import Place
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Tree, nothing_published
from configsvc.model.schemas import Schema
from configsvc.model.settings import Settings
from configsvc.model.snapshot import Snapshot
from configsvc.resolve.plan import Plan, Selection, unread
from configsvc.server.freshness import Standing
from configsvc.server.sharing import Flights, Threads, keep
from configsvc.service.plans import plan_for_caller
from configsvc.service.revisions import find_revision
from configsvc.store.database import Database

_DOCUMENTS = 60_000
_REVISIONS = 32
_REMEMBERED_PUSHES = 16


class Basis(NamedTuple):
    """What something was made from."""

    revision: int
    stems: frozenset[str]
    """The schemas and files of values that were consulted."""


class Planned(NamedTuple):
    plan: Plan
    """Its `revision` may be an earlier one that gave the same plan."""
    basis: Basis
    references: list[Reference]


class _Watched(Snapshot):
    def __init__(self, documents: InMemory) -> None:
        super().__init__(documents)
        self.consulted: set[str] = set()

    def settings(self, place: Place) -> Settings:
        self.consulted.add(place.stem)
        return super().settings(place)

    def group(self, name: str) -> Schema | None:
        self.consulted.add(f"schemas/{name}")
        return super().group(name)

    def job(self, name: str) -> Schema | None:
        self.consulted.add(f"schemas/jobs/{name}")
        return super().job(name)


class _Revision(NamedTuple):
    number: int
    tree: Tree
    contents: dict[str, bytes]
    snapshot: _Watched
    edits: dict[int, frozenset[str]]
    """For other revisions that differ only in files that bear on none but their readers: those files' stems."""


class Catalog:
    def __init__(self, database: Database, store_threads: Threads, computer: Threads, most_values: int) -> None:
        self._database = database
        self._store_threads = store_threads
        self._computer = computer
        self._flights = Flights()
        self._revisions: LRUCache[tuple[str, int, int], _Revision] = LRUCache(
            _DOCUMENTS, lambda loaded: min(len(loaded.tree) * 2 + _DOCUMENTS // _REVISIONS, _DOCUMENTS)
        )
        self._plans: LRUCache[Hashable, Planned] = LRUCache(most_values, _weight)
        self._named: LRUCache[Hashable, int] = LRUCache(1024)

    async def number(self, standing: Standing, at: str | None) -> int:
        """The revision that `at` names. While the head stands, a number, a tag or a time keeps its meaning."""
        head, key = standing.pulse.head, (standing.project, standing.pulse, at)
        if not head:
            raise Refusal(nothing_published())
        if at is None or at == str(head):
            return head
        if (number := self._named.get(key)) is None:
            number = self._named[key] = await self._store_threads.run(self._find, standing.project, at)
        return number

    async def holds(self, standing: Standing, basis: Basis, number: int) -> bool:
        """Whether that revision would give the same."""
        if basis.revision == number:
            return True
        edited = (await self._revision(standing, number)).edits.get(basis.revision)
        return edited is not None and edited.isdisjoint(basis.stems)

    async def plan(
        self, standing: Standing, number: int, caller: Caller, selection: Selection, name: str | None = None
    ) -> Planned:
        """The caller's permission is not checked again for a plan that is kept."""
        pinned = None if number == standing.pulse.head else number
        key = (standing.project, standing.generation, pinned, caller.grant, selection, name)
        if (kept := self._plans.get(key)) and await self.holds(standing, kept.basis, number):
            return kept
        revision = await self._revision(standing, number)
        planned = await self._flights.share(
            (key, number), lambda: self._computer.run(_plan, revision, caller, selection, name)
        )
        keep(self._plans, key, planned)
        return planned

    async def _revision(self, standing: Standing, number: int) -> _Revision:
        key = (standing.project, standing.generation, number)
        return self._revisions.get(key) or await self._flights.share(key, lambda: self._load(key))

    async def _load(self, key: tuple[str, int, int]) -> _Revision:
        project, _, number = key
        nearest = min((k for k in self._revisions if k[:2] == key[:2]), key=lambda k: abs(k[2] - number), default=None)
        near = self._revisions[nearest] if nearest else None
        tree, contents = await self._store_threads.run(self._read, project, number, near)
        loaded = self._revisions[key] = await self._computer.run(_assemble, number, tree, contents, near)
        return loaded

    def _read(self, project: str, number: int, near: _Revision | None) -> tuple[Tree, dict[str, bytes]]:
        """All at once: a Snapshot would remember a database's outage as a document that cannot be read."""
        history = self._database.history(project)
        tree = history.tree(number)
        known = {digest: near.contents[path] for path, digest in near.tree.items()} if near else {}
        known |= history.contents(set(tree.values()) - known.keys())
        return tree, {path: known[digest] for path, digest in tree.items()}

    def _find(self, project: str, at: str) -> int:
        try:
            return find_revision(self._database.history(project), at).number
        except Refusal as refusal:
            if refusal.problems[0].code != "unknown-revision":
                raise
        # The usual hint lists the tags, which a runner may not view.
        hint = "Give a revision's number, a tag, or a time with its zone, such as 2026-12-30T03:00Z."
        raise Refusal(Problem("unknown-revision", "There is no such revision, tag or time.", hint))


def _assemble(number: int, tree: Tree, contents: dict[str, bytes], near: _Revision | None) -> _Revision:
    snapshot, edits = _Watched(InMemory(contents)), {}
    if near:
        changed = {path for path, _ in tree.items() ^ near.tree.items()}
        snapshot.borrow(near.snapshot, changed)
        if tree.keys() == near.tree.keys() and all(_is_local(path, near.snapshot, snapshot) for path in changed):
            stems = frozenset(path.rpartition(".")[0].casefold() for path in changed)
            earlier = list(near.edits.items())[-_REMEMBERED_PUSHES:]
            edits = {other: theirs | stems for other, theirs in earlier} | {near.number: stems}
    return _Revision(number, tree, contents, snapshot, edits)


def _weight(planned: Planned) -> int:
    """In variables. The groups count for the key that holds them."""
    return len(planned.plan.entries) + len(planned.plan.selection.groups) + 10


def _is_local(path: str, old: Snapshot, new: Snapshot) -> bool:
    """A group that gains or loses a variable can change what a name means in any document."""
    top, *names = path.rpartition(".")[0].split("/")
    if top != "schemas" or len(names) > 1:
        return len(names) > 1
    before, after = old.group(names[0]), new.group(names[0])
    return bool(before and after and before.variables.keys() == after.variables.keys())


def _plan(revision: _Revision, caller: Caller, selection: Selection, name: str | None) -> Planned:
    revision.snapshot.consulted.clear()
    plan = plan_for_caller(caller, revision.snapshot, revision.number, selection, name)
    stems = frozenset(map(str.casefold, revision.snapshot.consulted))
    return Planned(plan, Basis(revision.number, stems), unread(plan, plan.entries))
