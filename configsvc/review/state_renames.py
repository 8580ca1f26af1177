"""Decide which state a new revision moves.

Similar files are no evidence here, since a borrowed watermark loses rows. State moves only along a rename that
`ctx rename` registered, or back along one that was applied, once the old name is gone and the new one has come.
"""

from collections import defaultdict
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.model.state_renames import (
    CUSTOMER,
    ENVIRONMENT,
    INSTANCE,
    JOB,
    KINDS,
    VARIABLE,
    WITHIN,
    StateKey,
    StateRename,
    after_renames,
    before_renames,
)


class Names:
    """Tells which environments, jobs, instances, customers and state variables a snapshot has."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.of = cache(self._of)

    def _of(self, kind: str, within: str = "") -> set[str]:
        snapshot = self.snapshot
        if kind == CUSTOMER:
            return {*snapshot.customers(name)} if (name := snapshot.environment_names.get(within)) else set()
        if kind == INSTANCE:
            environment, _, job_name = within.rpartition("/")
            name = snapshot.environment_names.get(environment)
            return {*snapshot.instances(name, job_name)} if name else set()
        if kind == VARIABLE:
            return {v.name for v in job.variables.values() if v.state} if (job := snapshot.job(within)) else set()
        return {*(snapshot.environment_names if kind == ENVIRONMENT else snapshot.job_names)}

    def has(self, rename: StateRename, name: str) -> bool:
        """Return whether the snapshot has one of a rename's two names."""
        return name in self.of(rename.kind, rename.within)

    def shows(self, rename: StateRename) -> bool:
        """Return whether the snapshot has a rename's new name and not its old one."""
        return self.has(rename, rename.new) and not self.has(rename, rename.old)

    def lacking(self, key: StateKey) -> str | None:
        """Return the first field of a key whose name the snapshot does not have."""
        named = (kind for kind in KINDS if getattr(key, kind))
        return next((kind for kind in named if getattr(key, kind) not in self.of(kind, key.within(kind))), None)

    def places(self, kind: str) -> list[str]:
        """Return every place that can have names of this kind."""
        return sorted(map("/".join, product(*map(self.of, WITHIN.get(kind, ())))))


class Moves(NamedTuple):
    renames: list[StateRename]
    """The renames to apply, in order."""
    settled: set[int]
    """The IDs of the registered renames that the revision completes or makes impossible."""
    unclear: list[StateRename]
    """Registered renames whose new name comes while the old one stays. Either name could be the newcomer."""


def find_moves(
    old: Names, new: Names, registered: list[StateRename], applied: list[StateRename], is_rollback: bool = False
) -> Moves:
    """Return the moves for a change from one snapshot to another. Both lists are in the order of their IDs."""
    moves = Moves([], set(), [])
    undone = [rename._replace(old=rename.new, new=rename.old) for rename in applied]
    by_place: dict[tuple[str, str], list[StateRename]] = defaultdict(list)
    for rename in (*undone, *registered):
        by_place[rename.kind, rename.within].append(rename)
    for kind in (ENVIRONMENT, JOB):
        _follow(by_place[kind, ""], old.of(kind), new.of(kind), "", moves, is_rollback)
    for kind, outer in (CUSTOMER, ENVIRONMENT), (VARIABLE, JOB):
        formerly = {rename.new: rename.old for rename in moves.renames if rename.kind == outer}
        other_names = partial(_other_names, by_place[outer, ""], new.of(outer))
        places = {name for of_kind, within in by_place if of_kind == kind for name in other_names(within)}
        for within in sorted(places & new.of(outer)):
            steps = [rename for name in other_names(within) for rename in by_place.get((kind, name), ())]
            before = old.of(kind, formerly.get(within, within))
            _follow(steps, before, new.of(kind, within), within, moves, is_rollback)
    for (kind, within), steps in by_place.items():
        if kind == INSTANCE and new.of(kind, within):
            before = old.of(kind, before_renames(steps[0].old_key, moves.renames).within(kind))
            _follow(steps, before, new.of(kind, within), within, moves, is_rollback)
    return moves


