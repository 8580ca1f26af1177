"""Preview the values that a runner would get, using only the documents. A reference is shown by name, not read."""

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
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Entry, Plan

INVALID = "invalid"

_PARAMETER = "parameter"
_MAX_LENGTH_SHOWN = 2000


class Preview(NamedTuple):
    entry: Entry
    data: Data
    fingerprint: str
    """Two values with equal fingerprints are equal, whatever their references contain."""
    is_deferred: bool = False
    """Whether the value is known only at run time. If so, `data` is text that describes how it is computed."""
    secret: bool = False
    references: frozenset[str] = frozenset()
    with_parameters: str = ""
    """A digest for a value computed from parameters. Equal digests mean equal values for any parameter values."""

    @property
    def formula(self) -> str:
        source = self.entry.source
        return repr((type(source), source.parts)) if isinstance(source, Template | Expression) else ""


def previews(plan: Plan, invalid: list[Problem] | None = None) -> dict[str, Preview | None]:
    """Return a preview for each key, inputs first, or None if it has no value. Other problems go into `invalid`."""
    values, problems = evaluate(plan._replace(rules=(), problems=()), Stage.PREVIEW)
    codes = {problem.variable: problem.code for problem in problems}
    if invalid is not None:
        invalid += [problem for problem in problems if problem.code != "missing-value"]
    found: dict[str, Preview | None] = {}
    run = {f"run.{field}": name for field, name in plan.selection._asdict().items() if isinstance(name, str)}
    for key in evaluation_order(plan.entries)[0]:
        entry = plan.entries[key]
        if codes.get(key) == "missing-value" or (entry.variable.per_customer and not plan.selection.customer):
            found[key] = None
        elif key in codes:
            found[key] = Preview(entry, "(invalid)", INVALID, is_deferred=True)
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
        pending = _RunTimeValue(entry, operands, run)
        preview = Preview(
            entry,
            MASK if is_withheld(entry.winner) else pending.text(),
            pending.fingerprint(),
            True,
            value.secret,
            read,
        )
    else:
        return Preview(entry, "(parameter)", _PARAMETER, is_deferred=True, secret=value.secret)
    if any(found.entry.variable.parameter or found.with_parameters for found in operands.values()):
        fingerprints = [(found.fingerprint, found.with_parameters) for found in operands.values()]
        return preview._replace(with_parameters=_digest(preview.formula, fingerprints))
    return preview


class _RunTimeValue(NamedTuple):
    """Describes and fingerprints a value that is known only at run time."""

    entry: Entry
    operands: dict[str, Preview]
    run: dict[str, str]

    def text(self) -> str:
        source, pieces = self.entry.source, [describe(self.entry.definitions[-1])]
        if isinstance(source, Template):
            pieces = [
                self._shown(part.key) if isinstance(part, Name) else part if isinstance(part, str) else f"${{{part}}}"
                for part in source.parts[:_MAX_LENGTH_SHOWN]
            ]
        elif known := [f"{key} = {text}" for key in inputs(source) if (text := self._shown(key)) != f"${{{key}}}"]:
            pieces.append(f" where {', '.join(known)}")
        text = masked_text("".join(pieces)) if isinstance(source, Template) else "".join(pieces)
        return text if len(text) <= _MAX_LENGTH_SHOWN else f"{text[:_MAX_LENGTH_SHOWN]}... (#{self.fingerprint()[:12]})"

    def fingerprint(self) -> str:
        """Hash the structure, as different values can have the same text. The type and format count too."""
        variable, (source, _, fallback) = self.entry.variable, self.entry.definitions[-1]
        made: object = (source, fallback and as_json(fallback.data))
        if isinstance(source, Expression):
            made = source.parts, [self._piece(Name(key), typed=True) for key in inputs(source)]
        elif isinstance(source, Template):
            runs = groupby(map(self._piece, source.parts), key=lambda piece: isinstance(piece, str))
            made = [_text_digest(map(str, pieces)) if is_text else list(pieces) for is_text, pieces in runs]
        return _digest(made, variable.type, variable.items, variable.format, variable.thousands)

    def _piece(self, part: str | Name | Reference, typed: bool = False) -> object:
        """Return a part as text if its value is known, and otherwise as something that identifies it."""
        if not isinstance(part, Name):
            return part
        operand = self.operands.get(part.key)
        if operand is None or operand.fingerprint == _PARAMETER:
            return self.run.get(part.key) or part
        if typed or operand.is_deferred or operand.secret or operand.data is None:
            return (operand.fingerprint,)
        text = as_text(operand.data)
        return (operand.fingerprint,) if MASK in text else text

    def _shown(self, key: str) -> str:
        operand = self.operands.get(key)
        if operand is None or operand.data is None or operand.fingerprint == _PARAMETER:
            return self.run.get(key) or f"${{{key}}}"
        text = as_text(operand.data)[: _MAX_LENGTH_SHOWN + 1]
        return text if not operand.is_deferred or isinstance(operand.entry.source, Template) else f"${{{text}}}"


def _text_digest(pieces: Iterable[str]) -> str:
    """Hash the concatenation of the pieces without building it, since it may be very large."""
    digest = sha256()
    for piece in pieces:
        digest.update(piece.encode())
    return digest.hexdigest()


def _digest(*parts: object) -> str:
    return _text_digest([ascii(parts)])
