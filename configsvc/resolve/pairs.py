"""Find the pairs of a job and a customer that are invalid, without planning every pair.

One member of each cohort is evaluated in full. That finds whatever follows from the structure: conflicts, cycles, nulls
and missing values. The other members differ only in data, so only the values and rules that depend on both the job and
the customer are checked for them, on columns that hold each member's inputs. A member that fails there is planned and
evaluated in full, so every problem comes from the evaluator.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from configsvc.documents.schemas import Rule
from configsvc.model import limits
from configsvc.model.constraints import accepts_any_text, rejected_texts
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import (
    Definition,
    Expression,
    Layer,
    Literal,
    Name,
    Origin,
    Template,
    inputs,
    references,
)
from configsvc.model.problems import Problem, errors
from configsvc.model.types import TEXT_TYPES
from configsvc.model.values import Value
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_KEYS, Variable
from configsvc.resolve.distinct import DistinctValues, ValueOrigin, value_origin
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.plan import Entry, Plan, Selection, computed_from
from configsvc.resolve.variations import Cohort, Dependence, Variations, dependence, is_set_by_customer

MAX_INVALID_PAIRS = 1_000
"""After this many in one environment, each failing check of a job is reported for only one member of a cohort."""

_MAX_PIECES = 1_000


class _Column(NamedTuple):
    """One text for each member of a cohort."""

    texts: tuple[str, ...]
    shortest: int
    longest: int
    is_printable: bool

    @classmethod
    def of(cls, texts: Iterable[str]) -> "_Column":
        found = tuple(texts)
        return cls(found, min(map(len, found)), max(map(len, found)), all(map(str.isprintable, found)))


_Pieces = tuple[str | _Column, ...]
"""A text for each member of a cohort, as the pieces that it is joined from."""

_Failures = list[list[int]]
"""For each check that fails, the positions in the cohort of the members that fail it."""

Results = dict[object, _Failures]
"""Caches each check's failures, keyed by its inputs. Jobs and environments often repeat each other's checks."""


class _Sample(NamedTuple):
    """The first member of a cohort, evaluated in full."""

    cohort: Cohort
    plan: Plan
    values: dict[str, Value]
    depends: Dependence


class PairChecker:
    def __init__(
        self,
        variations: Variations,
        stage: Stage,
        prepare: Callable[[Plan], Plan] | None = None,
        results: Results | None = None,
        distinct: DistinctValues | None = None,
    ) -> None:
        """Check the pairs of one environment. Each plan goes through `prepare` before it is evaluated.

        `distinct` gets the values of distinct variables for the pairs that are not evaluated in full.
        """
        self._distinct = distinct
        self._variations = variations
        self._stage = stage
        self._prepare = prepare or (lambda plan: plan)
        self._invalid_pairs = 0
        self._customer_values = lru_cache(None)(self._evaluate_customer)
        self._by_state = lru_cache(1024)(self._split_by_state)
        self._column = lru_cache(1024)(self._read_column)
        self._own_texts = lru_cache(1024)(self._read_own_texts)
        self._own_origins = lru_cache(1024)(self._read_own_origins)
        self._most_computed = lru_cache(1024)(self._measure_most_computed)
        self._rows = lru_cache(1024)(self._group_equal_rows)
        self._results = {} if results is None else results

    def evaluations(self, plan: Plan, cohorts: Iterable[Cohort]) -> Iterator[tuple[Plan, Evaluation]]:
        """Evaluate enough of a job's pairs to find the problems of all."""
        for cohort in cohorts:
            first = self._prepare(self._variations.paired(plan, cohort[0]))
            if len(cohort) == 1:
                yield first, evaluate(first, self._stage)
                continue
            depends = dependence(first.entries, plan.selection.instance)
            sources = [first.entries[key].source for key in depends.on_both]
            sources += [rule.check for rule in first.rules if _depends_on_both(rule, depends)]
            read = {key for source in sources for key in inputs(source) if key in depends.on_customer}
            for part in self._by_state(cohort, frozenset(read - depends.on_job - {RUN_CUSTOMER})):
                yield from self._check(plan, part, first, depends)

    def _check(self, job: Plan, cohort: Cohort, plan: Plan, depends: Dependence) -> Iterator[tuple[Plan, Evaluation]]:
        # An invalid value hides those that are computed from it, so the sample is the first member without one.
        for at, customer in enumerate(cohort):
            if plan.selection.customer != customer:
                plan = self._prepare(self._variations.paired(job, customer))
            evaluation = evaluate(plan, self._stage)
            yield plan, evaluation
            is_invalid = any(problem.variable in depends.on_both for problem in _value_errors(evaluation))
            self._invalid_pairs += is_invalid
            if not is_invalid or self._invalid_pairs > MAX_INVALID_PAIRS:
                sample = _Sample(cohort[at:], plan, evaluation.values, depends)
                break
        else:
            return
        for customer in self._needing_full_check(sample):
            plan = self._prepare(self._variations.paired(job, customer))
            yield plan, evaluate(plan, self._stage)

    def _needing_full_check(self, sample: _Sample) -> Cohort:
        """Return the other members that must be evaluated in full."""
        cohort, plan, values, depends = sample
        # What is unknown for the sample is unknown for every member, and so is not checked any further.
        on_both = [key for key in depends.on_both if values[key].known and inputs(plan.entries[key].source)]
        texts: dict[str, _Pieces | None] = {}
        for key in on_both:
            texts[key] = self._pieces(sample, key, texts)
        lengths = {key: _lengths(pieces) for key, pieces in texts.items() if pieces is not None}
        most = _computed_length(values) + self._most_computed(cohort)
        most += sum(lengths[key][1] if key in lengths else limits.VALUE_BYTES for key in on_both)
        distinct = [key for key in on_both if self._distinct and values[key].variable.distinct]
        if most > limits.COMPUTED_BYTES or any(texts[key] is None or _reads_reference(plan, key) for key in distinct):
            return cohort[1:]
        failures = self._evaluate_members(sample, [key for key in on_both if key not in lengths])
        for key, pieces in texts.items():
            variable = values[key].variable
            if pieces is not None and not (_is_printable(pieces) and accepts_any_text(variable, *lengths[key])):
                failures = failures + self._rejected(pieces, variable, len(cohort))
        for key in distinct:
            self._add_distinct(sample, key, texts[key] or (), failures)
        positions: set[int] = set()
        for failing in failures:
            reported = failing[: max(1, MAX_INVALID_PAIRS - self._invalid_pairs)]
            self._invalid_pairs += len(reported)
            positions.update(reported)
        return tuple(cohort[at] for at in sorted(positions) if at)

    def _add_distinct(self, sample: _Sample, key: str, pieces: _Pieces, failures: _Failures) -> None:
        cohort, entry, environment = sample.cohort, sample.plan.entries[key], sample.plan.selection.environment
        own = self._own_origins(cohort, key) if is_set_by_customer(entry) else None
        common = value_origin(Selection(environment), entry.variable, entry.definitions[-1])

        def values() -> Iterator[tuple[str, ValueOrigin]]:
            invalid = {at for failing in failures for at in failing}
            found = zip(_joined(pieces, len(cohort)), own or repeat(common), strict=False)
            return (item for at, item in enumerate(found) if at not in invalid) if invalid else found

        if self._distinct:
            self._distinct.add_many(entry.variable, values)

    def _pieces(self, sample: _Sample, key: str, texts: dict[str, _Pieces | None]) -> _Pieces | None:
        """Return the pieces of a value, or None unless it is a text that templates alone compute."""
        entry = sample.plan.entries[key]
        source = entry.source
        if not isinstance(source, Template) or entry.variable.type not in TEXT_TYPES:
            return None
        if not all(isinstance(part, str | Name) for part in source.parts):
            return None
        own = self._own_texts(sample.cohort, key) if is_set_by_customer(entry) else _texts_between_names(source)
        pieces = [own[0]]
        for name, after in zip((part.key for part in source.parts if isinstance(part, Name)), own[1:], strict=True):
            if name in texts:
                inner = texts[name]
            elif name in sample.depends.on_customer:
                inner = (self._column(sample.cohort, name),)
            else:
                inner = (as_text(_fixed(sample, name)),)
            if inner is None or len(pieces) + len(inner) > _MAX_PIECES:
                return None
            pieces += [*inner, after]
        return tuple(filter(None, pieces))

    def _rejected(self, pieces: _Pieces, variable: Variable, count: int) -> _Failures:
        identity = pieces, variable._replace(file=None, line=None), count
        if (found := self._results.get(identity)) is None:
            found = self._results[identity] = [rejected_texts(_joined(pieces, count), variable)]
        return found

    def _evaluate_members(self, sample: _Sample, keys: list[str]) -> _Failures:
        """Evaluate these values and the rules on both job and customer, once for each combination of inputs."""
        cohort, plan, values, depends = sample
        rules = tuple(
            rule
            for rule in plan.rules
            if _depends_on_both(rule, depends) and all(_is_known(sample, key) for key in inputs(rule.check))
        )
        if not (keys or rules):
            return []
        ruled = [key for rule in rules for key in inputs(rule.check)]
        on_both = {key: plan.entries[key] for key in depends.on_both}
        entries = {key: on_both[key] for key in computed_from(on_both, [*keys, *ruled])}
        read = {*ruled, *(key for entry in entries.values() for key in inputs(entry.source))}
        given = sorted(read.difference(entries, RUN_KEYS))
        varying = [key for key in given if key in depends.on_customer]
        own = [key for key, entry in entries.items() if is_set_by_customer(entry)]
        # The inputs become literals below, and the evaluator would refuse a secret that is computed from those.
        entries = {key: _not_secret(entry) for key, entry in entries.items()}
        entries |= {key: _literal(values[key]) for key in given if key not in varying}
        rows = self._rows(cohort, (*varying,), (*own,), RUN_CUSTOMER in read)
        identity = (
            rows,
            (*varying,),
            (*own,),
            bool(plan.readings),
            (*(repr(rule.check.parts) for rule in rules),),
            (*(_without_location(entry) for entry in entries.values()),),
            (*(_fixed(sample, key) for key in sorted(read.intersection(RUN_KEYS) - {RUN_CUSTOMER})),),
        )
        if identity in self._results:
            return self._results[identity]
        failures: dict[object, list[int]] = defaultdict(list)
        for _, positions in rows:
            customer = cohort[positions[0]]
            entries |= {key: _literal(self._customer_values(customer)[key]) for key in varying}
            entries |= {key: _not_secret(self._variations.customer_plan(customer).entries[key]) for key in own}
            part = Plan(plan.selection._replace(customer=customer), entries, (), rules, readings=plan.readings)
            for problem in errors(evaluate(part, self._stage).problems):
                failures[problem.code, problem.variable, problem.hint] += positions
        return self._results.setdefault(identity, list(failures.values()))

    def _group_equal_rows(
        self, cohort: Cohort, keys: tuple[str, ...], own: tuple[str, ...], with_name: bool
    ) -> tuple[tuple[str, tuple[int, ...]], ...]:
        """Group the members' positions by their values for `keys`, their definitions of `own`, and their names."""
        rows: dict[str, list[int]] = defaultdict(list)
        for at, customer in enumerate(cohort):
            values, entries = self._customer_values(customer), self._variations.customer_plan(customer).entries
            data = [values[key].reveal() for key in keys]
            rows[repr((data, [entries[key].source for key in own], with_name and customer))].append(at)
        return tuple((row, tuple(positions)) for row, positions in rows.items())

    def _evaluate_customer(self, customer: str) -> dict[str, Value]:
        plan = self._prepare(self._variations.customer_plan(customer))
        return evaluate(plan._replace(rules=()), self._stage).values

    def _split_by_state(self, cohort: Cohort, keys: frozenset[str]) -> list[Cohort]:
        """Split a cohort so that each of these values is known for all members or for none, and likewise null."""
        parts: dict[object, list[str]] = defaultdict(list)
        for customer in cohort:
            values = [self._customer_values(customer)[key] for key in keys]
            parts[tuple((value.known, value.reveal() is None) for value in values)].append(customer)
        return list(map(tuple, parts.values()))

    def _read_column(self, cohort: Cohort, key: str) -> _Column:
        if key == RUN_CUSTOMER:
            return _Column.of(cohort)
        return _Column.of(as_text(self._customer_values(customer)[key].reveal()) for customer in cohort)

    def _read_own_texts(self, cohort: Cohort, key: str) -> _Pieces:
        """Return the literal texts of the template that each member has for this key."""
        sources = (self._variations.customer_plan(customer).entries[key].source for customer in cohort)
        rows = [_texts_between_names(source) for source in sources if isinstance(source, Template)]
        return tuple(map(_Column.of, zip(*rows, strict=True)))

    def _read_own_origins(self, cohort: Cohort, key: str) -> list[ValueOrigin]:
        plans = map(self._variations.customer_plan, cohort)
        return [value_origin(p.selection, p.entries[key].variable, p.entries[key].definitions[-1]) for p in plans]

    def _measure_most_computed(self, cohort: Cohort) -> int:
        return max(_computed_length(self._customer_values(customer)) for customer in cohort)


