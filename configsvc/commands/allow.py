"""Find the patterns of an allowance that let the server read nothing that is published."""

from collections.abc import Iterable

from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reference, references
from configsvc.model.problems import Problem
from configsvc.model.templates import parse_path
from configsvc.store.local.allowances import is_allowed


def idle_patterns(snapshot: Snapshot, environment: str, patterns: Iterable[str]) -> list[Problem]:
    """Warnings only, since a reference may be allowed before it is pushed."""
    environment = snapshot.environment(environment).name
    files = [snapshot.defaults(schema) for schema in (*snapshot.groups(), *snapshot.jobs())]
    files += [snapshot.settings(place) for name in snapshot.lineage(environment)[0] for place in snapshot.places(name)]
    used = {r for file in files for definition in file.definitions.values() for r in references(definition.source)}
    in_paths = {part for r in used if r.kind == "file" for part in parse_path(r.target) if isinstance(part, Reference)}
    used |= in_paths
    problems = []
    for pattern in dict.fromkeys(patterns):
        kind = pattern.partition(":")[0]
        # Where a path with an OS variable leads, only the server knows.
        if not (kind == "file" and in_paths) and not any(is_allowed(r, [pattern], {}) for r in used):
            example = min((f"{kind}:{r.target}" for r in used if r.kind == kind), default=None)
            hint = f"A pattern is spelled as the files spell a reference, such as {example}." if example else ""
            hint += " Leave out the data/ of Vault's API." if kind == "vault" and "/data/" in pattern else ""
            message = f"{pattern} matches no published reference of {environment}."
            problems.append(Problem("idle-pattern", message, hint.strip(), warning=True))
    return problems
