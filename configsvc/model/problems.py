"""Problems are data: they are collected where they are found, and rendered elsewhere.

No field of a problem ever holds a secret, not even an invalid one.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import ContextVar
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

PASTED_YAML, MERGED_TWICE, OPEN_PASSWORD = "pasted-yaml", "merged-twice", "open-password"
SECRET_LITERAL, UNMARKED_SECRET, SHARED_SECRET = "secret-literal", "unmarked-secret", "shared-secret"
SIMILAR_NAME, AMBIGUOUS_LIST, AMBIGUOUS_JSON = "similar-name", "ambiguous-list", "ambiguous-json"
SEALED_TO_OTHER_KEYS, PRIVATE_KEY = "sealed-to-other-keys", "private-key"
_DRAFT_ERRORS = (
    *(PASTED_YAML, MERGED_TWICE, SIMILAR_NAME, AMBIGUOUS_LIST, AMBIGUOUS_JSON),
    *(OPEN_PASSWORD, SECRET_LITERAL, UNMARKED_SECRET, SHARED_SECRET, SEALED_TO_OTHER_KEYS, PRIVATE_KEY),
)


class Status(IntEnum):
    """The category of a refusal. The numbers are the command's exit statuses."""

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
        """Return the problem as a JSON object."""
        return {field: value for field, value in self._asdict().items() if field not in ("status", "warning")}


class Refusal(Exception):
    """The exception for every expected failure. It carries all the problems that were found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = unique(problems)

    def __str__(self) -> str:
        return "\n".join(f"{p.variable}: {p.message}" if p.variable else p.message for p in self.problems)

    @property
    def status(self) -> Status:
        """Return the exit status. UNREACHABLE invites a retry, so it is returned only if nothing else is wrong."""
        found = {problem.status for problem in errors(self.problems)}
        order = (Status.USAGE, Status.DENIED, Status.INVALID, Status.UNREACHABLE)
        return next((status for status in order if status in found), Status.INVALID)


class BadValue(Exception):
    """An invalid value. The message never quotes the value, and the code that catches it adds the location."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(code, message, hint)

    @classmethod
    def of(cls, problem: Problem) -> "BadValue":
        return cls(problem.code, problem.message, problem.hint)


def errors(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if not problem.warning]


def as_draft_errors(problems: Iterable[Problem]) -> list[Problem]:
    """Turn the warnings that a draft may not have into errors.

    In a published revision they remain warnings, because jobs may rely on it as it is. Other problems on a line with a
    private key are dropped, since they may quote it.
    """
    found = [p._replace(warning=False) if p.code in _DRAFT_ERRORS else p for p in problems]
    with_keys = {(p.file, p.line) for p in found if p.code == PRIVATE_KEY}
    return [p for p in found if p.code == PRIVATE_KEY or (p.file, p.line) not in with_keys]


def refuse_errors(problems: Iterable[Problem]) -> None:
    """Raise Refusal with all the problems, including warnings, if any of them is an error."""
    found = list(problems)
    if errors(found):
        raise Refusal(*found)


def unique(problems: Iterable[Problem]) -> list[Problem]:
    """Remove duplicates and sort by location. A problem keeps the first context in which it was found."""
    first: dict[Problem, Problem] = {}
    for problem in problems:
        first.setdefault(problem._replace(context=None), problem)
    return sorted(first.values(), key=lambda p: (p.file or "", p.line or 0, p.environment or "", p.variable or ""))


def closest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most similar to this one, if any is close."""
    from difflib import get_close_matches
    from heapq import nsmallest

    name, folded = name.casefold()[:100], {candidate.casefold(): candidate for candidate in known}
    # difflib is slow, so it gets only the names that differ least in their pairs of letters.
    pairs = set(pairwise(name))
    likely = nsmallest(20, folded, key=lambda other: (len(pairs.symmetric_difference(pairwise(other[:100]))), other))
    matches = get_close_matches(name, likely, n=1)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the closest known name, or else a list of the known ones."""
    names = sorted(set(known))
    if match := closest(name, names):
        from unicodedata import normalize

        is_twin = match != name and normalize("NFC", match) == normalize("NFC", name)
        why = " One of the two has its accents as separate characters, as macOS may save a file's name." * is_twin
        return f'Did you mean "{match}"?{why}'
    return f"Known: {first_of(names)}." if names else "There are none yet."


def first_of(names: Sequence[str]) -> str:
    """Join the first 20 names for a message."""
    return ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> Problem:
    """Return the problem for an unknown name. `kind` is environment, group, job, variable and so on."""
    return Problem(f"unknown-{kind}", f'There is no {kind} "{name}"{where and " " + where}.', suggest(name, known))


class Suggester:
    """Limits the suggestions made for one configuration, because each one searches all known names.

    The more names there are, the fewer suggestions it allows.
    """

    def __init__(self) -> None:
        self._left = 100

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def charge(self, known: Collection[str]) -> None:
        self._left -= 1 + len(known) // 500

    def unknown(self, kind: str, name: str, known: Collection[str], where: str = "") -> Problem:
        if self.is_spent:
            return unknown(kind, name, (), where)._replace(hint="Correct the name, or remove it.")
        self.charge(known)
        return unknown(kind, name, known, where)


@lru_cache(maxsize=64)
def _log_once(problem: Problem) -> None:
    import logging

    logging.getLogger("configsvc").warning("%s", problem.message)


warning_reporter: ContextVar[Callable[[Problem], None]] = ContextVar("warning_reporter", default=_log_once)
"""Reports, once, a warning that belongs to no result, such as a token's expiry. The command line prints it."""
