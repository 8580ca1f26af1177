"""Warn about `ctx allow` patterns that match no published reference."""

from collections.abc import Iterable

from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reference, references
from configsvc.model.kinds import is_installed
from configsvc.model.problems import Problem, Refusal
from configsvc.model.references import SEALED
from configsvc.model.templates import path_variables
from configsvc.store.local.allowances import is_allowed


def unmatched_patterns(snapshot: Snapshot, environment: str, patterns: Iterable[str]) -> list[Problem]:
    """Return a warning for each pattern that matches nothing.

    It is not an error, since the reference may be pushed later.
    """
    declared = snapshot.environment(environment)
    environment = declared.name
    files = [snapshot.defaults(schema) for schema in (*snapshot.groups(), *snapshot.jobs())]
    files += [snapshot.settings(place) for name in snapshot.lineage(environment)[0] for place in snapshot.places(name)]
    used = {r for file in files for definition in file.definitions.values() for r in references(definition.source)}
    in_paths = {variable for reference in used for variable in path_variables(reference)}
    used |= in_paths
    problems = []
    for pattern in dict.fromkeys(patterns):
        name, _, target = pattern.partition(":")
        if not is_installed(name):  # The store has accepted it, so the server is newer or has a plug-in.
            continue
        kind = Reference(name, target).rules
        if kind is SEALED:
            examples = declared.seal_to
            is_used = target.lower() in examples
        else:
            examples = tuple(r.target for r in used if r.kind == name)
            try:
                # Only the server can expand an OS variable in a path.
                is_used = bool(kind.is_local_path and in_paths) or any(is_allowed(r, [pattern], {}) for r in used)
            except Refusal:  # A plug-in is broken here, which says nothing about the pattern.
                continue
        if not is_used:
            hint = f"Write a pattern like a reference in the files, such as {name}:{min(examples)}." if examples else ""
            hint += "".join(f" {advice}" for text, advice in kind.pattern_mistakes.items() if text in pattern)
            message = f"{pattern} matches no published reference of {environment}."
            problems.append(Problem("idle-pattern", message, hint.strip(), warning=True))
    return problems