def _value_errors(evaluation: Evaluation) -> list[Problem]:
    """Return the errors that leave a value unknown, which a broken rule does not."""
    values = evaluation.values
    return [p for p in errors(evaluation.problems) if p.variable in values and not values[p.variable].known]


def _reads_reference(plan: Plan, key: str) -> bool:
    return any(references(plan.entries[each].source) for each in computed_from(plan.entries, [key]))


def _depends_on_both(rule: Rule, depends: Dependence) -> bool:
    """Return whether a rule may give another result than it does for the job or the customer alone."""
    read = inputs(rule.check)
    return not depends.on_customer.isdisjoint(read) and (rule.group == JOB or not depends.on_job.isdisjoint(read))


def _is_known(sample: _Sample, key: str) -> bool:
    return sample.values[key].known if key in sample.values else _fixed(sample, key) is not None


def _fixed(sample: _Sample, key: str) -> Data:
    """Return the sample's data for a variable or a field of `run`."""
    if key in sample.values:
        return sample.values[key].reveal()
    return getattr(sample.plan.selection, key.removeprefix("run."), None)


def _literal(value: Value) -> Entry:
    return Entry(value.variable, (Definition(Literal(value.reveal()), Origin(Layer.DEFAULT)),))


def _not_secret(entry: Entry) -> Entry:
    return entry._replace(variable=entry.variable._replace(secret=False))


