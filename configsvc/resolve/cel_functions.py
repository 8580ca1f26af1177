"""The functions that we add to CEL, and the budget that bounds what one expression may build.

CEL bounds its iterations but not its memory. Every way in which a value can grow passes through `spend`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from typing import Any

from cel_expr_python import cel

from configsvc.model import limits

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
