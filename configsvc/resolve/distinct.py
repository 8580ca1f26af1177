"""Check `distinct` variables: no two environments may share a value, nor two customers if it is `per_customer`."""

from collections.abc import Iterator
from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import as_text
from configsvc.model.definitions import Origin, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.model.variables import JOB, applies
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import plan_for


class _Holder(NamedTuple):
    environment: str
    customer: str | None

    def __str__(self) -> str:
        return f"{self.customer} in {self.environment}" if self.customer else self.environment


class DistinctValues:
    """Collects the environments and customers that have each value of each distinct variable."""

    def __init__(self) -> None:
        self._holders: dict[tuple[str, str | None, tuple[str, str]], dict[_Holder, Origin]] = {}

    def add(self, selection: Selection, values: dict[str, Value]) -> None:
        for key, value in values.items():
            variable = value.variable
            if variable.distinct and value.definition and (comparable := _comparable(value)) is not None:
                if variable.per_customer and selection.customer is None:
                    continue
                holder = _Holder(selection.environment, selection.customer if variable.per_customer else None)
                holders = self._holders.setdefault((key, variable.file, comparable), {})
                holders.setdefault(holder, value.definition.origin)

    def problems(self) -> Iterator[tuple[_Holder, Problem]]:
        """Yield a problem for every holder of a shared value, since there is no telling which of them is wrong."""
        for (key, _, (what, _)), holders in self._holders.items():
            first = list(holders)[:2]
            for holder, origin in holders.items() if len(holders) > 1 else ():
                other = first[1] if holder == first[0] else first[0]
                message = f"It must be distinct, but {holder} has the same {what} as {other} ({holders[other]})."
                hint = "Give each its own value, or write `distinct: false` in the schema."
                yield holder, Problem("not-distinct", message, hint, origin.file, origin.line, holder.environment, key)


def _comparable(value: Value) -> tuple[str, str] | None:
    """Return what may not be shared, as a noun for messages and a text. Case is ignored, as in host names."""
    source = value.definition.source if value.definition else None
    if isinstance(source, Reference):
        return None if source.rules.shareable else (source.rules.noun, source.target)
    return ("value", as_text(value.reveal()).casefold()) if value.known and value.reveal() is not None else None


def distinct_problems(snapshot: Snapshot, plan: Plan) -> list[Problem]:
    """Check one plan's distinct variables against the same selection in other environments and for other customers."""
    keys = [
        key for key, entry in plan.entries.items() if entry.variable.distinct and not isinstance(entry.source, Reading)
    ]
    if not keys:
        return []
    seen = DistinctValues()
    for selection in _counterparts(snapshot, plan, keys):
        part = plan_for(snapshot, selection, [key for key in keys if selection.job or not key.startswith(f"{JOB}.")])
        seen.add(selection, evaluate(part._replace(rules=()), Stage.PREVIEW).values)
    own = [_Holder(plan.selection.environment, customer) for customer in (None, plan.selection.customer)]
    return [problem for holder, problem in seen.problems() if holder in own and problem.variable in keys]


def _counterparts(snapshot: Snapshot, plan: Plan, keys: list[str]) -> Iterator[Selection]:
    yield plan.selection
    job = snapshot.job(plan.selection.job or "")
    per_customer = any(plan.entries[key].variable.per_customer for key in keys)
    for environment in snapshot.environment_names.values():
        there = plan.selection._replace(environment=environment)
        if job and not applies(job.environments, environment):
            there = there._replace(job=None, instance=None)
        yield from dict.fromkeys([there, Selection(environment)])
        if per_customer:
            yield from (there._replace(customer=customer) for customer in snapshot.customers(environment))
