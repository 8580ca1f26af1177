"""The one evaluator: from a Plan to typed values, checked against their constraints and rules.

A reference that was not read is unknown, and so is all that is computed from it; a rule over it waits. Whatever
is computed from a secret is secret. Every problem is collected, but none that only follows from another.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from configsvc.model import limits
from configsvc.model.constraints import accepted
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import (
    UNSET,
    Definition,
    Expression,
    Layer,
    Literal,
    Name,
    Reading,
    Reference,
    Source,
    Template,
    inputs,
    is_vault,
    references,
)
from configsvc.model.layout import Place
from configsvc.model.problems import BadValue, Problem
from configsvc.model.schemas import Rule
from configsvc.model.types import TEXT_TYPES
from configsvc.model.value_reader import stored_secret, with_value
from configsvc.model.values import Value
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.layers import CUSTOMER_NEEDED
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Entry, Plan


class Evaluation(NamedTuple):
    values: dict[str, Value]
    """By key, one for each of the plan's entries."""
    problems: list[Problem]


class _Unknown(Exception):
    """A value cannot be computed, for a reason that is reported elsewhere or is no problem."""


def evaluate(plan: Plan, now: datetime | None, *, ahead: bool = False) -> Evaluation:
    """`ahead` is for looking at a plan before any run, when parameters, and who the run is for, are still open."""
    evaluator = _Evaluator(plan, now, ahead)
    order, cycles = in_order(plan.entries)
    for cycle in cycles:
        problem = Problem("cycle", f"These are computed from each other: {' -> '.join(cycle)}.", "Break the cycle.")
        evaluator.report(problem, plan.entries[cycle[0]])
    for key in order:
        evaluator.compute(plan.entries[key])
    for rule in plan.rules:
        evaluator.check(rule)
    return Evaluation({key: evaluator.values[key] for key in plan.entries}, evaluator.problems)


