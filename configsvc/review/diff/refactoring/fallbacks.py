"""Find the fallback values that a refactoring edits, by following each to its successor."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition
from configsvc.model.diff import CHANGED, Declaration
from configsvc.model.renames import Declared
from configsvc.model.variables import Variable
from configsvc.review.diff.declarations import SchemaComparer
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.renames import changed_schemas


class _Value(NamedTuple):
    schema: Schema
    declared: Declared
    variable: Variable
    definition: Definition
    form: object


_Values = dict[tuple[str, Declared], list[_Value]]
"""The values by their schema's label and their variable, both as the new side names them."""


def edited_fallbacks(moves: Moves, comparer: SchemaComparer) -> Iterator[Declaration]:
    """Yield each fallback value that is added, changed or lost, and each `except` that changes as a value moves."""
    labels = {*changed_schemas(moves.old, moves.new), *changed_schemas(moves.new, moves.old)}
    labels |= {after.schema for after in moves.variables.values()}
    was: _Values = defaultdict(list)
    for value in _values(moves, moves.old, labels):
        after = moves.variables.get(value.declared, value.declared)
        is_own = value.schema.label == value.declared.schema
        was[after.schema if is_own else moves.renames.schema(value.schema.label), after].append(value)
    now = {(value.schema.label, value.declared): value for value in _values(moves, moves.new, labels)}

    # A merge or a move may hand a value from a group to its jobs, or leave a job with its group's.
    handed = {
        (after, value.form): value
        for (label, after), values in was.items()
        for value in values
        if label == after.schema and after in moves.merged
    }
    kept = {(value.declared, value.form) for value in now.values()}
    old_variables = {after: before for before, after in moves.variables.items()}
    for (label, after), value in now.items():
        sources = was.get((label, after), [])
        is_new_in_schema = after.schema != label or _variable(moves.old, after) is None
        if not is_new_in_schema:
            sources = [source for source in sources if source.declared == after]
        same = next((source for source in sources if source.form == value.form), None)
        if not sources and label != after.schema:
            same = handed.get((after, value.form))
        if same:
            yield from _changed_except(same.schema, value.schema)
        elif sources:
            yield comparer.fallback(
                value.schema, sources[0].variable, value.variable, sources[0].definition, value.definition
            )
        else:
            before = _variable(moves.old, after) or _variable(moves.old, old_variables.get(after, after))
            is_listed = after not in moves.merged and moves.values.get((label, value.variable.key)) == "fallback"
            if before and not is_listed:
                yield comparer.fallback(value.schema, before, value.variable, None, value.definition)
    for (label, after), values in was.items():
        schema, variable = moves.new.schema(label), _variable(moves.new, after)
        if schema and variable and (label, after) not in now:
            for value in values:
                is_handed = label == after.schema and after in moves.merged and value.declared != after
                if not (is_handed and (after, value.form) in kept):
                    yield comparer.fallback(schema, value.variable, variable, value.definition, None)


def _values(moves: Moves, side: Snapshot, labels: set[str]) -> Iterator[_Value]:
    for schema in filter(None, map(side.schema, sorted(labels))):
        job = schema.name if schema.is_job else None
        for key, definition in side.fallback(schema).definitions.items():
            if variable := _variable(side, declared := Declared.of(key, job)):
                yield _Value(schema, declared, variable, definition, moves.form(side is moves.new, job, definition))


def _variable(side: Snapshot, declared: Declared) -> Variable | None:
    schema = side.schema(declared.schema)
    return schema.variables.get(declared.name) if schema else None


def _changed_except(old: Schema, new: Schema) -> Iterator[Declaration]:
    if old.fallback and new.fallback and set(old.fallback.excepted) != set(new.fallback.excepted):
        was, now = (", ".join(fallback.excepted) or None for fallback in (old.fallback, new.fallback))
        yield Declaration(
            CHANGED, "job" if new.is_job else "group", new.name, "fallback except", was, now, (), new.label
        )
