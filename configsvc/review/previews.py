"""What a runner would get, as far as the documents say. No reference is read: it stands in the value as its name."""

from typing import NamedTuple

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.definitions import Expression, Name, Reference, Template, describe, inputs, references
from configsvc.model.revisions import content_hash
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Entry, Plan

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


def previews(plan: Plan) -> dict[str, Preview | None]:
    """By key, each after its inputs. None where a runner of this plan would have no value."""
    values, problems = evaluate(plan._replace(rules=(), problems=()), Stage.PREVIEW)
    faults = {problem.variable: problem.code for problem in problems}
    found: dict[str, Preview | None] = {}
    run = {f"run.{field}": name for field, name in plan.selection._asdict().items() if isinstance(name, str)}
    for key in in_order(plan.entries)[0]:
        entry, value = plan.entries[key], values[key]
        if faults.get(key) == "missing-value" or (entry.variable.per_customer and not plan.selection.customer):
            found[key] = None
        elif key in faults:
            found[key] = Preview(entry, "(invalid)", "invalid", is_open=True)
        elif value.known:  # Without a reference read, a secret is known only if it is empty or null.
            found[key] = Preview(entry, value.reveal(), as_json(value.reveal()), secret=value.secret)
        else:
            found[key] = _open(entry, found, run)._replace(secret=value.secret)
    return found


def _open(entry: Entry, found: dict[str, Preview | None], run: dict[str, str]) -> Preview:
    source, winner = entry.source, entry.winner
    operands = {key: preview for key in inputs(source) if (preview := found.get(key))}

    def put_in(key: str) -> str:
        operand = operands.get(key)
        if operand is None or operand.data is None or operand.mark == "parameter":
            return run.get(key) or f"${{{key}}}"
        is_bare = not operand.is_open or isinstance(operand.entry.source, Template)
        return as_text(operand.data) if is_bare else f"${{{as_text(operand.data)}}}"

    if isinstance(source, Template):
        pieces = [
            put_in(p.key) if isinstance(p, Name) else f"${{{p}}}" if isinstance(p, Reference) else p
            for p in source.parts
        ]
    elif isinstance(source, Expression):
        known = [f"{key} = {text}" for key in inputs(source) if (text := put_in(key)) != f"${{{key}}}"]
        pieces = [f"expr: {source.text.strip()}", *([f" where {', '.join(known)}"] if known else [])]
    elif isinstance(source, Reference) and winner:
        pieces = [describe(winner)]
    else:
        return Preview(entry, "(parameter)", "parameter", is_open=True)
    text = "".join(piece[: _LONGEST_SHOWN + 1] for piece in pieces[:_LONGEST_SHOWN])
    if len(text) > _LONGEST_SHOWN or len(pieces) > _LONGEST_SHOWN:
        whole = [describe(winner) if winner else "", *(operand.mark for operand in operands.values())]
        text = f"{text[:_LONGEST_SHOWN]}... (#{content_hash(repr(whole).encode())[:12]})"
    read = frozenset(map(str, references(source))).union(*(operand.references for operand in operands.values()))
    return Preview(entry, text, f"open {text}", is_open=True, references=read)
