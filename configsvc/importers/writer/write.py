"""Write what a reader found into a draft of the workspace.

Afterwards each job gets the same names and values in each environment as the source would give it, unless the report
says otherwise. No text that looks secret is written, and nothing is replaced without `--overwrite`.
"""

from collections.abc import Mapping
from copy import deepcopy

from configsvc.documents.schemas import Load, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found, FoundJob
from configsvc.importers.writer.arrange import arrange, arrange_whole
from configsvc.importers.writer.edited_values import EditedValues
from configsvc.importers.writer.existing_files import ExistingFiles
from configsvc.importers.writer.fallbacks import place_values
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.flatten_choice import remember_flattening
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.incoming import Incoming
from configsvc.importers.writer.job_variables import resolve_name_conflicts
from configsvc.importers.writer.schemas import SchemaWriter
from configsvc.importers.writer.sealing import Sealer
from configsvc.importers.writer.secret_references import SecretReferences
from configsvc.importers.writer.secret_users import with_users
from configsvc.importers.writer.secrets import SecretDetector
from configsvc.importers.writer.suspicious_values import find_suspicious_values
from configsvc.importers.writer.user_removals import drop_user_removals
from configsvc.importers.writer.uses import UsesWriter
from configsvc.importers.writer.values import WriterState
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import group_of
from configsvc.workspace.draft import Draft


def write(
    draft: Draft,
    found: Found,
    options: WriteOptions,
    record: ImportRecord,
    progress: Progress = silently,
    *,
    is_partial: bool = False,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """Write the import into the draft, and add it to the record. After a Refusal, the draft must be discarded.

    `is_partial` means that more sources will fill a new environment, so the other groups are not kept out of it.
    `environ` may name the keys that open the workspace's sealed values.
    """
    before = Snapshot(draft.after)  # An environment may have been renamed in the draft.
    edited = None
    if options.join_references:  # A trial, which is not saved, finds where the workspace differs from the source.
        as_is = options._replace(overwrite=False, seal=False)
        trial, _ = _prepare(before, found, as_is, deepcopy(record), None, silently, {})
        edited = EditedValues(trial.files, trial.report.kept)
    state, incoming = _prepare(before, found, options, record, edited, progress, environ or {})
    state.sealer.require_keys()
    files, existing, report = state.files, state.existing, state.report
    place_values(files, incoming)
    if not is_partial:
        _keep_out_of_new_environments(files, existing, incoming, report)
    for place in incoming.selections:
        if files.may_add(place.stem, "exists", before.layout.path(place.stem) is not None, "The file"):
            files.touch(place.stem)
    files.save(draft, progress)
    for name in existing.everywhere - set(Snapshot(draft.after).environment_names.values()):
        draft.write(f"environments/{name}.yaml", b"")
    report.suspicious += find_suspicious_values(incoming, files, report, state.sealer.set_by_user)
    report.secrets = with_users(report.secrets, Snapshot(draft.after))
    report.to_do += state.references.other_uses.mark(report.secrets)
    return report


def _prepare(
    before: Snapshot,
    found: Found,
    options: WriteOptions,
    record: ImportRecord,
    edited: EditedValues | None,
    progress: Progress,
    environ: Mapping[str, str],
) -> tuple[WriterState, Incoming]:
    """Collect the edits of all schemas and values, without saving them."""
    report = Report(left_out=[*found.left_out], to_do=[*found.to_do], suspicious=[*found.suspicious])
    incoming = arrange(found, before, options, report, record)
    files = FileEditor(before, options.overwrite, report, record)
    remember_flattening(found.flattened, incoming, files, record)
    source, passwords = incoming, frozenset[str]()
    if options.only_jobs or options.only_environments or before.environment_names:
        # The options, and what someone removed from the files, must not change what is secret or shares a reference.
        source = arrange_whole(found, before, options, Report(), record)
        passwords = SecretDetector(source, files, []).passwords
    secrets = SecretDetector(incoming, files, report.notes, passwords)
    drop_user_removals(incoming, files, report)
    resolve_name_conflicts(incoming, files, report)
    report.environments = incoming.environments
    if not incoming.environments and not before.environment_names:
        report.environments = [options.environment or "Default"]
        report.notes.append(
            Problem("no-environment", f"The source has no environment, so {report.environments[0]} is created.")
        )
    record.vault_prefix = options.vault_prefix or record.vault_prefix
    references = SecretReferences(incoming, source, files, record, edited)
    existing, uses = ExistingFiles(files, report.environments, options.overwrite), UsesWriter(files, incoming)
    sealer = Sealer(options.seal, files, record, report, environ)
    state = WriterState(files, existing, references, sealer, report, {*before.group_names, *incoming.groups})
    for owner in progress(incoming.owners, "Importing"):
        writer = SchemaWriter(state, secrets, owner)
        writer.write_header()
        if isinstance(owner.found, FoundJob):
            uses.write(owner)
            uses.drop_old_overrides(owner, sealer)
            if owner.found.loads is not None:
                writer.option("load", _load_option(owner.found.loads))
        writer.write_variables()
        (report.jobs if owner.is_job else report.groups)[owner.name] = list(owner.columns)
        for column in owner.columns.values():
            report.overrides += sum(cell.environment == place.environment for place, cell in column.overrides.items())
    return state, incoming


def _load_option(loads: tuple[Load, ...]) -> Plain:
    """Render a job's `load:` option."""
    files: list[Plain] = []
    for load in loads:
        options = {"file": load.path, "optional": "true" if load.optional else None}
        options |= {"format": load.format, "separator": load.separator, "encoding": load.encoding}
        files.append({name: value for name, value in options.items() if value is not None})
    return files or "false"


def _keep_out_of_new_environments(
    files: FileEditor, existing: ExistingFiles, incoming: Incoming, report: Report
) -> None:
    """Keep the groups and jobs that are not imported out of the new environments, where they have no values."""
    before, new = files.before, sorted(existing.everywhere - existing.old)
    if not new or not existing.old:
        return
    others = [group for group in before.groups() if group.name not in incoming.groups]
    others += [job for job in before.jobs() if job.name not in incoming.jobs]
    unrestricted = [schema for schema in others if schema.environments is None and schema.readable]
    dependents: dict[str, list[Schema]] = {}
    for schema in unrestricted:
        needs = [key for d in before.defaults(schema).definitions.values() for key in inputs(d.source)]
        for group in {*map(group_of, needs), *(use.group for use in schema.uses)}:
            dependents.setdefault(group, []).append(schema)
    waiting, done = [schema for schema in unrestricted if _needs_values(schema, existing)], set()
    while waiting:
        if (schema := waiting.pop()).label not in done:
            done.add(schema.label)
            files.put(f"schemas/{schema.label}", ("environments",), flow([*sorted(existing.old)]))
            message = f"It has no values for {', '.join(new)}, so its `environments` now lists the others."
            report.notes.append(Problem("kept-out", message, file=schema.file))
            waiting += dependents.get(schema.label, ())


def _needs_values(schema: Schema, existing: ExistingFiles) -> bool:
    return any(
        v.required and v.environments is None and not v.parameter and not existing.has_own_default(v)
        for v in schema.variables.values()
    )
