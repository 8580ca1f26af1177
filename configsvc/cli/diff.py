"""`ctx diff`."""

from collections.abc import Iterable, Iterator

import click
from rich.cells import cell_len

from configsvc.cli.invocation import new_run, working
from configsvc.cli.options import completing, format_option, name_option, store_options
from configsvc.cli.output import print_bytes, print_json, print_lines, print_problems, say, styled
from configsvc.commands.compare import diff as comparisons
from configsvc.formats import registry as formats
from configsvc.formats.kettle_hop_substitution import ENGINES
from configsvc.model.data import Data
from configsvc.model.diff import ADDED, CHANGED, REMOVED, Diff
from configsvc.model.text import counted
from configsvc.resolve.plan import Selection
from configsvc.review.diff.display import Marked
from configsvc.review.diff.outline import SIGNS, Outline, Row, Section, outline, plain
from configsvc.store import wire

# A Diff for a terminal. No value is cut, and the layout is the same in a pipe.

_WIDTH = 110
_WIDEST_SUBJECT = 44
_WIDEST_VALUES = 60
_MOST_JOBS = 40
_COLOURS = {ADDED: "green", REMOVED: "red", CHANGED: "yellow"}
_NOTHING = Marked("(not set)")


def print_diff(diff: Diff, old_label: str, new_label: str, *, err: bool = False, unfold: bool = False) -> None:
    """Without `unfold`, expected differences and all but the first jobs are only counted."""
    page = outline(diff, old_label, new_label)
    lines = [styled(f"{page.old_label} -> {page.new_label}", bold=True), page.summary]
    for section in page.sections:
        title = styled(f"{plain(section.title)} ({len(section.rows):,})", bold=True)
        lines += ["", f"{title}: --all shows them"] if section.folded and not unfold else ["", title, *_rows(section)]
    if not diff.is_empty:
        lines += ["", styled(page.jobs_title, bold=True), *_jobs(page, unfold)]
    print_lines(lines, err=err)


def wrapped(names: Iterable[str]) -> list[str]:
    """Indented lines of names, none of which is broken."""
    lines: list[str] = []
    for name in names:
        if lines and cell_len(lines[-1] + name) + 3 <= _WIDTH:
            lines[-1] += f" {name},"
        else:
            lines.append(f"  {name},")
    return [*lines[:-1], *(line[:-1] for line in lines[-1:])]


def _jobs(page: Outline, unfold: bool) -> list[str]:
    if unfold or len(page.jobs) <= _MOST_JOBS:
        return wrapped(page.jobs)
    return wrapped([*page.jobs[:_MOST_JOBS], f"and {len(page.jobs) - _MOST_JOBS:,} more"])


def _rows(section: Section) -> Iterator[str]:
    """Two values that are too long to share a line stand one above the other, where the eye finds the difference."""
    sides = [_sides(row) for row in section.rows]
    widths = [cell_len(" -> ".join(value.text for value, _ in values)) for values in sides]
    subjects = _widest((cell_len(row.subject) for row in section.rows), _WIDEST_SUBJECT)
    column = _widest((width for width, row in zip(widths, section.rows, strict=True) if _notes(row)), _WIDEST_VALUES)
    for row, values, width in zip(section.rows, sides, widths, strict=True):
        sign = styled(SIGNS[row.kind], fg=_COLOURS[row.kind])
        start = f"  {sign} {row.subject}{' ' * (subjects - cell_len(row.subject))}"
        texts = [_coloured(value, kind) for value, kind in values]
        if width > _WIDEST_VALUES and len(values) == 2:
            yield f"{start}  {_notes(row)}".rstrip()
            yield from (f"      {SIGNS[kind]} {text}" for (_, kind), text in zip(values, texts, strict=True))
        else:
            yield f"{start}  {' -> '.join(texts)}{' ' * (column - width)}  {_notes(row)}".rstrip()


