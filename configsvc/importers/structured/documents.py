"""Parse a JSON, YAML or TOML file into data that keeps its digits and text. No message quotes a value."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from datetime import time
from decimal import Decimal
from json import JSONDecodeError, loads
from typing import NamedTuple

from configsvc.documents.value_reader import json_data
from configsvc.documents.yaml import parser as nodes
from configsvc.formats.backslashes import quoted_path_lines
from configsvc.formats.loading import text_of
from configsvc.model import limits
from configsvc.model.data import Data, as_text, from_json
from configsvc.model.numbers import exact
from configsvc.model.passwords import may_be_secret
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors
from configsvc.model.text import CURLY_QUOTES, INVISIBLE

_YAML_WORDS: dict[str, Data] = {"True": True, "TRUE": True, "False": False, "FALSE": False, "Null": None, "NULL": None}
_OLD_BOOLEAN = re.compile(r"yes|no|on|off", re.IGNORECASE)
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_WORDS = re.compile(r"[^\W\d_]{1,20}(?:[ _./-]{1,3}(?:[^\W\d_]{1,20}|\d{1,2})){0,7}")
_TOO_MANY_DIGITS = 10**limits.NUMBER_DIGITS
_LONG_TOML_KEY = re.compile(r"""(?m)(?:^|[{,\[])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){100}""")


class Item(NamedTuple):
    """A value with its place. Its repr hides the value, which may be a secret."""

    data: Data
    file: str
    line: int | None
    items: dict[str, "Item"] | None = None
    """The items of a mapping."""

    def __repr__(self) -> str:
        return "Item()"


class Document(NamedTuple):
    items: dict[str, Item]
    text: str
    """The text of the whole file."""

    def __repr__(self) -> str:
        return "Document()"


def parse(kind: str, content: bytes, file: str, warnings: list[Problem]) -> list[Document]:
    """Return a file's documents, without the empty ones. Only YAML can have several."""
    try:
        text = text_of(content, lambda warning: warnings.append(warning._replace(file=file)))
        if kind == "yaml":
            roots = list(_yaml_roots(text, file, warnings))
        elif kind == "toml":
            roots = [_item(_toml_data(text), file, None, iter(()))]
        else:
            roots = [_item(from_json(text), file, 1, _key_lines(text))] if text.strip() else []
    except BadValue as failure:
        if kind == "json" and failure.problem.code == "duplicate-key":
            raise Refusal(_locate_duplicate(text, failure.problem._replace(file=file))) from None
        line = cause.lineno if isinstance(cause := failure.__context__, JSONDecodeError) else failure.problem.line
        raise Refusal(failure.problem._replace(file=file, line=line)) from None
    for root in roots:
        if root.items is None and root.data is not None:
            hint = "Give a file of settings. For name=value lines, use `ctx import properties` or `ctx import dotenv`."
            raise Refusal(Problem(f"bad-{kind}", "Expected a mapping of names to values.", hint, file, root.line))
    for line in sorted(quoted_path_lines(text))[:1]:
        message = "In double quotes, a backslash in this Windows path starts a control character."
        warnings.append(
            Problem("backslash-lost", message, "Double each backslash, or write the path with /.", file, line)
        )
    return [Document(root.items, text) for root in roots if root.items]


def may_quote(keys: Sequence[str]) -> bool:
    """Return whether a message may show these nested keys. They must be plain words, and not inside a secret."""
    is_plain = all(_WORDS.fullmatch(key) for key in keys)
    return is_plain and not any(may_be_secret(key) for key in keys[:-1])


def _locate_duplicate(text: str, problem: Problem) -> Problem:
    """Add the line of the first repeated key in JSON to a problem, and the key itself if it may be shown."""
    line, string = 1, '""'
    mappings: list[dict[str, None]] = []
    for token in re.finditer(rf"{_JSON_STRING}|[{{}}:\n]", text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            mappings.append({})
        elif token[0] == "}":
            mappings.pop()
        elif token[0] != ":":
            string = token[0]
        elif (key := loads(string)) in mappings[-1]:
            keys = [*(next(reversed(mapping)) for mapping in mappings[:-1]), key]
            return problem._replace(line=line, variable=".".join(keys) if may_quote(keys) else None)
        else:
            mappings[-1][key] = None
    return problem


def _item(data: Data, file: str, line: int | None, lines: Iterator[int]) -> Item:
    """Add the places to parsed data. `lines` has the line of each key in the file's order, where that is known."""
    if isinstance(data, dict):
        return Item(data, file, line, {key: _item(item, file, next(lines, None), lines) for key, item in data.items()})
    for item in data if isinstance(data, list) else ():
        _item(item, file, line, lines)
    return Item(data, file, line)


def _key_lines(text: str) -> Iterator[int]:
    """Yield the line of each key in valid JSON, which the standard parser does not report."""
    line = 1
    for token in re.finditer(rf"{_JSON_STRING}|[:\n]", text):
        line += token[0] == "\n"
        if token[0] == ":":
            yield line


def _yaml_roots(text: str, file: str, warnings: list[Problem]) -> Iterator[Item]:
    roots, problems = nodes.parse_all(text.encode(), file)
    refuse_errors(problems)
    warnings += problems
    old_booleans: dict[tuple[int, str | None], None] = {}

    def convert(node: nodes.Node, line: int, keys: tuple[str, ...] = ()) -> Item:
        if isinstance(node, nodes.Mapping):
            items = {key: convert(entry, node.lines[key], (*keys, key)) for key, entry in node.entries.items()}
            return Item({key: item.data for key, item in items.items()}, file, line, items)
        if isinstance(node, nodes.Sequence):
            return Item([convert(entry, entry.line, keys).data for entry in node.items], file, line)
        if node.plain and _OLD_BOOLEAN.fullmatch(node.text):
            old_booleans[line, ".".join(keys) if may_quote(keys) else None] = None
        return Item(_scalar(node), file, line)

    yield from (convert(root, root.line) for root in roots)
    message = "The value is imported as text, although a YAML 1.1 reader takes it for a Boolean."
    hint = "If it is one, give the variable `type: bool`."
    warnings += (Problem("yaml-boolean", message, hint, file, line, variable=name) for line, name in old_booleans)


def _scalar(node: nodes.Scalar) -> Data:
    """Return a scalar's data. It is a number only if that is written with the same characters, unlike 007 and 1e3."""
    if node.plain and node.text in _YAML_WORDS:
        return _YAML_WORDS[node.text]
    try:
        data = json_data(node)
    except BadValue:
        return node.text  # A hash such as 12e45678 is no number.
    return data if data is None or as_text(data) == node.text else node.text


def _toml_data(text: str) -> Data:
    if _LONG_TOML_KEY.search(text):  # The parser's time and memory grow with the square of a key's parts.
        raise limits.too_deep()
    try:
        return _from_toml(tomllib.loads(text, parse_float=_toml_float), 0)
    except RecursionError:
        raise limits.too_deep() from None
    except tomllib.TOMLDecodeError as failure:
        # The library's message may quote the file.
        place = re.search(r"\(at line (\d+), column (\d+)\)\Z", str(failure))
        message = (
            f"This is not valid TOML: it breaks at {f'line {place[1]}, column {place[2]}' if place else 'its end'}."
        )
        hint = "Give each name once, and put text in quotes: single ones if it has a backslash, as in 'C:\\data'."
        if re.search(f"[{CURLY_QUOTES}{INVISIBLE}\xa0]", text.split("\n")[int(place[1]) - 1] if place else ""):
            hint = "The line has a curly quote or an unusual space, as pasted text does: type a plain one."
        raise BadValue.of(Problem("bad-toml", message, hint, line=int(place[1]) if place else None)) from None
    except ValueError:
        raise _too_many_digits() from None


def _toml_float(text: str) -> Decimal | str:
    return text if text.endswith(("inf", "nan")) else exact(text)


def _from_toml(data: Data | time, depth: int) -> Data:
    if isinstance(data, dict | list) and depth >= limits.NESTING:
        raise limits.too_deep()
    if isinstance(data, dict):
        return {key: _from_toml(item, depth + 1) for key, item in data.items()}
    if isinstance(data, list):
        return [_from_toml(item, depth + 1) for item in data]
    if isinstance(data, int) and abs(data) >= _TOO_MANY_DIGITS:
        raise _too_many_digits()
    return data.isoformat() if isinstance(data, time) else data


def _too_many_digits() -> BadValue:
    return BadValue("limit", f"A number is over the limit of {limits.NUMBER_DIGITS:,} digits.", "Use a string.")
