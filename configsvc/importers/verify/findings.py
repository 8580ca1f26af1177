"""The result of a comparison, in which the differences of one cause are one entry. It holds no secret."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from configsvc.model.problems import Problem


class Kind(StrEnum):
    """The kinds of difference, in the order in which they are reported."""

    ONLY_IN_SOURCE = "only-in-source"
    ONLY_IN_WORKSPACE = "only-in-workspace"
    INVALID = "invalid"
    CHANGED = "changed"
    NOT_SECRET = "not-secret"
    SHARED_REFERENCE = "shared-reference"
    NOT_PLAIN = "not-plain"


class Difference(NamedTuple):
    kind: Kind
    subject: str
    """It is `environment`, `job`, `variable` or `load`."""
    name: str
    source: str | None = None
    workspace: str | None = None
    """With `source`, the two texts of a changed value, masked if they may be secret.

    For INVALID it is the reason, and for SHARED_REFERENCE the reference.
    """


class Where(NamedTuple):
    """A context in which a difference shows, with the place of the value on each side."""

    environment: str
    job: str | None = None
    group: str | None = None
    source_file: str | None = None
    source_line: int | None = None
    file: str | None = None
    line: int | None = None


@dataclass
class Verification:
    engine: str
    differences: dict[Difference, list[Where]] = field(default_factory=dict)
    environments: set[str] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    compared: int = 0
    """The number of values that were compared in full, counting each job, group and environment."""
    not_compared: Counter[str] = field(default_factory=Counter)
    """The numbers of the others: `sealed` without a key, other `secrets`, other `references`, and `invalid_names`."""
    no_key: Problem | None = None
    """Why the first of the sealed secrets could not be opened."""
    others: dict[str, list[str]] = field(default_factory=lambda: {"environments": [], "jobs": []})
    """What the workspace has that did not come from this source."""
    warnings: list[Problem] = field(default_factory=list)

    def add(self, difference: Difference, *places: Where) -> None:
        self.differences.setdefault(difference, []).extend(places)
