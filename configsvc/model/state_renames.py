"""The renames that jobs' state follows, and what each does to the names under which a value is stored.

Environments are always given by their case-folded names.
"""

from collections.abc import Iterable
from datetime import datetime
from shlex import join
from typing import NamedTuple

from configsvc.model.state import StateOwner

ENVIRONMENT, JOB, CUSTOMER, VARIABLE = KINDS = ("environment", "job", "customer", "variable")

WITHIN = {CUSTOMER: ENVIRONMENT, VARIABLE: JOB}
"""A customer is renamed in one environment, and a variable in one job."""


class StateKey(NamedTuple):
    """Identifies one state variable of one owner."""

    environment: str
    job: str
    instance: str | None
    customer: str | None
    variable: str

    @classmethod
    def of(cls, owner: StateOwner, name: str) -> "StateKey":
        return cls(owner.environment.casefold(), owner.job, owner.instance, owner.customer, name)

    @property
    def owner(self) -> StateOwner:
        return StateOwner(*self[:4])

    @property
    def is_displaced(self) -> bool:
        return any("~" in name for name in self if name)

    def renamed(self, kind: str, name: str) -> "StateKey":
        return self._replace(**{kind: name})


class StateRename(NamedTuple):
    kind: str
    old: str
    new: str
    within: str = ""
    """The environment of a customer, or the job of a variable."""
    id: int = 0
    """Gives the order in which renames were registered or applied."""
    revision: int | None = None
    """The first revision that has the new name. None if the state has not moved yet."""
    time: datetime | None = None
    actor: str = ""

    def __str__(self) -> str:
        return f"the {self.kind} {self.old} to {self.new}"

    @property
    def displaced(self) -> str:
        """Return the name that keeps whatever state the new name had before. No document can use it."""
        return f"{self.new}~{self.id}"

    @property
    def arguments(self) -> str:
        """Return the rename as `ctx state move` and `ctx rename cancel` take it."""
        return join([self.kind, self.old, self.new, *(["--job", self.within] if self.kind == VARIABLE else [])])

    def name_in(self, key: StateKey) -> str | None:
        """Return the name in a key that this rename could change, or None if it is for another job or environment."""
        is_elsewhere = self.kind in WITHIN and getattr(key, WITHIN[self.kind]) != self.within
        return None if is_elsewhere else getattr(key, self.kind)


class StoredNames(NamedTuple):
    registered: list[StateRename]
    """The renames that wait to be published."""
    keys: list[StateKey]
    """The variables that have a value."""


def after_renames(key: StateKey, renames: Iterable[StateRename]) -> StateKey:
    """Return where a key's state is after these renames have been applied in order."""
    for rename in renames:
        if (name := rename.name_in(key)) in (rename.old, rename.new):
            key = key.renamed(rename.kind, rename.new if name == rename.old else rename.displaced)
    return key


def before_renames(key: StateKey, registered: list[StateRename]) -> StateKey:
    """Return where a key's state still is while these renames wait to be published."""
    for rename in reversed(registered):
        if rename.name_in(key) == rename.new:
            key = key.renamed(rename.kind, rename.old)
    return key
