"""The rows and sections of a rendered Diff, and the row that shows one change of a value.

All text here is printable and on one line. Text from users appears only as a `Marked` value, as a `Named` part of a
phrase, or as a row's subject. Each format must escape those.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from configsvc.model.data import as_json
from configsvc.model.definitions import MASK, Layer
from configsvc.model.diff import (
    ADDED,
    CHANGED,
    REMOVED,
    Change,
    Diff,
    change_key,
)
from configsvc.model.references import SEALED
from configsvc.model.text import counted
from configsvc.review.diff.display import Marked, format_pair, format_value, visible
from configsvc.review.sealing import is_key_change

UNCHANGED = "unchanged"
"""The kind of a row that only gives the context of the rows around it."""
SIGNS = {ADDED: "+", REMOVED: "-", CHANGED: "~", UNCHANGED: "="}

_OWNERS = {
    Layer.JOB: ("job",),
    Layer.INSTANCE: ("job", "instance"),
    Layer.CUSTOMER: ("customer",),
    Layer.CUSTOMER_JOB: ("job", "customer"),
}

MAX_NAMES_SHOWN = 6


class Named(NamedTuple):
    """A name that a user chose."""

    text: str


Phrase: TypeAlias = tuple[str | Named, ...]


class Row(NamedTuple):
    kind: str
    subject: str
    old: Marked | None
    new: Marked | None
    """`old` or `new` is None if that side has no value, which is not the same as null."""
    notes: tuple[Phrase, ...] = ()
    flag: str = ""
    """The warning for a value that is read from somewhere else, or is sealed again."""
    origin: str = ""
    change: Change | None = None
    """The change that the row shows, or None for a declaration."""


class Section(NamedTuple):
    title: Phrase
    rows: list[Row]
    heading: str = "Variable"
    """The heading of the column of subjects."""
    folded: bool = False


def row(change: Change, diff: Diff, in_rollout: bool = False) -> Row:
    """Return the row of a change. With `in_rollout`, its section names the rollout already."""
    old: Marked | None
    new: Marked | None
    if change.kind == CHANGED:
        old, new = format_pair(change.old, change.new)
    else:
        old = Marked(format_value(change.old)) if change.kind == REMOVED else None
        new = Marked(format_value(change.new)) if change.kind == ADDED else None
    notes = (*_notes(change, diff), *(() if in_rollout else _rollout_notes(change, diff)))
    origin = visible(str(change.origin or ""))
    return Row(change.kind, visible(change.variable), old, new, notes, _flag(change, diff), origin, change)


def _flag(change: Change, diff: Diff) -> str:
    if not change.reference or change.expected:
        return ""
    if not all(str(side).startswith(f"{SEALED.name}:") for side in (change.old, change.new)):
        return "reference changed"
    has_other_keys = any(item.name == change.environment for item in takewhile(is_key_change, diff.declarations))
    return "sealed to other keys" if has_other_keys else "sealed again"


def context_phrase(change: Change, parts: Iterable[str] = ("job", "instance", "customer")) -> Phrase:
    """Describe a change's job, instance and customer."""
    return _joined((f"{part} ", Named(visible(name))) for part in parts if (name := getattr(change, part)))


def plain(phrase: Phrase) -> str:
    """Return a phrase as plain text."""
    return "".join(part.text if isinstance(part, Named) else part for part in phrase)


def _rollout_notes(change: Change, diff: Diff) -> Iterator[Phrase]:
    if name := change.origin and change.origin.rollout:
        yield ("from the rollout ", Named(visible(name)))
    for rollout in diff.rollouts:
        at = bisect_left(rollout.hidden, key := change_key(change), key=change_key)
        if key in map(change_key, rollout.hidden[at : at + 1]):
            yield ("hidden from the runs that have the rollout ", Named(visible(rollout.name)))


def _notes(change: Change, diff: Diff) -> Iterator[Phrase]:
    origin = change.origin
    context = context_phrase(change)
    owner = context_phrase(change, _OWNERS.get(origin.layer, ())) if origin else ()
    if context and context != owner:
        yield ("for ", *context)
    if change.more_customers:
        yield (f"an example for {counted(change.more_customers, 'more customer')}",)
    if change.replaces:
        yield ("in place of ", Named(visible(change.replaces)))
    if change.override_removed:
        other = next((old for old, new in diff.environments if old != new == change.environment), None)
        yield ("override only in ", Named(visible(other))) if other else ("override removed",)
    if owner:
        yield ("override of ", *owner)
    own = change.environment
    if change.kind == REMOVED:
        own = next((old for old, new in diff.environments if new == own), own)
    if change.via:
        yield ("computed from ", *names_phrase(change.via))
    elif origin and origin.layer is Layer.DEFAULT:
        if any(old != new for old, new in diff.environments):
            yield ("the default in ", Named(visible(own)))
        else:
            yield (f"the {'old' if change.kind == REMOVED else 'new'} value is the default",)
    if change.same_value:
        yield ("the value is unchanged",)
    elif change.kind == CHANGED and change.old == change.new == MASK:
        yield ("differs, and is masked on both sides",)
    elif change.kind == CHANGED and as_json(change.old) == as_json(change.new):
        yield ("looks the same, but has a different type or source",)
    if origin and origin.environment and origin.environment != own:
        yield ("inherited from ", Named(visible(origin.environment)))
    if not change.exported:
        yield ("not exported",)


def names_phrase(names: Sequence[str]) -> Phrase:
    listed = _joined((Named(visible(name)),) for name in names[:MAX_NAMES_SHOWN])
    return (*listed, f" and {len(names) - MAX_NAMES_SHOWN:,} more") if len(names) > MAX_NAMES_SHOWN else listed


def _joined(phrases: Iterable[Phrase]) -> Phrase:
    return tuple(part for phrase in phrases for part in (", ", *phrase))[1:]
