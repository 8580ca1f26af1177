"""Warn about `ctx allow` patterns that match no published reference."""

from collections.abc import Iterable, Sequence

from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import references_of
from configsvc.model.access import Allowance
from configsvc.model.definitions import Reference
from configsvc.model.kinds import is_installed
from configsvc.model.problems import Problem, Refusal
from configsvc.model.references import SEALED
from configsvc.model.templates import path_variables
from configsvc.model.text import listed
from configsvc.store.local.allowances import is_allowed, patterns_for


def unmatched_patterns(
    snapshot: Snapshot, environment: str, patterns: Iterable[str], allowances: Sequence[Allowance]
) -> list[Problem]:
    """Return a warning for each pattern that matches nothing.

    It is not an error, since the reference may be pushed later.
    """
    declared = snapshot.environment(environment)
    environment = declared.name
    used = references_of(snapshot, environment)
    in_paths = {variable for reference in used for variable in path_variables(reference)}
    used |= in_paths
    problems = []
    for pattern in dict.fromkeys(patterns):
        name, _, target = pattern.partition(":")
        if not is_installed(name):  # The store has accepted it, so the server is newer or has a plug-in.
            continue
        kind = Reference(name, target).rules
        if kind is SEALED:
            if target.lower() not in declared.seal_to:
                problems.append(_unlisted_key(snapshot, environment, target.lower(), allowances))
            continue
        try:
            # Only the server can expand an OS variable in a path.
            is_used = bool(kind.is_local_path and in_paths) or any(is_allowed(r, [pattern], {}) for r in used)
        except Refusal:  # A plug-in is broken here, which says nothing about the pattern.
            continue
        if not is_used:
            examples = [r.target for r in used if r.kind == name]
            hint = f"Write a pattern like a reference in the files, such as {name}:{min(examples)}." if examples else ""
            hint += "".join(f" {advice}" for text, advice in kind.pattern_mistakes.items() if text in pattern)
            message = f"{pattern} matches no published reference of {environment}."
            problems.append(Problem("idle-pattern", message, hint.strip(), warning=True))
    return problems


def _unlisted_key(snapshot: Snapshot, environment: str, key: str, allowances: Sequence[Allowance]) -> Problem:
    """Warn of a key that is not the environment's own, and name the environments that list or allow it."""
    pattern = f"{SEALED.name}:{key}"
    owners = [
        name
        for name in snapshot.environment_names.values()
        if name != environment
        and (key in snapshot.environment(name).seal_to or pattern in patterns_for(allowances, name))
    ]
    remove = f"`ctx allow --env {environment} --remove {pattern}`"
    if owners:
        message = f"This is a key of {listed(owners)}. The server will open what is copied from there to {environment}."
        return Problem("shared-key", message, f"Remove it with {remove}.", warning=True)
    message = f"{key} is not in the published `seal_to` of {environment}."
    hint = f"If it is new, push the files. If another environment ever had it, it opens their secrets, so run {remove}."
    return Problem("idle-pattern", message, hint, warning=True)
