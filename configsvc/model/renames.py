"""What a change does to names: the groups, jobs, customers and variables that it renames, moves or merges."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from configsvc.model.variables import JOB


class Declared(NamedTuple):
    """Identifies a variable in the whole project."""

    schema: str
    """Its group, or `jobs/NAME`."""
    name: str

    @classmethod
    def of(cls, key: str, job: str | None) -> "Declared":
        """Return the variable that a key names in the context of a job."""
        group, _, name = key.partition(".")
        return cls(f"jobs/{job}" if group == JOB else group, name)

    @property
    def job(self) -> str | None:
        """Return the job whose own variable it is."""
        return self.schema.partition("jobs/")[2] or None

    @property
    def key(self) -> str:
        return f"{JOB if self.job else self.schema}.{self.name}"


class Renames(NamedTuple):
    """Each mapping goes from an old name to a new one. Several old names may have the same new one."""

    groups: Mapping[str, str] = MappingProxyType({})
    jobs: Mapping[str, str] = MappingProxyType({})
    customers: Mapping[str, str] = MappingProxyType({})
    variables: Mapping[Declared, Declared] = MappingProxyType({})
    """Only those that do not simply follow their group or job."""
    exports: frozenset[Declared] = frozenset()
    """The variables, by their old names, whose exported name is meant to change with them."""

    def schema(self, old: str) -> str:
        """Return the new name of a group, or of `jobs/NAME`."""
        job = old.removeprefix("jobs/")
        return self.groups.get(old, old) if job == old else f"jobs/{self.jobs.get(job, job)}"

    def variable(self, old: Declared) -> Declared:
        return self.variables.get(old) or Declared(self.schema(old.schema), old.name)
