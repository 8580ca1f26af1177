"""What was stored in the open and marked `secret` later: it is masked in older comparisons, and must be rotated."""

from collections import defaultdict

from configsvc.model.changes import Diff
from configsvc.model.definitions import MASK, inputs
from configsvc.model.problems import Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for

Name = tuple[str | None, str]
"""A variable's key, with the job if it is that job's own."""


def masked(diff: Diff, old: Snapshot, new: Snapshot, head: Snapshot) -> Diff:
    """Without the values of what the head marks secret and their side did not, or of what is computed from them."""
    for field, side, pairs in (("old", old, {b: a for a, b in diff.environments}), ("new", new, {})):
        if names := _newly_secret(side, head):
            diff = _masked_side(diff, field, side, names, pairs)
    return diff


def rotation_warnings(diff: Diff, old: Snapshot, new: Snapshot) -> list[Problem]:
    names = _newly_secret(old, new) if any(item.option == "secret" for item in diff.declarations) else set()
    keys = {c.variable for c in diff.changes if c.old == MASK and _name(c.job, c.variable) in names}
    message = "This becomes a secret, but the history still holds its earlier value."
    hint = "Rotate it: whoever may read the store can read the old one."
    return [Problem("secret-in-history", message, hint, variable=key, warning=True) for key in sorted(keys)]


def _name(job: str | None, key: str) -> Name:
    return job if group_of(key) == JOB else None, key


def _newly_secret(side: Snapshot, head: Snapshot) -> set[Name]:
    found: set[Name] = set()
    if side is head:
        return found
    for job, name in [*((None, group) for group in head.group_names), *((job, job) for job in head.job_names.values())]:
        now = head.job(name) if job else head.group(name)
        secrets = [own for own, variable in now.variables.items() if variable.secret] if now else []
        if secrets and (then := side.job(name) if job else side.group(name)):
            variables = filter(None, map(then.variables.get, secrets))
            found |= {(then.name if job else None, variable.key) for variable in variables if not variable.secret}
    return found


def _masked_side(diff: Diff, field: str, side: Snapshot, names: set[Name], environments: dict[str, str]) -> Diff:
    changes, rows = list(diff.changes), defaultdict(list)
    for index, change in enumerate(changes):
        if getattr(change, field) not in (None, ""):
            environment = environments.get(change.environment, change.environment)
            rows[Selection(environment, change.job, change.instance, change.customer)].append(index)
    for where, indexes in rows.items():
        hidden = _holding(side, where, [changes[index].variable for index in indexes], names)
        for index in indexes:
            if changes[index].variable in hidden:
                changes[index] = (
                    changes[index]._replace(old=MASK) if field == "old" else changes[index]._replace(new=MASK)
                )
    keys = {key for _, key in names}
    declarations = (
        (item._replace(old=MASK) if field == "old" else item._replace(new=MASK))
        if item.name in keys and item.option in (None, "default", "choices") and getattr(item, field)
        else item
        for item in diff.declarations
    )
    return diff._replace(changes=tuple(changes), declarations=tuple(declarations), unchanged={})


def _holding(side: Snapshot, where: Selection, keys: list[str], names: set[Name]) -> set[str]:
    """In doubt, a value holds one of these."""
    try:
        entries = plan_for(side, where, keys).entries
    except Refusal:
        return set(keys)
    found = set(keys) - entries.keys()
    for key in in_order(entries)[0]:
        if _name(where.job, key) in names or not found.isdisjoint(inputs(entries[key].source)):
            found.add(key)
    return found
