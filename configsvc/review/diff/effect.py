"""The effect of a change, which is what gets approved: the environments it affects, and a digest to identify it."""

from collections.abc import Iterator
from functools import cache
from hashlib import sha256

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Diff
from configsvc.review.diff.compare import compare
from configsvc.review.diff.pairs import contexts
from configsvc.review.diff.rollouts import RolloutComparer
from configsvc.review.diff.sides import Side, Who

MAX_HASHED_PAIRS = 250_000
"""Up to this many pairs of a job and a customer, a digest covers each of them, as in the approvals that are stored.

More would take longer than a client waits for a server, so their digest covers the examples that the diff lists.
"""

_State = tuple[object, ...] | None


def affected_environments(diff: Diff) -> set[str]:
    """Return the environments whose values, declarations or rollouts differ."""
    declared = (name for item in diff.declarations for name in item.environments)
    return {*(each.environment for each in diff.changes), *(each.environment for each in diff.rollouts), *declared}


def effect_digest(old: Snapshot, new: Snapshot, diff: Diff) -> str:
    """Hash a diff that was made with `intermediates`. It uses fingerprints, as shown values may be masked or cut."""
    all_pairs = diff.reduced_from <= MAX_HASHED_PAIRS
    if diff.reduced_from and all_pairs:
        diff = compare(old, new, diff.environments, intermediates=True, all_pairs=True)

    @cache
    def sides(environment: str) -> tuple[Side, Side]:
        return Side(old, environment), Side(new, environment)

    def states(environment: str, who: Who, key: str) -> list[_State]:
        return [side.state(who, key) for side in sides(environment)]

    @cache
    def compared(environment: str) -> list[Who]:
        return list(contexts(*sides(environment), all_pairs))

    @cache
    def formula_facts(name: str, key: str) -> list[object]:
        """List where a formula changes, since its declaration does not say for which jobs and customers it applies."""
        found: list[object] = []
        for who in compared(name):
            before, after = own = states(name, who, key)
            if before != after and not any(_same(own, states(name, parent, key)) for parent in who.parents):
                found.append((name, who, key, before, after))
        return found

    facts: list[object] = [diff.jobs, *map(tuple, diff.declarations)]
    for change in diff.changes:
        who = Who(change.job, change.instance, change.customer)
        facts.append((change.environment, who, change.variable, states(change.environment, who, change.variable)))
    formulas = [(name, item.name) for item in diff.declarations if item.what == "formula" for name in item.environments]
    for formula in formulas if all_pairs else set(formulas):
        facts += formula_facts(*formula)
    facts += _rollout_facts(old, new, diff) if diff.rollouts else ()
    return sha256("\n".join(sorted(map(ascii, facts))).encode()).hexdigest()


def _rollout_facts(old: Snapshot, new: Snapshot, diff: Diff) -> Iterator[object]:
    comparer, changes = RolloutComparer(old, new), {(each.environment, each.name): each for each in diff.rollouts}
    for environment in {name for name, _ in changes}:
        for sides in comparer.sides(environment):
            if change := changes.get((environment, sides.name)):
                yield sides.facts(change)


def _same(one: list[_State], other: list[_State]) -> bool:
    """Compare without the export flag, which also differs for a job that simply does not use the variable."""
    return [state and state[:-1] for state in one] == [state and state[:-1] for state in other]
