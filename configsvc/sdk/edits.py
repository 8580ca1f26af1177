"""Save a draft only if it adds no problem. Problems that were there before do not stand in the way of mending."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.snapshot import Snapshot
from configsvc.resolve.validate import validate
from configsvc.workspace.draft import Draft


class Saved(NamedTuple):
    files: list[str]
    warnings: list[Problem]
    """New warnings, and what a new environment still needs."""


def save(draft: Draft, *, rename: Callable[[str], str] = str, dry_run: bool = False) -> Saved:
    """`rename` turns the text of an old problem into what it would read after the change."""
    now = datetime.now(UTC)
    before = Snapshot(draft.before)
    added = validate(Snapshot(draft.after), now)
    if added:
        known = {rename(_identity(problem)) for problem in validate(before, now)}
        added = [problem for problem in added if _identity(problem) not in known]
    # An environment has to exist before its own values can be set.
    environments = {None, *map(rename, before.environment_names.values())}
    added = [p._replace(warning=True) if _is_to_do(p) and p.environment not in environments else p for p in added]
    if errors(added):
        raise Refusal(*added)
    if not dry_run:
        draft.save()
    return Saved(draft.changed, added)


def _is_to_do(problem: Problem) -> bool:
    return problem.code in ("missing-value", "not-distinct")


def _identity(problem: Problem) -> str:
    """What stays the same about a problem when the lines around it move."""
    message = re.sub(r"(:|line )\d+", "", problem.message)
    return " ".join(map(str, (problem.code, problem.file, problem.environment, problem.variable, message)))
