"""Turn the source's names into valid workspace names that are unique regardless of case."""

import re
from collections.abc import Collection, Iterable, Sequence
from unicodedata import normalize

from configsvc.documents.layout import bad_group_name, check_name
from configsvc.importers.report import Report
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.model.problems import Problem, Refusal, suggest


def adjusted(kind: str, names: Iterable[str], existing: Iterable[str], notes: list[Problem]) -> dict[str, str]:
    """Map each name to a valid one, in the same way at every import. Names that are already valid take priority."""
    existing_names = {name.casefold(): name for name in existing}
    claimed: set[str] = set()
    numbers: dict[str, int] = {}
    result = {}
    for name in sorted(set(names), key=lambda name: (not _is_valid(kind, name), name)):
        candidate = base = _make_valid(kind, name)
        while candidate.casefold() in claimed or existing_names.get(candidate.casefold(), candidate) != candidate:
            numbers[base] = numbers.get(base, 1) + 1
            candidate = f"{base[:90]}_{numbers[base]}"
        claimed.add(candidate.casefold())
        result[name] = candidate
        if candidate != name:
            notes.append(Problem("renamed", f'The {kind} "{name}" is imported as {candidate}.'))
    return result


def environments(
    source_names: Iterable[str], renames: dict[str, str], existing: dict[str, str], notes: list[Problem]
) -> dict[str, str]:
    """Map the source's environment names to the workspace's. `existing` is keyed by casefolded name."""
    exact, folded = renames, {old.casefold(): new for old, new in renames.items()}
    mapped = {name: exact.get(name, folded.get(name.casefold(), name)) for name in sorted(set(source_names))}
    chosen = {name.casefold(): name for name in [*reversed(mapped.values()), *exact.values()]} | existing
    valid = adjusted("environment", (chosen[name.casefold()] for name in mapped.values()), existing.values(), notes)
    result = {source_name: valid[chosen[name.casefold()]] for source_name, name in mapped.items()}
    for source_name, name in mapped.items():
        if source_name != chosen[name.casefold()]:
            notes.append(Problem("merged", f'The environment "{source_name}" is imported as {result[source_name]}.'))
    return result


def refuse_unused(renames: Sequence[tuple[str, str]], source_names: Collection[str], to_do: list[Problem]) -> None:
    """Refuse a `--map` for an environment that the source does not have."""
    known = {source_name.casefold() for source_name in source_names}
    unused = [
        Problem("unused-map", f'--map names "{old}", which the source does not have.', suggest(old, source_names))
        for old, _ in renames
        if old.casefold() not in known
    ]
    if unused:
        # A missing file may be the reason why the source lacks the environment.
        raise Refusal(*unused, *(problem for problem in to_do if problem.code == "file-missing"))


def jobs(
    names: Collection[str], engine: str | None, existing: Collection[str], record: ImportRecord, report: Report
) -> dict[str, str]:
    """Map job names to valid ones. A job gets a suffix if an earlier import took its name for another product."""
    result = adjusted("job", names, existing, report.notes)
    if engine is None:
        return result
    present, taken = set(existing), {workspace_name.casefold() for workspace_name in result.values()}
    for name, first in result.items():
        workspace_name = first
        while workspace_name in present and record.engines.get(workspace_name, engine) != engine:
            workspace_name += f"_{engine}"
            while workspace_name.casefold() in taken:
                workspace_name += "_"
        if workspace_name != first:
            message = (
                f'The job "{first}" was imported from {record.engines[first]}, so this one is called {workspace_name}.'
            )
            report.to_do.append(Problem("same-label", message, "Refer to it by that name."))
        result[name], record.engines[workspace_name] = workspace_name, engine
    return result


def _is_valid(kind: str, name: str) -> bool:
    try:
        check_name(kind, name)
    except Refusal:
        return False
    return len(name.encode()) <= 200 and not (kind == "group" and bad_group_name(name.lower()))


def _make_valid(kind: str, name: str) -> str:
    name = normalize("NFC", name)  # It may be a file name from macOS, which decomposes accents.
    if _is_valid(kind, name):
        return name
    base = re.sub(r"[^\w-]+", "_", name).encode()[:90].decode(errors="ignore").strip("_-") or kind
    return base if _is_valid(kind, base) else f"{base}_{kind}"
