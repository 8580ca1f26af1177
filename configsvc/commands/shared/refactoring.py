"""Make a refactoring in a draft, and save it only with proof that every job gets what it got before."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.state_renames import follow_renames
from configsvc.commands.shared.stores import Stores
from configsvc.documents.layout import place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.writer.imported_json import read_record
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.renames import Renames
from configsvc.model.variables import JOB, group_of
from configsvc.refactor.loaded_files import names_left_in_loaded_files
from configsvc.refactor.side_effects import dropped_defaults, new_name_clashes
from configsvc.refactor.tidy.ended_rollouts import ended_rollouts
from configsvc.resolve.validate import validate
from configsvc.review.canonical import renamed_key
from configsvc.review.equivalence import differences
from configsvc.review.inheritance import INHERITANCE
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
    state_note: str | None = None
    """Says when state moves, if the change concerns any."""

    @property
    def changes_inheritance(self) -> bool:
        """Return whether a job may get other values when another job runs it. The warnings say which."""
        return any(problem.code == INHERITANCE for problem in self.warnings)


def refactor(
    workspace: Workspace, change: Callable[[Draft], Renames], dry_run: bool = False, stores: Stores | None = None
) -> Refactored:
    """Apply a change to the workspace's files and to `imported.json`, or raise Refusal and leave them as they are.

    A change that may rename a job, a customer or a job's own variable needs `stores`, so that state follows it.
    """
    with drafting(workspace) as draft:
        renames = change(draft)
        secrets = lock.once_secret if (lock := ctx_lock.read(workspace.root)) else frozenset()
        old, new = Snapshot(draft.before, secrets), Snapshot(draft.after, secrets)
        if cleared := [file for file in ended_rollouts(old, datetime.now(UTC)) if file not in new.contents]:
            old = old.edited(dict.fromkeys(cleared))  # No run gets them any more, so the proof leaves them out.
        refuse_errors(
            problems := [*differences(old, new, renames), *names_left_in_loaded_files(workspace, old, renames)]
        )
        refuse_errors(problems := [*problems, *_added_problems(old, new, renames)])
        problems += [*new_name_clashes(old, new, renames), *dropped_defaults(old, new, renames)]
        record = read_record(workspace.root)
        record.follow(renames)
        recorded = record.changed()
        removed = [path for path in draft.changed if path not in new.contents]
        result = Refactored(sorted({*draft.changed, *recorded}), problems, renames, removed, draft.moves)
        if not dry_run:
            if stores:
                result = result._replace(state_note=follow_renames(stores, new, renames))
            draft.save(recorded)
        return result


def _added_problems(old: Snapshot, new: Snapshot, renames: Renames) -> list[Problem]:
    """Return the problems that the old files did not have. Messages and paths are not compared, since they change."""
    part = affected_by_edit(old, new)
    if not (found := part.problems()):
        return []
    known = set[tuple[str, str | None, str, str | None]]()
    moved_to_groups = set[tuple[str, str | None, str]]()
    for problem in validate(part.old):
        job, key = _job_of(problem), problem.variable or ""
        key = renamed_key(renames, key, job) if "." in key else key
        known.add((problem.code, problem.environment, key, job and renames.jobs.get(job, job)))
        if key != problem.variable and group_of(problem.variable or "") == JOB:
            moved_to_groups.add((problem.code, problem.environment, key))

    def is_known(problem: Problem) -> bool:
        """Return whether the same job or the variable's group had it. A group may take over a job's problem."""
        subject, job = (problem.code, problem.environment, problem.variable or ""), _job_of(problem)
        of_group = group_of(subject[2]) != JOB and (
            (*subject, None) in known or (not job and subject in moved_to_groups)
        )
        return of_group or (*subject, job) in known

    return [problem for problem in found if not is_known(problem)]


def _job_of(problem: Problem) -> str | None:
    """Return the job in whose context or file a problem was found."""
    if (context := problem.context or "").startswith("job "):
        return context.removeprefix("job ").partition(", ")[0]
    folder, _, name = (problem.file or "").rpartition("/")
    place = place_of(problem.file or "")
    return name.rpartition(".")[0] if folder == "schemas/jobs" else place.job if place else None
