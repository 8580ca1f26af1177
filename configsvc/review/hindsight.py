"""What was stored in the open and marked `secret` later: it is masked for people, and must be rotated."""

from collections import defaultdict
from collections.abc import Container, Iterable
from weakref import WeakKeyDictionary

from configsvc.model.changes import Change, Declaration, Diff
from configsvc.model.definitions import MASK, is_bare_reference
from configsvc.model.documents import InMemory
from configsvc.model.mentions import Mentions
from configsvc.model.problems import Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import JOB, Variable, group_of
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.secrecy import holding
from configsvc.resolve.select import plan_for
from configsvc.review.parts import owner_of

Name = tuple[str | None, str]
"""A variable's key, with the job if it is that job's own."""

_SECRETS: WeakKeyDictionary[Snapshot, dict[Name, Variable]] = WeakKeyDictionary()


def masked(diff: Diff, old: Snapshot, new: Snapshot, *later: Snapshot) -> Diff:
    """Without the values that only another of these marks secret, or what is computed from them."""
    was, now = (_newly_secret(side, [old, new, *later]) for side in (old, new))
    if was:
        diff = _masked_changes(diff, "old", old, was, {b: a for a, b in diff.environments})
    if now:
        diff = _masked_changes(diff, "new", new, now, {})
        diff = _without_unchanged(diff, new, now)
    # The comparison itself has masked the declarations of what either side marks.
    if unmarked := (was | now) - _secrets(old).keys() - _secrets(new).keys():
        diff = diff._replace(declarations=tuple(_masked_declarations(diff.declarations, unmarked)))
    return diff


def marked_in(later: Snapshot, plan: Plan) -> set[str]:
    """The keys of an older plan that it marks secret. Only their own schemas are read."""
    return {key for key in plan.entries if _is_marked(later, _name(plan.selection.job, key))}


def rotation_warnings(diff: Diff, old: Snapshot, new: Snapshot) -> list[Problem]:
    names = _newly_secret(old, [new]) if any(item.option == "secret" for item in diff.declarations) else set()
    keys = {c.variable for c in diff.changes if c.old == MASK and _name(c.job, c.variable) in names}
    message = "This becomes a secret, but the history still holds its earlier value."
    hint = "Rotate it: whoever may read the store can read the old one."
    return [Problem("secret-in-history", message, hint, variable=key, warning=True) for key in sorted(keys)]


def dropped_secrets(diff: Diff) -> list[Declaration]:
    """Of the variables that stay, and lose `secret`."""
    return [item for item in diff.declarations if item.option == "secret" and item.old == "true"]


def exposure_warnings(diff: Diff) -> list[Problem]:
    message = "This stops being a secret."
    hint = "What is written for it, now and in the history, shows unmasked. Keep `secret: true` unless that is meant."
    return [Problem("secret-dropped", message, hint, variable=d.name, warning=True) for d in dropped_secrets(diff)]


def removed_secrets(old: Snapshot, new: Snapshot) -> list[Variable]:
    return [variable for name, variable in _secrets(old).items() if _is_marked(new, name) is None]


def is_open_in(variable: Variable, schema: bytes) -> bool:
    """Whether this text of its schema has the variable without `secret`."""
    path = variable.file or ""
    return _is_marked(Snapshot(InMemory({path: schema})), _name(owner_of(path).job, variable.key)) is False


def unmasking_warning(variable: Variable) -> Problem:
    message = "This secret goes, and with it the masking of the revisions from before it was one."
    hint = "If you have not rotated it since then, do: their diffs now show what it was."
    return Problem("secret-in-history", message, hint, variable.file, variable=variable.key, warning=True)


def _name(job: str | None, key: str) -> Name:
    return job if group_of(key) == JOB else None, key


def _is_marked(snapshot: Snapshot, name: Name) -> bool | None:
    """None if it has no such variable."""
    job, key = name
    group, _, own = key.partition(".")
    schema = snapshot.job(job) if job else snapshot.group(group)
    variable = schema.variables.get(own) if schema else None
    return bool(variable.secret) if variable else None


def _secrets(snapshot: Snapshot) -> dict[Name, Variable]:
    """Only the schemas that have the word are parsed."""
    if snapshot not in _SECRETS:
        groups, jobs = (snapshot.layout.listing(folder) for folder in ("schemas", "schemas/jobs"))
        readers = {groups.path(name): (snapshot.group, name) for name in snapshot.group_names}
        readers |= {jobs.path(name): (snapshot.job, name) for name in snapshot.job_names}
        paths = Mentions({path: snapshot.documents.read(path) for path in readers}).of(["secret"])
        _SECRETS[snapshot] = {
            _name(schema.name, variable.key): variable
            for schema in filter(None, (read(name) for read, name in map(readers.__getitem__, paths)))
            for variable in schema.variables.values()
            if variable.secret
        }
    return _SECRETS[snapshot]


def _newly_secret(side: Snapshot, others: list[Snapshot]) -> set[Name]:
    marked = {name for other in others if other is not side for name in _secrets(other)}
    return {name for name in marked - _secrets(side).keys() if _is_marked(side, name) is False} if marked else set()


def _masked_changes(diff: Diff, field: str, side: Snapshot, names: set[Name], environments: dict[str, str]) -> Diff:
    def hide(change: Change) -> Change:
        return change._replace(old=MASK) if field == "old" else change._replace(new=MASK)

    changes, rows = list(diff.changes), defaultdict(list)
    for index, change in enumerate(changes):
        if getattr(change, field) not in (None, ""):
            environment = environments.get(change.environment, change.environment)
            rows[Selection(environment, change.job, change.instance, change.customer)].append(index)
    for where, indexes in rows.items():
        hidden = _holding(side, where, [changes[index].variable for index in indexes], names)
        for index in indexes:
            if changes[index].variable in hidden:
                changes[index] = hide(changes[index])
    return diff._replace(changes=tuple(changes))


def _without_unchanged(diff: Diff, side: Snapshot, names: set[Name]) -> Diff:
    keys = defaultdict(list)
    for environment, key in diff.unchanged:
        keys[environment].append(key)
    hidden = {(name, key) for name, own in keys.items() for key in _holding(side, Selection(name), own, names)}
    return diff._replace(unchanged={cell: MASK if cell in hidden else data for cell, data in diff.unchanged.items()})


def _masked_declarations(declarations: Iterable[Declaration], names: set[Name]) -> Iterable[Declaration]:
    for item in declarations:
        job = item.schema.partition("jobs/")[2] or None
        # A job's own variable is named after its job, but its formula by its key.
        key = f"{JOB}.{item.name.removeprefix(f'{job}.')}" if job and item.what == "variable" else item.name
        is_quoting = item.option in ("default", "choices") or item.what == "formula"
        is_summary = item.what == "variable" and item.option is None and "choices: " in (item.old or item.new or "")
        is_hidden = (is_quoting or is_summary) and _name(job, key) in names
        yield item._replace(old=item.old and MASK, new=item.new and MASK) if is_hidden else item


def _holding(side: Snapshot, where: Selection, keys: list[str], names: Container[Name]) -> set[str]:
    """In doubt, a value holds one of these. A bare reference does not: it shows as its name."""
    try:
        entries = plan_for(side, where, keys).entries
    except Refusal:
        return set(keys)
    marked = {key: entry.winner for key, entry in entries.items() if _name(where.job, key) in names}
    written = {key for key, winner in marked.items() if not (winner and is_bare_reference(winner))}
    return holding(entries, written | (set(keys) - entries.keys()))
