"""Say whether a failed run's context differed from the last success. It names variables, and never shows a value."""

from collections.abc import Sequence
from contextlib import closing, suppress
from contextvars import copy_context
from threading import Thread

from configsvc.commands.runs.diff import RunDiff, compare_runs
from configsvc.commands.runs.plan_cache import PlanCache, has_all_inputs
from configsvc.commands.shared.arguments import Arguments
from configsvc.model.runs import STATE
from configsvc.model.text import listed
from configsvc.review.runs.compare import NOW, UNCERTAIN, Cause

_MAX_RUNS = 3
_MAX_NAMES = 4
_MAX_SECONDS = 5.0


def failure_notes(arguments: Arguments, failed: Sequence[str]) -> list[str]:
    """Return a line for each of the first failed runs that differs in its own way. It never fails, nor waits long."""
    arguments = arguments._replace(timeout=min(arguments.timeout, _MAX_SECONDS))
    notes: dict[str, str] = {}

    def look() -> None:
        with suppress(Exception), closing(arguments.stores()) as stores:  # Nothing may hide the job's exit status.
            if not stores.is_named and stores.is_absent:
                return
            runs, plans = stores.store.runs, PlanCache(stores)
            for id in failed[:_MAX_RUNS]:
                other = runs.last_success(id)
                if not (other and has_all_inputs(other) and has_all_inputs(run := runs.get(id))):
                    continue
                if summary := _summary(compare_runs(stores, plans, run, other, in_full=False)):
                    notes.setdefault(summary, f"ctx: {summary}. To see why: ctx runs diff {id}")

    thread = Thread(target=copy_context().run, args=(look,), daemon=True)
    thread.start()
    thread.join(arguments.timeout)
    return list(notes.copy().values())


def _summary(diff: RunDiff) -> str | None:
    if names := [each.name for each in diff.differences if not each.causes or any(map(_is_unexpected, each.causes))]:
        rollouts = sorted({cause.rollout for each in diff.differences for cause in each.causes if cause.rollout})
        through = f", through the rollout{'s' * (len(rollouts) > 1)} {listed(rollouts, _MAX_NAMES)}" if rollouts else ""
        return f"This run differs from the last success in {listed(names, _MAX_NAMES)}{through}"
    return "This run read other files than the last success" if diff.other_documents else None


def _is_unexpected(cause: Cause) -> bool:
    """Return whether a cause is certain, and is not one that every run has."""
    if cause.kind == STATE:
        return cause.changed_by is not None or cause.new_version is None
    return cause.kind not in (NOW, *UNCERTAIN)
