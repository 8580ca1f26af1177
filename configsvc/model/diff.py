"""The result of comparing two configurations by what runners would get. It shows references, never their secrets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.data import Data
from configsvc.model.definitions import Origin

ADDED, REMOVED, CHANGED = "added", "removed", "changed"
RENAMED, MOVED, MERGED = "renamed", "moved", "merged"
SEAL_TO = "seal_to"
"""The option of a declaration that is about an environment's public keys."""


class Change(NamedTuple):
    """One variable that differs.

    An override is listed only if its change differs from that of the value it overrides.
    """

    environment: str
    """When two environments are compared, this is the second."""
    customer: str | None
    job: str | None
    instance: str | None
    variable: str
    kind: str
    old: Data
    new: Data
    """The typed value or, if it is only known at run time, a description such as `vault:secret/hr#password`."""
    expected: bool = False
    """When two environments are compared: it is `per_environment`, or differs only through such variables."""
    reference: bool = False
    """Whether the value's reference, or a reference that it is computed from, has changed."""
    via: tuple[str, ...] = ()
    """The inputs that changed, for a value whose own definition is unchanged."""
    origin: Origin | None = None
    """Where the new value is defined, or else the old. Its environment is an ancestor's if it is inherited."""
    exported: bool = True
    override_removed: bool = False
    """Whether the old value was an override for a job, instance or customer, and the new one is not."""
    same_value: bool = False
    """Whether an override is added or removed that equals the value it overrides.

    That only makes a difference when the overridden value changes later.
    """
    replaces: str | None = None
    """For an added value with `reference` set: the removed variable that it seems to be renamed from."""
    reads: frozenset[str] = frozenset()
    """The references that the new value, or else the old one, is computed from."""
    more_customers: int | None = None
    """If this is an example: for how many more customers the job computes the value in the same way, unlisted."""


class Declaration(NamedTuple):
    """A difference in the schemas or the structure of the configuration, as opposed to a value."""

    kind: str
    what: str
    """`environment`, `group`, `job`, `variable`, `formula`, `rule`, `use`, `load`, `customer` or `instance`."""
    name: str
    """The name of the environment, group, job, variable, customer or instance that it is or belongs to."""
    option: str | None = None
    """The option that changed, if `kind` is `changed`."""
    old: str | None = None
    new: str | None = None
    environments: tuple[str, ...] = ()
    """The compared environments that it affects."""
    schema: str = ""
    """The group, or `jobs/NAME`, that declares it."""


class Move(NamedTuple):
    """Something that a change seems to rename, move or merge."""

    kind: str
    what: str
    """`group`, `job`, `customer`, `variable` or `value`."""
    old: str
    new: str
    """For a value, `default` or `fallback`: the part of the schema that it is moved to."""


class Refactoring(NamedTuple):
    """How a change reads if each renamed thing is compared with its successor."""

    moves: tuple[Move, ...]
    changes: tuple[Change, ...]
    """The values that differ apart from the moves, under their new names."""
    declarations: tuple[Declaration, ...]
    jobs: tuple[str, ...]
    proved: bool
    """Whether it is proved that no job gets anything different, in any environment, apart from `inherited`."""
    inherited: tuple[str, ...] = ()
    """If it is proved, the variables that a job may inherit differently when another job runs it."""


class Diff(NamedTuple):
    changes: tuple[Change, ...] = ()
    """Changed references come first. Between two environments, missing and unexpected values come first."""
    declarations: tuple[Declaration, ...] = ()
    jobs: tuple[str, ...] = ()
    """Exactly the jobs whose context would change, for at least one instance or customer."""
    environments: tuple[tuple[str, str], ...] = ()
    """The (old, new) pairs that were compared. Both names are equal unless two environments are compared."""
    unchanged: Mapping[tuple[str, str], Data] = MappingProxyType({})
    """The values, by environment and variable, of variables that changed only in other environments."""
    knows_jobs: bool = True
    """False if jobs were not compared, in which case `jobs` is meaningless."""
    reduced_from: int = 0
    """The number of pairs of a job and a customer, if they were too many to compare one by one."""
    refactoring: Refactoring | None = None
    """Present if the change renames or moves something. The other fields have that as a removal and an addition."""

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.declarations or self.jobs or self.refactoring)

    @property
    def apart_from_moves(self) -> "Diff":
        """Return the diff that people read. It is inferred, so permissions and approvals must not act on it."""
        if (own := self.refactoring) is None:
            return self
        return self._replace(changes=own.changes, declarations=own.declarations, jobs=own.jobs)

    def with_changes(self, select: Callable[[Sequence[Change]], Iterable[Change]]) -> "Diff":
        """Filter or sort both its own changes and those of the refactoring."""
        own = self.refactoring and self.refactoring._replace(changes=tuple(select(self.refactoring.changes)))
        return self._replace(changes=tuple(select(self.changes)), refactoring=own)
