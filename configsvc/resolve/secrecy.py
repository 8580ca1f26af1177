"""Which values are secret. That follows from the definitions alone, before any reference is read."""

from collections.abc import Iterable, Mapping

from configsvc.model.definitions import (
    Definition,
    Literal,
    OnceSecret,
    Reading,
    Reference,
    inputs,
    reads_secret,
    references,
)
from configsvc.model.variables import RUN_KEYS
from configsvc.resolve.plan import Entry


def secret_keys(entries: Mapping[str, Entry], order: Iterable[str]) -> set[str]:
    """Return the keys that any revision marks secret, that read a secret, or that are computed from those."""
    found: set[str] = set()
    for key in order:
        entry = entries[key]
        is_marked = entry.variable.secret or isinstance(entry.winner, OnceSecret)
        if is_marked or reads_secret(entry.source) or not found.isdisjoint(inputs(entry.source)):
            found.add(key)
    return found


def outside_keys(entries: Mapping[str, Entry], order: Iterable[str]) -> set[str]:
    """Those with a part that no document holds. A secret that is not among them would be stored as a literal."""
    found: set[str] = set()
    inside: set[str] = set()
    for key in order:
        variable, winner = entries[key].variable, entries[key].winner
        is_open = variable.parameter and (winner is None or winner.source == Literal(None))
        # An input that is in neither set yet is in a cycle or a broken schema, and gets the benefit of the doubt.
        needs = (needed for needed in inputs(entries[key].source) if needed not in RUN_KEYS)
        from_inputs = any(needed not in inside or entries[needed].variable.secret for needed in needs)
        (found if is_open or from_inputs or (winner and _reads(winner)) else inside).add(key)
    return found


def _reads(definition: Definition) -> bool:
    source, _, fallback = definition
    if isinstance(source, Reference):
        return fallback is None or fallback.data in (None, "")
    return isinstance(source, Reading) or bool(references(source))
