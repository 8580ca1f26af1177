"""Type-check and run CEL expressions, within a memory budget and with a few extra functions.

CEL limits its iterations but not its memory, so every operation that can grow a value is charged to a budget here.
No error text from the CEL library leaves this module if it could quote a secret.
"""

import math
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from configsvc.documents.expressions import MACROS
from configsvc.model import limits
from configsvc.model.data import Data
from configsvc.model.definitions import Expression, Local, Name, inputs
from configsvc.model.problems import BadValue
from configsvc.model.values import Value

_PROTOBUF = "google.protobuf"
_CEL_TYPES = {
    **dict.fromkeys(("string", "url", "path"), "STRING"),
    **dict.fromkeys(("int", "port"), "INT"),
    **dict.fromkeys(("date", "datetime"), "TIMESTAMP"),
    "bool": "BOOL",
    "list": "LIST",
}
"""All other types are dynamic: JSON can be anything, and only a dynamic double can be compared with an int."""
_REPLACED_METHODS = {"replace": "ctx_replace", "join": "ctx_join"}
_GROWING_METHODS = ("format", "quote")
_MAX_ITERATIONS = 10_000
"""The limit that the CEL library enforces."""
_BYTES_PER_ITEM = 16
_MIXED_TYPES = "CEL does not mix types: use string(x), int(x), 2.0 beside a decimal, duration('24h') beside a time."


class Program(NamedTuple):
    compiled: Any
    keys: list[str]

    @property
    def may_yield_bool(self) -> bool:
        return self.compiled.return_type().name() in ("BOOL", "DYN")


class _Budget:
    def __init__(self) -> None:
        self.left = limits.EXPRESSION_WORK_BYTES

    @property
    def exhausted(self) -> bool:
        return self.left < 0


_BUDGET: ContextVar[_Budget] = ContextVar("budget")


def _spend(value: object) -> bool:
    """Charge a value's size to the running expression, and return whether that is still within its budget."""
    budget = _BUDGET.get()
    pending = [value]
    while pending and not budget.exhausted:
        item = pending.pop()
        budget.left -= _BYTES_PER_ITEM + (len(item) if isinstance(item, str | bytes | bytearray) else 0)
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
    return not budget.exhausted


def _reserve(size: int) -> None:
    budget = _BUDGET.get()
    budget.left -= size
    if budget.exhausted:
        raise MemoryError


def _metered(text: str) -> str:
    _reserve(len(text))
    if "\0" in text:  # The library would cut it off there.
        raise ValueError("text cannot hold a NUL here")
    return text


def _in_order(items: list[Any] | dict[Any, Any]) -> list[Any]:
    """Return a list as it is, or the sorted keys of a map. CEL's own order of keys differs between runs."""
    if not _spend(items):
        raise MemoryError
    return items if isinstance(items, list) else sorted(items)


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    matches = text.count(old)
    _reserve(len(text) + len(new) * (matches if count < 0 else min(count, matches)))
    return _metered(text.replace(old, new, count))


def _join(items: list[str], separator: str = "") -> str:
    _reserve(sum(map(len, items)) + len(separator) * len(items))
    return _metered(separator.join(items))


def _urlencode(text: str) -> str:
    from urllib.parse import quote

    return _metered(quote(text, safe=""))


def _strftime(moment: datetime, pattern: str) -> str:
    if "%" not in pattern:
        raise ValueError("strftime takes a pattern such as %Y%m%d")
    _reserve(256 * len(pattern))  # Python's buffer can grow to this size, and a field width can fill it.
    return moment.strftime(pattern)


