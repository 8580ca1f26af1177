"""Make a refactoring in a draft, and save it only with proof that every job gets what it got before."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.importers.writer.imported_json import read_record
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.renames import Renames
from configsvc.refactor.loaded_files import names_left_in_loaded_files
from configsvc.resolve.validate import validate
from configsvc.review.equivalence import differences
from configsvc.review.scope.affected import affected_by_edit
from configsvc.workspace import ctx_lock
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace


class Refactored(NamedTuple):
    files: list[str]
    """The files that were written or deleted, by their new paths."""
    warnings: list[Problem]
    renames: Renames
    removed: list[str]
    """Those of `files` that were deleted."""
    moved: list[tuple[str, str]]
    """The old and new path of each file and folder that was moved."""


def refactor(workspace: Workspace, change: Callable[[Draft], Renames], dry_run: bool = False) -> Refactored:
    """Apply a change to the workspace's files and to `imported.json`, or raise Refusal and leave them as they are."""
    with drafting(workspace) as draft:
        renames = change(draft)
        secrets = lock.once_secret if (lock := ctx_lock.read(workspace.root)) else frozenset()
        old, new = Snapshot(draft.before, secrets), Snapshot(draft.after, secrets)
        refuse_errors(
            problems := [*differences(old, new, renames), *names_left_in_loaded_files(workspace, old, renames)]
        )
        refuse_errors(problems := [*problems, *_added_problems(old, new, renames)])
        record = read_record(workspace.root)
        record.follow(renames)
        recorded = record.changed()
        removed = [path for path in draft.changed if path not in new.contents]
        result = Refactored(sorted({*draft.changed, *recorded}), problems, renames, removed, draft.moves)
        if not dry_run:
            draft.save(recorded)
        return result


def _added_problems(old: Snapshot, new: Snapshot, renames: Renames) -> list[Problem]:
    """Return the problems that the old files did not have. Messages and paths are not compared, since they change."""
    part = affected_by_edit(old, new)
    if not (found := part.problems()):
        return []
    moved: dict[str, set[str]] = defaultdict(set)
    for source, target in renames.variables.items():
        moved[source.key].add(target.key)

    def keys(variable: str) -> set[str]:
        group, dot, name = variable.partition(".")
        return {renames.groups.get(group, group) + dot + name, *moved.get(variable, ())}

    known = {(p.code, p.environment, key) for p in validate(part.old) for key in keys(p.variable or "")}
    return [problem for problem in found if (problem.code, problem.environment, problem.variable or "") not in known]
