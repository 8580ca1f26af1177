"""Import a source into a workspace for `ctx import`, creating the workspace if there is none.

If `--map` gives an environment a different name than an earlier import did, the environment is renamed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.env import rename_in, with_new_names
from configsvc.commands.import_merge import without_earlier_import
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.state_renames import follow_renames
from configsvc.commands.shared.stores import Stores
from configsvc.documents.contents import walk
from configsvc.documents.layout import bad_group_name, check_name
from configsvc.documents.snapshot import Snapshot
from configsvc.importers import registry as kinds
from configsvc.importers.report import Report, Secret, WriteOptions
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.importers.writer import imported_json as records
from configsvc.importers.writer import names
from configsvc.importers.writer import write as writer
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.user_removals import REMOVED
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors
from configsvc.model.renames import Renames
from configsvc.model.vault_targets import split_target
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace

_ENGINES = ("talend", "kettle", "hop")


class _Renamed(NamedTuple):
    names: dict[str, str]
    """The new name for each old one."""
    remapped: dict[str, str]
    """The renames whose old name came from an earlier `--map`, which may have been meant for another source."""
    notes: list[Problem]
    saved: Saved


def _apply_renames(
    draft: Draft, found: Found, given: Sequence[tuple[str, str]], record: ImportRecord, remap: bool
) -> _Renamed:
    """Rename environments in the draft and the record. Without `remap`, skip those that an earlier `--map` named."""
    result, before = _Renamed({}, {}, [], Saved([], [])), Snapshot(draft.before)
    spellings, existing = found.environments if given else set(), before.environment_names
    earlier = record.mapping(existing)
    record.remember(given)
    old_names = names.environments(spellings, earlier, existing, [])
    # Without the workspace's spellings, so that a change of letter case is a change too.
    was, wanted = (names.environments(spellings, renames, {}, []) for renames in (earlier, record.mapping(existing)))
    groups = names.adjusted("group", found.groups, before.group_names, [])
    keys = {ours: {f"{ours}.{name}" for name in found.groups[group].variables} for group, ours in groups.items()}
    jobs = set(names.adjusted("job", found.jobs, before.job_names, []).values())
    stems = [*(f"schemas/{name}" for name in keys), *(f"schemas/jobs/{name}" for name in jobs)]

    def holds_only_this_source(environment: str) -> bool:
        for place in before.places(environment):
            if place.job and place.job not in jobs:
                return False
            if group := before.group(place.group or ""):
                exported = {variable.key for variable in group.variables.values() if variable.export}
                if group.name not in keys or (record.keys_in(place.stem) & exported) - keys[group.name]:
                    return False
        return True

    targets = defaultdict(set)
    for spelling in sorted(spellings):
        targets[old_names[spelling]].add(wanted[spelling])
    pending = {}
    for spelling in sorted(spellings):
        old, new = old_names[spelling], wanted[spelling]
        if new in (was[spelling], old) or not any(record.has_in(old, stem) for stem in stems):
            continue
        is_remapped = old.casefold() != spelling.casefold() and spelling.casefold() in map(str.casefold, earlier)
        if old not in existing.values():
            if new.casefold() in existing and not is_remapped:  # Someone has renamed it by hand.
                record.rename_environment(old, existing[new.casefold()])
        elif len(targets[old]) > 1 or (is_remapped and not (remap and holds_only_this_source(old))):
            result.notes.append(_not_renamed_note(old, new))
        else:
            pending[old] = new
            result.remapped.update({old: new} if is_remapped else {})
    _rename_all(draft, pending, record, result)
    record.remember(given)
    return result


def _rename_all(draft: Draft, pending: dict[str, str], record: ImportRecord, result: _Renamed) -> None:
    """Apply the renames in an order that works, since one may free the name that another needs."""
    while pending:
        taken = Snapshot(draft.after).environment_names
        old = next((old for old, new in pending.items() if taken.get(new.casefold(), old) == old), min(pending))
        new = pending.pop(old)
        if taken.get(new.casefold(), old) == old:
            moved = rename_in(draft, old, new)
            record.rename_environment(old, new)
            result.names[old] = new
            result.saved.files.extend(moved.files)
            result.saved.warnings.extend(moved.warnings)
            result.notes.append(Problem("renamed", f"The environment {old} is renamed to {new}."))
        elif result.remapped.pop(old, None) and new not in pending:
            result.notes.append(_not_renamed_note(old, new))
        else:
            message = f"An earlier import created {old}, which cannot be renamed, since {new} exists already."
            hint = f"Copy any edits that you want to keep to {new}, run `ctx env remove {old}`, and import again."
            raise Refusal(Problem("exists", message, hint))


def _not_renamed_note(old: str, new: str) -> Problem:
    message = f"The environment {old} is kept as well as {new}, since it may also hold another source's values."
    return Problem("not-renamed", message, f"If it does not, run `ctx env remove {old}`.")


def import_source(
    workspace: Workspace,
    kind: str,
    source: Path | str,
    reading: ReadOptions,
    writing: WriteOptions,
    timeout: float = 10,
) -> tuple[Report, Saved]:
    """Read a source and import it. After a Refusal nothing is written, unless its message says otherwise."""
    found, writing = read_source(workspace, kind, source, reading, writing, timeout)
    return import_found(workspace, found, reading, writing, timeout, is_flat=kind in kinds.FLAT)


def read_source(
    workspace: Workspace, kind: str, source: Path | str, reading: ReadOptions, writing: WriteOptions, timeout: float
) -> tuple[Found, WriteOptions]:
    """Check the options and read a source. Return what it holds, and the options completed for it."""
    _check_options(reading, writing)
    record = records.read_record(workspace.root)
    renames = [*record.renames.items(), *writing.renames]
    known = (*Snapshot(workspace).environment_names.values(), *(name for pair in renames for name in pair))
    targets = {old.casefold(): new.casefold() for old, new in renames}
    settled = {targets.get(name, name) for name in map(str.casefold, (*writing.prefer, *record.preferred))}
    merged = (*settled, *(old for old, new in targets.items() if new in settled))
    reading = replace(reading, environments=known, merged=merged, flattened=record.flattened)
    found = _read(kind, source, reading, workspace, timeout)
    # The Talend reader refuses other sources itself, and reports a skipped item just as it does in a whole project.
    if not (found.groups or found.jobs or found.overrides or kind == "talend"):
        file = str(source) if isinstance(source, Path) else None
        empty = Problem("empty-file", "The source holds no values.", "Check that it is the right one.", file)
        raise Refusal(empty, *(problem._replace(warning=True) for problem in found.left_out + found.to_do))
    return found, writing._replace(environment=reading.environment, engine=kind if kind in _ENGINES else None)


def import_found(
    workspace: Workspace,
    found: Found,
    reading: ReadOptions,
    writing: WriteOptions,
    timeout: float = 10,
    is_flat: bool = False,
) -> tuple[Report, Saved]:
    """Import what a reader found. A flat source is all or nothing: a value that differs from the files refuses it."""
    with drafting(workspace) as draft:
        record = _load_record(draft)
        if writing.write_secrets and not (writing.vault_prefix or record.vault_prefix):
            message, hint = "--write-secrets needs a Vault path.", "Add --vault-prefix MOUNT/PATH."
            raise Refusal(Problem("usage", message, hint, status=Status.USAGE))
        try:
            renamed = _apply_renames(draft, found, writing.renames, record, remap=True)
        except Refusal as refusal:
            is_merge = refusal.problems[0].code == "exists"
            if not (is_merge and (fresh := without_earlier_import(workspace, found, writing))):
                raise
            (draft, record), renamed = fresh, _Renamed({}, {}, [], Saved([], []))
        known = set(Snapshot(draft.after).environment_names.values())
        report = writer.write(
            draft, found, writing, record, reading.progress, is_partial=is_flat, environ=reading.environ
        )
        if conflict := _remap_conflict(renamed, report):
            if not is_flat:
                raise Refusal(conflict)
            # A flat file that differs from the files is another file, and `--map` sends it to another environment.
            draft, record = Draft(workspace), _load_record(draft)
            renamed = _apply_renames(draft, found, writing.renames, record, remap=False)
            known = set(Snapshot(draft.after).environment_names.values())
            report = writer.write(
                draft, found, writing, record, reading.progress, is_partial=True, environ=reading.environ
            )
        report.notes[:0] = renamed.notes
        refuse_errors(problem for problem in report.kept if is_flat and problem.code in ("exists", REMOVED))
        # A new environment has to exist before the values of its other groups can be set.
        saved = save(
            draft,
            is_to_do=lambda p: bool(known) and p.code == "missing-value" and p.environment not in known,
            rename=lambda text: with_new_names(text, renamed.names),
            dry_run=True,
        )
        recorded = record.changed()
        if not writing.dry_run:
            store = _prepare_vault(report.secrets, reading, timeout) if writing.write_secrets else lambda: None
            if renamed.names:
                with closing(Stores(reading.environ, workspace, timeout)) as stores:
                    follow_renames(stores, Snapshot(draft.after), Renames(), renamed.names)
            draft.save(recorded)
            store()
    files = sorted({*saved.files, *renamed.saved.files})
    return report, Saved([*files, *recorded], [*saved.warnings, *renamed.saved.warnings])


def _load_record(draft: Draft) -> records.ImportRecord:
    # If every document was deleted, the user wants to start again.
    return records.read_record(draft.workspace.root) if any(walk(draft.before)) else records.ImportRecord()


def _remap_conflict(renamed: _Renamed, report: Report) -> Problem | None:
    """Return a problem if values differ after a remap: they may be edits, or come from another source."""
    conflicts = report.kept + report.replaced
    for old, new in renamed.remapped.items():
        if any(p.environment == new or (p.file or "").startswith(f"environments/{new}/") for p in conflicts):
            message = f"An earlier --map sent this environment to {old}, whose values differ from this source's."
            hint = f"To rename it, run `ctx env rename {old} {new}`. To keep both, run `ctx env add {new}`."
            return Problem("map-changed", message, f"{hint} Then import again.")
    return None


def _read(kind: str, source: Path | str, options: ReadOptions, workspace: Workspace, timeout: float) -> Found:
    if kind == "table":
        from configsvc.commands.import_table import read_table

        return read_table(str(source), options, workspace, timeout)
    return kinds.read(kind, source, options)


def _prepare_vault(secrets: list[Secret], options: ReadOptions, timeout: float) -> Callable[[], None]:
    """Check that Vault will accept the secrets, and return a function that stores them."""
    from configsvc.providers.vault.provider import VaultWriter

    by_path: dict[str, dict[str, Secret]] = {}
    for secret in secrets:
        if secret.value is not None and secret.outcome is None:
            path, key = split_target(secret.reference.target)
            by_path.setdefault(path, {})[key] = secret
    if not by_path:
        return lambda: None
    vault = VaultWriter(options.environ, Path.cwd(), timeout)
    for path in options.progress(by_path, "Checking Vault"):
        vault.check(path, by_path[path])

    def store() -> None:
        for path in options.progress(by_path, "Storing secrets"):
            try:
                outcomes = vault.add(path, {key: s.value for key, s in by_path[path].items() if s.value is not None})
            except Refusal as refusal:
                message = "The files are written, but not every secret is stored."
                note = Problem("secrets-not-stored", message, "Run the same import again.", warning=True)
                raise Refusal(*refusal.problems, note) from None
            for key, outcome in outcomes.items():
                by_path[path][key].outcome = outcome

    return store


def _check_options(reading: ReadOptions, writing: WriteOptions) -> None:
    if writing.seal and (writing.vault_prefix is not None or writing.write_secrets):
        message = "--seal cannot be combined with --vault-prefix or --write-secrets."
        raise Refusal(Problem("usage", message, "Keep the passwords in the files or in Vault.", status=Status.USAGE))
    mapped = {old.casefold() for old, _ in writing.renames}
    for name in [reading.environment, *(new for _, new in writing.renames)]:
        if name is not None and not (name is reading.environment and name.casefold() in mapped):
            check_name("environment", name)
    if reading.group is not None:
        check_name("group", reading.group)
        if problem := bad_group_name(reading.group):
            raise Refusal(problem)
    if writing.vault_prefix is not None:
        try:
            split_target(f"{writing.vault_prefix.strip('/')}/path#key")
        except BadValue:
            raise Refusal(
                Problem("bad-value", "The Vault prefix is not a valid path.", "Write it like secret/etl.")
            ) from None
