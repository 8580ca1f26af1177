"""Sort a plan's entries topologically. No recursion is used, so a chain of inputs may have any length."""

from collections.abc import Iterator, Mapping

from configsvc.model.definitions import inputs
from configsvc.resolve.plan import Entry

_MAX_CYCLES_REPORTED = 20


def evaluation_order(entries: Mapping[str, Entry]) -> tuple[list[str], list[list[str]]]:
    """Return all keys, each after its inputs unless a cycle prevents that, and the cycles that were found."""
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
                if len(cycles) < _MAX_CYCLES_REPORTED:
                    cycles.append(_cycle(list(path), needed))
            elif needed in entries and needed not in done:
                path[needed] = iter(inputs(entries[needed].source))
    return list(done), cycles


def _cycle(path: list[str], start: str) -> list[str]:
    """Return the cycle rotated to begin and end with its smallest key, so that it is always reported alike."""
    members = path[path.index(start) :]
    first = members.index(min(members))
    return members[first:] + members[: first + 1]