@cache
def _extra_functions() -> list[Any]:
    kind = cel.Type
    text, texts, anything = kind.STRING, kind.List(kind.STRING), kind.List(kind.DYN)

    def declare(name: str, impl: Callable[..., object], result: Any, *signatures: list[Any], member: bool) -> Any:
        overloads = [
            cel.Overload(f"{name}_{at}", return_type=result, parameters=parameters, is_member=member, impl=impl)
            for at, parameters in enumerate(signatures)
        ]
        return cel.FunctionDecl(name, overloads)

    # At run time an overload that takes `dyn` matches nothing, so the value is passed inside a list.
    return [
        declare("urlencode", _urlencode, text, [text], member=False),
        declare("strftime", _strftime, text, [kind.TIMESTAMP, text], member=False),
        declare("ctx_replace", _replace, text, [text] * 3, [text, text, text, kind.INT], member=True),
        declare("ctx_join", _join, text, [texts], [texts, text], member=True),
        declare("ctx_metered", _metered, text, [text], member=True),
        declare("ctx_in_order", _in_order, anything, [anything], [kind.Map(kind.DYN, kind.DYN)], member=True),
        declare("ctx_spend", _spend, kind.BOOL, [anything], member=False),
        declare("ctx_within_budget", lambda: not _BUDGET.get().exhausted, kind.BOOL, [], member=False),
    ]


def compile_expression(expression: Expression, values: Mapping[str, Value]) -> Program:
    """Compile an expression. This needs only the types of its inputs, so it also works for unknown values."""
    keys = inputs(expression)
    types = tuple(_cel_type(values[key]) for key in keys)
    return Program(_compile(_code(expression, keys), types), keys)


def run(program: Program, expression: Expression, values: Mapping[str, Value]) -> Data:
    operands = {key: _to_cel(values[key].reveal()) for key in program.keys}
    budget = _Budget()
    _BUDGET.set(budget)
    failure: object = None
    if all(_spend(operands[part.key]) for part in expression.parts if isinstance(part, Name)):
        try:
            result = program.compiled.eval(data={f"v{at}": operands[key] for at, key in enumerate(program.keys)})
            if result.type() == cel.Type.ERROR:
                failure = result.value()
            elif not budget.exhausted:
                return _from_cel(result.plain_value(), _has_zone(program, values))
        except (RuntimeError, ValueError, OverflowError) as error:
            failure = error
    if budget.exhausted:
        raise limits.too_large("The data that the expression handles", limits.EXPRESSION_WORK_BYTES)
    raise _failure(str(failure), [values[key] for key in program.keys])


def _cel_type(value: Value) -> str:
    is_null = value.known and value.reveal() is None  # A typed variable cannot hold null.
    return "DYN" if is_null else _CEL_TYPES.get(value.variable.type, "DYN")


def _code(expression: Expression, keys: list[str]) -> str:
    """Return the CEL source to run, with variables renamed to v0, v1... and all growth charged to the budget."""
    parts = expression.parts
    code: list[str] = []
    calls: list[object] = []  # For each open parenthesis, the token before it.
    for at, part in enumerate(parts):
        if not isinstance(part, str):
            name = part.name if isinstance(part, Local) else f"v{keys.index(part.key)}"
            in_loop = not MACROS.isdisjoint(calls)
            code.append(f"[{name}][ctx_within_budget() && ctx_spend([{name}]) ? 0 : 1]" if in_loop else name)
        elif part in _REPLACED_METHODS and parts[at + 1 : at + 2] == ("(",):
            code.append(_REPLACED_METHODS[part])
        elif part in ("map", "filter") and parts[at - 1 : at + 2] == (".", part, "("):
            code.append(f"ctx_in_order().{part}")
        elif part == "null":
            code.append("dyn(null)")  # CEL's type checker rejects a plain null next to a typed value.
        elif part == ")" and calls and calls.pop() in _GROWING_METHODS:
            code.append(").ctx_metered()")
        else:
            if part == "(":
                calls.append(parts[at - 1])
            code.append(part)
    return " ".join(code)


@lru_cache(maxsize=256)
def _environment(types: tuple[str, ...]) -> Any:
    declared = {f"v{at}": getattr(cel.Type, name) for at, name in enumerate(types)}
    with _without_protobuf():
        return cel.NewEnv(variables=declared, extensions=[ext_strings.ExtStrings()], functions=_extra_functions())


