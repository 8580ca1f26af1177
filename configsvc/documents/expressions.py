"""Find the names in a CEL expression and bind them to variables. The CEL library parses and evaluates it later.

Binding by token lets a variable be called `type` or `db.host`, which CEL could not declare.
"""

import json
import re
from collections.abc import Callable

from configsvc.documents.name_lookup import Scope
from configsvc.model import limits
from configsvc.model.definitions import Expression, Local, Name
from configsvc.model.problems import BadValue
from configsvc.model.variables import RUN_ENVIRONMENT

_TOKEN = re.compile(
    r"""//[^\n]*
    | (?:[bB]?[rR]|[rR][bB])(?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')
    | [bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | (?:\d*\.)?\d+[eE][+-]\d+ | \.?\d\w*(?:\.\d\w*)? | \w+ | `[^`]*` | == | != | <= | >= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_STRING = re.compile(r"""[rR]?('{3}|"{3}|['"])(.+)\1""")
_KEYWORDS = frozenset({"true", "false", "null", "in"})
_TYPE_NAMES = frozenset({"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"})
_MISTAKES = {"and": "&&", "or": "||", "not": "!", "=": "==", "True": "true", "False": "false", "None": "null"}
MACROS = frozenset({"all", "exists", "exists_one", "filter", "map"})


def parse_expression(text: str, scope: Scope) -> Expression:
    if len(text.encode()) > limits.EXPRESSION_BYTES:
        raise limits.too_large("The expression", limits.EXPRESSION_BYTES)
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
    if any(tokens[at : at + 2] == ["$", "{"] for at in range(len(tokens))):
        raise BadValue("bad-expression", "An expression has no `${...}`.", "Write the name alone, as in port + 1.")
    if mistake := next((token for token in tokens if token in _MISTAKES and not scope.find(token)), None):
        raise BadValue("bad-expression", f"CEL has no `{mistake}`.", f"Write `{_MISTAKES[mistake]}`.")
    tokens += ["", "", ""]
    parts: list[str | Name | Local] = []
    bound: list[str | None] = []  # For each open parenthesis, the name that its macro binds.
    at = 0
    while token := tokens[at]:
        if token == "(" and tokens[at - 2] == "." and tokens[at - 1] in MACROS and tokens[at + 2] == ",":
            bound.append(tokens[at + 1])
            parts += ["(", tokens[at + 1] + "_", ","]  # The suffix prevents a clash with any other name.
            at += 3
        elif not _is_word(token) or token in _KEYWORDS or tokens[at - 1] == "." or _is_call(tokens, at):
            if token == "(":
                bound.append(None)
            elif token == ")" and bound:
                bound.pop()
            parts.append(token)
            at += 1
        elif token in bound:
            parts.append(Local(token + "_"))
            at += 1
        else:
            part, at = _bind(tokens, at, scope)
            parts.append(part)
    _normalize_environment_names(parts, scope)
    return Expression(text, tuple(parts))


def with_names(text: str, scope: Scope, rename: Callable[[str, str], str]) -> str:
    """Return a valid expression with each name replaced by `rename(name, key)`, and all its other text as it is."""

    def replaced(_position: int, part: object, tokens: list[str]) -> str | None:
        name = ".".join(token.strip("`") for token in tokens[::2])
        if not isinstance(part, Name) or (new := rename(name, part.key)) == name:
            return None
        return new if all(word.isidentifier() and word not in _KEYWORDS for word in new.split(".")) else f"`{new}`"

    return with_parts(text, scope, replaced)


def with_parts(text: str, scope: Scope, replace: Callable[[int, object, list[str]], str | None]) -> str:
    """Return a valid expression with each part replaced by `replace(position, part, tokens)`, unless that is None."""
    found = [token for token in _TOKEN.finditer(text) if not token[0].startswith("//")]
    tokens = [*(token[0] for token in found), "", "", ""]
    pieces, done, at = [], 0, 0
    for position, part in enumerate(parse_expression(text, scope).parts):
        end = _bind(tokens, at, scope)[1] if isinstance(part, Name) else at + 1
        if (new := replace(position, part, tokens[at:end])) is not None:
            pieces += [text[done : found[at].start()], new]
            done = found[end - 1].end()
        at = end
    return "".join([*pieces, text[done:]])


def quoted_texts(expression: Expression) -> list[str | None]:
    """Return the expression's string literals in order, with None for every other token except `+`."""
    tokens = (_STRING.fullmatch(part) if isinstance(part, str) else None for part in expression.parts if part != "+")
    return [quoted[2] if quoted else None for quoted in tokens]


def _normalize_environment_names(parts: list[str | Name | Local], scope: Scope) -> None:
    """Normalize the case of environment names, so that `run.environment == 'production'` can be true."""
    for at in (at for at, part in enumerate(parts) if part == Name(RUN_ENVIRONMENT)):
        compared = [at + 2 * step for step in (-1, 1) if parts[at + step : at + step + 1] in (["=="], ["!="])]
        if parts[at + 1 : at + 3] == ["in", "["] and "]" in parts[at:]:
            compared += range(at + 3, parts.index("]", at))
        for position in compared:
            literal = parts[position] if 0 <= position < len(parts) else ""
            quoted = _STRING.fullmatch(literal) if isinstance(literal, str) else None
            if quoted and (name := scope.environments.get(quoted[2].casefold())):
                parts[position] = json.dumps(name, ensure_ascii=False)


def _is_word(token: str) -> bool:
    return token.isidentifier() or (len(token) > 2 and token[0] == "`")


def _is_call(tokens: list[str], at: int) -> bool:
    return tokens[at + 1] == "(" or tokens[at : at + 4] == ["strings", ".", "quote", "("]


def _bind(tokens: list[str], start: int, scope: Scope) -> tuple[str | Name, int]:
    """Bind the longest dotted name that is a variable. The remaining words select fields of its JSON value."""
    end = start + 1
    while tokens[end] == "." and _is_word(tokens[end + 1]) and tokens[end + 2] != "(":
        end += 2
    words = [token.strip("`") for token in tokens[start:end:2]]
    for count in range(len(words), 0, -1):
        if key := scope.find(".".join(words[:count])):
            return Name(key), start + 2 * count - 1
    name = ".".join(words)
    if name in _TYPE_NAMES:
        return name, end
    if tokens[end] == "-" and scope.find(hyphenated := f"{name}-{tokens[end + 1]}"):
        message = f'In an expression, the hyphen in "{hyphenated}" is a minus.'
        raise BadValue("unknown-variable", message, f"Put the name in backticks: `{words[-1]}-{tokens[end + 1]}`.")
    raise scope.unknown(name)
