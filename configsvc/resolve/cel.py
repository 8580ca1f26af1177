"""Type-check and run CEL expressions. No text of CEL's that may quote a secret leaves this module."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from configsvc.model import limits
from configsvc.model.data import Data
from configsvc.model.definitions import Expression, Local, Name, inputs
from configsvc.model.expressions import MACROS
from configsvc.model.problems import BadValue
from configsvc.model.values import Value
from configsvc.resolve.cel_functions import BUDGET, Budget, declarations, spend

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
