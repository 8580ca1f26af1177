"""Write recorded runs, their values and their differences as text or as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from configsvc.cli.shared.output import display_value, local_time, print_lines, print_table, printable, styled
from configsvc.commands.runs.diff import RunDiff
from configsvc.commands.runs.show import ShownRun
from configsvc.model.data import Data
from configsvc.model.definitions import MASK
from configsvc.model.problems import Problem
from configsvc.model.revisions import Revision
from configsvc.model.runs import FAILED, LOAD, PARENT, REFERENCE, ROW, SET, STATE, Input, RecordedRun
from configsvc.model.text import counted
from configsvc.resolve.recorded_inputs import why_omitted
from configsvc.review.runs import compare
from configsvc.review.runs.compare import Cause, Difference
from configsvc.review.runs.values import FILES, RunValue
from configsvc.store import wire

_HEADER = ("Run", "Started", "Context", "Status", "Revision", "Duration", "Host")
_SOURCES = {SET: "--set", LOAD: "a loaded file", ROW: "a row of --each", PARENT: "the parent run", STATE: "state"}
_ROLLOUT_EVENTS = {
    compare.BEGAN: "began",
    compare.REACHED: "reached the later run",
    compare.ENDED: "ended",
    compare.LEFT_OUT: "had not reached the later run",
}
_MAX_INLINE = 70


def as_data(item: Any) -> Data:
    """Convert records for `--format json`. Unlike the store's own JSON, it writes values as an export does."""
    if isinstance(item, Problem | Revision):
        return wire.to_json(item)
    if hasattr(item, "_asdict"):
        return {name: as_data(field) for name, field in item._asdict().items() if name != "details"}
    data: Data = [*map(as_data, item)] if isinstance(item, list | tuple) else item
    return data


def print_runs(runs: Sequence[RecordedRun]) -> None:
    print_table(_HEADER, map(_row, runs))


def print_run(shown: ShownRun) -> None:
    run = shown.run
    facts = [
        ("context", _context(run)),
        ("started", f"{local_time(run.started)}, by {run.actor}"),
        ("duration", _duration(run)),
        ("host", run.host),
        ("revision", str(run.revision or "none: unpublished files")),
        ("rollouts", ", ".join(f"{name} (stage {stage})" for name, stage in shown.rollouts.items())),
        ("run.now", shown.now and local_time(shown.now)),
        ("parent", run.parent),
        ("repeats", shown.like),
    ]
    print_lines([_bold(f"Run {run.id}: {_status(run)}")])
    print_lines(printable(f"  {label:<10}{text}") for label, text in facts if text)
    if shown.values:
        print_lines([""])
        print_table(("Name", "Value", "From"), ([_name(each), _value(each), _origin(each)] for each in shown.values))
    if shown.children:
        print_lines([""])
        rows = (_row(child.run, "  " * (child.depth - 1)) for child in shown.children)
        print_table(("Child", *_HEADER[1:]), rows)
        print_lines([f"There are more. See: ctx runs list --parent {run.id}"] * shown.more_children)
    if shown.results:
        print_lines(["", _bold("Results")])
        for result in shown.results:
            pairs = [f"{name}={display_value(data)}" for name, data in result.values.items()]
            print_lines([printable("  ".join(["", *pairs, *(f"{name} (not recorded)" for name in result.omitted)]))])
        print_lines([f"  {counted(shown.more_results, 'more row')}, not recorded"] * bool(shown.more_results))


def diff_lines(diff: RunDiff) -> Iterator[str]:
    """Yield the answer, the two runs, and the differences under their causes, revisions first."""
    if diff.differences:
        count = len(diff.differences)
        more = " The runs also read different files, so more may differ." * diff.other_documents
        yield _bold(f"{counted(count, 'value')} {'differs' if count == 1 else 'differ'}.{more}")
    elif diff.other_documents:
        yield _bold("The runs read different files, and their inputs show no difference.")
    else:
        yield _bold("Both runs got the same values." if diff.same else "Nothing that can be compared differs.")
    for sign, run in (("-", diff.other), ("+", diff.run)):
        version = f"revision {run.revision}" if run.revision else "unpublished files"
        yield printable(f"  {sign} {run.id}  {local_time(run.started)}  {_context(run)}, {version}, {_status(run)}")
    groups: dict[str, dict[str, Difference]] = {}
    caused = [(c, each) for each in diff.differences for c in each.causes or [Cause(FILES, each.name)]]
    for cause, each in sorted(caused, key=lambda pair: _rank(pair[0])):
        if cause.kind not in compare.UNCERTAIN:
            groups.setdefault(_heading(cause), {})[each.name] = each
    for heading, differences in groups.items():
        yield from ("", _bold(heading))
        width = max(map(len, differences))
        yield from (printable(line) for each in differences.values() for line in _change(each, width))
    if diff.uncertain:
        yield from ("", _bold("Cannot tell"))
        width = max(len(each.name) for each in diff.uncertain)
        for each in diff.uncertain:
            yield printable(f"  {each.name:<{width}}  {'; '.join(map(_uncertainty, each.causes))}")
    if diff.failed_children:
        yield from ("", _bold("Children that failed are compared separately"))
        for child in diff.failed_children:
            yield printable(f"  {_context(child)}, {_status(child)}: ctx runs diff {child.id}")


