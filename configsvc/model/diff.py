"""A comparison of two configurations by what runners would get. It holds no secret: references show as references."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.data import Data
from configsvc.model.definitions import Origin

ADDED, REMOVED, CHANGED = "added", "removed", "changed"


class Change(NamedTuple):
    """One variable that differs. An override is listed only where it differs otherwise than the context below it."""

    environment: str
    """Between two environments, the second."""
    customer: str | None
    job: str | None
    instance: str | None
    variable: str
    kind: str
    old: Data
    new: Data
    """The typed value; or, where only a run can know it, text such as `vault:secret/hr#password`."""
    expected: bool = False
    """Between two environments: it is `per_environment`, or differs only through such variables."""
    reference: bool = False
    """It now reads from somewhere else: a reference that it is, or is computed from, changed."""
    via: tuple[str, ...] = ()
    """For a value whose own definition is the same: the inputs that changed."""
    origin: Origin | None = None
    """Where the new value is defined, or else the old. Its environment is an ancestor's if it is inherited."""
    exported: bool = True
    override_removed: bool = False
    """The old value was a job's, instance's or customer's own, and the new one comes from a wider layer."""
    same_value: bool = False
    """An override comes or goes that equals the wider value. Only later changes to that value tell them apart."""
    replaces: str | None = None
    """For an added value that is flagged as `reference`: the removed value that it seems to be renamed from."""
    reads: frozenset[str] = frozenset()
    """The references that the new value, or else the old, is made from."""


class Declaration(NamedTuple):
    """A difference in what guards or shapes the values."""

    kind: str
    what: str
    """`environment`, `group`, `job`, `variable`, `formula`, `rule`, `use`, `load`, `customer` or `instance`."""
    name: str
    """Of the environment, group, job, variable, customer or instance that it is, or that it belongs to."""
    option: str | None = None
    """For a changed one, which of its options."""
    old: str | None = None
    new: str | None = None
    environments: tuple[str, ...] = ()
    """Those of the compared environments in which it matters."""
    schema: str = ""
    """The group, or `jobs/NAME`, that declares it."""


class Diff(NamedTuple):
    changes: tuple[Change, ...] = ()
    """Sorted: changed references come first or, between two environments, what is missing or unexpected."""
    declarations: tuple[Declaration, ...] = ()
    jobs: tuple[str, ...] = ()
    """Exactly those that would get something else, for some instance or customer."""
    environments: tuple[tuple[str, str], ...] = ()
    """The pairs compared, the old side's first. Both are the same unless two environments are compared."""
    unchanged: Mapping[tuple[str, str], Data] = MappingProxyType({})
    """By environment and variable: what a variable that changed somewhere is where it did not."""
    knows_jobs: bool = True
    """False where the values were compared for no job, so that `jobs` says nothing."""

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.declarations or self.jobs)
