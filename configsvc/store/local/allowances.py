"""Decide which references the server may read. By default it may read none. In a pattern, `*` matches any text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from configsvc.model.access import Allowance
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, Refusal
from configsvc.model.references import KINDS, list_kinds
from configsvc.model.templates import expanded_target, path_variables


def check_pattern(pattern: str) -> None:
    kind, _, target = pattern.partition(":")
    segments = re.split(r"[/\\]", target)
    if kind not in KINDS or not target or not target.isprintable() or ".." in segments:
        examples = list_kinds(lambda kind: f"{kind.name}:{kind.pattern_example}")
        hint = f"Write it like {examples}."
        raise Refusal(Problem("bad-pattern", f'"{pattern}" is not a valid reference pattern.', hint))


def patterns_for(allowances: Iterable[Allowance], environment: str) -> list[str]:
    return [item.pattern for item in allowances if item.environment.casefold() == environment.casefold()]


def is_allowed(reference: Reference, patterns: Sequence[str], environ: Mapping[str, str]) -> bool:
    return bool(covering_patterns(reference, patterns, environ))


def covering_patterns(reference: Reference, patterns: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return the patterns that allow a reference, without their prefix. OS variables in a path must be allowed too.

    `environ` is the server's.
    """
    if not all(is_allowed(variable, patterns, environ) for variable in path_variables(reference)):
        return ()
    target, allows, prefix = expanded_target(reference, environ), reference.rules.allows, f"{reference.kind}:"
    of_kind = (pattern.removeprefix(prefix) for pattern in patterns if pattern.startswith(prefix))
    return tuple(pattern for pattern in of_kind if allows(target, pattern))
