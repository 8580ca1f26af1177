"""Decide which references the server may read. By default it may read none. In a pattern, `*` matches any text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from configsvc.model.access import Allowance
from configsvc.model.credentials import is_credential_variable
from configsvc.model.definitions import Reference
from configsvc.model.kinds import is_installed, kind_named, list_kinds
from configsvc.model.passwords import has_age_key
from configsvc.model.problems import PRIVATE_KEY, BadValue, Problem, Refusal
from configsvc.model.references import ENV, SEALED
from configsvc.model.sealed import check_public_key
from configsvc.model.templates import expanded_target, path_variables


def check_pattern(pattern: str) -> str:
    """Return a pattern as it is stored. Raises Refusal if it could match nothing."""
    refuse_private_keys([pattern])
    kind, _, target = pattern.partition(":")
    try:
        if kind == SEALED.name:
            return f"{kind}:{check_public_key(target)}"
        if is_installed(kind) and target and target.isprintable() and ".." not in re.split(r"[/\\]", target):
            return f"{kind_named(kind).name}:{target}"
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    hint = f"Write it like {list_kinds(lambda kind: f'{kind.name}:{kind.pattern_example}')}."
    if target and not is_installed(kind):
        hint += " Any other kind needs its plug-in on the server."
    raise Refusal(Problem("bad-pattern", f'"{pattern}" is not a valid reference pattern.', hint))


def refuse_private_keys(patterns: Iterable[str]) -> None:
    """Refuse a private key, before another message can quote it or a request can carry it."""
    if any(map(has_age_key, patterns)):
        hint = "Write sealed: and its public key, which starts with age1. Remove this one from your shell's history."
        raise Refusal(Problem(PRIVATE_KEY, "This is a private key, which opens the secrets.", hint))


def patterns_for(allowances: Iterable[Allowance], environment: str) -> list[str]:
    return [item.pattern for item in allowances if item.environment.casefold() == environment.casefold()]


def is_allowed(reference: Reference, patterns: Sequence[str], environ: Mapping[str, str]) -> bool:
    return bool(covering_patterns(reference, patterns, environ))


def covering_patterns(reference: Reference, patterns: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return the patterns that allow a reference, without their prefix. OS variables in a path must be allowed too.

    `environ` is the server's. Raises Refusal for a wildcard over OS variables while a plug-in is broken.
    """
    if not all(is_allowed(variable, patterns, environ) for variable in path_variables(reference)):
        return ()
    target, allows, prefix = expanded_target(reference, environ), reference.rules.allows, f"{reference.kind}:"
    of_kind = (pattern.removeprefix(prefix) for pattern in patterns if pattern.startswith(prefix))
    covering = tuple(pattern for pattern in of_kind if allows(target, pattern))
    is_by_wildcard = reference.kind == ENV.name and covering and target not in covering
    return () if is_by_wildcard and is_credential_variable(target) else covering