def _bold(text: str) -> str:
    return styled(printable(text), bold=True)


def _row(run: RecordedRun, indent: str = "") -> list[str]:
    version = str(run.revision or "files")
    return [
        indent + run.id,
        local_time(run.started),
        _context(run),
        _status(run),
        version,
        _duration(run),
        run.host or "",
    ]


def _context(run: RecordedRun) -> str:
    names = (
        run.environment,
        run.job,
        run.instance,
        run.customer,
        ",".join(run.groups),
        run.line and f"line {run.line}",
    )
    return " ".join(name for name in names if name)


def _status(run: RecordedRun) -> str:
    if run.problems:
        return f"{run.outcome} ({', '.join(run.problems)})"
    return f"{run.outcome} ({run.status})" if run.outcome == FAILED else run.outcome


def _duration(run: RecordedRun) -> str:
    minutes, seconds = divmod(round(run.milliseconds / 1000), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _name(value: RunValue) -> str:
    return value.name or f"({value.variable})"


def _value(value: RunValue | None) -> str:
    if value is None:
        return "(absent)"
    if any(read.unset for read in value.references) and not value.known:
        return "(not set)"
    if value.known:
        return display_value(value.value)
    if value.source is None:
        return "(no value)"
    return MASK if value.secret else "(not recorded)" if value.omitted else "(unknown)"


def _place(value: RunValue) -> str:
    return ":".join(str(part) for part in (value.file, value.line) if part)


def _origin(value: RunValue) -> str:
    place = _SOURCES.get(value.source or "", "")
    place = ", ".join(filter(None, (place, _place(value))))
    if value.omitted and not (value.secret or value.references):
        place += f"; not recorded, {why_omitted(value.omitted)}"
    parts = [value.definition, *filter(None, (_reading(read, value) for read in value.references))]
    return ", ".join(part for part in (place, *parts) if part)


def _reading(read: Input, value: RunValue) -> str | None:
    name = "" if (value.definition or "").startswith(read.name) else f"{read.name} "
    if read.unset:
        return f"{name}not set"
    if read.version is not None and not read.name.endswith(f"(version {read.version})"):
        return f"{name}version {read.version}"
    return f"{name}not recorded" if read.omitted and not value.secret else None


def _rank(cause: Cause) -> tuple[int, int]:
    is_routine = cause.kind == compare.NOW or (cause.kind == STATE and not cause.changed_by)
    return (2 if is_routine else 0 if cause.revision or cause.rollout else 1), -(cause.revision or 0)


def _heading(cause: Cause) -> str:
    if cause.kind in _ROLLOUT_EVENTS:
        return f"The rollout {cause.rollout} {_ROLLOUT_EVENTS[cause.kind]}"
    return _source_heading(cause) + (f" (rollout {cause.rollout})" if cause.rollout else "")


def _source_heading(cause: Cause) -> str:
    if cause.kind in (compare.REVISION, compare.RESEALED):
        text = (
            f"{'Resealed in revision' if cause.kind == compare.RESEALED else 'Revision'} {cause.revision or 'unknown'}"
        )
        if revision := cause.published:
            text += f", by {revision.author} at {local_time(revision.time)}: {revision.subject}"
        return text
    if cause.kind == compare.SECRET_VERSION:
        return f"Another version of {cause.subject}: {cause.old_version} -> {cause.new_version}"
    if cause.kind == STATE:
        return f"State, changed by {cause.changed_by} with `ctx state`" if cause.changed_by else "State"
    if cause.kind in _SOURCES:
        return f"Given by {_SOURCES[cause.kind]}"
    return {
        REFERENCE: f"Read from {cause.subject}",
        compare.NOW: "The time of the run (run.now)",
        compare.SELECTION: "Another environment, job, instance or customer",
    }.get(cause.kind, "Unpublished files")


def _side(value: RunValue | None, other: RunValue | None) -> str:
    """Describe one side of a difference, with its source or its definition if that is what changed."""
    text = _value(value)
    if value is None or other is None:
        return text
    if value.source != other.source and value.source in _SOURCES:
        return f"{text} ({_SOURCES[value.source]})"
    if not value.known and value.source == FILES and value.definition != other.definition:
        return value.definition or text
    return text


def _change(difference: Difference, width: int) -> list[str]:
    name, old, new, _ = difference
    before, after = _side(old, new), _side(new, old)
    if before == after:
        return [f"  {name:<{width}}  {after}"]
    if len(before + after) > _MAX_INLINE:
        return [f"  {name}", f"    - {before}", f"    + {after}"]
    return [f"  {name:<{width}}  {before} -> {after}"]


def _uncertainty(cause: Cause) -> str:
    if cause.kind == compare.NO_VERSIONS:
        return f"{cause.subject} has no versions"
    reason = f", {why_omitted(cause.omitted)}" if cause.omitted else ""
    return f"{cause.subject} was not recorded{reason}"
