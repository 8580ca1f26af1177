"""Find the references that change while their variable, group, job, instance, customer or environment is renamed.

A rename shows as one removed value and one added value, so neither would say that it reads from somewhere else.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable

from configsvc.model.diff import ADDED, CHANGED, Change, Declaration
from configsvc.model.variables import group_of

_RENAMED = "*"


def flag_renamed(changes: list[Change], declarations: Iterable[Declaration]) -> list[Change]:
    """The changes, with `reference` set on each added value that reads otherwise than the one that it replaces."""
    moving = {(item.what, item.name) for item in declarations if item.kind != CHANGED}

    def place(change: Change) -> tuple[str | None, ...]:
        """Whose value it is, and in which group. All names that only one side has are alike."""
        names = [
            ("environment", change.environment),
            ("customer", change.customer),
            ("instance", change.instance and f"{change.job}/{change.instance}"),
            ("job", change.job),
            ("group", group_of(change.variable)),
        ]
        return tuple(_RENAMED if name in moving else name[1] for name in names)

    result = list(changes)
    waiting = {index for index, change in enumerate(changes) if change.kind != CHANGED}
    if any(changes[index].reads for index in waiting):
        waiting -= _pair(result, waiting, lambda change: (place(change), _name(change)))
        waiting -= _pair(result, waiting, lambda change: (place(change)[:2], _name(change), change.reads))
        waiting -= _pair(result, waiting, lambda change: (place(change), change.reads))
        waiting = {index for index in waiting if changes[index].reads}
        waiting -= _pair(result, waiting, place)
        _pair(result, waiting, lambda change: (place(change)[:2], _name(change)))
    return result


def _name(change: Change) -> str:
    return change.variable.partition(".")[2]


def _pair(changes: list[Change], indexes: Collection[int], key: Callable[[Change], Hashable]) -> set[int]:
    """Pair the removed and the added values that have one key, and flag in place. Gives the indexes of those paired."""
    sides: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index in sorted(indexes):
        sides[key(changes[index])][changes[index].kind == ADDED].append(index)
    paired: set[int] = set()
    for removed, added in (pair for pair in sides.values() if all(pair)):
        paired.update(removed, added)
        was, now = (Counter(changes[index].reads for index in side) for side in (removed, added))
        lost, gained = was - now, now - was
        sources = [changes[index] for index in removed if changes[index].reads in lost]
        suspects = [index for index in added if changes[index].reads in gained] if sources else []
        for position, index in enumerate(suspects):
            source = sources[min(position, len(sources) - 1)]
            changes[index] = changes[index]._replace(reference=True, replaces=_label(source, changes[index]))
    return paired


def _label(old: Change, new: Change) -> str:
    parts = (
        part for part in ("environment", "job", "instance", "customer") if getattr(old, part) != getattr(new, part)
    )
    whose = ", ".join(f"{part} {getattr(old, part)}" for part in parts if getattr(old, part))
    return f"{old.variable} of {whose}" if whose else old.variable
