"""Evaluate a Plan: compute typed values, and check them against their constraints and rules.

A reference that has not been read is unknown, and so is everything computed from it. Rules over unknown values are
skipped. A value computed from a secret is secret. All problems are collected, except those caused by another one.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Rule
from configsvc.model import limits
from configsvc.model.constraints import accepted, stored_secret, with_value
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
    references,
)
from configsvc.model.problems import BadValue, Problem
from configsvc.model.types import TEXT_TYPES
from configsvc.model.values import Value
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_JOB, RUN_KEYS, Variable
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import CUSTOMER_NEEDED, Entry, Plan
from configsvc.resolve.secrecy import external_keys, secret_keys

_RUN_VARIABLES = [Variable(key, type="datetime" if key == "run.now" else "string") for key in RUN_KEYS]


class Stage(Enum):
    RUN = "run"
    """A job is about to run, so a value that is still missing is an error."""
    PREVIEW = "preview"
    """The job, instance and customer may still be unknown, as may state and a parameter that has no value yet."""
    VALIDATION = "validation"
    """Every parameter and all state is unknown, because a run may replace its value."""


class Evaluation(NamedTuple):
    values: dict[str, Value]
    """The value of each of the plan's entries, by key."""
    problems: list[Problem]


class _Unknown(Exception):
    """A value cannot be computed, and the cause is reported elsewhere or is not an error."""


def evaluate(plan: Plan, stage: Stage, now: datetime | None = None) -> Evaluation:
    """Compute and check every entry of the plan. Without `now`, values computed from the time are unknown."""
    return evaluate_and_measure(plan, stage, now)[0]


def evaluate_and_measure(plan: Plan, stage: Stage, now: datetime | None) -> tuple[Evaluation, int]:
    """Evaluate a plan, and also return the size of the computed data, which is limited for a context as a whole."""
    order, cycles = evaluation_order(plan.entries)
    evaluator = _Evaluator(plan, stage, now, order)
    for cycle in cycles:
        problem = Problem("cycle", f"These are computed from each other: {' -> '.join(cycle)}.", "Break the cycle.")
        evaluator.report(problem, plan.entries[cycle[0]])
    for key in order:
        evaluator.compute(plan.entries[key])
    for rule in plan.rules:
        evaluator.check(rule)
    values = {key: evaluator.values[key] for key in plan.entries}
    return Evaluation(values, evaluator.problems), limits.COMPUTED_BYTES - evaluator.bytes_left


def _is_blank(reading: Reading | Problem | None) -> bool:
    return isinstance(reading, Reading) and isinstance(text := reading.reveal(), str) and not text.strip()


