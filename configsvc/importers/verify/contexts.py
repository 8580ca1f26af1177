"""Compare one context of the source with one plan of the workspace. The result holds no secret.

Sealed values are opened if there is a key. No other reference is read.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, cached_property

from configsvc.importers.sealed_values import SealedValues
from configsvc.importers.source_model import Found, FoundGroup, FoundJob
from configsvc.importers.verify.expected import Expected
from configsvc.importers.verify.findings import Difference, Kind, Verification, Where
from configsvc.importers.verify.references import ReferenceTexts, references_behind
from configsvc.importers.verify.values import Outcome, compare_value, job_text
from configsvc.importers.writer.secrets import passwords
from configsvc.model.data import as_text
from configsvc.model.definitions import MASK, Reference
from configsvc.model.passwords import is_usable_name, may_be_secret
from configsvc.model.problems import Problem, Status, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.values import Value
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan
from configsvc.review.patterns import ANYTHING, Pattern, template_patterns

_SHORTEST_SECRET = 4
"""A shorter password is not looked for in other values, since most would contain it."""


class ContextComparer:
    """Adds the result for each context to a Verification."""

    def __init__(
        self, found: Found, result: Verification, is_same_everywhere: Callable[[Reference], bool], sealed: SealedValues
    ) -> None:
        self._sealed = sealed
        self._found = found
        self._result = result
        self._texts = ReferenceTexts(is_same_everywhere)
        self._shown: dict[tuple[str, str], bool] = {}
        self._usable: dict[str, bool] = {}

    def compare(self, where: Where, expected: Mapping[str, Expected], plan: Plan, keys: Mapping[str, str]) -> None:
        """Compare the source's values with the plan's. `keys` has the key of each name that the workspace gives."""
        refuse_errors(plan.problems)
        result = self._result
        values, problems = evaluate(plan, Stage.PREVIEW)
        for problem in errors(problems):
            difference = Difference(Kind.INVALID, "variable", problem.variable or "", None, problem.message)
            result.add(difference, where._replace(file=problem.file, line=problem.line))
        invalid = {problem.variable for problem in errors(problems)}
        order = evaluation_order(plan.entries)[0]
        patterns, references = template_patterns(values, order), references_behind(values, order)

        @cache
        def opened() -> dict[str, Value]:
            sealed = {each for behind in references.values() for each in behind if each.rules is SEALED}
            readings = {reference: self._sealed.open(reference) for reference in sealed}
            return evaluate(plan._replace(readings=readings), Stage.PREVIEW).values

        for name, theirs in expected.items():
            if name in keys:
                if (key := keys[name]) not in invalid:
                    pattern, behind = patterns.get(key, ANYTHING), references.get(key, frozenset())
                    value = opened()[key] if _is_comparable(theirs, behind) else values[key]
                    self._compare_value(where, name, theirs, value, pattern, behind)
            elif self._is_usable(name):
                result.add(Difference(Kind.ONLY_IN_SOURCE, "variable", name), _located(where, theirs, None))
            else:
                result.not_compared["invalid_names"] += 1
        for name, key in keys.items():
            if name not in expected and self._reaches_the_job(values[key]):
                result.add(Difference(Kind.ONLY_IN_WORKSPACE, "variable", name), _located(where, None, values[key]))

    def add_shared_references(self) -> None:
        """Report the references that stand for different texts in the contexts that were compared."""
        for reference, name, where in self._texts.conflicts():
            self._result.add(Difference(Kind.SHARED_REFERENCE, "variable", name, None, str(reference)), where)

    def _is_usable(self, name: str) -> bool:
        """Return whether a workspace can have a variable of this name. Any other may be a piece of a password."""
        if name not in self._usable:
            self._usable[name] = is_usable_name(name)
        return self._usable[name]

    def _reaches_the_job(self, value: Value) -> bool:
        if value.variable.parameter and value.definition is None:
            return False
        return self._result.engine == "talend" or not value.known or value.reveal() is not None

    def _compare_value(
        self,
        where: Where,
        name: str,
        theirs: Expected,
        value: Value,
        pattern: Pattern,
        references: frozenset[Reference],
    ) -> None:
        result = self._result
        outcome = compare_value(theirs, value, pattern, result.engine)
        if outcome is Outcome.UNREAD:
            if references and theirs.text and not value.secret and self._may_show(name, theirs.text):
                result.add(Difference(Kind.NOT_PLAIN, "variable", name), _located(where, theirs, value))
                return
            if theirs.text:
                self._texts.add(references, pattern, theirs.text, name, _located(where, theirs, value))
            is_sealed = _is_comparable(theirs, references)
            if is_sealed and (fault := self._fault_in(references)):
                result.add(Difference(Kind.INVALID, "variable", name, None, fault), _located(where, theirs, value))
                return
            result.not_compared["sealed" if is_sealed else "secrets" if value.secret else "references"] += 1
            return
        result.compared += 1
        if outcome is Outcome.NOT_SECRET:
            result.add(Difference(Kind.NOT_SECRET, "variable", name), _located(where, theirs, value))
        elif outcome is Outcome.CHANGED:
            source = MASK if theirs.value.is_needed else theirs.text
            ours = job_text(value, theirs, result.engine) if value.known else value.definition and MASK
            is_secret = value.secret or theirs.variable.secret or not (value.known or value.definition is None)
            shown = self.shown(name, source, ours, is_secret)
            result.add(Difference(Kind.CHANGED, "variable", name, *shown), _located(where, theirs, value))

    def _fault_in(self, sealed: frozenset[Reference]) -> str | None:
        """Say why sealed values gave no result, or return None if only a key is lacking."""
        failures = [found for found in map(self._sealed.open, sorted(sealed)) if isinstance(found, Problem)]
        if not failures:
            return "The sealed value does not fit the schema."
        self._result.no_key = self._result.no_key or failures[0]
        return next((failure.message for failure in failures if failure.status is not Status.DENIED), None)

    def shown(
        self, name: str, source: str | None, ours: str | None, is_secret: bool = False
    ) -> tuple[str | None, str | None]:
        """Return the two texts of a changed value, masked if either may hold a secret."""
        if is_secret or not all(self._may_show(name, text) for text in (source, ours) if text):
            return source and MASK, ours and MASK
        return source, ours

    def _may_show(self, name: str, text: str) -> bool:
        if (name, text) not in self._shown:
            self._shown[name, text] = not (may_be_secret(name, text) or self._has_password(text))
        return self._shown[name, text]

    def _has_password(self, text: str) -> bool:
        """Return whether the text contains one of the source's passwords, without searching for each of them."""
        return any(
            text[start : start + length] in self._secrets
            for start in range(len(text))
            for length in self._secret_lengths.get(text[start : start + _SHORTEST_SECRET], ())
        )

    @cached_property
    def _secret_lengths(self) -> dict[str, set[int]]:
        """Return the lengths of the passwords, by their first letters."""
        lengths = defaultdict(set)
        for secret in self._secrets:
            lengths[secret[:_SHORTEST_SECRET]].add(len(secret))
        return lengths

    @cached_property
    def _secrets(self) -> set[str]:
        """Return the passwords that the source has in clear text, which another value may repeat."""
        found = self._found
        owners: list[FoundGroup | FoundJob] = [*found.groups.values(), *found.jobs.values()]
        values = [
            (variable.name, variable.secret, value)
            for owner in owners
            for variable in owner.variables.values()
            for value in filter(None, (variable.default, *variable.values.values()))
        ]
        values += ((o.name, found.groups[o.group or ""].variables[o.name].secret, o.value) for o in found.overrides)
        secrets = set()
        for name, is_secret, text in {(n, s, as_text(value.text.reveal() or "")) for n, s, value in values}:
            if is_secret or may_be_secret(name, text):
                secrets |= {text, *(text[start:end] for start, end in passwords(text))}
        return {text for text in secrets if len(text) >= _SHORTEST_SECRET}


def _is_comparable(theirs: Expected, references: frozenset[Reference]) -> bool:
    """Return whether the source has the whole text, and a key is all that it takes to get the workspace's."""
    return theirs.is_whole and bool(references) and all(reference.rules is SEALED for reference in references)


def _located(where: Where, theirs: Expected | None, value: Value | None) -> Where:
    if theirs:
        where = where._replace(source_file=theirs.value.file, source_line=theirs.value.line)
    if value:
        place = value.definition.origin if value.definition else value.variable
        where = where._replace(file=place.file, line=place.line)
    return where