@contextmanager
def _without_protobuf() -> Iterator[None]:
    """Keep CEL from importing protobuf, which the extra `gcp` installs. We use no messages, and it is slow."""
    if _PROTOBUF in sys.modules or threading.active_count() > 1:  # Another thread may be about to import it.
        yield
        return
    sys.modules[_PROTOBUF] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[_PROTOBUF]


@lru_cache(maxsize=4096)
def _compile(code: str, types: tuple[str, ...]) -> Any:
    try:
        return _environment(types).compile(code)
    except RuntimeError as failure:
        reason = str(failure).partition("\n")[0]
    except UnicodeDecodeError as failure:  # The library's own message quotes half a character.
        reason = failure.object.decode(errors="ignore").partition("\n")[0]
    if "recursion limit" in reason:
        raise limits.too_deep()
    hint = _MIXED_TYPES if "overload" in reason else "Correct it as CEL: conditions are written a ? b : c."
    if "escape sequence" in reason:
        hint = "In quotes a backslash starts an escape: double it, or write r'C:\\data'."
    raise BadValue("bad-expression", f"The expression is not valid: {_clean_reason(reason)}.", hint)


def _clean_reason(reason: str) -> str:
    reason = re.sub(r"^([A-Z_]+: |<input>:[-\d]+:[-\d]+: )+| \(in container ''\)| \[[A-Z_]+\]$|ctx_", "", reason)
    return re.sub(r"\bv\d+\b", "a name", reason)[:200]


def _failure(reason: str, operands: list[Value]) -> BadValue:
    if re.match(r"([A-Z_]+: )*Iteration budget exceeded", reason):
        return BadValue(
            "limit", f"The expression is over the limit of {_MAX_ITERATIONS:,} iterations.", "Loop over fewer items."
        )
    is_secret = any(value.secret for value in operands)
    hint = _MIXED_TYPES if "overload" in reason and not is_secret else "Correct the expression, or what it uses."
    if nulls := [value.variable.key for value in operands if value.reveal() is None]:
        hint = f"{nulls[0]} has no value here. Test for that first: x == null ? ... : ..."
    if is_secret:
        return BadValue("expression-failed", "The expression failed. It uses a secret, so the cause is withheld.", hint)
    return BadValue("expression-failed", f"The expression failed: {_clean_reason(reason)}.", hint)


def _to_cel(data: Data) -> object:
    if isinstance(data, str) and "\0" in data:
        # The library cuts a string off at its first NUL.
        raise BadValue("expression-failed", "An expression cannot use text that holds a NUL.", "Use a template.")
    if isinstance(data, Decimal):
        if Decimal(repr(float(data))) != data:
            raise BadValue("expression-failed", "A decimal has more digits than CEL's doubles hold.", "Use a template.")
        return float(data)
    if isinstance(data, date):
        moment = data if isinstance(data, datetime) else datetime.combine(data, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if isinstance(data, list):
        return [_to_cel(item) for item in data]
    if isinstance(data, dict):
        return {_to_cel(key): _to_cel(item) for key, item in data.items()}
    return data


def _has_zone(program: Program, values: Mapping[str, Value]) -> bool:
    """Return whether a resulting time has a zone. It has none if no date or time among the inputs has one."""
    moments = [data for key in program.keys if isinstance(data := values[key].reveal(), date)]
    return not moments or any(isinstance(moment, datetime) and moment.tzinfo for moment in moments)


def _from_cel(result: object, has_zone: bool) -> Data:
    if result is None or isinstance(result, str | int):
        return result
    if isinstance(result, float) and math.isfinite(result):
        return Decimal(repr(result))
    if isinstance(result, datetime):
        return result if has_zone else result.replace(tzinfo=None)
    if isinstance(result, list):
        return [_from_cel(item, has_zone) for item in result]
    if isinstance(result, dict) and all(isinstance(key, str) for key in result):
        return {key: _from_cel(result[key], has_zone) for key in sorted(result)}  # CEL's maps have no order.
    raise BadValue("wrong-type", "A variable cannot hold the result of the expression.", "Convert it, as in string(x).")