def moves_back(restored: Names, since: list[StateRename], last_id: int) -> list[StateRename]:
    """Return the moves that give each name of a restored revision the state that later renames took from it.

    They are numbered from `last_id` on, since one may have to fetch what another has set aside.
    """
    moves: list[StateRename] = []
    for kind in KINDS:
        renamed = {name for each in since if each.kind == kind for name in (each.old, each.new)}
        for within in restored.places(kind) if renamed else ():
            for name in sorted(renamed & restored.of(kind, within)):
                key = StateRename(kind, name, name, within).old_key
                if (now := getattr(after_renames(key, [*since, *moves]), kind)) != name:
                    moves.append(StateRename(kind, now, name, within, last_id + len(moves) + 1))
    return moves


def _other_names(renames: list[StateRename], in_use: set[str], name: str) -> set[str]:
    """Return a name with those that it had or may get. The search does not go on through a name that is in use."""
    found, waiting = {name}, [name]
    while waiting:
        current = waiting.pop()
        linked = {other for each in renames if current in (each.old, each.new) for other in (each.old, each.new)}
        if name in in_use:
            linked -= in_use
        waiting += linked - found - in_use
        found |= linked
    return found


def _follow(
    steps: list[StateRename], before: set[str], after: set[str], within: str, moves: Moves, is_rollback: bool
) -> None:
    """Add the moves among names of one kind. A step with a revision leads back along a rename that was applied."""
    come, gone = after - before, before - after
    newest_first = sorted(steps, key=lambda step: (step.revision is None, step.id), reverse=True)
    registered = [step for step in newest_first if step.revision is None]
    undone = [step for step in newest_first if step.revision is not None]
    # A rollback may also give a name back to its first holder, although a newcomer has taken it since.
    ends = after if is_rollback else come
    taken: dict[str, list[StateRename]] = {}
    for end in dict.fromkeys(step.new for step in newest_first if step.new in ends):
        chain = _chain_to(end, registered, before)
        start = chain[-1].old if chain else end
        if chain and start in after and start in before:
            moves.unclear.append(chain[0]._replace(old=start, within=within))
            continue
        # Without a way back, a name that was never published may still have state from runs of the files.
        if start not in gone and (way_back := _chain_to(start, undone[::-1], gone)) and way_back[-1].old in gone:
            chain += way_back
        if not chain:
            continue
        if (start := chain[-1].old) not in taken:
            taken[start] = chain
            moves.renames.append(StateRename(chain[0].kind, start, end, within))
            moves.settled.update(step.id for step in chain if step.revision is None)
        elif chain[0] in taken[start] and chain[0].revision is None:
            moves.unclear.append(taken[start][0]._replace(old=start, within=within))
    moves.settled.update(step.id for step in registered if step.new in come or step.old in gone)


def _chain_to(name: str, steps: list[StateRename], starts: set[str]) -> list[StateRename]:
    """Return the steps that lead to a name from one of `starts`, or from as far as they go. The last comes first."""
    chain = []
    for step in steps:
        if step.new == name:
            chain.append(step)
            if (name := step.old) in starts:
                break
    return chain


def before_renames_of(rename: StateRename, registered: list[StateRename]) -> str:
    """Return the published name of what a rename starts from, which earlier registered renames may have changed."""
    name = rename.old
    for each in reversed(registered):
        if (each.kind, each.within, each.new) == (rename.kind, rename.within, name):
            name = each.old
    return name


def by_environment(names: Names, rename: StateRename) -> list[StateRename]:
    """Return the rename of a customer or instance for each environment in which it has happened, or any other as is."""
    if ENVIRONMENT not in WITHIN.get(rename.kind, ()):
        return [rename]
    job = f"/{rename.within.rpartition('/')[2]}" if rename.kind == INSTANCE else ""
    each_one = (rename._replace(within=name + job) for name in sorted(names.of(ENVIRONMENT)))
    return [each for each in each_one if names.shows(each)]
