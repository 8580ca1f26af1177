"""The order in which entries can be computed. It uses no recursion, so a chain may be of any length."""

from collections.abc import Iterator, Mapping

from configsvc.model.definitions import inputs
from configsvc.resolve.plan import Entry

_CYCLES_REPORTED = 20


def in_order(entries: Mapping[str, Entry]) -> tuple[list[str], list[list[str]]]:
    """Every key, each after its inputs where no cycle prevents that; and the cycles, each from its least key."""
    done: dict[str, None] = {}
    cycles: list[list[str]] = []
    path: dict[str, Iterator[str]] = {}
    for root in entries:
        if root not in done:
            path[root] = iter(inputs(entries[root].source))
        while path:
            key = next(reversed(path))
            needed = next(path[key], None)
            if needed is None:
                done[path.popitem()[0]] = None
            elif needed in path:
                if len(cycles) < _CYCLES_REPORTED:
                    cycles.append(_cycle(list(path), needed))
            elif needed in entries and needed not in done:
                path[needed] = iter(inputs(entries[needed].source))
    return list(done), cycles


def _cycle(path: list[str], start: str) -> list[str]:
    members = path[path.index(start) :]
    least = members.index(min(members))
    return members[least:] + members[: least + 1]
