"""What a page says of a value: what it is, and where it came from. No reference is read."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from fastapi import Depends, Query

from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller
from configsvc.model.definitions import Definition, Expression, Layer, Literal, Reference, Template, inputs
from configsvc.model.problems import Problem
from configsvc.model.variables import Variable
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked, plan_for
from configsvc.review.diff.previews import INVALID, Preview, previews
from configsvc.store.local.permissions import VIEW, discreetly, require, without_names


class Cell(NamedTuple):
    variable: Variable
    state: str
    """`value`, `open` (only a run knows it), `parameter`, `per-customer`, `unset` (and optional), `missing`, `invalid`
    or `beyond-scope`."""
    preview: Preview | None = None
    definitions: tuple[Definition, ...] = ()
    """The winner, then each that it overrode."""
    inherited_from: str | None = None
    problem: Problem | None = None

    @property
    def is_secret(self) -> bool:
        return self.variable.secret or bool(self.preview and self.preview.secret)

    @property
    def sources(self) -> list[object]:
        return [definition.source for definition in self.definitions]

    @property
    def is_null(self) -> bool:
        return self.state == "unset" or self.sources[:1] == [Literal(None)]

    @property
    def layer(self) -> Layer | None:
        return self.definitions[0].origin.layer if self.definitions else None

    @property
    def inputs(self) -> list[str]:
        return inputs(self.definitions[0].source) if self.definitions else []

    @property
    def is_computed(self) -> bool:
        return bool(self.definitions) and isinstance(self.definitions[0].source, Template | Expression)

    @property
    def is_reference(self) -> bool:
        return bool(self.definitions) and isinstance(self.definitions[0].source, Reference)


def cells(snapshot: Snapshot, caller: Caller, selection: Selection, keys: Iterable[str]) -> dict[str, Cell]:
    """By key: these variables, where they exist, and all that they are computed from. The selection is `checked`."""
    plan = plan_for(snapshot, selection, keys)
    invalid: list[Problem] = []
    values = previews(plan, invalid)
    problems = {problem.variable: without_names(caller.grant, problem) for problem in invalid}
    # What is published is valid, so a parent that is missing is one that the caller's scope leaves out.
    lacks_parent = bool(snapshot.lineage(selection.environment)[1])
    found: dict[str, Cell] = {}
    for key in in_order(plan.entries)[0]:
        entry, preview = plan.entries[key], values[key]
        owner = entry.winner.origin.environment if entry.winner else None
        needed = (found[name].state for name in inputs(entry.source) if name in found)
        definitions = tuple(d for d in entry.definitions[::-1] if d.origin.environment or not lacks_parent)
        parent = owner if owner != selection.environment else None
        if entry.variable.per_customer and not selection.customer:
            found[key] = Cell(entry.variable, "per-customer")
        elif lacks_parent and (owner is None or "beyond-scope" in needed):
            found[key] = Cell(entry.variable, "beyond-scope", None, definitions)
        else:
            found[key] = Cell(entry.variable, _state(preview), preview, definitions, parent, problems.get(key))
    return found


def _state(preview: Preview | None) -> str:
    if preview is None:
        return "missing"
    if preview.fingerprint == INVALID:
        return "invalid"
    if not preview.is_open:
        return "value" if preview.entry.definitions else "unset"
    return "open" if isinstance(preview.entry.source, Template | Expression | Reference) else "parameter"


# Whose values a page is about, from its address.

Name = Annotated[str, Query(max_length=255)]


async def _asked(env: Name = "", job: Name = "", instance: Name = "", customer: Name = "") -> Selection:
    return Selection(env, job or None, instance or None, customer or None)


Asked = Annotated[Selection, Depends(_asked)]


def allowed(snapshot: Snapshot, caller: Caller, asked: Selection) -> Selection:
    """Checked. A job or customer outside the caller's scope is not in its Snapshot, so it is unknown."""
    require(caller, VIEW, asked.environment)
    with discreetly(caller):
        return checked(snapshot, asked)
