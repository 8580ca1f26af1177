"""Check `distinct` variables: no two environments may share a value, nor two customers if it is `per_customer`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeVar

from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import as_text
from configsvc.model.definitions import Definition, Origin, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.model.variables import JOB, Variable, applies
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Plan, Selection, rollouts_in
from configsvc.resolve.select import plan_for


class _Holder(NamedTuple):
    environment: str
    customer: str | None

    def __str__(self) -> str:
        return f"{self.customer} in {self.environment}" if self.customer else self.environment


ValueOrigin = tuple[_Holder, Origin]
"""Who has a value, and where it is defined."""

_Texts = Callable[[], Iterable[tuple[str, ValueOrigin]]]
_BUCKETS = 64
_T = TypeVar("_T")


def value_origin(selection: Selection, variable: Variable, definition: Definition) -> ValueOrigin:
    return _Holder(selection.environment, selection.customer if variable.per_customer else None), definition.origin


def by_account(holders: dict[str, list[_T]]) -> Iterable[list[_T]]:
    """Split the holders of one name into those that share a secret. A name without an account may be in any of them."""
    return [[each for account in sorted(holders) for each in holders[account]]] if "" in holders else holders.values()


class DistinctValues:
    """Collects the environments and customers that have each value of each distinct variable."""

    def __init__(self) -> None:
        self._holders: dict[tuple[str, str | None, tuple[str, str]], dict[_Holder, Origin]] = {}
        self._accounts: dict[tuple[object, _Holder], str] = {}
        self._many: dict[tuple[str, str | None], list[_Texts]] = defaultdict(list)

    def add(self, selection: Selection, values: dict[str, Value]) -> None:
        for key, value in values.items():
            variable = value.variable
            if variable.distinct and value.definition and (comparable := _comparable(value)) is not None:
                if variable.per_customer and selection.customer is None:
                    continue
                noun, account, text = comparable
                holder, origin = value_origin(selection, variable, value.definition)
                self._holders.setdefault(name := (key, variable.file, (noun, text)), {}).setdefault(holder, origin)
                if account:
                    self._accounts[name, holder] = account

    def add_many(self, variable: Variable, texts: _Texts) -> None:
        """Add values that are too many to keep. `texts` returns them with their origins each time that it is called."""
        self._many[variable.key, variable.file].append(texts)

    def _keep_shared(self) -> None:
        """Keep those of the many values that are shared: one for each set of origins that share any."""
        kept: dict[tuple[str, str | None], list[tuple[str, ValueOrigin]]] = defaultdict(list)
        for (key, file, (_, text)), holders in self._holders.items() if self._many else ():
            kept[key, file] += [(text, origin) for origin in holders.items()]
        for variable, sources in self._many.items():
            shared = _shared_hashes(chain(kept[variable], chain.from_iterable(texts() for texts in sources)))
            for text, origin in chain.from_iterable(texts() for texts in sources) if shared else ():
                if hash(folded := text.casefold()) in shared:
                    self._holders.setdefault((*variable, ("value", folded)), {}).setdefault(*origin)

    def _sharing(self) -> Iterator[tuple[str, str, dict[_Holder, Origin]]]:
        """Yield each variable's key with a noun and the holders of one value, or of one secret in one account."""
        for name, holders in self._holders.items():
            accounts: dict[str, list[ValueOrigin]] = defaultdict(list)
            for holder, origin in holders.items() if len(holders) > 1 else ():
                accounts[self._accounts.get((name, holder), "")].append((holder, origin))
            yield from ((name[0], name[2][0], dict(sharing)) for sharing in by_account(accounts))

    def problems(self) -> Iterator[tuple[_Holder, Problem]]:
        """Yield a problem for every holder of a shared value, since there is no telling which of them is wrong."""
        self._keep_shared()
        for key, what, holders in self._sharing():
            first = list(holders)[:2]
            for holder, origin in holders.items() if len(holders) > 1 else ():
                other = first[1] if holder == first[0] else first[0]
                message = f"It must be distinct, but {holder} has the same {what} as {other} ({holders[other]})."
                hint = "Give each its own value, or write `distinct: false` in the schema."
                yield holder, Problem("not-distinct", message, hint, origin.file, origin.line, holder.environment, key)


def _shared_hashes(values: Iterable[tuple[str, ValueOrigin]]) -> set[int]:
    """Return the hash of one shared text for each set of origins.

    Only a hash and an origin's number are kept for each value.
    """
    from array import array  # An export does not need it.

    numbers: dict[ValueOrigin, int] = {}
    buckets = [array("q") for _ in range(_BUCKETS)]
    last, number = None, 0
    for text, origin in values:
        if origin is not last:
            last, number = origin, numbers.setdefault(origin, len(numbers))
        code = hash(text.casefold())
        buckets[code % _BUCKETS].extend((code, number))
    origins = list(numbers)
    found: dict[frozenset[int], int] = {}
    for bucket in (bucket for bucket in buckets if len(set(bucket[::2])) < len(bucket) // 2):
        sharing: dict[int, set[int]] = defaultdict(set)
        for code, number in zip(bucket[::2], bucket[1::2], strict=True):
            sharing[code].add(number)
        found |= {frozenset(each): code for code, each in sharing.items()}
    return {code for each, code in found.items() if len({origins[number][0] for number in each}) > 1}


def _comparable(value: Value) -> tuple[str, str, str] | None:
    """Return what may not be shared, as a noun for messages, a secret's account and a text. Values ignore case."""
    source = value.definition.source if value.definition else None
    if isinstance(source, Reference):
        return None if source.rules.shareable else (source.rules.noun, *source.identity)
    return ("value", "", as_text(value.reveal()).casefold()) if value.known and value.reveal() is not None else None


def distinct_problems(snapshot: Snapshot, plan: Plan) -> list[Problem]:
    """Check one plan's distinct variables against the same selection in other environments and for other customers."""
    keys = [
        key for key, entry in plan.entries.items() if entry.variable.distinct and not isinstance(entry.source, Reading)
    ]
    if not keys:
        return []
    seen = DistinctValues()
    for selection in _counterparts(snapshot, plan, keys):
        source = _with_rollouts(snapshot, plan) if selection == plan.selection else snapshot
        part = plan_for(source, selection, [key for key in keys if selection.job or not key.startswith(f"{JOB}.")])
        seen.add(selection, evaluate(part._replace(rules=()), Stage.PREVIEW).values)
    own = [_Holder(plan.selection.environment, customer) for customer in (None, plan.selection.customer)]
    return [problem for holder, problem in seen.problems() if holder in own and problem.variable in keys]


def _with_rollouts(snapshot: Snapshot, plan: Plan) -> Snapshot:
    if not (names := rollouts_in(plan)):
        return snapshot
    from configsvc.documents.rollouts import WithRollouts  # Most exports do not need it.

    rollouts = snapshot.rollouts(plan.selection.environment)
    return WithRollouts(snapshot, (rollouts[name] for name in names if name in rollouts))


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
