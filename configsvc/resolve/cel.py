"""Type-check and run CEL expressions. No text of CEL's that may quote a secret leaves this module."""

import math
import re
from collections.abc import Callable, Mapping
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

# The functions that we add to CEL, and the budget that bounds what one expression may build.
# CEL bounds its iterations but not its memory. Every way in which a value can grow passes through `spend`.

_SLOT_BYTES = 16


class Budget:
    def __init__(self) -> None:
        self.left = limits.EXPRESSION_WORK_BYTES

    @property
    def exhausted(self) -> bool:
        return self.left < 0


BUDGET: ContextVar[Budget] = ContextVar("budget")


def spend(value: object) -> bool:
    """Charge a value's size to the running expression, and say whether it could be afforded."""
    budget = BUDGET.get()
    waiting = [value]
    while waiting and not budget.exhausted:
        item = waiting.pop()
        budget.left -= _SLOT_BYTES + (len(item) if isinstance(item, str | bytes | bytearray) else 0)
        if isinstance(item, list):
            waiting += item
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
    return not budget.exhausted


def _reserve(size: int) -> None:
    budget = BUDGET.get()
    budget.left -= size
    if budget.exhausted:
        raise MemoryError


def _metered(text: str) -> str:
    _reserve(len(text))
    if "\0" in text:  # The library would cut it off there.
        raise ValueError("text cannot hold a NUL here")
    return text


def _in_order(items: list[Any] | dict[Any, Any]) -> list[Any]:
    """CEL walks a map's keys in another order on every run."""
    if not spend(items):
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
    _reserve(256 * len(pattern))  # Python allows strftime this much room, and a field's width can fill it.
    return moment.strftime(pattern)


@cache
def declarations() -> list[Any]:
    kind = cel.Type
    text, texts, anything = kind.STRING, kind.List(kind.STRING), kind.List(kind.DYN)

    def declare(name: str, impl: Callable[..., object], result: Any, *signatures: list[Any], member: bool) -> Any:
        overloads = [
            cel.Overload(f"{name}_{at}", return_type=result, parameters=parameters, is_member=member, impl=impl)
            for at, parameters in enumerate(signatures)
        ]
        return cel.FunctionDecl(name, overloads)

    # At run time an overload that takes `dyn` matches nothing, so the value is handed over inside a list.
    return [
        declare("urlencode", _urlencode, text, [text], member=False),
        declare("strftime", _strftime, text, [kind.TIMESTAMP, text], member=False),
        declare("ctx_replace", _replace, text, [text] * 3, [text, text, text, kind.INT], member=True),
        declare("ctx_join", _join, text, [texts], [texts, text], member=True),
        declare("ctx_metered", _metered, text, [text], member=True),
        declare("ctx_in_order", _in_order, anything, [anything], [kind.Map(kind.DYN, kind.DYN)], member=True),
        declare("ctx_spend", spend, kind.BOOL, [anything], member=False),
        declare("ctx_solvent", lambda: not BUDGET.get().exhausted, kind.BOOL, [], member=False),
    ]


_CEL_TYPES = {
    **dict.fromkeys(("string", "url", "path"), "STRING"),
    **dict.fromkeys(("int", "port"), "INT"),
    **dict.fromkeys(("date", "datetime"), "TIMESTAMP"),
    "bool": "BOOL",
    "list": "LIST",
}
"""The rest are dynamic: JSON can be anything, and only a dynamic double compares with an int."""
_RENAMED = {"replace": "ctx_replace", "join": "ctx_join"}
_MIXED_TYPES = "CEL does not mix types: use string(x), int(x), 2.0 beside a decimal, duration('24h') beside a time."
_GROWING = ("format", "quote")
_LOOPS = 10_000
"""The library's own limit."""


class Program(NamedTuple):
    compiled: Any
    keys: list[str]

    @property
    def may_yield_bool(self) -> bool:
        return self.compiled.return_type().name() in ("BOOL", "DYN")


def compile_expression(expression: Expression, values: Mapping[str, Value]) -> Program:
    """Needs only the inputs' types, so an expression is checked even while their values are unknown."""
    keys = inputs(expression)
    types = tuple(_cel_type(values[key]) for key in keys)
    return Program(_compile(_code(expression, keys), types), keys)


def run(program: Program, expression: Expression, values: Mapping[str, Value]) -> Data:
    operands = {key: _to_cel(values[key].reveal()) for key in program.keys}
    budget = Budget()
    BUDGET.set(budget)
    failure: object = None
    if all(spend(operands[part.key]) for part in expression.parts if isinstance(part, Name)):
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
    """The CEL to run: variables under plain names, and every way to grow charged to the budget."""
    parts = expression.parts
    code: list[str] = []
    calls: list[object] = []  # For each open parenthesis, what stands before it.
    for at, part in enumerate(parts):
        if not isinstance(part, str):
            name = part.name if isinstance(part, Local) else f"v{keys.index(part.key)}"
            in_loop = not MACROS.isdisjoint(calls)
            code.append(f"[{name}][ctx_solvent() && ctx_spend([{name}]) ? 0 : 1]" if in_loop else name)
        elif part in _RENAMED and parts[at + 1 : at + 2] == ("(",):
            code.append(_RENAMED[part])
        elif part in ("map", "filter") and parts[at - 1 : at + 2] == (".", part, "("):
            code.append(f"ctx_in_order().{part}")
        elif part == "null":
            code.append("dyn(null)")  # CEL's checker lets nothing typed be compared with, or chosen against, null.
        elif part == ")" and calls and calls.pop() in _GROWING:
            code.append(").ctx_metered()")
        else:
            if part == "(":
                calls.append(parts[at - 1])
            code.append(part)
    return " ".join(code)


@lru_cache(maxsize=256)
def _environment(types: tuple[str, ...]) -> Any:
    declared = {f"v{at}": getattr(cel.Type, name) for at, name in enumerate(types)}
    return cel.NewEnv(variables=declared, extensions=[ext_strings.ExtStrings()], functions=declarations())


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
    raise BadValue("bad-expression", f"The expression is not valid: {_tidy(reason)}.", hint)


def _tidy(reason: str) -> str:
    reason = re.sub(r"^([A-Z_]+: |<input>:[-\d]+:[-\d]+: )+| \(in container ''\)| \[[A-Z_]+\]$|ctx_", "", reason)
    return re.sub(r"\bv\d+\b", "a name", reason)[:200]


def _failure(reason: str, operands: list[Value]) -> BadValue:
    if re.match(r"([A-Z_]+: )*Iteration budget exceeded", reason):
        return BadValue("limit", f"The expression loops over the limit of {_LOOPS:,} times.", "Give it less to walk.")
    is_secret = any(value.secret for value in operands)
    hint = _MIXED_TYPES if "overload" in reason and not is_secret else "Correct the expression, or what it uses."
    if nulls := [value.variable.key for value in operands if value.reveal() is None]:
        hint = f"{nulls[0]} has no value here. Test for that first: x == null ? ... : ..."
    if is_secret:
        return BadValue("expression-failed", "The expression failed. It uses a secret, so the cause is withheld.", hint)
    return BadValue("expression-failed", f"The expression failed: {_tidy(reason)}.", hint)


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
    """A time computed only from dates and times without a zone has none either."""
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
    raise BadValue("wrong-type", "The expression yields nothing that a variable can hold.", "Convert it: string(x).")