def _without_location(entry: Entry) -> str:
    return repr((entry.variable._replace(file=None, line=None), entry.source))


def _texts_between_names(template: Template) -> _Pieces:
    texts = [""]
    for part in template.parts:
        if isinstance(part, str):
            texts[-1] += part
        else:
            texts.append("")
    return tuple(texts)


def _joined(pieces: _Pieces, count: int) -> list[str]:
    columns = [repeat(piece, count) if isinstance(piece, str) else piece.texts for piece in pieces]
    return list(map("".join, zip(*columns, strict=True))) if columns else [""] * count


def _lengths(pieces: _Pieces) -> tuple[int, int]:
    """Return a lower and an upper bound for the length of the members' texts."""
    fixed = sum(len(piece) for piece in pieces if isinstance(piece, str))
    columns = [piece for piece in pieces if isinstance(piece, _Column)]
    return fixed + sum(column.shortest for column in columns), fixed + sum(column.longest for column in columns)


def _is_printable(pieces: _Pieces) -> bool:
    """Return whether the varying pieces are printable. The sample has shown that the others are acceptable."""
    return all(piece.is_printable for piece in pieces if isinstance(piece, _Column))


def _computed_length(values: dict[str, Value]) -> int:
    computed = (v for v in values.values() if v.definition and isinstance(v.definition.source, Template | Expression))
    return sum(len(as_text(value.reveal())) for value in computed)
