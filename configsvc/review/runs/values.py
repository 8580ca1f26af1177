"""List the values that a run got and where each came from, in a form that is safe to show."""

from typing import NamedTuple

from configsvc.model.data import Data
from configsvc.model.definitions import MASK, Expression, Layer, Reference, Template, describe, inputs, references
from configsvc.model.runs import REFERENCE, SECRET, Input
from configsvc.review.runs.reconstruction import Reconstruction

FILES = "files"
"""The source of a value that is not one of the run's inputs."""


class RunValue(NamedTuple):
    name: str | None
    """The name that the job got. None for a variable that is not exported."""
    variable: str
    """Its key, or a reference whose variable is not known."""
    value: Data
    """It is masked if it is a secret, and None if it is unknown."""
    known: bool
    secret: bool
    source: str | None
    """FILES or the source of an input. None if nothing gave it a value."""
    file: str | None = None
    line: int | None = None
    omitted: str | None = None
    """Why the input was not recorded."""
    definition: str | None = None
    """The reference, template or expression."""
    references: tuple[Input, ...] = ()
    """What was recorded of the references that the definition reads."""


def run_values(run: Reconstruction) -> list[RunValue]:
    """Return the values by name, with those that were not exported last. Without a plan, return only the inputs."""
    if run.plan is None:
        return [of_input(given) for given in (*run.given.values(), *run.read.values())]
    found = [of_variable(run, key)._replace(name=name) for key in run.values for name in run.names.get(key, [None])]
    return sorted(found, key=lambda value: (value.name is None, value.name or "", value.variable))


def of_input(given: Input) -> RunValue:
    is_secret, is_known = given.omitted == SECRET, not (given.omitted or given.unset)
    data = MASK if is_secret and not given.unset else given.value
    value = RunValue(None, given.name, data, is_known, is_secret, given.source, given.file, given.line, given.omitted)
    return value._replace(definition=given.name, references=(given,)) if given.source == REFERENCE else value


def of_variable(run: Reconstruction, key: str) -> RunValue:
    value, given = run.values[key], run.given.get(key)
    name, winner = run.names.get(key, [None])[0], value.definition
    shown = RunValue(name, key, value.masked().reveal(), value.known and not value.secret, value.secret, None)
    if value.secret and value.known and value.reveal() is None:
        shown = shown._replace(value=None, known=True)
    if winner is None:
        return shown
    shown = shown._replace(source=FILES, file=winner.origin.file, line=winner.origin.line)
    if given and winner.origin.layer >= Layer.STATE:
        is_invalid = not (value.known or value.secret or given.omitted)  # It is why the run was refused.
        shown = shown._replace(value=given.value, known=True) if is_invalid else shown
        return shown._replace(source=given.source, omitted=given.omitted)
    if not isinstance(winner.source, Reference | Template | Expression):
        return shown
    read = tuple(run.read[text] for text in map(str, references(winner.source)) if text in run.read)
    return shown._replace(definition=describe(winner), references=read)


def depends_on(run: Reconstruction, key: str) -> list[str]:
    """Return the keys that a value was computed from."""
    winner = run.values[key].definition
    return inputs(winner.source) if winner else []
