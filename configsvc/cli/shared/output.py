"""Print data to standard output and everything else to standard error. Users' text cannot steer a terminal."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.problems import Problem, errors
from configsvc.model.text import unicode_escapes

_WIDEST_COLUMN = 70
_HEADLINES = ("stale", "no-base", "taken-back", "cannot-merge")
"""The codes of problems that only sum up those after them."""


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown(data: Data) -> str:
    """A value for people, in quotes where it could be misread without."""
    if data is None:
        return "(null)"
    text = as_text(data)
    return as_json(text) if not text or text != text.strip() or not text.isprintable() else text


def styled(text: str, **style: str | bool) -> str:
    """click leaves the colour out where the output is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)  # type: ignore[arg-type]


def print_bytes(content: bytes) -> None:
    """Exactly these bytes, whatever the locale and the system's line ends."""
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    if err and sys.stderr is None:  # It was closed, as by 2>&-.
        return
    text = "".join(f"{line}\n" for line in lines)
    encoding = (sys.stderr if err else sys.stdout).encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False, err=err)


def say(*messages: str) -> None:
    print_lines(map(printable, messages), err=True)


def print_json(data: Data) -> None:
    escaped = (c if c.isprintable() else unicode_escapes(c) for c in as_json(data))
    print_bytes(f"{''.join(escaped)}\n".encode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Nothing is cut or wrapped: a long cell pushes its own row out, and no other."""
    from rich.cells import cell_len

    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [
        max((w for w in map(cell_len, column) if w <= _WIDEST_COLUMN), default=0) for column in zip(*table, strict=True)
    ]
    lines = [
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in table
    ]
    print_lines([styled(lines[0], bold=True), *lines[1:]])


def print_problems(problems: Sequence[Problem]) -> None:
    lines = []
    for problem in problems:
        label = styled("warning:", fg="yellow", bold=True) if problem.warning else styled("error:", fg="red", bold=True)
        place = ":".join(str(part) for part in (problem.file, problem.line) if part)
        heading = ": ".join(filter(None, (place, subject(problem))))
        first, *rest = [printable(text) for text in (heading, problem.message, problem.hint) if text]
        lines += [f"{label} {first}", *(f"  {text}" for text in rest)]
    if (count := sum(problem.code not in _HEADLINES for problem in errors(problems))) > 1:
        lines.append(f"{count} problems")
    print_lines(lines, err=True)


def fault(failure: Exception) -> str:
    """An exception's text may quote a secret. The frames cannot."""
    if isinstance(failure, OSError):
        return f"error: {failure.strerror or type(failure).__name__}."
    import traceback

    frames = "".join(traceback.format_tb(failure.__traceback__))
    return f"{frames}error: {type(failure).__name__}. This is a fault in ctx: please report it."


def subject(problem: Problem) -> str:
    """The variable, and the context in which it has this problem."""
    where = ", ".join(filter(None, (problem.environment, problem.context)))
    return " ".join(filter(None, (problem.variable, where and f"in {where}")))


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %z")
