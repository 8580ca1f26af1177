"""Save a draft only if it adds no problem. Problems that were there before do not stand in the way of mending."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import SHARED_SECRET, Problem, refuse_errors
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from configsvc.workspace.draft import Draft

_BETWEEN_VALUES = ("rule-broken", "not-distinct", SHARED_SECRET, "override-conflict")
"""Problems that no single value is to blame for, so that mending one may take several edits."""


class Saved(NamedTuple):
    files: list[str]
    warnings: list[Problem]
    """New warnings, and what a new environment still needs."""


def save(
    draft: Draft,
    *,
    written: Collection[tuple[str, str]] = (),
    rename: Callable[[str], str] = str,
    is_to_do: Callable[[Problem], bool] = lambda _: False,
    dry_run: bool = False,
) -> Saved:
    """Raises Refusal with the problems that the draft adds, unless they are warnings or `is_to_do` makes them so.

    `written` has the file and the variable of each value that was just given: a bad value is no excuse for another.
    `rename` turns the text of an old problem into what it would read after the change.
    """
    part = affected_by_edit(Snapshot(draft.before), Snapshot(draft.after))
    added = part.problems()
    if added:
        known = {rename(_identity(problem)) for problem in validate(part.old)}
        added = [
            problem._replace(warning=problem.warning or is_to_do(problem))
            for problem in added
            if rename(_identity(problem)) not in known
            or ((problem.file, problem.variable) in written and problem.code not in _BETWEEN_VALUES)
        ]
    refuse_errors(added)
    if not dry_run:
        draft.save()
    return Saved(draft.changed, added)


def _identity(problem: Problem) -> str:
    """What stays the same about a problem when the lines and the values around it change."""
    if problem.code == "rule-broken":
        subject = problem.hint  # It quotes the rule, where the message quotes the values.
    elif problem.code in ("not-distinct", SHARED_SECRET):
        subject = str(problem.variable)  # The message names just one of those who share the value.
    else:
        subject = f"{problem.variable} {problem.message}"
    return " ".join(map(str, (problem.code, problem.file, problem.environment, re.sub(r"(:|line )\d+", "", subject))))
