"""Say that a rule is broken, in a way that leads to the value to mend."""

from collections.abc import Mapping

from configsvc.model.definitions import Layer, inputs
from configsvc.model.problems import BadValue, Problem
from configsvc.model.schemas import Rule
from configsvc.model.values import Value


def not_a_condition() -> BadValue:
    return BadValue("bad-expression", "A rule must be true or false.", "Make it a comparison, as in a <= b.")


def broken(rule: Rule, known: Mapping[str, Value]) -> Problem:
    """Placed at the value from the latest layer, which is most likely the one to mend."""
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
