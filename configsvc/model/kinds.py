"""Find a kind of reference by its name. The cloud stores' kinds and the plug-ins are loaded only when asked for."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from configsvc.model.problems import BadValue
from configsvc.model.references import ENV, FILE, SEALED, VAULT, Kind, secret_store

KINDS = {kind.name: kind for kind in (VAULT, ENV, FILE, SEALED)}
"""The kinds that every command loads."""
_CLOUD_KINDS = ("aws", "ssm", "azure", "gcp")
_PLUGIN_NAME = r"(?!(template|expr|literal|plain|null|version|default)$)[a-z][a-z0-9_-]{0,39}"


def is_built_in(name: str) -> bool:
    return name in KINDS or name in _CLOUD_KINDS


def may_be_plugin(name: str) -> bool:
    """Return whether a plug-in may have this name. An entry point with any other name is ignored."""
    return not is_built_in(name) and bool(re.fullmatch(_PLUGIN_NAME, name))


def plugin_names() -> list[str]:
    """Return the kinds that the installed plug-ins add, without importing them."""
    from configsvc.model import plugins

    return sorted(filter(may_be_plugin, plugins.entry_points()))


def is_installed(name: str) -> bool:
    """Return whether a kind is built in or has a plug-in here, even a broken one."""
    return name in plugin_names() if may_be_plugin(name) else is_built_in(name)


def kind_named(name: str) -> Kind:
    """Return the definition of a built-in kind or a plug-in. Raises BadValue if the plug-in is missing or broken."""
    if is_built_in(name):
        return rules_of(name)
    from configsvc.model import plugins

    if not is_installed(name):
        raise missing_plugin(name, "beside configsvc, or upgrade configsvc if it is built in")
    return plugins.load(name)


def missing_plugin(name: str, where: str) -> BadValue:
    message = f'No plug-in for "{name}" references is installed.'
    return BadValue("unknown-reference", message, f'Install the package that provides "{name}" {where}.')


def rules_of(name: str) -> Kind:
    """Return a built-in kind, or else the rules that all plug-ins follow, which a runner knows without the plug-in."""
    return KINDS.get(name) or _load_rules(name)


@lru_cache
def _load_rules(name: str) -> Kind:
    if name in _CLOUD_KINDS:
        from configsvc.model import cloud_references

        return cloud_references.KINDS[name]
    if not may_be_plugin(name):
        raise BadValue("unknown-reference", f'This version of ctx cannot read "{name}" references.', "Upgrade it.")
    return secret_store(name, f"{name} secret", "", "NAME#KEY", "", ".+")


def all_kinds() -> dict[str, Kind]:
    """Return the built-in kinds and those of the plug-ins that work. This imports every plug-in."""
    kinds = {}
    for name in (*KINDS, *_CLOUD_KINDS, *plugin_names()):
        with suppress(BadValue):  # Its own references report this.
            kinds[name] = kind_named(name)
    return kinds


def list_kinds(describe: Callable[[Kind], str]) -> str:
    """List the kinds for a message, in the form "a, b or c"."""
    *others, last = map(describe, all_kinds().values())
    return f"{', '.join(others)} or {last}"
