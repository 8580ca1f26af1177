"""Check typed data against its variable's constraints."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, cast

from configsvc.model import limits
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.passwords import may_hold_secret
from configsvc.model.problems import SECRET_LITERAL, BadValue, first_of
from configsvc.model.types import typed
from configsvc.model.variables import Variable

_HINT = "Correct the value, or change the constraint in the schema."
_MAX_BYTES_PER_CHARACTER = 4


def accepted(data: Data, variable: Variable) -> Data:
    """Convert data to the variable's type and check its constraints. Raises BadValue.

    In a list, every constraint except the length applies to each item.
    """
    data = typed(data, variable)
    if data is None:
        return None
    if variable.min_length is not None or variable.max_length is not None:
        _check_length(data, variable)
    items: list[Data] = data if variable.type == "list" and isinstance(data, list) else [data]
    if variable.choices:
        _check_choices(items, variable.choices)
    for item in items:
        _check_item(item, variable)
    return data


def accepts_any_text(variable: Variable, shortest: int, longest: int) -> bool:
    """Return whether `accepted` is certain to take every printable text with a length in this range."""
    if variable.type not in ("string", "path") or variable.choices or variable.pattern is not None:
        return False
    least = max(variable.min_length or 0, variable.type == "path")
    fits = variable.max_length is None or longest <= variable.max_length
    return fits and least <= shortest and longest * _MAX_BYTES_PER_CHARACTER <= limits.VALUE_BYTES


def rejected_texts(texts: list[str], variable: Variable) -> list[int]:
    """Return the positions of the texts that `accepted` refuses. Those that merely have to match are quick to pass."""
    doubtful: Iterable[tuple[int, str]] = enumerate(texts)
    if variable.pattern is not None and all(map(str.isprintable, texts)):
        lengths = list(map(len, texts))
        if accepts_any_text(variable._replace(pattern=None), min(lengths), max(lengths)):
            matches = _matcher(variable.pattern)
            doubtful = [(at, text) for at, text in doubtful if not matches(text.encode())]
    found = []
    for at, text in doubtful:
        try:
            accepted(text, variable)
        except BadValue:
            found.append(at)
    return found


def with_value(failure: BadValue, data: Data) -> BadValue:
    """Add the rejected value to a failure's message. Use it only for variables that are not secret."""
    problem, text = failure.problem, as_text(data)
    if problem.code == "limit" or may_hold_secret(text):
        return failure
    found = as_json(text if len(text) <= 60 else text[:57] + "...")
    return BadValue.of(problem._replace(message=f"{problem.message} The value is {found}."))


def stored_secret() -> BadValue:
    """Return the error for a secret that is written as a literal."""
    return BadValue(
        SECRET_LITERAL,
        "A secret cannot be stored as a literal: it must come from a reference.",
        "Seal it with `ctx secret set NAME --env ENV`, or say where it is kept, as with {env: NAME} or "
        "{vault: MOUNT/PATH#KEY}. If this one was ever shared, change it.",
    )


def _check_length(data: Data, variable: Variable) -> None:
    length, unit = (len(data), "items") if isinstance(data, list) else (len(as_text(data)), "characters")
    if variable.min_length is not None and length < variable.min_length:
        raise BadValue("too-short", f"Expected at least {variable.min_length} {unit} (min_length).", _HINT)
    if variable.max_length is not None and length > variable.max_length:
        raise BadValue("too-long", f"Expected at most {variable.max_length} {unit} (max_length).", _HINT)


def _check_choices(items: list[Data], choices: tuple[Data, ...]) -> None:
    hashable = len(items) > 1 and not any(isinstance(data, list | dict) for data in (*items, *choices))
    allowed = frozenset(choices) if hashable else choices
    if not all(item in allowed for item in items):
        shown = first_of([as_text(choice) for choice in choices[:21]])
        raise BadValue("not-a-choice", f"Expected one of the choices {shown}.", _HINT)


def _check_item(data: Data, variable: Variable) -> None:
    if variable.min is not None and is_below(data, variable.min):
        raise BadValue("below-min", f"Expected at least {as_text(variable.min)} (min).", _HINT)
    if variable.max is not None and is_below(variable.max, data):
        raise BadValue("above-max", f"Expected at most {as_text(variable.max)} (max).", _HINT)
    if variable.pattern is not None and not compiled(variable.pattern).fullmatch(as_text(data)):
        raise BadValue("pattern-mismatch", f"Expected the whole value to match the pattern {variable.pattern}.", _HINT)


def is_below(left: Any, right: Any) -> bool:
    """Compare two values of one ordered type. A time without a zone counts as UTC, as it does in expressions."""
    if isinstance(left, datetime):
        left, right = (moment if moment.tzinfo else moment.replace(tzinfo=UTC) for moment in (left, right))
    return bool(left < right)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    """Compile a pattern with RE2, which matches in linear time, so that no pattern can hang a run."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as failure:
        reason = failure.args[0].decode(errors="replace")
        hint = "Patterns are RE2: it has no look-around and no back-references."
        raise BadValue("bad-schema", f"The pattern is not valid: {reason}.", hint) from None


@lru_cache(maxsize=64)
def _matcher(pattern: str) -> Callable[[bytes], object]:
    """Return a test for a whole match that is several times faster than `fullmatch`. It may miss one, at its limits."""
    import re2

    patterns = re2.Set.FullMatchSet(compiled(pattern).options)
    try:
        patterns.Add(pattern)
        patterns.Compile()
    except re2.error:
        return lambda _: None
    return cast(Callable[[bytes], object], patterns.Match)