class _Evaluator:
    def __init__(self, plan: Plan, now: datetime | None, ahead: bool) -> None:
        self._plan = plan
        self._ahead = ahead
        self.problems = list(plan.problems)
        self.values: dict[str, Value] = {}
        self._from_outside: set[str] = set()
        environment, job, instance, customer, _ = plan.selection
        run = {"environment": environment, "job": job, "instance": instance, "customer": customer, "now": now}
        for field, data in run.items():
            variable = Variable(f"run.{field}", type="datetime" if field == "now" else "string")
            known = data is not None or not (ahead or field == "now")
            self.values[variable.key] = Value(variable, data, known=known)

    def compute(self, entry: Entry) -> None:
        variable, source = entry.variable, entry.source
        needs = inputs(source)
        secret = variable.secret or is_vault(source) or any(self.values[k].secret for k in needs if k in self.values)
        if isinstance(source, Reading):  # What stands in for a secret at run time is one too.
            secret = secret or any(is_vault(definition.source) for definition in entry.definitions)
        if variable.parameter or isinstance(source, Reading) or references(source) or self._any_from_outside(needs):
            self._from_outside.add(variable.key)
        data, known = None, False
        try:
            data, known = self._data(entry, secret), True
        except BadValue as failure:
            self.report(failure.problem, entry)
        except _Unknown:
            pass
        self.values[variable.key] = Value(variable, data, secret=secret, known=known, definition=entry.winner)

    def _any_from_outside(self, keys: list[str]) -> bool:
        # A key without a value is in a cycle or in a broken schema, and gets the benefit of the doubt.
        return any(key in self._from_outside or key not in self.values for key in keys)

    def report(self, problem: Problem, entry: Entry) -> None:
        """Add a problem, placed at the winning definition, or else at the declaration, unless it has a place."""
        if problem.file is None:
            place = entry.winner.origin if entry.winner else entry.variable
            problem = problem._replace(file=place.file, line=place.line)
        selection = self._plan.selection
        self.problems.append(
            problem._replace(environment=selection.environment, variable=entry.variable.key, context=selection.label)
        )

    def _data(self, entry: Entry, secret: bool) -> Data:
        variable, definition = entry.variable, entry.winner
        if entry.problem:
            if not (self._ahead and entry.problem.code == CUSTOMER_NEEDED) and entry.problem not in self._plan.problems:
                self.report(entry.problem, entry)
            raise _Unknown
        data = None if definition is None else self._defined(definition, entry, secret)
        if data is None and variable.required:
            if variable.parameter and self._ahead:
                raise _Unknown
            raise self._missing(entry)
        return data

    def _defined(self, definition: Definition, entry: Entry, secret: bool) -> Data:
        variable, source = entry.variable, definition.source
        if isinstance(source, Literal):
            return source.data
        if isinstance(source, Problem):
            self.problems.append(source)
            raise _Unknown
        if variable.secret and variable.key not in self._from_outside:
            raise stored_secret()
        if isinstance(source, Reference):
            reading = self._plan.readings.get(source)
            unset = isinstance(reading, Problem) and reading.code == UNSET
            if unset and (definition.fallback or not variable.required):
                return definition.fallback.data if definition.fallback else None
        data = self._untyped(source, entry)
        if data == "" and isinstance(source, Reading) and not variable.required and variable.type not in TEXT_TYPES:
            return None  # A run has only text to give, and no number or date is spelled as nothing.
        try:
            return accepted(data, variable)
        except BadValue as failure:
            if isinstance(source, Reference):
                message = f"{failure} {source} holds something else."
                raise BadValue.of(failure.problem._replace(message=message)) from None
            raise (failure if secret else with_value(failure, data)) from None

    def _untyped(self, source: Source, entry: Entry) -> Data:
        if isinstance(source, Template):
            return self._expanded(source, entry)
        if isinstance(source, Expression):
            return self._calculated(source)
        if isinstance(source, Reference):
            return self._read([source], entry)[source]
        assert isinstance(source, Reading)
        return source.reveal()

    def _read(self, wanted: list[Reference], entry: Entry) -> dict[Reference, Data]:
        readings = {reference: self._plan.readings.get(reference) for reference in wanted}
        for reading in readings.values():
            if isinstance(reading, Problem):
                self.report(reading, entry)
        found = {reference: item.reveal() for reference, item in readings.items() if isinstance(item, Reading)}
        if len(found) < len(readings):
            raise _Unknown
        return found

    def _is_known(self, key: str) -> bool:
        value = self.values.get(key)
        return value is not None and value.known and not (self._ahead and value.variable.parameter)

    def _expanded(self, template: Template, entry: Entry) -> str:
        needs = inputs(template)
        for key in needs:
            if self._is_known(key) and self.values[key].reveal() is None:
                hint = f'Give it a value, or choose with {{expr: "{key} == null ? ... : ..."}}.'
                raise BadValue("null-in-template", f"The template uses {key}, which has no value.", hint)
        texts: dict[object, str] = {r: as_text(data) for r, data in self._read(references(template), entry).items()}
        if not all(map(self._is_known, needs)):
            raise _Unknown
        texts |= {Name(key): as_text(self.values[key].reveal()) for key in needs}
        pieces = [part if isinstance(part, str) else texts[part] for part in template.parts]
        if sum(map(len, pieces)) > limits.VALUE_BYTES:
            raise limits.too_large("The value", limits.VALUE_BYTES)
        return "".join(pieces)

    def _calculated(self, expression: Expression, is_rule: bool = False) -> Data:
        from configsvc.resolve import cel  # Most contexts need no CEL, and loading it is slow.

        needs = inputs(expression)
        if not all(key in self.values for key in needs):
            raise _Unknown
        program = cel.compile_expression(expression, self.values)
        if is_rule and not program.may_yield_bool:
            raise _not_a_condition()
        if not all(map(self._is_known, needs)):
            raise _Unknown
        return cel.run(program, expression, self.values)

    def _missing(self, entry: Entry) -> BadValue:
        variable, selection = entry.variable, self._plan.selection
        if variable.parameter:
            hint = f"Give it with --set {variable.name}=VALUE."
            return BadValue("missing-parameter", "This parameter has no value.", hint)
        if entry.winner:
            hint = 'Give it a value ("" is the empty text), or declare it `required: false`.'
            return BadValue("missing-value", "It is required, but it is null.", hint)
        own = variable.group == JOB
        place = Place(selection.environment, None if own else variable.group, selection.job if own else None)
        hint = f"Add {variable.name} to {place.stem}.yaml."
        if variable.per_environment or (variable.secret and variable.per_environment is None):
            hint += " It is never inherited from another environment."
        return BadValue("missing-value", "It is required, but has no value.", hint)

    def check(self, rule: Rule) -> None:
        selection = self._plan.selection
        try:
            holds = self._calculated(rule.check, is_rule=True)
            if not isinstance(holds, bool):
                raise _not_a_condition()
            problem = None if holds else self._broken(rule)
        except BadValue as failure:
            problem = failure.problem._replace(file=rule.file, line=rule.line)
        except _Unknown:
            problem = None
        if problem:
            self.problems.append(problem._replace(environment=selection.environment, context=selection.label))

    def _broken(self, rule: Rule) -> Problem:
        """Placed at the value from the latest layer, which is most likely the one to mend."""
        values = [self.values[key] for key in inputs(rule.check)]
        message = rule.message.rstrip(". \n") or "A rule does not hold"
        if shown := ", ".join(_shown(values)):
            message += f" ({shown})"
        hint = f"The rule is `{rule.check.text.strip()}`, at {rule.file}:{rule.line}."
        problem = Problem("rule-broken", f"{message}.", hint, rule.file, rule.line)
        origins = {value.variable.key: value.definition.origin for value in values if value.definition}
        if not origins:
            return problem
        key = max(origins, key=lambda key: origins[key].layer)
        if origins[key].layer is Layer.DEFAULT:
            return problem._replace(variable=key)
        return problem._replace(file=origins[key].file, line=origins[key].line, variable=key)


def _not_a_condition() -> BadValue:
    return BadValue("bad-expression", "A rule must be true or false.", "Make it a comparison, as in a <= b.")


def _shown(values: list[Value]) -> Iterator[str]:
    for value in values:
        if value.variable.key != "run.now":
            yield f"{value.variable.name} is {str(value)[:60]}"
