"""Find the references that change while their variable, group, job, instance, customer or environment is renamed.

A rename shows as one removed value and one added value, so neither would say that it reads from somewhere else.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable

from configsvc.model.diff import ADDED, CHANGED, Change, Declaration
from configsvc.model.variables import group_of

_RENAMED = "*"


def flag_renamed(changes: list[Change], declarations: Iterable[Declaration]) -> list[Change]:
    """Set `reference` on each added value whose references differ from those of the value that it replaces."""
    one_sided = {(item.what, item.name) for item in declarations if item.kind != CHANGED}

    def place(change: Change) -> tuple[str | None, ...]:
        """Identify a value's context and group, treating all names that exist on only one side as equal."""
        names = [
            ("environment", change.environment),
            ("customer", change.customer),
            ("instance", change.instance and f"{change.job}/{change.instance}"),
            ("job", change.job),
            ("group", group_of(change.variable)),
        ]
        return tuple(_RENAMED if name in one_sided else name[1] for name in names)

    result = list(changes)
    unpaired = {index for index, change in enumerate(changes) if change.kind != CHANGED}
    if any(changes[index].reads for index in unpaired):
        unpaired -= _pair(result, unpaired, lambda change: (place(change), _name(change)))
        unpaired -= _pair(result, unpaired, lambda change: (place(change)[:2], _name(change), change.reads))
        unpaired -= _pair(result, unpaired, lambda change: (place(change), change.reads))
        unpaired = {index for index in unpaired if changes[index].reads}
        unpaired -= _pair(result, unpaired, place)
        _pair(result, unpaired, lambda change: (place(change)[:2], _name(change)))
    return result


def _name(change: Change) -> str:
    return change.variable.partition(".")[2]


def _pair(changes: list[Change], indexes: Collection[int], key: Callable[[Change], Hashable]) -> set[int]:
    """Pair removed and added values with equal keys, flag them in place, and return the paired indexes."""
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
    context = ", ".join(f"{part} {getattr(old, part)}" for part in parts if getattr(old, part))
    return f"{old.variable} of {context}" if context else old.variable
