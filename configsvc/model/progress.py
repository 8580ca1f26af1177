"""The callback through which a long operation reports its progress."""

from collections.abc import Collection, Iterable
from typing import Protocol, TypeVar

Step = TypeVar("Step")


class Progress(Protocol):
    def __call__(self, steps: Collection[Step], doing: str, /) -> Iterable[Step]:
        """Yield the steps one at a time, and report each."""


def silently(steps: Collection[Step], _doing: str, /) -> Iterable[Step]:
    """Return the steps without reporting progress."""
    return steps
