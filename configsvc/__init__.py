"""One validated store for the contexts of Talend, Pentaho and Python jobs.

Each public name is imported when it is first used, since the `ctx` command starts here too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Context",
    "ContextConfigDict",
    "ContextSettings",
    "Problem",
    "Refusal",
    "Status",
    "fetch",
    "get_variable",
    "return_row",
    "run",
    "set_variable",
    "watch",
]

_MODULES = {
    "Context": "sdk.mapping",
    "ContextConfigDict": "sdk.settings",
    "ContextSettings": "sdk.settings",
    "Problem": "model.problems",
    "Refusal": "model.problems",
    "Status": "model.problems",
    "fetch": "sdk.fetching",
    "get_variable": "sdk.running.api",
    "return_row": "sdk.running.api",
    "run": "sdk.running.api",
    "set_variable": "sdk.running.api",
    "watch": "sdk.watching",
}

if TYPE_CHECKING:
    from configsvc.model.problems import Problem, Refusal, Status
    from configsvc.sdk.fetching import fetch
    from configsvc.sdk.mapping import Context
    from configsvc.sdk.running.api import get_variable, return_row, run, set_variable
    from configsvc.sdk.settings import ContextConfigDict, ContextSettings
    from configsvc.sdk.watching import watch
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
