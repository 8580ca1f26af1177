"""Apply the recorded inputs of a run to the plan of its revision, so that evaluating it gives the run's values again.

Nothing is read here. A secret stays unknown, and so does an input that was not recorded.
"""

from configsvc.model.definitions import UNSET, Definition, Layer, Origin, Reading, Reference, references
from configsvc.model.problems import Problem
from configsvc.model.runs import (
    CELL,
    LOAD,
    NOT_TEXT,
    OPTED_OUT,
    PARENT,
    PASSWORD,
    REFERENCE,
    ROW,
    SECRET,
    SET,
    STATE,
    TOO_LARGE,
    Input,
    RunDetails,
)
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Entry, Plan, restrict_plan
from configsvc.resolve.secrecy import secret_keys

NOT_RECORDED = "not-recorded"
"""The code of the problem that takes the place of a variable's omitted input."""

_LAYERS = {STATE: Layer.STATE, LOAD: Layer.LOAD, PARENT: Layer.PARENT, SET: Layer.SET, ROW: Layer.SET}
_REASONS = {
    SECRET: "it is a secret",
    PASSWORD: "it looks like a password",
    CELL: "it is from a row of --each",
    OPTED_OUT: "of `record: false`",
    TOO_LARGE: "it is too large",
    NOT_TEXT: "it is not valid UTF-8",
}


def with_inputs(plan: Plan, details: RunDetails) -> Plan:
    """Return the plan with the run's inputs in their own layers, and with the readings of its recorded references.

    An omitted value becomes a NOT_RECORDED problem, which a later `--set` can override. An omitted reference stays
    unread. The plan's implicit loads are dropped, since their values are among the inputs.
    """
    entries, secrets = dict(plan.entries), secret_keys(plan.entries, evaluation_order(plan.entries)[0])
    for given in details.inputs:
        if given.source in _LAYERS and (entry := entries.get(given.name)):
            entries[given.name] = _with_input(entry, given, given.name in secrets)
    state = {given.name: given.version for given in details.inputs if given.source == STATE and given.name in entries}
    versions = {key: version if isinstance(version, int) else 0 for key, version in state.items()}
    plan = restrict_plan(plan._replace(entries=entries, loads=(), state_versions=versions), plan.selected)
    read = {given.name: given for given in details.inputs if given.source == REFERENCE and not given.omitted}
    readings = {
        reference: _reading(reference, read[str(reference)])
        for entry in plan.entries.values()
        for reference in references(entry.source)
        if str(reference) in read and not reference.rules.secret
    }
    return plan._replace(readings={**plan.readings, **readings})


def why_omitted(omitted: str | None) -> str:
    """Return the clause that says why an input has no recorded value, such as "because it is a secret"."""
    return f"because {_REASONS.get(omitted or '', 'the runner left it out')}"


def _with_input(entry: Entry, given: Input, is_secret: bool) -> Entry:
    origin = Origin(_LAYERS[given.source], given.file, given.line)
    if given.unset:
        return entry
    if given.omitted:
        hint = f"Give it with --set {entry.variable.key}=VALUE."
        if is_secret or given.omitted in (SECRET, PASSWORD):
            hint = f"Give it in a file with --load, since other users can see --set {entry.variable.key}=VALUE."
        message = f"Its value was not recorded, {why_omitted(given.omitted)}."
        definition = Definition(Problem(NOT_RECORDED, message, hint, variable=given.name), origin)
    else:
        definition = Definition(Reading(given.value, given.version), origin)
    variable = entry.variable._replace(secret=is_secret or given.omitted == SECRET)
    return Entry(variable, (*entry.definitions, definition), entry.problem)


def _reading(reference: Reference, given: Input) -> Reading | Problem:
    if given.unset:
        return Problem(
            UNSET, f"The OS variable {reference.target} was not set in that run.", "Give a value with --set."
        )
    return Reading(given.value, given.version)
