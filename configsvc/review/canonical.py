"""Describe one environment in a form that does not depend on how the files are organized.

Variables, jobs and customers are given the names that they have after a change, and positions in files are left out.
Nothing is evaluated: two definitions have equal forms only if they give equal results for all inputs.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple

from configsvc.documents.schemas import Rule, Schema, Use
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition, Expression, Literal, Name, Source, Template, inputs
from configsvc.model.problems import Problem
from configsvc.model.renames import Declared, Renames
from configsvc.model.templates import parse_template
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_JOB, RUN_KEYS, Variable, applies, group_of
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Entry, Selection
from configsvc.resolve.select import used_variables, uses_of
from configsvc.review.diff.sides import Who

_NOT_FOR_RUNNERS = ("key", "file", "line", "description", "environments", "per_environment", "distinct", "export_as")
OPTIONS = tuple(option for option in Variable._fields if option not in _NOT_FOR_RUNNERS)
"""The options that decide what a runner gets or may give. The others count through the names and the definitions."""
options_of = attrgetter(*OPTIONS)

_PLAIN_STRING = re.compile(r"""(['"])([^'"\\]*)\1""")
_BEFORE_COMPARISON = ("", "(", "&&", "||", "?", ":", ",")
_AFTER_COMPARISON = ("", ")", "&&", "||", "?", ":", ",")

_BroughtIn = tuple[tuple[object, ...], str | None, Rule]


class Form(NamedTuple):
    """All that decides a variable's value in one context, apart from the values of its inputs."""

    options: tuple[object, ...]
    once_secret: bool
    distinct: bool
    problem: str | None
    """The code of the problem that leaves it without a value."""
    definition: object


class Needs(NamedTuple):
    """What a job or an instance needs, by the keys that the variables have in its own Snapshot."""

    names: set[tuple[str, str]]
    """The name and the key of each variable that it declares or uses."""
    keys: set[str]
    """Those variables, the variables of their rules, and all inputs of these for any customer."""
    rules: dict[tuple[tuple[object, ...], str | None], Rule]
    """Each rule by its form. One that applies only for some customers is listed with each key that brings it in."""


def renamed_key(renames: Renames, key: str, job: str | None) -> str:
    """Return the key that a variable has after the renames. `job` identifies a job's own variable."""
    schema, name = renames.variable(Declared.of(key, job))
    return f"{JOB if schema == renames.schema(f'jobs/{job}') else schema}.{name}"


class Canonical:
    def __init__(self, snapshot: Snapshot, environment: str, renames: Renames) -> None:
        """Arguments and keys have the Snapshot's own names. Forms have the names after `renames`."""
        self.snapshot, self.environment, self._renames = snapshot, environment, renames
        self.customers = dict.fromkeys(snapshot.customers(environment))
        self._layers = cache(lambda who: Layers(snapshot, Selection(environment, *who)))
        self._used = cache(self._names_of_group)
        self._shared_inputs = cache(lambda key: self.inputs(Who(), key))
        self._shared_key = cache(lambda key: renamed_key(renames, key, None))

    @cached_property
    def jobs(self) -> dict[str, Schema]:
        return {job.name: job for job in self.snapshot.jobs() if applies(job.environments, self.environment)}

    def has(self, who: Who) -> bool:
        job, instance, customer = who
        schema = self.snapshot.job(job or "")
        return (
            (job is None or (schema is not None and applies(schema.environments, self.environment)))
            and (instance is None or instance in self.snapshot.instances(self.environment, job or ""))
            and (customer is None or customer in self.customers)
        )

    def key(self, key: str, job: str | None) -> str:
        return renamed_key(self._renames, key, job) if key.startswith(f"{JOB}.") else self._shared_key(key)

    def variable(self, key: str, job: str | None) -> Variable | None:
        """Return a variable if it exists in this environment."""
        schema = self._schema(group_of(key), job)
        variable = schema.variables.get(key.partition(".")[2]) if schema else None
        return variable if variable and applies(variable.environments, self.environment) else None

    def entry(self, who: Who, key: str) -> Entry | None:
        schema, variable = self._schema(group_of(key), who.job), self.variable(key, who.job)
        return self._layers(who).entry(schema, variable) if schema and variable else None

    def inputs(self, who: Who, key: str) -> list[str]:
        return _variables_in(entry.source) if (entry := self.entry(who, key)) else []

    def form(self, who: Who, key: str) -> Form | None:
        if (entry := self.entry(who, key)) is None:
            return None
        variable, definitions, problem = entry
        definition: object
        if problem:  # A customer without a value may give it at run time, but only if there is no other value.
            definition = variable.per_customer and variable.parameter and bool(definitions)
        else:
            definition = self.definition(entry.winner, who)
        once_secret = self.snapshot.was_secret(variable, who.job)
        return Form(options_of(variable), once_secret, bool(variable.distinct), problem and problem.code, definition)

    def definition(self, definition: Definition | None, who: Who) -> object:
        """Return the form of a definition. Python calls 1 and true equal, so data is compared by its repr."""
        source = definition.source if definition else Literal(None)
        if isinstance(source, Template | Expression):
            return type(source), *self._parts(source, who)
        return source.code if isinstance(source, Problem) else repr((source, definition and definition.fallback))

    def overridden(self, who: Who) -> set[str]:
        """Return the keys that the files of a job, an instance or a customer set, or those of them together."""
        return {key for settings in self._layers(who).overrides for key in settings.definitions}

    @cached_property
    def customers_by_key(self) -> Mapping[str, set[str]]:
        """Map each key to the customers who override it for all jobs."""
        found = defaultdict(set)
        for customer in self.customers:
            for key in self.overridden(Who(customer=customer)):
                found[key].add(customer)
        return dict(found)

    @cached_property
    def customers_by_job(self) -> Mapping[str | None, list[str]]:
        """Map each job to the customers who have a file for it."""
        found: dict[str | None, list[str]] = defaultdict(list)
        for customer in self.customers:
            for job in self.snapshot.customer_jobs(self.environment, customer):
                found[job].append(customer)
        return dict(found)

    def names(self, job: str | None) -> set[tuple[str, str]]:
        """Return the name and key of each variable of a job or, without one, of every group."""
        found: set[tuple[str, str]] = set()
        for use in uses_of(self.snapshot, Selection(self.environment, job)):
            found |= self._names(self.jobs[job], use) if job and use.group == JOB else self._used(use._replace(line=0))
        return found

    def needs(self, who: Who, names: set[tuple[str, str]]) -> Needs:
        """Follow the inputs and rules of these variables, for all customers at once."""
        overridden = self.overridden(who)
        own = {key: self.inputs(who, key) for key in overridden | {key for _, key in names if group_of(key) == JOB}}
        of_customers: dict[str, set[str]] = defaultdict(set)
        for customer in self.customers_by_job.get(who.job, ()):
            for key in self.overridden(pair := who._replace(customer=customer)):
                of_customers[key].update(self.inputs(pair, key))

        def reached(start: Iterable[str], *, surely: bool) -> set[str]:
            """Add the inputs that any customer needs or, with `surely`, only those that all of them need."""
            found, pending = set(start), list(start)
            while pending:
                key = pending.pop()
                needed = own[key] if key in own else self.inputs(who, key) if group_of(key) == JOB else None
                needed = self._shared_inputs(key) if needed is None else needed
                if key in self._customers_inputs or key in of_customers:
                    needed = [] if surely else [*needed, *self._customers_inputs.get(key, ()), *of_customers[key]]
                pending += [each for each in needed if each not in found]
                found.update(needed)
            return found

        selected = {key for _, key in names}
        possible = reached(selected, surely=False)
        used = {use.group for use in self.jobs[who.job].uses} | {JOB} if who.job else set(map(group_of, selected))
        rules = list(self._rules(who, used, possible))
        certain = {None, *reached(selected, surely=True)} if rules else set()
        always = {form for form, key, _ in rules if key in certain}
        by_form = {(form, None if form in always else self.key(key or "", who.job)): rule for form, key, rule in rules}
        checked = {key for *_, rule in rules for key in _variables_in(rule.check)}
        return Needs(names, possible | reached(checked, surely=False), by_form)

    def connections(self, job: str | None, keys: Collection[str]) -> set[object]:
        """Return the forms of the connections of a job's groups, or of all groups, that need only these keys."""
        found: set[object] = set()
        for use in uses_of(self.snapshot, Selection(self.environment, job)):
            group = self.snapshot.group(use.group)
            if group and group.connection and applies(group.environments, self.environment):
                bind = f"{group.name}.".__add__
                templates = {option: parse_template(str(text), bind) for option, text in group.connection}
                types = tuple(type(text) for _, text in group.connection)
                if all(key in keys for template in templates.values() for key in inputs(template)):
                    found.add((types, *((option, *self._parts(each, Who())) for option, each in templates.items())))
        return found

    def _schema(self, group: str, job: str | None) -> Schema | None:
        return self.snapshot.job(job or "") if group == JOB else self.snapshot.group(group)

    def _names(self, schema: Schema | None, use: Use) -> set[tuple[str, str]]:
        return {(name, variable.key) for name, variable in used_variables(schema, use, self.environment)}

    def _names_of_group(self, use: Use) -> set[tuple[str, str]]:
        return self._names(self.snapshot.group(use.group), use)

    @cached_property
    def _customers_inputs(self) -> dict[str, set[str]]:
        return {
            key: {needed for customer in customers for needed in self.inputs(Who(customer=customer), key)}
            for key, customers in self.customers_by_key.items()
        }

    def _rules(self, who: Who, used: set[str], keys: set[str]) -> Iterator[_BroughtIn]:
        """Yield each rule that may apply, with its form and each key that brings it in. None stands for a use."""
        by_group: dict[str, set[str]] = {group: set() for group in used}
        for key in keys:
            by_group.setdefault(group_of(key), set()).add(key)
        for group, own in by_group.items():
            schema = self._schema(group, who.job)
            if not (schema and schema.rules and applies(schema.environments, self.environment)):
                continue
            for rule in self.snapshot.rules_for(schema, own):
                is_complete = all(self.variable(key, who.job) for key in _variables_in(rule.check))
                if applies(rule.environments, self.environment) and (is_complete or rule.environments):
                    form = tuple(self._parts(rule.check, who))
                    causes = own.intersection(rule.subjects) if rule.subjects else [None] if group in used else own
                    yield from ((form, key, rule) for key in causes)

    def _parts(self, source: Template | Expression, who: Who) -> Iterator[object]:
        parts: list[object] = list(source.parts)
        if isinstance(source, Expression):
            self._rename_compared(parts, RUN_JOB, self._renames.jobs)
            self._rename_compared(parts, RUN_CUSTOMER, self._renames.customers)
        for part in parts:
            if not isinstance(part, Name) or (part.key in RUN_KEYS and part.key not in (RUN_JOB, RUN_CUSTOMER)):
                yield part
            elif part.key in RUN_KEYS:
                yield part.key, who.job if part.key == RUN_JOB else who.customer
            else:
                yield self.key(part.key, who.job), self.variable(part.key, who.job) is not None

    def _rename_compared(self, parts: list[object], key: str, renamed: Mapping[str, str]) -> None:
        """Follow a rename in comparisons such as `run.job == 'load'`, whose result does not depend on the spelling."""
        for at in [at for at, part in enumerate(parts) if part == Name(key)]:
            if strings := compared_strings(parts, at):
                parts[at] = key
                for position in strings:
                    name = str(parts[position])[1:-1]
                    exists = self.has(Who(job=name) if key == RUN_JOB else Who(customer=name))
                    parts[position] = (renamed.get(name, name) if exists else None,)


def compared_strings(parts: Sequence[object], at: int) -> list[int]:
    """Return the positions of the strings that the name at this position is compared with, if that is all its use."""

    def token(position: int) -> object:
        return parts[position] if 0 <= position < len(parts) else ""

    if token(at + 1) == "in" and token(at + 2) == "[" and "]" in parts[at:]:
        first, last = at, parts.index("]", at)
        strings = [position for position in range(at + 3, last) if parts[position] != ","]
    elif token(at + 1) in ("==", "!="):
        first, last, strings = at, at + 2, [at + 2]
    elif token(at - 1) in ("==", "!="):
        first, last, strings = at - 2, at, [at - 2]
    else:
        return []
    stands_alone = token(first - 1) in _BEFORE_COMPARISON and token(last + 1) in _AFTER_COMPARISON
    are_strings = all(isinstance(text := token(each), str) and _PLAIN_STRING.fullmatch(text) for each in strings)
    return strings if stands_alone and are_strings else []


def _variables_in(source: Source | None) -> list[str]:
    return [key for key in inputs(source) if key not in RUN_KEYS]
