"""Decide which values are secret. This depends only on the definitions, so no reference has to be read."""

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


def external_keys(entries: Mapping[str, Entry], order: Iterable[str]) -> set[str]:
    """Return the keys whose values come partly from outside the documents. Any other secret would be plain text."""
    found: set[str] = set()
    internal: set[str] = set()
    for key in order:
        variable, winner = entries[key].variable, entries[key].winner
        is_given_later = variable.parameter and (winner is None or winner.source == Literal(None))
        # An input that is in neither set yet is in a cycle or a broken schema, and is assumed to be external.
        needs = (needed for needed in inputs(entries[key].source) if needed not in RUN_KEYS)
        from_inputs = any(needed not in internal or entries[needed].variable.secret for needed in needs)
        (found if is_given_later or from_inputs or (winner and _reads_from_outside(winner)) else internal).add(key)
    return found


def _reads_from_outside(definition: Definition) -> bool:
    source, _, fallback = definition
    if isinstance(source, Reference):
        return fallback is None or fallback.data in (None, "")
    return isinstance(source, Reading) or bool(references(source))
