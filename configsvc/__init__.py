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
    "Context": "sdk.fetch",
    "ContextConfigDict": "sdk.context_settings",
    "ContextSettings": "sdk.context_settings",
    "Problem": "model.problems",
    "Refusal": "model.problems",
    "Status": "model.problems",
    "fetch": "sdk.fetch",
    "get_variable": "sdk.run",
    "return_row": "sdk.run",
    "run": "sdk.run",
    "set_variable": "sdk.run",
    "watch": "sdk.watch",
}

if TYPE_CHECKING:
    from configsvc.model.problems import Problem, Refusal, Status
    from configsvc.sdk.context_settings import ContextConfigDict, ContextSettings
    from configsvc.sdk.fetch import Context, fetch
    from configsvc.sdk.run import get_variable, return_row, run, set_variable
    from configsvc.sdk.watch import watch
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        except ImportError as failure:
            if not (failure.name or "").startswith("pydantic"):
                raise
        from configsvc.model.drivers import install_hint

        raise ImportError(f"{__name__}.{name} needs the extra `pydantic`. {install_hint('pydantic')}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
