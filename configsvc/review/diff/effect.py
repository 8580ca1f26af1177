"""The effect of a change, which is what gets approved: the environments it affects, and a digest to identify it."""

from functools import cache
from hashlib import sha256

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Diff
from configsvc.review.diff.sides import Side, Who

_State = tuple[object, ...] | None


def affected_environments(diff: Diff) -> set[str]:
    """Return the environments whose values or declarations differ."""
    declared = (name for item in diff.declarations for name in item.environments)
    return {*(change.environment for change in diff.changes), *declared}


def effect_digest(old: Snapshot, new: Snapshot, diff: Diff) -> str:
    """Hash a diff that was made with `intermediates`. It uses fingerprints, as shown values may be masked or cut."""

    @cache
    def sides(environment: str) -> tuple[Side, Side]:
        return Side(old, environment), Side(new, environment)

    def states(environment: str, who: Who, key: str) -> list[_State]:
        found = (side.as_exported(who, key) for side in sides(environment))
        return [p and (p.fingerprint, p.formula, p.with_parameters, p.secret, p.entry.variable.export) for p in found]

    facts: list[object] = [diff.jobs]
    for change in diff.changes:
        who = Who(change.job, change.instance, change.customer)
        facts.append((change.environment, who, change.variable, states(change.environment, who, change.variable)))
    for item in diff.declarations:
        facts.append(tuple(item))
        for name in item.environments if item.what == "formula" else ():
            # A formula's declaration does not say for which jobs and customers it applies.
            for who in {*sides(name)[0].contexts, *sides(name)[1].contexts}:
                before, after = own = states(name, who, item.name)
                if before != after and not any(_same(own, states(name, parent, item.name)) for parent in who.parents):
                    facts.append((name, who, item.name, before, after))
    return sha256("\n".join(sorted(map(ascii, facts))).encode()).hexdigest()


def _same(one: list[_State], other: list[_State]) -> bool:
    """Compare without the export flag, which also differs for a job that simply does not use the variable."""
    return [state and state[:-1] for state in one] == [state and state[:-1] for state in other]
