"""What must hold before documents become a revision, and what that revision then does."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple, TypeAlias

from configsvc.db.access import Access
from configsvc.db.change_requests import StoredRequest
from configsvc.documents.contents import applied, check_path
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller
from configsvc.model.change_requests import ChangeRequest, Protection
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.revisions import Touched
from configsvc.model.text import counted
from configsvc.model.variables import JOB
from configsvc.review.diff.compare import compare, touched_environments
from configsvc.review.diff.effect import affected_environments, effect_digest
from configsvc.review.merge.documents import Contents, changed, merge, subject
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.secret_history import exposure_warnings, rotation_warnings
from configsvc.store.local.allowances import patterns_for
from configsvc.store.local.permissions import require_effect
from configsvc.store.local.visibility import require_own_defaults, require_own_parents, seen_problems


class Prepared(NamedTuple):
    old: Snapshot
    new: Snapshot
    part: Affected
    diff: Diff
    """The effect, intermediates included."""
    warnings: tuple[Problem, ...]

    def digest(self) -> str:
        return effect_digest(self.part.old, self.part.new, self.diff)


def prepare(
    caller: Caller, old: Snapshot, changes: Mapping[str, bytes | None], progress: Progress, is_rollback: bool
) -> Prepared:
    """Refuses an invalid result, and an effect beyond the caller's scope.

    A rollback holds only what was published, so what a draft may not hold is a warning there.
    """
    for path in changes:
        check_path(path)
    new = old.edited(changes)
    # What is published is valid, so only what the changes bear on needs checking.
    part = affected_by_edit(old, new)
    if caller.grant.environments:
        require_own_parents(caller, part.old, part.new)
        require_own_defaults(caller, part.old, part.new)
    touched = touched_environments(old, new, changes) & set(new.environment_names.values())
    problems = seen_problems(caller, part.problems(sorted(touched), progress, strict=not is_rollback))
    refuse_errors(problems)
    diff = compare(part.old, part.new, intermediates=True, progress=progress)
    require_effect(caller, diff)
    warnings = *exposure_warnings(diff, new), *problems, *rotation_warnings(diff, old, new, changes)
    return Prepared(old, new, part, diff, warnings)


def shown(caller: Caller, diff: Diff) -> Diff:
    """A permitted effect, without intermediates or anything of other environments."""
    return diff._replace(
        changes=tuple(change for change in diff.changes if change.exported),
        environments=tuple(pair for pair in diff.environments if caller.grant.covers(pair[1])),
        unchanged={},
    )


def touched_by(diff: Diff) -> list[Touched]:
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in diff.changes:
        group, _, name = change.variable.partition(".")
        is_for_all = change.job is None and change.customer is None
        names[change.environment, f"jobs/{change.job}" if group == JOB else group] += [name] * is_for_all
    for item in diff.declarations:
        for environment in item.environments:
            names[environment, item.schema] += []
    return [Touched(environment, group, tuple(variables)) for (environment, group), variables in names.items()]


# A request's documents against any head: what they become, what they would do, and which work they are.

Edits: TypeAlias = Mapping[str, bytes | None]
Subjects: TypeAlias = Mapping[str, list[str]]


def rebased(base: Contents, changes: Edits, head: Contents) -> dict[str, bytes | None]:
    """The changes that do to `head` what these did to `base`. Refuses a conflict."""
    merged = merge(base, applied(base, changes), head, files=changes)
    message, hint = "This was changed in another way since the request was made.", "Pull, then push again."
    conflicts = [
        Problem("conflict", message, hint, file, variable=subject(file, keys) if keys else None)
        for file, keys, *_ in merged.conflicts
    ]
    refuse_errors([*conflicts, *merged.unreadable])
    result = merged.documents
    return {path: result.get(path) for path in sorted(changes) if head.get(path) != result.get(path)}


def guarding(protections: Iterable[Protection], diff: Diff) -> list[Protection]:
    names = {name.casefold() for name in affected_environments(diff)}
    return [item for item in protections if item.environment.casefold() in names]


def subjects_of(before: Contents, changes: Edits) -> Subjects:
    return {path: changed(path, before.get(path, b""), content or b"") for path, content in changes.items()}


def overlap(one: Subjects, other: Subjects) -> bool:
    return any(one[path] == other[path] or set(one[path]) & set(other[path]) for path in one.keys() & other.keys())


def includes(new: Subjects, old: Subjects) -> bool:
    """Whether the new work says something of all that the old one changes."""
    return all(
        path in new and (set(names) <= set(new[path]) if names else not new[path]) for path, names in old.items()
    )


def under(request: ChangeRequest, guards: list[Protection]) -> ChangeRequest:
    """A request that no longer reaches anything protected still takes one approval."""
    required = max((guard.approvals for guard in guards), default=1)
    return request._replace(environments=tuple(guard.environment for guard in guards), required=required)


# Warnings about a change that only the store can give: whom it strands, and what in it was rejected before.

_NAMED = 10


def stranded(prepared: Prepared, access: Access, now: datetime) -> Iterator[Problem]:
    """Tokens and allowances go by an environment's name, and a push must not grant anything, so they do not follow."""
    gone = [name for key, name in prepared.old.environment_names.items() if key not in prepared.new.environment_names]
    if not gone:
        return
    state = access.state()
    grants = [token.grant for token in state.tokens.values() if token.state(now) == "active"]
    for name in gone:
        tokens = sum(1 for grant in grants if grant.environments and grant.covers(name))
        allowances = len(patterns_for(state.allowances, name))
        if tokens or allowances:
            message = (
                f"This renames or removes {name}, and its runners can then fetch nothing. That name keeps "
                f"{counted(tokens, 'live token')} and {counted(allowances, 'allowance')}."
            )
            hint = (
                "For a new name, an admin runs `ctx token create` and `ctx allow`, and runners take the new name and "
                f"token. Clear the old ones with `ctx token revoke` and `ctx allow --env {name} --remove`."
            )
            yield Problem("stranded-runners", message, hint, environment=name, warning=True)


def rejected_before(
    changes: Edits, subjects: Subjects, rejected: Iterable[StoredRequest], documents: Callable[[int], Edits]
) -> Iterator[Problem]:
    """A rejected edit stays in its pusher's files, and so comes along with the next push."""
    for old in rejected:
        id = old.request.id
        if overlap(old.subjects, subjects) and (names := _repeated(changes, subjects, documents(id), old.subjects)):
            more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
            message = (
                f"This repeats a change of request {id}, which {old.request.closed_by} rejected: "
                f"{', '.join(names[:_NAMED])}{more}."
            )
            hint = f"See why with `ctx change show {id}`. If it is not meant, take it out of the files and push again."
            yield Problem("rejected-before", message, hint, warning=True)


def _repeated(changes: Edits, subjects: Subjects, old: Edits, old_subjects: Subjects) -> list[str]:
    """What both change, to the same result."""
    found = []
    for path in sorted(subjects.keys() & old_subjects.keys()):
        if shared := [name for name in subjects[path] if name in old_subjects[path]]:
            differing = set(changed(path, old.get(path) or b"", changes[path] or b""))
            found += [f"{name} in {path}" for name in shared if name not in differing]
        elif old.get(path) == changes[path]:
            found.append(path)
    return found
