"""The code that all format writers share: adjusting and sorting names, and rendering a whole file.

If any value cannot be written, nothing is, and every problem is reported.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.values import Value


class WriteOptions(NamedTuple):
    prefix: str = ""
    upper: bool = False
    """Whether to write names in upper case, including the prefix."""
    separator: str | None = None
    raw: bool = False
    """Whether to skip the escaping for Kettle's or Hop's substitution."""
    allow: tuple[str, ...] = ()
    """What the talend-args format may also write: "secrets", "null" or both."""
    name: str | None = None
    """The name of the objects that the kubernetes format writes."""
    context_names: tuple[str, ...] = ()
    """The names that select the context, from which the default `name` is made."""
    skip_secrets: bool = False
    """Whether the context's secrets were left out."""

    def adjusted(self, name: str) -> str:
        return (self.prefix + name).upper() if self.upper else self.prefix + name


class Writer(NamedTuple):
    """The functions and flags that define how one format is written."""

    entry: Callable[[str, Data], str]
    """Renders one variable. Raises BadValue for a value that the format cannot represent."""
    name: Callable[[str], str] = str
    """Converts a name to the format's form. Raises BadValue if there is none."""
    document: Callable[[list[str]], str] = "".join
    ignores_case: bool = False
    omits_null: bool = True
    data: Callable[[Value], Data] = Value.reveal
    """Returns the data to write for a value. Raises BadValue as `entry` does."""


def render(writer: Writer, values: Mapping[str, Value], options: WriteOptions) -> bytes:
    return writer.document([entry for _, _, entry in rendered_entries(writer, values, options)]).encode()


def rendered_entries(
    writer: Writer, values: Mapping[str, Value], options: WriteOptions
) -> list[tuple[str, Value, str]]:
    """Return each value with its final name and its entry, or raise Refusal with every problem."""
    named, problems = with_final_names(values, options, writer.name, writer.ignores_case)
    entries = []
    for name, value in named.items():
        if value.reveal() is None and writer.omits_null:
            continue
        try:
            data = writer.data(value)
            _check_unicode(name + as_text(data))
            entries.append((name, value, writer.entry(name, data)))
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
    if problems:
        raise Refusal(*problems)
    return entries


def with_final_names(
    values: Mapping[str, Value], options: WriteOptions, convert_name: Callable[[str], str], ignores_case: bool
) -> tuple[dict[str, Value], list[Problem]]:
    """Key the values by their final names, sorted. Also return a problem for each invalid or duplicate name."""
    problems = []
    by_name: dict[str, list[tuple[str, Value]]] = {}
    for given, value in sorted(values.items()):
        try:
            name = convert_name(options.adjusted(given))
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
        else:
            by_name.setdefault(name.upper() if ignores_case else name, []).append((name, value))
    for same_name in by_name.values():
        if len(same_name) > 1:
            for position, (name, value) in enumerate(same_name):
                problems.append(problem_for(value, _collision(name, same_name[position - 1][1], options.upper)))
    return dict(sorted(same_name[0] for same_name in by_name.values())), problems


def problem_for(value: Value, problem: Problem) -> Problem:
    """Locate a problem where the value was set, or else where its variable is declared."""
    where = value.definition.origin if value.definition else value.variable
    return problem._replace(variable=value.variable.key, file=where.file, line=where.line)


def cannot_carry(format: str, what: str, instead: str = "the json format") -> BadValue:
    return BadValue("unwritable-value", f"The {format} format cannot carry {what}.", f"Use {instead}.")


def _collision(name: str, other: Value, upper: bool) -> Problem:
    hint = f"Rename one of them, or use the json format{' without --upper' if upper else ''}."
    return Problem("name-collision", f'This variable and {other.variable.key} would both be read as "{name}".', hint)


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadValue("unwritable-value", "The name or value is not valid Unicode.", "Give it in UTF-8.") from None
