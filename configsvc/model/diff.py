"""The result of comparing two configurations by what runners would get. It shows references, never their secrets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.data import Data
from configsvc.model.definitions import Origin

ADDED, REMOVED, CHANGED = "added", "removed", "changed"
RENAMED, MOVED, MERGED = "renamed", "moved", "merged"
FINISHED, AFFECTED = "finished", "affected"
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


def change_key(change: Change) -> tuple[str, ...]:
    """Return what identifies a change within a diff: its context and its variable."""
    return change.environment, change.job or "", change.instance or "", change.customer or "", change.variable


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


class StageEffect(NamedTuple):
    """A stage of a rollout. Without jobs or customers, it is for everyone."""

    start: datetime
    jobs: tuple[str, ...]
    customers: tuple[str, ...]
    after_successes: int
    jobs_affected: tuple[str, ...]
    """The jobs that get something different in this stage. A job's children follow it, and are not listed."""


class RolloutSummary(NamedTuple):
    """A rollout as one side has it. A job, an instance or a customer makes its values overrides."""

    description: str
    job: str | None
    instance: str | None
    customer: str | None
    variables: tuple[str, ...]
    stages: tuple[StageEffect, ...]
    until: datetime | None
    stages_begun: int | None = None
    """How many stages are in force when the diff is made, if that is known."""

    @property
    def has_reached_everyone(self) -> bool:
        return any(not (stage.jobs or stage.customers) for stage in self.stages[: self.stages_begun or 0])


class RolloutChange(NamedTuple):
    """A rollout that differs, or whose runs see another difference than the rest do."""

    kind: str
    """`finished` if its values move into the ordinary files, and `affected` if its own document is unchanged."""
    environment: str
    name: str
    old: RolloutSummary | None = None
    new: RolloutSummary | None = None
    """An affected rollout has neither version, since it may name jobs and customers outside the reader's scope."""
    values: tuple[Change, ...] = ()
    """What the new version gives a run, compared with what the new side gives without it."""
    changes: tuple[Change, ...] = ()
    """What differs for a run that had the old version, apart from the diff's own changes."""
    covered: tuple[Change, ...] = ()
    """Those of the diff's own changes that a run with the rollout does not get, by `change_key`."""
    jobs: tuple[str, ...] = ()
    unaffected_jobs: tuple[str, ...] = ()
    """The jobs that get nothing different with a rollout whose values move into the ordinary files or out of them."""
    has_ended: bool = False
    """Whether the latest version's `until` is known to have passed when the diff is made."""

    @property
    def is_finished_for_all(self) -> bool:
        """Return whether it is finished, and is known to have reached everyone."""
        return self.kind == FINISHED and self.old is not None and self.old.has_reached_everyone

    @property
    def hidden(self) -> tuple[Change, ...]:
        """Return the diff's own changes that the runs with this rollout do not get, now or later."""
        return self.covered if self.kind in (ADDED, AFFECTED, CHANGED) and not self.has_ended else ()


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
    """Exactly the jobs whose context would change, for at least one instance or customer, or in a rollout's stage."""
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
    rollouts: tuple[RolloutChange, ...] = ()
    """Present if a rollout is added, changed or removed, or gives something different."""

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.declarations or self.jobs or self.refactoring or self.rollouts)

    @property
    def all_changes(self) -> list[Change]:
        """Return the changes, followed by those that only the runs with a rollout get."""
        return [*self.changes, *(change for each in self.rollouts for change in (*each.values, *each.changes))]

    @property
    def apart_from_moves(self) -> "Diff":
        """Return the diff that people read. It is inferred, so permissions and approvals must not act on it."""
        if (own := self.refactoring) is None:
            return self
        rollouts = () if own.proved else self.rollouts
        return self._replace(changes=own.changes, declarations=own.declarations, jobs=own.jobs, rollouts=rollouts)

    def with_changes(self, select: Callable[[Sequence[Change]], Iterable[Change]]) -> "Diff":
        """Filter or sort both its own changes and those of the refactoring. Those of rollouts stay as they are."""
        own = self.refactoring and self.refactoring._replace(changes=tuple(select(self.refactoring.changes)))
        return self._replace(changes=tuple(select(self.changes)), refactoring=own)
