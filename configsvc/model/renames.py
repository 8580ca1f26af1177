"""What a change does to names: the groups, jobs, customers and variables that it renames, moves or merges."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Declared(NamedTuple):
    """Identifies a variable in the whole project."""

    schema: str
    """Its group, or `jobs/NAME`."""
    name: str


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
