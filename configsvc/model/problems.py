"""Problems are data: they are collected where they are found, and rendered elsewhere.

No field of a problem ever holds a secret, not even an invalid one.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple


class Status(IntEnum):
    """What kind of refusal a problem leads to. The numbers are the command's exit statuses."""

    INVALID = 1
    USAGE = 2
    UNREACHABLE = 3
    DENIED = 4


class Problem(NamedTuple):
    code: str
    message: str
    hint: str = ""
    file: str | None = None
    line: int | None = None
    environment: str | None = None
    variable: str | None = None
    context: str | None = None
    """The job, instance and customer for which it was found, where that matters."""
    status: Status = Status.INVALID
    warning: bool = False

    def record(self) -> dict[str, Any]:
        """As it stands in JSON."""
        return {field: value for field, value in self._asdict().items() if field not in ("status", "warning")}


class Refusal(Exception):
    """The one expected failure: it carries every problem found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = unique(problems)

    def __str__(self) -> str:
        return "\n".join(f"{p.variable}: {p.message}" if p.variable else p.message for p in self.problems)

    @property
    def status(self) -> Status:
        """Unreachable says that a retry may help, so it is given only when nothing else is wrong."""
        found = {problem.status for problem in errors(self.problems)}
        order = (Status.USAGE, Status.DENIED, Status.INVALID, Status.UNREACHABLE)
        return next((status for status in order if status in found), Status.INVALID)


class BadValue(Exception):
    """A value that does not fit. Its text never quotes the value; the catcher knows where it stands."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(code, message, hint)

    @classmethod
    def of(cls, problem: Problem) -> "BadValue":
        return cls(problem.code, problem.message, problem.hint)


def errors(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if not problem.warning]


def refuse_errors(problems: Iterable[Problem]) -> None:
    """Raise with all the problems, warnings too, if any is an error."""
    found = list(problems)
    if errors(found):
        raise Refusal(*found)


def unique(problems: Iterable[Problem]) -> list[Problem]:
    """Each problem once, in file order, with the first context that showed it."""
    first: dict[Problem, Problem] = {}
    for problem in problems:
        first.setdefault(problem._replace(context=None), problem)
    return sorted(first.values(), key=lambda p: (p.file or "", p.line or 0, p.environment or "", p.variable or ""))


def closest(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold()[:200], folded, n=1)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint for an unknown name: the nearest known one, or the choice if it is short."""
    names = sorted(set(known))
    if match := closest(name, names):
        return f'Did you mean "{match}"?'
    if not names:
        return "There are none yet."
    return f"Known: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> Problem:
    """The problem of a name that means nothing: `kind` is environment, group, job, variable and so on."""
    return Problem(f"unknown-{kind}", f'There is no {kind} "{name}"{where and " " + where}.', suggest(name, known))


class Suggester:
    """Each suggestion searches all known names, so one configuration gets only so many."""

    def __init__(self) -> None:
        self._left = 100

    def may_suggest(self) -> bool:
        self._left -= 1
        return self._left >= 0

    def unknown(self, kind: str, name: str, known: Iterable[str], where: str = "") -> Problem:
        return unknown(kind, name, known, where) if self.may_suggest() else without_suggestion(kind, name, where)


def without_suggestion(kind: str, name: str, where: str = "") -> Problem:
    return unknown(kind, name, (), where)._replace(hint="Correct the name, or remove it.")
