"""The renames that jobs' state follows, and what each does to the names under which a value is stored.

Environments are always given by their case-folded names.
"""

from collections.abc import Iterable
from datetime import datetime
from shlex import join
from typing import NamedTuple

from configsvc.model.state import StateOwner

ENVIRONMENT, JOB, CUSTOMER, VARIABLE, INSTANCE = KINDS = ("environment", "job", "customer", "variable", "instance")

WITHIN = {CUSTOMER: (ENVIRONMENT,), VARIABLE: (JOB,), INSTANCE: (ENVIRONMENT, JOB)}
"""A customer is renamed in one environment, a variable in one job, and an instance in one of each."""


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

    @property
    def options(self) -> list[str]:
        """Return the command-line options that select the owner."""
        pairs = zip(("--env", "--job", "--instance", "--customer"), self, strict=False)
        return [word for flag, name in pairs if name for word in (flag, name)]

    def within(self, kind: str) -> str:
        return "/".join(getattr(self, outer) for outer in WITHIN.get(kind, ()))

    def renamed(self, kind: str, name: str) -> "StateKey":
        return self._replace(**{kind: name})


class StateRename(NamedTuple):
    kind: str
    old: str
    new: str
    within: str = ""
    """The environment of a customer, the job of a variable, or ENVIRONMENT/JOB for an instance."""
    id: int = 0
    """Gives the order in which renames were registered or applied."""
    revision: int | None = None
    """The first revision that has the new name. None if the state has not moved yet."""
    time: datetime | None = None
    actor: str = ""

    def __str__(self) -> str:
        return f"the {self.kind} {self.old} to {self.new}"

    @property
    def place(self) -> dict[str, str]:
        """Return the names in `within` by their kinds."""
        kinds = WITHIN.get(self.kind, ())
        return dict(zip(kinds, self.within.split("/", len(kinds) - 1), strict=False))

    @property
    def old_key(self) -> StateKey:
        """Return a key that has only the old name and its place."""
        return StateKey("", "", None, None, "")._replace(**self.place, **{self.kind: self.old})

    @property
    def displaced(self) -> str:
        """Return the name that keeps whatever state the new name had before. No document can use it."""
        return f"{self.new}~{self.id}"

    @property
    def arguments(self) -> str:
        """Return the rename as `ctx state move` and `ctx rename cancel` take it."""
        return join([self.kind, self.old, self.new, *(["--job", job] if (job := self.place.get(JOB)) else [])])

    def name_in(self, key: StateKey) -> str | None:
        """Return the name in a key that this rename could change, or None if it is for another job or environment."""
        return getattr(key, self.kind) if key.within(self.kind) == self.within else None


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
