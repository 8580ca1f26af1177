"""Compute the soak's rollouts, and the values that they give at each moment. Nothing here imports the product.

Twenty short rollouts follow each other: each goes to one customer, then to everyone, and ends. One more is paused by a
failed run before its second stage, and is resumed while the faults go on.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.soak.oracle import ENVIRONMENT, ROLLED_JOB, Selection

SHORT_ROLLOUTS = 20
PAUSED = "paused"
FIRST = Selection(ROLLED_JOB, "acme")
SELECTIONS = (FIRST, Selection(ROLLED_JOB), Selection(ROLLED_JOB, "tenant1"))
CLOCK_ERROR = 0.25
"""How many seconds a replica's idea of the store's time may be off."""


class Timetable(NamedTuple):
    start: float = 0
    step: float = 1
    """A short rollout takes three steps: one for the first customer, one for everyone, and one after its end."""
    second_stage: float = 0
    """When the paused rollout would have reached everyone."""
    resuming: float = math.inf
    resumed: float = math.inf
    """It was resumed at some time between these two."""

    def documents(self, written: Callable[[float], str]) -> dict[str, str]:
        """Return the rollouts' documents. `written` gives the text for a time."""

        def document(value: str, first: float, second: float) -> str:
            stages = f"[{{from: {written(first)}, customers: [{FIRST.customer}]}}, {{from: {written(second)}}}]"
            return f"set: {{{value}}}\nstages: {stages}\n"

        texts = {PAUSED: document("rolled.held: true", self.start, self.second_stage)}
        for n in range(SHORT_ROLLOUTS):
            first, second, end = (self.start + (3 * n + steps) * self.step for steps in range(3))
            texts[f"short{n}"] = document(f"rolled.number: {n + 1}", first, second) + f"until: {written(end)}\n"
        return {f"environments/{ENVIRONMENT}/rollouts/{name}.yaml": text for name, text in texts.items()}

    def contexts(self, selection: Selection, start: float, end: float) -> list[dict[str, int]]:
        """Return each context that was right at some moment between these times."""
        start, end = start - CLOCK_ERROR, end + CLOCK_ERROR
        earliest, latest = (max(self.second_stage, time) for time in (self.resuming, self.resumed))
        contexts = []
        for steps in range(int((start - self.start) // self.step), int((end - self.start) // self.step) + 1):
            n, part = divmod(steps, 3)
            has_it = 0 <= n < SHORT_ROLLOUTS and (part == 1 or (part == 0 and selection == FIRST))
            since, until = max(start, self.start + steps * self.step), min(end, self.start + (steps + 1) * self.step)
            held = [True] if selection == FIRST else [False] * (since < latest) + [True] * (until >= earliest)
            contexts += [{"number": n + 1 if has_it else 0, "held": each} for each in held]
        return contexts
