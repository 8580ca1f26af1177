"""What a runner would get, as far as the documents say. No reference is read: it stands in the value as its name."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.definitions import (
    MASK,
    Expression,
    Name,
    Reference,
    Template,
    describe,
    inputs,
    is_withheld,
    references,
)
from configsvc.model.passwords import masked_text, without_passwords
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Entry, Plan

INVALID = "invalid"

_PARAMETER = "parameter"
_LONGEST_SHOWN = 2000


class Preview(NamedTuple):
    entry: Entry
    data: Data
    mark: str
    """Equal marks are equal values, whatever the references hold."""
    is_open: bool = False
    """Only a run can know it, so `data` is text that says how it is made."""
    secret: bool = False
    references: frozenset[str] = frozenset()
    with_parameters: str = ""
    """For what is computed from a parameter: equal only if it stays equal whatever a run gives that parameter."""

    @property
    def formula(self) -> str:
        source = self.entry.source
        return repr((type(source), source.parts)) if isinstance(source, Template | Expression) else ""


def previews(plan: Plan, invalid: list[Problem] | None = None) -> dict[str, Preview | None]:
    """By key, each after its inputs. None where a runner would have no value. Other problems go to `invalid`."""
    values, problems = evaluate(plan._replace(rules=(), problems=()), Stage.PREVIEW)
    faults = {problem.variable: problem.code for problem in problems}
    if invalid is not None:
        invalid += [problem for problem in problems if problem.code != "missing-value"]
    found: dict[str, Preview | None] = {}
    run = {f"run.{field}": name for field, name in plan.selection._asdict().items() if isinstance(name, str)}
    for key in in_order(plan.entries)[0]:
        entry = plan.entries[key]
        if faults.get(key) == "missing-value" or (entry.variable.per_customer and not plan.selection.customer):
            found[key] = None
        elif key in faults:
            found[key] = Preview(entry, "(invalid)", INVALID, is_open=True)
        else:
            operands = {needed: preview for needed in inputs(entry.source) if (preview := found.get(needed))}
            found[key] = _preview(entry, values[key], operands, run)
    return found


def _preview(entry: Entry, value: Value, operands: dict[str, Preview], run: dict[str, str]) -> Preview:
    if value.known:
        data = value.reveal()
        is_masked = value.secret and (bool(data) or is_withheld(entry.winner))
        preview = Preview(entry, MASK if is_masked else without_passwords(data), as_json(data), secret=value.secret)
    elif isinstance(entry.source, Template | Expression | Reference):
        read = frozenset(map(str, references(entry.source))).union(*(found.references for found in operands.values()))
        making = _Making(entry, operands, run)
        preview = Preview(
            entry, MASK if is_withheld(entry.winner) else making.text(), making.mark(), True, value.secret, read
        )
    else:
        return Preview(entry, "(parameter)", _PARAMETER, is_open=True, secret=value.secret)
    if any(found.entry.variable.parameter or found.with_parameters for found in operands.values()):
        marks = [(found.mark, found.with_parameters) for found in operands.values()]
        return preview._replace(with_parameters=_digest(preview.formula, marks))
    return preview


class _Making(NamedTuple):
    """How a value that only a run can know is made."""

    entry: Entry
    operands: dict[str, Preview]
    run: dict[str, str]

    def text(self) -> str:
        source, pieces = self.entry.source, [describe(self.entry.definitions[-1])]
        if isinstance(source, Template):
            pieces = [
                self._shown(part.key) if isinstance(part, Name) else part if isinstance(part, str) else f"${{{part}}}"
                for part in source.parts[:_LONGEST_SHOWN]
            ]
        elif known := [f"{key} = {text}" for key in inputs(source) if (text := self._shown(key)) != f"${{{key}}}"]:
            pieces.append(f" where {', '.join(known)}")
        text = masked_text("".join(pieces)) if isinstance(source, Template) else "".join(pieces)
        return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}... (#{self.mark()[:12]})"

    def mark(self) -> str:
        """From its structure, since two makings may read alike. Another type or spelling gives another value."""
        variable, (source, _, fallback) = self.entry.variable, self.entry.definitions[-1]
        made: object = (source, fallback and as_json(fallback.data))
        if isinstance(source, Expression):
            made = source.parts, [self._piece(Name(key), typed=True) for key in inputs(source)]
        elif isinstance(source, Template):
            runs = groupby(map(self._piece, source.parts), key=lambda piece: isinstance(piece, str))
            made = [_text_digest(map(str, pieces)) if is_text else list(pieces) for is_text, pieces in runs]
        return _digest(made, variable.type, variable.items, variable.format, variable.thousands)

    def _piece(self, part: str | Name | Reference, typed: bool = False) -> object:
        """Text where it is known."""
        if not isinstance(part, Name):
            return part
        operand = self.operands.get(part.key)
        if operand is None or operand.mark == _PARAMETER:
            return self.run.get(part.key) or part
        if typed or operand.is_open or operand.secret or operand.data is None:
            return (operand.mark,)
        text = as_text(operand.data)
        return (operand.mark,) if MASK in text else text

    def _shown(self, key: str) -> str:
        operand = self.operands.get(key)
        if operand is None or operand.data is None or operand.mark == _PARAMETER:
            return self.run.get(key) or f"${{{key}}}"
        text = as_text(operand.data)[: _LONGEST_SHOWN + 1]
        return text if not operand.is_open or isinstance(operand.entry.source, Template) else f"${{{text}}}"


def _text_digest(pieces: Iterable[str]) -> str:
    """Of the joined text, which may be too large to join."""
    digest = sha256()
    for piece in pieces:
        digest.update(piece.encode())
    return digest.hexdigest()


def _digest(*parts: object) -> str:
    return _text_digest([ascii(parts)])
