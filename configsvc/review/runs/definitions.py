"""Compare what two revisions say of a variable, and find the revision between them that changed it."""

from collections.abc import Callable, Mapping

from configsvc.model.data import as_json
from configsvc.model.definitions import Definition, Expression, Layer, Literal, Name, Template
from configsvc.resolve.plan import Entry, Plan

Aspect = Callable[[Plan], object]
"""Returns the part of a plan that is compared."""


def declaration(entry: Entry) -> object:
    """Return the options that decide how given text becomes the variable's value."""
    variable = entry.variable
    return variable.type, variable.items, variable.format, variable.thousands


def definition(entry: Entry, renamed: Mapping[str, str]) -> object:
    """Return the files' definition in a form that ignores its place, and the old keys in `renamed`."""
    source, _, fallback = _written(entry) or (Literal(None), None, None)
    if isinstance(source, Template | Expression):
        parts = [Name(renamed.get(part.key, part.key)) if isinstance(part, Name) else part for part in source.parts]
        return type(source).__name__, repr(parts)
    return as_json(source.data) if isinstance(source, Literal) else repr(source), fallback and as_json(fallback.data)


def rollout_of(entry: Entry) -> str | None:
    """Return the rollout that the files' definition is in, if any."""
    return written.origin.rollout if (written := _written(entry)) else None


def _written(entry: Entry) -> Definition | None:
    return next((each for each in reversed(entry.definitions) if each.origin.layer < Layer.STATE), None)


def changed_in(first: int, last: int, plan_at: Callable[[int], Plan | None], aspect: Aspect) -> int | None:
    """Return a revision after `first` that gave an aspect the form that it has in `last`, or None if it is the same.

    It bisects, so a thousand revisions take 12 plans. `plan_at` returns None where the context does not exist.
    """

    def form(revision: int) -> object:
        return (plan := plan_at(revision)) and aspect(plan)

    final = form(last)
    if form(first) == final:
        return None
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (first, middle) if form(middle) == final else (middle, last)
    return last
