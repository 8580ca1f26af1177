"""The kinds of thing that could be simpler, and the record of one of them."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    ENDED_ROLLOUT = "ended-rollout"
    REDUNDANT_VALUE = "redundant-value"
    COMMON_DEFAULT = "common-default"
    IDENTICAL_GROUPS = "identical-groups"
    REPEATED_VARIABLES = "repeated-variables"
    COMMON_FALLBACK = "common-fallback"
    EMPTY_FILE = "empty-file"
    COPIED_SECRET = "copied-secret"
    UNUSED = "unused"

    @property
    def is_automatic(self) -> bool:
        """Return whether `--apply` makes the change. The other kinds would alter a context."""
        return self not in (Kind.COPIED_SECRET, Kind.UNUSED)


class Finding(NamedTuple):
    """One thing that could be simpler. It has names, but never a value."""

    kind: Kind
    file: str
    message: str
    hint: str = ""
    """What to do, if `--apply` does not do it."""
    commands: tuple[str, ...] = ()
    """The commands that do it."""
