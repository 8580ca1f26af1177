"""Describe values for the group, job and value pages: what each is and where it came from. No reference is read."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from fastapi import Depends, Query

from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller
from configsvc.model.definitions import Definition, Expression, Layer, Literal, Reference, Template, inputs
from configsvc.model.problems import Problem
from configsvc.model.variables import Variable
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection, plan_for
from configsvc.review.diff.previews import INVALID, Preview, previews
from configsvc.store.local.permissions import VIEW, hiding_other_names, require, without_names

_Name = Annotated[str, Query(max_length=255)]


class Cell(NamedTuple):
    variable: Variable
    state: str
    """One of `value`, `open` (known only at run time), `parameter`, `per-customer`, `unset` (and optional), `missing`,
    `invalid` or `beyond-scope`.
    """
    preview: Preview | None = None
    definitions: tuple[Definition, ...] = ()
    """The winning definition, followed by those that it overrode."""
    inherited_from: str | None = None
    problem: Problem | None = None
    uses_state: bool = False
    """Whether it is a state variable or is computed from one, so that the preview is only true of the first run."""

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
    def is_fallback(self) -> bool:
        return bool(self.definitions) and self.definitions[0].origin.is_fallback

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
    """Return the cells, by key, of these variables and all their inputs. The selection must have been `checked`."""
    plan = plan_for(snapshot, selection, keys)
    invalid: list[Problem] = []
    values = previews(plan, invalid)
    problems = {problem.variable: without_names(caller.grant, problem) for problem in invalid}
    # A published revision is valid, so a missing parent must be outside the caller's scope.
    lacks_parent = bool(snapshot.lineage(selection.environment)[1])
    found: dict[str, Cell] = {}
    for key in evaluation_order(plan.entries)[0]:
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
        if entry.variable.state or any(found[name].uses_state for name in inputs(entry.source) if name in found):
            found[key] = found[key]._replace(uses_state=True)
    return found


def _state(preview: Preview | None) -> str:
    if preview is None:
        return "missing"
    if preview.fingerprint == INVALID:
        return "invalid"
    if not preview.is_deferred:
        return "value" if preview.entry.definitions else "unset"
    return "open" if isinstance(preview.entry.source, Template | Expression | Reference) else "parameter"


async def _selection_from_query(
    env: _Name = "", job: _Name = "", instance: _Name = "", customer: _Name = ""
) -> Selection:
    return Selection(env, job or None, instance or None, customer or None)


SelectionFor = Annotated[Selection, Depends(_selection_from_query)]


def allowed(snapshot: Snapshot, caller: Caller, requested: Selection) -> Selection:
    """Check a selection and the caller's right to view it. A job or customer outside the scope is reported unknown."""
    require(caller, VIEW, requested.environment)
    with hiding_other_names(caller):
        return check_selection(snapshot, requested)
