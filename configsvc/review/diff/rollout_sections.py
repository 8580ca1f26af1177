"""Show each rollout of a Diff as a section: its values, then each stage with its time and its jobs, then its end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import zip_longest

from configsvc.model.diff import (
    ADDED,
    AFFECTED,
    CHANGED,
    FINISHED,
    REMOVED,
    Change,
    Diff,
    RolloutChange,
    RolloutSummary,
    StageEffect,
    change_key,
)
from configsvc.model.text import counted, listed
from configsvc.review.diff.display import Marked, format_value, marked_pair, visible
from configsvc.review.diff.rows import UNCHANGED, Named, Phrase, Row, Section, names_phrase, row


def without_finished(diff: Diff) -> Diff:
    """Leave out the changes and the jobs that only come from finishing a rollout which everyone has."""
    finished = [each for each in diff.rollouts if each.is_finished_for_all]
    if not finished:
        return diff
    covered = {change_key(change) for each in finished for change in each.covered}
    changes = tuple(change for change in diff.changes if change_key(change) not in covered)
    names = {each.environment for each in finished}
    others = {each.environment for each in changes} | {each.environment for each in diff.rollouts}
    # The jobs are those of all environments together, so they all stay if another environment differs too.
    is_alone = len(names) == 1 and others <= names
    is_alone &= all(set(item.environments) <= names for item in diff.declarations)
    same = {job for each in finished for job in each.unaffected_jobs} if is_alone else set()
    same -= {job for each in diff.rollouts if each not in finished for job in each.jobs}
    return diff._replace(changes=changes, jobs=tuple(job for job in diff.jobs if job not in same))


def rollouts_summary(diff: Diff) -> str:
    """Count the rollouts, as in "Rollouts: 1 added. ". The text is empty if there is nothing to show."""
    counts = Counter(each.kind for each in diff.rollouts if _is_shown(each))
    return f"Rollouts: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}. " if counts else ""


def rollout_sections(diff: Diff) -> Iterator[Section]:
    for rollout in filter(_is_shown, diff.rollouts):
        names = Named(visible(rollout.name)), " in ", Named(visible(rollout.environment))
        yield Section(("Rollout ", *names, f": {_outcome(rollout)}"), list(_rows(rollout, diff)), "What")


def _is_shown(rollout: RolloutChange) -> bool:
    """An ordinary change that a rollout only hides has a note in its own row."""
    return rollout.kind != AFFECTED or bool(rollout.changes)


def _outcome(rollout: RolloutChange) -> str:
    if rollout.is_finished_for_all:
        return "finished, so the ordinary files now hold the values that every run has"
    if rollout.kind == FINISHED:
        return "finished, so every run gets its values at once"
    if rollout.kind == REMOVED and rollout.old and rollout.old.stages_begun:
        return "removed while in force, so the old values are back at once"
    if rollout.kind == REMOVED and rollout.old and rollout.old.stages_begun == 0:
        return "removed after its end" if rollout.has_ended else "removed before it has begun"
    outcome = "what it computes changes" if rollout.kind == AFFECTED else rollout.kind
    return f"{outcome}, but it has ended" if rollout.has_ended else outcome


def _rows(rollout: RolloutChange, diff: Diff) -> Iterator[Row]:
    old, new = rollout.old, rollout.new
    descriptions = (summary.description if summary else "" for summary in (old, new))
    if (described := _text_row("description", *descriptions)) and described.kind != UNCHANGED:
        yield described
    if rollout.is_finished_for_all:
        for change in rollout.covered:
            value = Marked(format_value(change.new))
            yield _value_row(change, diff)._replace(kind=UNCHANGED, old=value, new=value, flag="")
    elif rollout.kind == CHANGED:
        yield from (_value_row(change, diff, ("in place of its earlier version",)) for change in rollout.changes)
        yield from (_value_row(change, diff, ("without and with the rollout",)) for change in rollout.values)
    elif not (rollout.kind == REMOVED and old and old.stages_begun == 0):
        yield from (_value_row(change, diff) for change in (*rollout.values, *rollout.changes))
    if new:
        # A value that changes nothing today would still hide later changes.
        shown = {change.variable for change in rollout.values}
        note = ("set, but no run gets a different value",)
        yield from (Row(ADDED, visible(key), None, None, (note,)) for key in new.variables if key not in shown)
    yield from _schedule_rows(old, new)


def _value_row(change: Change, diff: Diff, *notes: Phrase) -> Row:
    found = row(change, diff, in_rollout=True)
    return found._replace(notes=(*notes, *found.notes))


def _schedule_rows(old: RolloutSummary | None, new: RolloutSummary | None) -> Iterator[Row]:
    latest = new or old
    if latest is None:
        return
    for number, (was, now) in enumerate(zip_longest(old.stages if old else (), new.stages if new else ()), 1):
        found = _text_row(f"stage {number}", _stage_text(was), _stage_text(now))
        assert found
        begun = [("has begun",)] if now and number <= (latest.stages_begun or 0) else []
        yield found._replace(notes=(*found.notes, *begun, *([_jobs_note(now)] if now else ())))
    if end := _text_row("until", *(time_text(each.until) if each and each.until else "" for each in (old, new))):
        yield end._replace(notes=(*end.notes, ("then the old values are back",))) if new and new.until else end


def _text_row(subject: str, old: str, new: str) -> Row | None:
    """Return the row of a part of a rollout, or None if neither side has it."""
    old, new = visible(old), visible(new)
    if old and new and old != new:
        return Row(CHANGED, subject, *marked_pair(old, new))
    if old and new:
        return Row(UNCHANGED, subject, Marked(old), Marked(new))
    if old or new:
        return Row(REMOVED, subject, Marked(old), None) if old else Row(ADDED, subject, None, Marked(new))
    return None


def _stage_text(stage: StageEffect | None) -> str:
    if stage is None:
        return ""
    audience = " and ".join(filter(None, (_names("job", stage.jobs), _names("customer", stage.customers))))
    wait = f", after {counted(stage.after_successes, 'successful run')}" if stage.after_successes else ""
    return f"{time_text(stage.start)} for {audience or 'everyone'}{wait}"


def _names(kind: str, names: Sequence[str]) -> str:
    return f"{kind}{'s' * (len(names) > 1)} {listed(sorted(names))}" if names else ""


def _jobs_note(stage: StageEffect) -> Phrase:
    children = (", and any child jobs",) if stage.jobs and stage.jobs_affected else ()
    if not stage.jobs_affected:
        return ("affects only child jobs, if any",) if stage.jobs else ("affects no job",)
    return (f"affects {counted(len(stage.jobs_affected), 'job')}: ", *names_phrase(stage.jobs_affected), *children)


def time_text(time: datetime) -> str:
    """Format a time in UTC, so that everyone who reviews it reads the same."""
    time = time.astimezone(UTC)
    return f"{time:%a %Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} UTC"
