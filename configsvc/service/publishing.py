"""What must hold before documents become a revision, and what that revision then does."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from configsvc.model.access import Caller
from configsvc.model.changes import Diff
from configsvc.model.documents import check_path
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.revisions import Touched
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import JOB
from configsvc.review.diff import compare, touched_environments
from configsvc.review.effects import effect_digest
from configsvc.review.hindsight import exposure_warnings, rotation_warnings
from configsvc.review.narrowing import Narrowed, narrowed
from configsvc.service.permissions import require_effect
from configsvc.service.visibility import require_own_defaults, require_own_parents, seen_problems


class Prepared(NamedTuple):
    old: Snapshot
    new: Snapshot
    part: Narrowed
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
    part = narrowed(old, new)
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
