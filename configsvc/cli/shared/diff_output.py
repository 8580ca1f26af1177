"""Print a Diff on a terminal. Values are never truncated, and the layout is the same in a pipe."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from configsvc.cli.shared.output import print_lines, styled
from configsvc.model.diff import ADDED, CHANGED, REMOVED, Diff
from configsvc.review.diff.display import Marked
from configsvc.review.diff.outline import Outline, outline
from configsvc.review.diff.rows import SIGNS, UNCHANGED, Row, Section, plain

_WIDTH = 110
_MAX_SUBJECT_WIDTH = 44
_MAX_VALUES_WIDTH = 60
_MAX_JOBS = 40
_MAX_ROWS_OF_FORMULA = 12
_ROWS_KEPT = 4
_COLOURS = {ADDED: "green", REMOVED: "red", CHANGED: "yellow", UNCHANGED: "reset"}
_NOT_SET = Marked("(not set)")


def print_diff(diff: Diff, old_label: str, new_label: str, *, err: bool = False, unfold: bool = False) -> None:
    """Print a diff. Without `unfold`, only count the expected differences, and the rest of long lists."""
    page = outline(diff, old_label, new_label)
    lines = [styled(f"{page.old_label} -> {page.new_label}", bold=True), page.summary]
    for section in page.sections:
        title = styled(f"{plain(section.title)} ({len(section.rows):,})", bold=True)
        if unfold:
            lines += ["", title, *_rows(section)]
        else:
            lines += ["", f"{title}: --all shows them"] if section.folded else ["", title, *section_lines(section)]
    if not diff.is_empty:
        lines += ["", styled(page.jobs_title, bold=True), *_jobs(page, unfold)]
    print_lines(lines, err=err)


def section_lines(section: Section) -> Iterator[str]:
    """Format the rows of a section, with only examples of a long list."""
    return _rows(_examples(section))


def wrap_names(names: Iterable[str]) -> list[str]:
    """Wrap a list of names into indented lines without splitting a name."""
    lines: list[str] = []
    for name in names:
        if lines and cell_len(lines[-1] + name) + 3 <= _WIDTH:
            lines[-1] += f" {name},"
        else:
            lines.append(f"  {name},")
    return [*lines[:-1], *(line[:-1] for line in lines[-1:])]


def _jobs(page: Outline, unfold: bool) -> list[str]:
    if unfold or len(page.jobs) <= _MAX_JOBS:
        return wrap_names(page.jobs)
    return wrap_names([*page.jobs[:_MAX_JOBS], f"and {len(page.jobs) - _MAX_JOBS:,} more"])


def _examples(section: Section) -> Section:
    """Keep only the first rows of a definition that gives many jobs and customers a different value each.

    The very first is that of the most general context, which shows the formula itself.
    """

    def cause(row: Row) -> object:
        change = row.change
        if change is None or change.origin is None or change.override_removed or change.same_value:
            return id(row)
        return change.variable, change.origin, change.kind, change.via, change.reference

    totals, seen, rows = Counter(map(cause, section.rows)), Counter[object](), []
    for row in section.rows:
        seen[key := cause(row)] += 1
        if totals[key] <= _MAX_ROWS_OF_FORMULA or seen[key] < _ROWS_KEPT:
            rows.append(row)
        elif seen[key] == _ROWS_KEPT:
            more = f"and {totals[key] - _ROWS_KEPT:,} more from the same definition: --all shows them"
            rows.append(row._replace(notes=(*row.notes, (more,))))
    return section._replace(rows=rows)


def _rows(section: Section) -> Iterator[str]:
    """Format a section. Two values too long for one line are printed one above the other, for easy comparison."""
    sides = [_sides(row) for row in section.rows]
    widths = [cell_len(" -> ".join(value.text for value, _ in values)) for values in sides]
    subjects = _widest((cell_len(row.subject) for row in section.rows), _MAX_SUBJECT_WIDTH)
    column = _widest((width for width, row in zip(widths, section.rows, strict=True) if _notes(row)), _MAX_VALUES_WIDTH)
    for row, values, width in zip(section.rows, sides, widths, strict=True):
        sign = styled(SIGNS[row.kind], fg=_COLOURS[row.kind])
        start = f"  {sign} {row.subject}{' ' * (subjects - cell_len(row.subject))}"
        texts = [_coloured(value, kind) for value, kind in values]
        if width > _MAX_VALUES_WIDTH and len(values) == 2:
            yield f"{start}  {_notes(row)}".rstrip()
            yield from (f"      {SIGNS[kind]} {text}" for (_, kind), text in zip(values, texts, strict=True))
        else:
            yield f"{start}  {' -> '.join(texts)}{' ' * (column - width)}  {_notes(row)}".rstrip()


def _sides(row: Row) -> list[tuple[Marked, str]]:
    if row.kind == UNCHANGED and row.new:
        return [(row.new, UNCHANGED)]
    if row.kind == CHANGED and (row.old or row.new):
        return [(row.old or _NOT_SET, REMOVED), (row.new or _NOT_SET, ADDED)]
    return [(value, kind) for value, kind in ((row.old, REMOVED), (row.new, ADDED)) if value]


def _coloured(value: Marked, kind: str) -> str:
    return "".join(styled(text, fg=_COLOURS[kind], bold=differs, underline=differs) for text, differs in value.pieces)


def _notes(row: Row) -> str:
    flag = [styled(row.flag, fg="yellow", bold=True)] if row.flag else []
    return "; ".join([*flag, *(styled(plain(note), dim=True) for note in row.notes)])


def _widest(widths: Iterable[int], limit: int) -> int:
    return max((width for width in widths if width <= limit), default=0)
