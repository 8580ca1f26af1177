"""Print data to standard output and messages to standard error, with control characters in users' text escaped."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.problems import Problem, errors
from configsvc.model.text import unicode_escapes

_MAX_COLUMN_WIDTH = 70
_SUMMARY_CODES = ("stale", "no-base", "taken-back", "cannot-merge")
"""Problems with these codes only summarise the ones that follow, so they are not counted."""


def printable(text: str) -> str:
    """Escape the characters that a terminal would interpret or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def display_value(data: Data) -> str:
    """Format a value for people. Quote it if it could be misread otherwise."""
    if data is None:
        return "(null)"
    text = as_text(data)
    return as_json(text) if not text or text != text.strip() or not text.isprintable() else text


def styled(text: str, **style: str | bool) -> str:
    """Apply a style unless NO_COLOR is set. click removes it when the output is not a terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)  # type: ignore[arg-type]


def print_bytes(content: bytes) -> None:
    """Write exactly these bytes, regardless of the locale and the system's line endings."""
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    if err and sys.stderr is None:  # It was closed, as by 2>&-.
        return
    text = "".join(f"{line}\n" for line in lines)
    encoding = (sys.stderr if err else sys.stdout).encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False, err=err)


def say(*messages: str) -> None:
    """Print messages to standard error, one on each line."""
    print_lines(map(printable, messages), err=True)


def print_json(data: Data) -> None:
    escaped = (c if c.isprintable() else unicode_escapes(c) for c in as_json(data))
    print_bytes(f"{''.join(escaped)}\n".encode())


def _width(text: str) -> int:
    """Return the number of columns that text takes. Most tables are plain ASCII, which spares importing rich."""
    if text.isascii() and text.isprintable():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns without truncating or wrapping. A very long cell shifts only its own row."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [
        max((w for w in map(_width, column) if w <= _MAX_COLUMN_WIDTH), default=0)
        for column in zip(*table, strict=True)
    ]
    lines = [
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in table
    ]
    print_lines([styled(lines[0], bold=True), *lines[1:]])


def print_problems(problems: Sequence[Problem]) -> None:
    lines = []
    for problem in problems:
        label = styled("warning:", fg="yellow", bold=True) if problem.warning else styled("error:", fg="red", bold=True)
        place = ":".join(str(part) for part in (problem.file, problem.line) if part)
        heading = ": ".join(filter(None, (place, problem_subject(problem))))
        first, *rest = [printable(text) for text in (heading, problem.message, problem.hint) if text]
        lines += [f"{label} {first}", *(f"  {text}" for text in rest)]
    if (count := sum(problem.code not in _SUMMARY_CODES for problem in errors(problems))) > 1:
        lines.append(f"{count} problems")
    print_lines(lines, err=True)


def crash_message(failure: Exception) -> str:
    """Describe an unexpected exception by its stack frames. Its text is left out, as it may quote a secret."""
    if isinstance(failure, OSError):
        return f"error: {failure.strerror or type(failure).__name__}."
    import traceback

    frames = "".join(traceback.format_tb(failure.__traceback__))
    return f"{frames}error: {type(failure).__name__}. This is a bug in ctx: please report it."


def problem_subject(problem: Problem) -> str:
    """Name the variable and the context that a problem is about."""
    where = ", ".join(filter(None, (problem.environment, problem.context)))
    return " ".join(filter(None, (problem.variable, where and f"in {where}")))


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %z")
