"""Resolve a variable's name, as written in a document, to its key."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from configsvc.documents.schemas import Schema
from configsvc.model.problems import BadValue, Suggester, closest, unknown
from configsvc.model.variables import JOB, RUN, RUN_KEYS, Variable


def ambiguous(name: str, keys: Collection[str]) -> BadValue:
    matches = " or ".join(sorted(keys))
    return BadValue("ambiguous-name", f'"{name}" could mean {matches}.', "Write it with its group, or rename one.")


def only_match(name: str, keys: Collection[str]) -> str | None:
    """Return the only key, or None if there is none. Raises BadValue if the name is ambiguous."""
    if len(keys) > 1:
        raise ambiguous(name, keys)
    return next(iter(keys), None)


class UsedNames(NamedTuple):
    """The keys of the variables that a job gets, by exported name (with any prefix) and by bare name."""

    exported: dict[str, list[str]]
    bare: dict[str, list[str]]

    @classmethod
    def of(cls, job: Schema, schema_of: Callable[[str], Schema | None]) -> "UsedNames":
        found = cls({}, {})
        for own in job.variables.values():
            if own.export_as:
                found.exported[own.export_as] = [own.key]
        for use in job.uses:
            variables = group.variables if (group := schema_of(use.group)) else {}
            for name in variables if use.names is None else filter(variables.__contains__, use.names):
                found.exported.setdefault(use.prefix + variables[name].exported_name, []).append(variables[name].key)
                found.bare.setdefault(name, []).append(variables[name].key)
        return found


class Scope(NamedTuple):
    """The names that are visible in one document."""

    schema_of: Callable[[str], Schema | None]
    used_by: Callable[[Schema], UsedNames]
    groups: Collection[str]
    environments: Mapping[str, str]
    """The environments' names, by casefolded name."""
    suggester: Suggester
    group: Schema | None = None
    """The group of the variable or rule being defined."""
    job: Schema | None = None
    """The job that the file belongs to."""

    def variable(self, key: str) -> Variable | None:
        group, _, name = key.partition(".")
        schema = self.job if group == JOB else self.schema_of(group)
        return schema.variables.get(name) if schema else None

    def find(self, name: str) -> str | None:
        """Return the key that a name refers to, if any. Raises BadValue if the name is ambiguous."""
        matches = self._own(name) or self._used(name)
        if "." in name and (name in RUN_KEYS or self.variable(name) or self._in_unreadable_group(name)):
            matches.add(name)
        return only_match(name, matches)

    def bind(self, name: str) -> str:
        """Return the key that a name refers to. Raises BadValue if the name is unknown or ambiguous."""
        if key := self.find(name):
            return key
        raise self.unknown(name)

    def unknown(self, name: str) -> BadValue:
        """Return the error for an unknown name, with a suggestion."""
        if self.suggester.is_spent:
            return BadValue.of(self.suggester.unknown("variable", name, ()))
        group, dot, rest = name.partition(".")
        candidates = list(self._bare_names())
        self.suggester.charge([*candidates, *self.groups])
        if group == RUN:
            candidates += RUN_KEYS
        elif dot and (schema := self.schema_of(closest(group, self.groups) or group)):
            self.suggester.charge(schema.variables)
            if match := closest(rest, schema.variables):
                return BadValue.of(unknown("variable", name, [f"{schema.name}.{match}"]))
            candidates += [variable.key for variable in schema.variables.values()]
        problem = unknown("variable", name, candidates)
        if not dot and not closest(name, candidates):
            advice = "Another group's variable is written group.name."
            if not (self.group or self.job):
                advice = "Write a group's variable as group.name. For a job's own variable, name the job too."
            problem = problem._replace(hint=f"{advice} {problem.hint}")
        return BadValue.of(problem._replace(hint=problem.hint.removesuffix(" There are none yet.")))

    def _own(self, name: str) -> set[str]:
        return {schema.variables[name].key for schema in (self.group, self.job) if schema and name in schema.variables}

    def _used(self, name: str) -> set[str]:
        if self.job is None:
            return set()
        exported, bare = self.used_by(self.job)
        return set(exported.get(name) or bare.get(name, []))

    def _in_unreadable_group(self, name: str) -> bool:
        """Return whether the name's group cannot be parsed. Only the group's own problem is reported then."""
        schema = self.schema_of(name.partition(".")[0])
        return schema is not None and not schema.readable

    def _bare_names(self) -> Iterator[str]:
        for own in filter(None, (self.group, self.job)):
            yield from own.variables
        if self.job:
            yield from self.used_by(self.job).exported
