"""What every writer shares: names adjusted and sorted, and a whole document or every reason why there is none."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.values import Value


class WriteOptions(NamedTuple):
    prefix: str = ""
    upper: bool = False
    """Applies to the prefix too."""
    separator: str | None = None
    raw: bool = False
    """Nothing is escaped for Kettle's or Hop's substitution."""
    allow: tuple[str, ...] = ()
    """What talend-args may carry beyond the usual: secrets, null."""

    def adjusted(self, name: str) -> str:
        return (self.prefix + name).upper() if self.upper else self.prefix + name


class Writer(NamedTuple):
    entry: Callable[[str, Data], str]
    """One variable's text. Raises BadValue for a value that the format cannot carry."""
    name: Callable[[str], str] = str
    """A name as the format spells it. Raises BadValue for one that it cannot."""
    document: Callable[[list[str]], str] = "".join
    ignores_case: bool = False
    omits_null: bool = True
    data: Callable[[Value], Data] = Value.reveal
    """What to write for a value. Raises BadValue as `entry` does."""


def render(writer: Writer, values: Mapping[str, Value], options: WriteOptions) -> bytes:
    named, problems = with_final_names(values, options, writer.name, writer.ignores_case)
    entries = []
    for name, value in named.items():
        if value.reveal() is None and writer.omits_null:
            continue
        try:
            data = writer.data(value)
            _check_unicode(name + as_text(data))
            entries.append(writer.entry(name, data))
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
    if problems:
        raise Refusal(*problems)
    return writer.document(entries).encode()


def with_final_names(
    values: Mapping[str, Value], options: WriteOptions, spell: Callable[[str], str], ignores_case: bool
) -> tuple[dict[str, Value], list[Problem]]:
    """The values by their final names, sorted, and a problem for each whose name is impossible or is not its own."""
    problems = []
    claims: dict[str, list[tuple[str, Value]]] = {}
    for given, value in sorted(values.items()):
        try:
            name = spell(options.adjusted(given))
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
        else:
            claims.setdefault(name.upper() if ignores_case else name, []).append((name, value))
    for rivals in claims.values():
        if len(rivals) > 1:
            for position, (name, value) in enumerate(rivals):
                problems.append(problem_for(value, _collision(name, rivals[position - 1][1], options.upper)))
    return dict(sorted(rivals[0] for rivals in claims.values())), problems


def problem_for(value: Value, problem: Problem) -> Problem:
    """The problem, placed where the value was given, else where its variable is declared."""
    where = value.definition.origin if value.definition else value.variable
    return problem._replace(variable=value.variable.key, file=where.file, line=where.line)


def cannot_carry(format: str, what: str, instead: str = "the json format") -> BadValue:
    return BadValue("unwritable-value", f"The {format} format cannot carry {what}.", f"Use {instead}.")


def _collision(name: str, rival: Value, upper: bool) -> Problem:
    hint = f"Rename one of them, or use the json format{' without --upper' if upper else ''}."
    return Problem("name-collision", f'It and {rival.variable.key} would both be read as "{name}".', hint)


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadValue("unwritable-value", "The name or value is not valid Unicode.", "Give it in UTF-8.") from None