def _sides(row: Row) -> list[tuple[Marked, str]]:
    if row.kind == CHANGED and (row.old or row.new):
        return [(row.old or _NOTHING, REMOVED), (row.new or _NOTHING, ADDED)]
    return [(value, kind) for value, kind in ((row.old, REMOVED), (row.new, ADDED)) if value]


def _coloured(value: Marked, kind: str) -> str:
    return "".join(styled(text, fg=_COLOURS[kind], bold=differs, underline=differs) for text, differs in value.pieces)


def _notes(row: Row) -> str:
    flag = [styled("reference changed", fg="yellow", bold=True)] if row.reference else []
    return "; ".join([*flag, *(styled(plain(note), dim=True) for note in row.notes)])


def _widest(widths: Iterable[int], limit: int) -> int:
    return max((width for width in widths if width <= limit), default=0)


@click.command()
@click.argument("sides", metavar="[A [B]]", nargs=-1, shell_complete=completing("environments"))
@store_options
@name_option("--env", "environment", "Only this environment, for sides that name none.")
@name_option("--job", "job", "Only what this job would see.")
@name_option("--instance", "instance", "With a file: an instance of that job.")
@name_option("--customer", "customer", "With a file: a customer.")
@name_option("--group", "groups", "With a file: only this group. Repeatable.", multiple=True)
@click.option(
    "--file-format",
    type=click.Choice((*formats.READABLE, *ENGINES), case_sensitive=False),
    help="The file's format, where its name does not say.",
)
@click.option("--separator", help="What follows a name in the file.")
@click.option("--all", "unfold", is_flag=True, help="Show the expected differences too.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if anything differs.")
@format_option("table", "markdown", "html", "json")
def diff(
    sides: tuple[str, ...],
    environment: str | None,
    job: str | None,
    instance: str | None,
    customer: str | None,
    groups: tuple[str, ...],
    file_format: str | None,
    separator: str | None,
    unfold: bool,
    exit_code: bool,
    output: str,
) -> None:
    """Show what runners would get differently. No secret is read.

    A side is Env, Env@REVISION, Env@TAG, Env@draft or Env@git:REF; without Env, it is all environments.
    With no side, what is published is compared with the files. One side may be file:PATH, an existing
    context file.

    \b
    Examples:
      ctx diff
      ctx diff Test Production
      ctx diff @git:main @draft --format markdown
      ctx diff Production file:old.properties --job load_employees
    """
    if len(sides) > 2:
        raise click.UsageError("Give two sides at most.")
    has_file = any(side.startswith(comparisons.FILE) for side in sides)
    if not has_file and (instance or customer or groups or file_format or separator):
        raise click.UsageError("--instance, --customer, --group, --file-format and --separator need a side file:PATH.")
    if (instance and not job) or (groups and job):
        raise click.UsageError("--instance needs --job, and --group cannot go with it.")
    secrets: list[str] = []
    with working() as stores:
        if has_file:
            selection = Selection(environment or "", job, instance, customer, groups)
            compared, secrets, warnings = comparisons.diff_file(
                stores, list(sides), selection, new_run(), file_format, separator
            )
            print_problems(warnings)
        else:
            compared = comparisons.diff(stores, [comparisons.Side.parse(side) for side in sides], environment, job)
    if output == "json":
        extra: dict[str, Data] = {"not_compared": list(secrets)} if has_file else {}
        print_json(wire.to_json(compared.diff) | extra)
    elif output == "markdown":
        from configsvc.review.diff.markdown import markdown

        print_bytes(markdown(*compared).encode())
    elif output == "html":
        from configsvc.review.diff.html import html

        print_bytes(html(*compared).encode())
    else:
        print_diff(*compared, unfold=unfold)
    if secrets:
        say(f"{counted(len(secrets), 'secret')} not compared: {', '.join(secrets)}.")
    if exit_code and not compared.diff.is_empty:
        raise SystemExit(1)