class _Evaluator:
    def __init__(self, plan: Plan, stage: Stage, now: datetime | None, order: list[str]) -> None:
        self._plan = plan
        self._stage = stage
        self._secrets = secret_keys(plan.entries, order)
        self._external_keys = external_keys(plan.entries, order) if self._secrets else set()
        self.bytes_left = limits.COMPUTED_BYTES
        self._plan_problems = set(plan.problems)
        self.problems = list(plan.problems)
        self.values: dict[str, Value] = {}
        environment, job, instance, customer, _ = plan.selection
        run = (environment, job, instance, customer, now)
        for variable, data in zip(_RUN_VARIABLES, run, strict=True):
            known = data is not None or (stage is Stage.RUN and variable.type == "string")
            self.values[variable.key] = Value(variable, data, known=known)

    def compute(self, entry: Entry) -> None:
        variable, secret = entry.variable, entry.variable.key in self._secrets
        data, known = None, False
        try:
            data, known = self._data(entry, secret), True
        except BadValue as failure:
            self.report(failure.problem, entry)
        except _Unknown:
            pass
        self.values[variable.key] = Value(variable, data, secret=secret, known=known, definition=entry.winner)

    def report(self, problem: Problem, entry: Entry) -> None:
        """Add a problem. If it has no location, use that of the winning definition, or else of the declaration."""
        if entry.winner and entry.winner.origin.layer is Layer.PARENT:
            source = "The value was set with `ctx var set`, or passed down by a parent run."
            problem = problem._replace(hint=f"{source} {problem.hint}".strip())
        if entry.winner and entry.winner.origin.layer is Layer.STATE:
            source = "The value is the job's stored state. Correct it with `ctx state set` or `ctx state reset`."
            problem = problem._replace(hint=f"{problem.hint} {source}".strip())
        if problem.file is None:
            place = entry.winner.origin if entry.winner else entry.variable
            problem = problem._replace(file=place.file, line=place.line)
        self._add(problem._replace(variable=entry.variable.key))

    def _add(self, problem: Problem) -> None:
        selection = self._plan.selection
        if problem.code != "bad-expression":  # An invalid expression is the same problem in every environment.
            problem = problem._replace(environment=selection.environment, context=selection.label)
        self.problems.append(problem)

    def _data(self, entry: Entry, secret: bool) -> Data:
        variable, definition = entry.variable, entry.winner
        if entry.problem:
            is_deferred = self._stage is not Stage.RUN and entry.problem.code == CUSTOMER_NEEDED
            if not is_deferred and entry.problem not in self._plan_problems:
                self.report(entry.problem, entry)
            raise _Unknown
        if variable.state and self._stage is Stage.RUN and self._plan.lacks_state(variable.key):
            hint = f"Give it with --set {variable.exported_name}=VALUE."
            raise BadValue("state-not-read", "It is the job's state, which is not available here.", hint)
        data = None if definition is None else self._typed_data(definition, entry, secret)
        if data is None and variable.required:
            if variable.parameter and self._stage is not Stage.RUN:
                raise _Unknown
            raise self._missing(entry)
        return data

    def _typed_data(self, definition: Definition, entry: Entry, secret: bool) -> Data:
        variable, source = entry.variable, definition.source
        if isinstance(source, Literal):
            return source.data
        if isinstance(source, Problem):
            self.problems.append(source)
            raise _Unknown
        if variable.secret and variable.key not in self._external_keys:
            raise stored_secret()
        if isinstance(source, Reference):
            reading = self._plan.readings.get(source)
            unset = isinstance(reading, Problem) and reading.code == UNSET
            if unset and (definition.fallback or not variable.required):
                return definition.fallback.data if definition.fallback else None
        if variable.secret and (empty := self._empty_source(entry)):
            hint = 'Give it a value. One that may be empty needs `required: false` and no template, or is written "".'
            raise BadValue("empty-secret", f"The secret is empty, because {empty} is blank.", hint)
        data = self._raw_data(source, entry)
        if data == "" and isinstance(source, Reading) and not variable.required and variable.type not in TEXT_TYPES:
            return None  # A run can only pass text, and the empty string is never a valid number or date.
        try:
            return accepted(data, variable)
        except BadValue as failure:
            if isinstance(source, Reference):
                message = f"{failure} {source} holds something else."
                raise BadValue.of(failure.problem._replace(message=message)) from None
            raise (failure if secret else with_value(failure, data)) from None

    def _empty_source(self, entry: Entry) -> str | None:
        """Name the source that makes a secret empty, unless that is allowed. CI sets a missing secret to ""."""
        written = [definition for definition in entry.definitions if definition.origin.layer < Layer.STATE]
        if written and Literal("") in (written[-1].source, written[-1].fallback):
            return None
        source = entry.source
        if not (entry.variable.required or isinstance(source, Template)):
            return None
        if isinstance(source, Reading) and _is_blank(source):
            return "the value given to this run"
        return next((str(each) for each in references(source) if _is_blank(self._plan.readings.get(each))), None)

    def _raw_data(self, source: Source, entry: Entry) -> Data:
        if isinstance(source, Template | Expression):
            if self.bytes_left < 0:
                raise _Unknown
            data = (
                self._expand_template(source, entry) if isinstance(source, Template) else self._run_expression(source)
            )
            self.bytes_left -= len(as_text(data))
            if self.bytes_left < 0:
                raise limits.too_large("The computed data of this context", limits.COMPUTED_BYTES)
            return data
        if isinstance(source, Reference):
            return self._read([source], entry)[source]
        assert isinstance(source, Reading)
        return source.reveal()

    def _read(self, wanted: list[Reference], entry: Entry) -> dict[Reference, Data]:
        readings = {reference: self._plan.readings.get(reference) for reference in wanted}
        for reading in readings.values():
            if isinstance(reading, Problem):
                self.report(reading, entry)
            elif reading and reading.warning:
                self.report(reading.warning, entry)
        found = {reference: item.reveal() for reference, item in readings.items() if isinstance(item, Reading)}
        if len(found) < len(readings):
            raise _Unknown
        return found

    def _is_known(self, key: str) -> bool:
        value = self.values.get(key)
        if value is None or not value.known or (value.variable.state and self._plan.lacks_state(key)):
            return False
        is_undecided = self._stage is Stage.VALIDATION or (self._stage is Stage.PREVIEW and value.reveal() is None)
        return not (value.variable.parameter and is_undecided)

    def _expand_template(self, template: Template, entry: Entry) -> Data:
        needs = inputs(template)
        for key in needs:
            if self._is_known(key) and self.values[key].reveal() is None:
                hint = f'Give it a value, or choose with {{expr: "{key} == null ? ... : ..."}}.'
                hint = f"Add --{key.removeprefix('run.')}." if key in (RUN_JOB, RUN_CUSTOMER) else hint
                raise BadValue("null-in-template", f"The template uses {key}, which has no value.", hint)
        texts: dict[object, str] = {r: as_text(data) for r, data in self._read(references(template), entry).items()}
        if not all(map(self._is_known, needs)):
            raise _Unknown
        if len(template.parts) == len(needs) == 1 and entry.variable.type not in TEXT_TYPES:
            return self.values[needs[0]].reveal()  # As text, it could be misread under `format` or `thousands`.
        texts |= {Name(key): as_text(self.values[key].reveal()) for key in needs}
        pieces = [part if isinstance(part, str) else texts[part] for part in template.parts]
        if sum(map(len, pieces)) > limits.VALUE_BYTES:
            raise limits.too_large("The value", limits.VALUE_BYTES)
        return "".join(pieces)

    def _run_expression(self, expression: Expression, is_rule: bool = False) -> Data:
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
            hint = f"Give it with --set {variable.exported_name}=VALUE."
            return BadValue("missing-parameter", "This parameter has no value.", hint)
        if entry.winner:
            hint = 'Give it a value ("" is the empty string), or declare it `required: false`.'
            return BadValue("missing-value", "It is required, but it is null.", hint)
        own = variable.group == JOB
        place = Place(selection.environment, None if own else variable.group, selection.job if own else None)
        hint = f"Add {variable.name} to {place.stem}.yaml."
        if variable.secret:
            options = f"--env {place.environment} --job {place.job}" if own else f"--env {place.environment}"
            hint = f"Seal it with `ctx secret set {variable.key} {options}`, or add a reference to {place.stem}.yaml."
        if variable.per_environment or (variable.secret and variable.per_environment is None):
            hint += " It is never inherited from another environment."
        return BadValue("missing-value", "It is required, but has no value.", hint)

    def check(self, rule: Rule) -> None:
        try:
            holds = self._run_expression(rule.check, is_rule=True)
            if not isinstance(holds, bool):
                raise _not_a_condition()
            if not holds:
                self._add(_broken_rule(rule, self.values))
        except BadValue as failure:
            self._add(failure.problem._replace(file=rule.file, line=rule.line))
        except _Unknown:
            pass


def _not_a_condition() -> BadValue:
    return BadValue("bad-expression", "A rule must be true or false.", "Make it a comparison, as in a <= b.")


def _broken_rule(rule: Rule, known: Mapping[str, Value]) -> Problem:
    """Report a broken rule at its value from the highest layer, which is the most likely one to need fixing."""
    values = [known[key] for key in inputs(rule.check) if key != "run.now"]
    message = rule.message.rstrip(". \n") or "A rule does not hold"
    if shown := ", ".join(f"{value.variable.name} is {str(value)[:60]}" for value in values):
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
