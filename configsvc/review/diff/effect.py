"""What a change does, as something to approve: where it reaches, and a digest that tells it from any other."""

from functools import cache
from hashlib import sha256

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Diff
from configsvc.review.diff.sides import Side, Who

_Marks = tuple[object, ...] | None


def reached(diff: Diff) -> set[str]:
    """The environments whose values or declarations differ."""
    declared = (name for item in diff.declarations for name in item.environments)
    return {*(change.environment for change in diff.changes), *declared}


def effect_digest(old: Snapshot, new: Snapshot, diff: Diff) -> str:
    """Of a diff with intermediates. Values count by their marks, since what a diff shows may be masked or cut."""

    @cache
    def sides(environment: str) -> tuple[Side, Side]:
        return Side(old, environment), Side(new, environment)

    def marks(environment: str, who: Who, key: str) -> list[_Marks]:
        found = (side.given(who, key) for side in sides(environment))
        return [p and (p.mark, p.formula, p.with_parameters, p.secret, p.entry.variable.export) for p in found]

    facts: list[object] = [diff.jobs]
    for change in diff.changes:
        who = Who(change.job, change.instance, change.customer)
        facts.append((change.environment, who, change.variable, marks(change.environment, who, change.variable)))
    for item in diff.declarations:
        facts.append(tuple(item))
        for name in item.environments if item.what == "formula" else ():
            # A formula's declaration does not say for which jobs and customers it holds.
            for who in {*sides(name)[0].contexts, *sides(name)[1].contexts}:
                before, after = own = marks(name, who, item.name)
                if before != after and not any(_same(own, marks(name, below, item.name)) for below in who.below):
                    facts.append((name, who, item.name, before, after))
    return sha256("\n".join(sorted(map(ascii, facts))).encode()).hexdigest()


def _same(one: list[_Marks], other: list[_Marks]) -> bool:
    """But for being exported, which a job that merely has no use for the variable would alter."""
    return [marks and marks[:-1] for marks in one] == [marks and marks[:-1] for marks in other]
