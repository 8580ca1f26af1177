"""Find the jobs that may read a variable, directly or through other values and rules."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from configsvc.model.definitions import inputs
from configsvc.model.renames import Declared
from configsvc.refactor.targets import Targets, job_of
from configsvc.refactor.written import Values


class Readers:
    def __init__(self, targets: Targets, values: Mapping[Declared, Values]) -> None:
        self._targets = targets
        self._values = values
        self._found: dict[Declared, set[str]] = {}

    def of(self, variable: Declared) -> set[str]:
        if job := variable.job:
            return {job}
        if variable not in self._found:
            seen: set[Declared | str] = {variable}
            pending = [variable]
            while pending:
                new = self._direct.get(pending.pop(), set()) - seen
                seen |= new
                pending += [reader for reader in new if isinstance(reader, Declared)]
            self._found[variable] = {reader for reader in seen if isinstance(reader, str)}
        return self._found[variable]

    @cached_property
    def _direct(self) -> dict[Declared, set[Declared | str]]:
        """Return, for each variable, the jobs and the groups' variables that name it."""
        readers: dict[Declared, set[Declared | str]] = defaultdict(set)
        for variable, values in self._values.items():
            for value in values.values():
                for key in inputs(value.definition.source):
                    readers[Declared.of(key, value.job)].add(value.job or variable)
        for label, schema in self._targets.old.items():
            job = job_of(label)
            for use in schema.uses:
                for name in use.names or self._targets.old[use.group].variables:
                    readers[Declared(use.group, name)].add(schema.name)
            for rule in self._targets.snapshot.rules(schema)[0]:
                subjects = [Declared.of(key, job) for key in rule.subjects] or [
                    Declared(label, n) for n in schema.variables
                ]
                for key in inputs(rule.check):
                    readers[Declared.of(key, job)].update([job] if job else subjects)
        return readers
