"""Give what a source names a name that is valid here, and that no other has in any letter case."""

import re
from collections.abc import Collection, Iterable, Sequence
from unicodedata import normalize

from configsvc.documents.layout import bad_group_name, check_name
from configsvc.importers.report import Report
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.model.problems import Problem, Refusal, suggest


def adjusted(kind: str, names: Iterable[str], existing: Iterable[str], notes: list[Problem]) -> dict[str, str]:
    """The same names get the same answer at the next import. A name that is good as it stands has the first claim."""
    spelled = {name.casefold(): name for name in existing}
    claimed: set[str] = set()
    numbers: dict[str, int] = {}
    result = {}
    for name in sorted(set(names), key=lambda name: (not _is_valid(kind, name), name)):
        candidate = base = _valid(kind, name)
        while candidate.casefold() in claimed or spelled.get(candidate.casefold(), candidate) != candidate:
            numbers[base] = numbers.get(base, 1) + 1
            candidate = f"{base[:90]}_{numbers[base]}"
        claimed.add(candidate.casefold())
        result[name] = candidate
        if candidate != name:
            notes.append(Problem("renamed", f'The {kind} "{name}" is called {candidate} here.'))
    return result


def environments(
    spellings: Iterable[str], renames: dict[str, str], existing: dict[str, str], notes: list[Problem]
) -> dict[str, str]:
    """Our name for each spelling. `existing` has the workspace's by their casefolded names."""
    exact, folded = renames, {old.casefold(): new for old, new in renames.items()}
    mapped = {name: exact.get(name, folded.get(name.casefold(), name)) for name in sorted(set(spellings))}
    chosen = {name.casefold(): name for name in [*reversed(mapped.values()), *exact.values()]} | existing
    valid = adjusted("environment", (chosen[name.casefold()] for name in mapped.values()), existing.values(), notes)
    result = {spelling: valid[chosen[name.casefold()]] for spelling, name in mapped.items()}
    for spelling, name in mapped.items():
        if spelling != chosen[name.casefold()]:
            notes.append(Problem("merged", f'The environment "{spelling}" is {result[spelling]} here.'))
    return result


def refuse_unused(renames: Sequence[tuple[str, str]], spellings: Collection[str], to_do: list[Problem]) -> None:
    known = {spelling.casefold() for spelling in spellings}
    unused = [
        Problem("unused-map", f'--map names "{old}", which is no environment of the source.', suggest(old, spellings))
        for old, _ in renames
        if old.casefold() not in known
    ]
    if unused:
        # A missing file may be the reason why the source lacks the environment.
        raise Refusal(*unused, *(problem for problem in to_do if problem.code == "file-missing"))


def jobs(
    names: Collection[str], engine: str | None, existing: Collection[str], record: ImportRecord, report: Report
) -> dict[str, str]:
    """A job of one product is not the job of that name which came from another."""
    result = adjusted("job", names, existing, report.notes)
    if engine is None:
        return result
    present, taken = set(existing), {ours.casefold() for ours in result.values()}
    for name, first in result.items():
        ours = first
        while ours in present and record.engines.get(ours, engine) != engine:
            ours += f"_{engine}"
            while ours.casefold() in taken:
                ours += "_"
        if ours != first:
            message = f'The job "{first}" here came from {record.engines[first]}, so this one is called {ours}.'
            report.to_do.append(Problem("same-label", message, "Ask for it by that name."))
        result[name], record.engines[ours] = ours, engine
    return result


def _is_valid(kind: str, name: str) -> bool:
    try:
        check_name(kind, name)
    except Refusal:
        return False
    return len(name.encode()) <= 200 and not (kind == "group" and bad_group_name(name.lower()))


def _valid(kind: str, name: str) -> str:
    name = normalize("NFC", name)  # It may be a file's, from macOS.
    if _is_valid(kind, name):
        return name
    base = re.sub(r"[^\w-]+", "_", name).encode()[:90].decode(errors="ignore").strip("_-") or kind
    return base if _is_valid(kind, base) else f"{base}_{kind}"
