"""Find and import the plug-ins that add kinds of reference.

A process looks for them once, and imports one only when it is asked for by name.
"""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from configsvc.model.problems import BadValue
from configsvc.model.references import Kind, secret_store

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "configsvc.providers"


@cache
def entry_points() -> dict[str, list["EntryPoint"]]:
    """Return the installed entry points by name."""
    found: dict[str, list[EntryPoint]] = {}
    if any(map(_may_have_plugins, sys.path)):
        from importlib import metadata

        for point in metadata.entry_points(group=GROUP):
            found.setdefault(point.name, []).append(point)
    return found


def _may_have_plugins(folder: str) -> bool:
    """Rule out a folder of sys.path. This takes far less time than importing importlib.metadata does."""
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return os.path.isfile(folder)  # It may be a zip file.
    for name in names:
        if name.lower().endswith((".dist-info", "egg-info")):
            with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False


def load(name: str) -> Kind:
    """Return the kind that an installed plug-in adds. Raises BadValue if it cannot be used."""
    if isinstance(found := _import(name), BadValue):
        raise BadValue.of(found.problem)
    return found


@cache
def _import(name: str) -> Kind | BadValue:
    point, *others = points = entry_points()[name]
    packages = " and ".join(sorted(each.dist.name if each.dist else each.value for each in points))

    def broken(cause: str, hint: str = "Upgrade that package, or tell its author.") -> BadValue:
        return BadValue("broken-plugin", f'The plug-in "{name}" of {packages} cannot be used: {cause}.', hint)

    if others:
        return broken("more than one entry point has that name", "Uninstall all but one of those packages.")
    try:
        store = point.load()
    except ModuleNotFoundError as failure:
        return broken(f"it needs the module {failure.name}", "Install the package again, with its dependencies.")
    except (Exception, SystemExit) as failure:  # Its text may hold credentials.
        hint = f'To see why, run `python -c "import {point.module}"` with the Python that runs ctx.'
        return broken(f"importing it failed with {type(failure).__name__}", hint)
    if import_module("configsvc.plugins").SecretStore not in getattr(store, "__mro__", ()):
        return broken(f"{point.value} is not a subclass of configsvc.plugins.SecretStore")
    # One text in place of a tuple would leave the credentials with every job.
    if not isinstance(store.credentials, tuple | list):
        return broken("its `credentials` is not a tuple of names")
    try:
        re.compile(store.name_pattern)
    except (re.error, TypeError):
        return broken("its `name_pattern` is not a regular expression")
    provider = f"{point.module}:{point.attr}"
    kind = secret_store(name, f"{name} secret", provider, store.syntax, store.example, store.name_pattern)
    return kind._replace(
        options=kind.options if store.has_versions else {},
        credentials=tuple(store.credentials),
        usual_target=(r"[^#]*[/._-].*", "a name with a slash, dot, hyphen or underscore"),
    )


def failure_hint(failure: BaseException, module: str) -> str:
    """Return a sentence with the last line that ran in a module's package, or "". The exception's text is not used."""
    from traceback import walk_tb

    package, hint = module.partition(".")[0], ""
    for frame, line in walk_tb(failure.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            hint = f"It failed in {frame.f_code.co_filename}, line {line}."
    return hint
