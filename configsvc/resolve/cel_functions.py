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
    return text


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    matches = text.count(old)
    _reserve(len(text) + len(new) * (matches if count < 0 else min(count, matches)))
    return text.replace(old, new, count)


def _join(items: list[str], separator: str = "") -> str:
    _reserve(sum(map(len, items)) + len(separator) * len(items))
    return separator.join(items)


def _urlencode(text: str) -> str:
    from urllib.parse import quote

    return _metered(quote(text, safe=""))


def _strftime(moment: datetime, pattern: str) -> str:
    _reserve(256 * len(pattern))  # Python allows strftime this much room, and a field's width can fill it.
    return moment.strftime(pattern)


@cache
def declarations() -> list[Any]:
    kind = cel.Type
    text, texts = kind.STRING, kind.List(kind.STRING)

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
        declare("ctx_spend", spend, kind.BOOL, [kind.List(kind.DYN)], member=False),
        declare("ctx_solvent", lambda: not BUDGET.get().exhausted, kind.BOOL, [], member=False),
    ]
