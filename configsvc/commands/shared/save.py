"""Save a draft only if it adds no problem. Existing problems do not block it, so they can be fixed one at a time."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import SHARED_SECRET, Problem, refuse_errors
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from configsvc.workspace.draft import Draft

_MULTI_VALUE_CODES = ("rule-broken", "not-distinct", SHARED_SECRET, "override-conflict")
"""Problems that involve several values, so that fixing one may take several edits."""


class Saved(NamedTuple):
    files: list[str]
    warnings: list[Problem]
    """New warnings, and what a new environment still needs."""
    state_note: str | None = None
    """Says when state moves, if the change concerns any."""


def save(
    draft: Draft,
    *,
    written: Collection[tuple[str, str]] = (),
    rename: Callable[[str], str] = str,
    is_to_do: Callable[[Problem], bool] = lambda _: False,
    dry_run: bool = False,
) -> Saved:
    """Save the draft, or raise Refusal with the errors that it adds. `is_to_do` turns an error into a warning.

    `written` holds the file and variable of each value just set. An error in one of those is refused even if the old
    value had the same error. `rename` converts the text of an old problem to what it would be after the change.
    """
    part = affected_by_edit(Snapshot(draft.before), Snapshot(draft.after))
    added = part.problems()
    if added:
        known = {rename(_identity(problem)) for problem in validate(part.old)}
        added = [
            problem._replace(warning=problem.warning or is_to_do(problem))
            for problem in added
            if rename(_identity(problem)) not in known
            or ((problem.file, problem.variable) in written and problem.code not in _MULTI_VALUE_CODES)
        ]
    refuse_errors(added)
    if not dry_run:
        draft.save()
    return Saved(draft.changed, added)


def _identity(problem: Problem) -> str:
    """Return a key for a problem that stays the same when the lines and values around it change."""
    if problem.code == "rule-broken":
        subject = problem.hint  # It quotes the rule, where the message quotes the values.
    elif problem.code in ("not-distinct", SHARED_SECRET):
        subject = str(problem.variable)  # The message names only one of those that share the value.
    else:
        subject = f"{problem.variable} {problem.message}"
    return " ".join(map(str, (problem.code, problem.file, problem.environment, re.sub(r"(:|line )\d+", "", subject))))
