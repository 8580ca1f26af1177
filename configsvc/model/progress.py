"""How long work tells its caller how far it is."""

from collections.abc import Collection, Iterable
from typing import Protocol, TypeVar

Step = TypeVar("Step")


class Progress(Protocol):
    def __call__(self, steps: Collection[Step], doing: str, /) -> Iterable[Step]:
        """Hands the steps back one at a time."""


def silently(steps: Collection[Step], _doing: str, /) -> Iterable[Step]:
    return steps
