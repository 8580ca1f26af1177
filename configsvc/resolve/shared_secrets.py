"""Find a secret that two customers, or two environments, both refer to, as they do after a file was copied.

Two customers of one environment may share no reference. Two environments may share no stored secret; an OS variable or
a file differs from machine to machine, so they may share its name. A schema allows sharing with
`distinct: false`, or by making the reference the default or a fallback.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from configsvc.documents.layout import Place, place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import (
    Definition,
    Layer,
    Origin,
    Reference,
    inputs,
    is_sealed,
    is_shareable,
    references,
)
from configsvc.model.problems import SHARED_SECRET, Problem
from configsvc.model.references import split_key
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.distinct import by_account
from configsvc.resolve.plan import Plan

_MAX_SEARCHED_TARGETS = 2_000
"""Beyond this, a text search would match most files anyway, and its pattern would take much memory."""

_Entry = tuple[Place, str, Definition]


def _in_files(snapshot: Snapshot, places: Iterable[Place]) -> Iterator[_Entry]:
    return ((place, *entry) for place in places for entry in snapshot.file_settings(place).definitions.items())


def _in_rollouts(snapshot: Snapshot, environments: Iterable[str]) -> Iterator[_Entry]:
    for rollout in (each for name in environments for each in snapshot.rollouts(name).values()):
        yield from ((rollout.place_of(key), key, written) for key, written in rollout.settings.definitions.items())


def _shared_secrets(snapshot: Snapshot, written: Iterable[_Entry]) -> Iterator[Problem]:
    """Yield a problem for each of these entries that shares a secret, since any of them may be the mistake."""
    entries: dict[object, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
    for place, key, definition in written:
        if found := _secret_references(snapshot, place, key, definition):
            machine = place.environment if is_shareable(definition.source) else None
            accounts, targets = zip(*(each.identity for each in found), strict=True)
            same_name = entries[machine, frozenset(zip((each.kind for each in found), targets, strict=True))]
            same_name["".join(accounts)].append((place, key, definition))
    for sharing in chain.from_iterable(map(by_account, entries.values())):
        environments = _first_two((place.environment, each.origin) for place, _, each in sharing)
        customers = _first_two((place.customer, each.origin) for place, _, each in sharing if place.customer)
        for place, key, (source, origin, _) in sharing:
            others = [(place.environment, *other) for other in environments if other[0] != place.environment]
            others += [(place.customer, *other) for other in customers if place.customer not in (None, other[0])]
            for own, other, where in others[:1]:
                message = f"{own} refers to the same secret as {other} ({where})."
                hint = "Give each its own reference. If sharing is intended, add `distinct: false` to the variable."
                if is_sealed(source):
                    hint = "Replace the copy with `ctx secret set`, even if the password is meant to be the same."
                yield Problem(SHARED_SECRET, message, hint, *origin[1:], key, warning=True)


def _secret_references(snapshot: Snapshot, place: Place, key: str, definition: Definition) -> list[Reference]:
    """Return the references that make up an entry's secret, without versions, or none if it may be shared."""
    source = definition.source
    if is_shareable(source) and not (place.customer and references(source) and not inputs(source)):
        return []
    group, _, name = key.partition(".")
    schema = snapshot.job(place.job or "") if group == JOB else snapshot.group(group)
    if schema is None:
        return []
    variable, default = schema.variables[name], snapshot.defaults(schema).definitions.get(key)
    if not _must_be_distinct(variable, definition) or (default and default.source == source):
        return []
    return [reference._replace(version=None) for reference in references(source)]


def shared_secrets_of_plan(snapshot: Snapshot, plan: Plan) -> list[Problem]:
    """Check one plan's secrets against the corresponding files of the other environments and customers."""
    own: set[tuple[str | None, int | None]] = set()
    places: dict[Place, None] = {}
    rolled_out = {(each[1], each[2].origin): each for each in _in_rollouts(snapshot, [plan.selection.environment])}
    for key, entry in plan.entries.items():
        written = entry.winner if entry.winner and Layer.DEFAULT < entry.winner.origin.layer < Layer.LOAD else None
        if not (written and references(written.source)):
            continue
        of_rollout = rolled_out.get((key, written.origin))
        place = of_rollout[0] if of_rollout else place_of(written.origin.file or "")
        if place and _secret_references(snapshot, place, key, written):
            own.add((written.origin.file, written.origin.line))
            for name in [place.environment] if is_shareable(written.source) else snapshot.environment_names.values():
                customers = snapshot.customers(name) if place.customer else [None]
                places |= dict.fromkeys(place._replace(environment=name, customer=each) for each in customers)
    found = _shared_secrets(snapshot, chain(_in_files(snapshot, places), rolled_out.values()))
    return [problem for problem in found if (problem.file, problem.line) in own]


def shared_secrets_of_environments(part: Snapshot, environments: Collection[str], whole: Snapshot) -> list[Problem]:
    """Check the secrets of these environments against the files of the whole project that may also refer to them."""
    own = _in_files(part, (place for name in environments for place in part.places(name)))
    targets = {
        split_key(reference.identity[1])[0]
        for place, key, definition in chain(own, _in_rollouts(part, environments))
        for reference in _secret_references(part, place, key, definition)
    }
    if len(targets) > _MAX_SEARCHED_TARGETS:
        places = [place for name in whole.environment_names.values() for place in whole.places(name)]
    else:
        places = list(filter(None, map(place_of, sorted(whole.mentions.of_texts(targets))))) if targets else []
    written = chain(_in_files(whole, places), _in_rollouts(whole, whole.environment_names.values() if targets else ()))
    return [problem for problem in _shared_secrets(whole, written) if problem.environment in environments]


def without_repeats(shared: Iterable[Problem], others: Iterable[Problem]) -> list[Problem]:
    """Leave out the entries that `distinct: true` has already refused."""
    refused = {(problem.file, problem.line) for problem in others if problem.code == "not-distinct"}
    return [problem for problem in shared if (problem.file, problem.line) not in refused]


def _must_be_distinct(variable: Variable, definition: Definition) -> bool:
    if variable.distinct is None:
        return variable.secret or not is_shareable(definition.source)
    return variable.distinct


def _first_two(holders: Iterable[tuple[str, Origin]]) -> list[tuple[str, Origin]]:
    first: dict[str, Origin] = {}
    for name, origin in holders:
        first.setdefault(name, origin)
    return list(first.items())[:2]
