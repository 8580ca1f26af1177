"""What must hold before documents become a revision, and what that revision then does."""

from collections import defaultdict
from collections.abc import Mapping

from configsvc.model.changes import Diff
from configsvc.model.documents import InMemory, check_path
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.revisions import Touched
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import JOB
from configsvc.resolve.validate import validate
from configsvc.review.diff import compare, touched_environments


def prepare(
    before: Mapping[str, bytes], changes: Mapping[str, bytes | None], progress: Progress
) -> tuple[Diff, tuple[Problem, ...]]:
    """The effect of these changes, intermediates included, and their warnings. Refuses an invalid result."""
    for path in changes:
        check_path(path)
    after = {path: content for path, content in {**before, **changes}.items() if content is not None}
    old, new = Snapshot(InMemory(before)), Snapshot(InMemory(after))
    # What is published is valid, so only what the changes bear on needs checking.
    touched = touched_environments(old, new, changes) & set(new.environment_names.values())
    problems = validate(new, sorted(touched), progress=progress)
    refuse_errors(problems)
    return compare(old, new, intermediates=True, progress=progress), tuple(problems)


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
