"""Turn what a reader found into documents.

Afterwards each job gets in each environment what the source would give it, under the same names, unless the report
says otherwise. No text that looks secret has been written, and nothing that was there is replaced unasked.
"""

from configsvc.importers.found import Found, FoundJob
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.writer.estate import Estate
from configsvc.importers.writer.files import Files
from configsvc.importers.writer.findings import suspicious
from configsvc.importers.writer.jobs import Uses, load_option
from configsvc.importers.writer.others import keep_out_of_new_environments
from configsvc.importers.writer.record import Record
from configsvc.importers.writer.references import References
from configsvc.importers.writer.removals import leave_removed_out
from configsvc.importers.writer.schemas import SchemaWriter
from configsvc.importers.writer.secrecy import Secrecy
from configsvc.importers.writer.standing import Standing
from configsvc.importers.writer.supply import settle_shared_names
from configsvc.importers.writer.values import Shared
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently
from configsvc.model.snapshot import Snapshot
from configsvc.workspace.draft import Draft


def write(
    draft: Draft,
    found: Found,
    options: WriteOptions,
    record: Record,
    progress: Progress = silently,
    *,
    is_partial: bool = False,
) -> Report:
    """Raises Refusal, after which the draft is of no use. The record gains what this import brings.

    `is_partial` says that more sources will fill a new environment, so that the other groups stay in it.
    """
    before = Snapshot(draft.after)  # An environment may have been renamed in the draft.
    report = Report(left_out=[*found.left_out], to_do=[*found.to_do], suspicious=[*found.suspicious])
    estate = Estate(found, before, options, report, record)
    secrecy, files = Secrecy(estate, report.notes), Files(before, options.overwrite, report, record)
    leave_removed_out(estate, files, report)
    settle_shared_names(estate, files, report)
    report.environments = estate.environments
    if not estate.environments and not before.environment_names:
        report.environments = [options.environment or "Default"]
        report.notes.append(
            Problem("no-environment", f"The source has no environment, so {report.environments[0]} is made.")
        )
    record.vault_prefix = options.vault_prefix or record.vault_prefix
    references = References(before, record.vault_prefix, record.former_names)
    shared = Shared(files, references, report, {*before.group_names, *estate.groups})
    standing, uses = Standing(files, report.environments, options.overwrite), Uses(files, estate)
    for owner in progress(estate.owners, "Importing"):
        writer = SchemaWriter(shared, secrecy, standing, owner)
        writer.write_head()
        if isinstance(owner.found, FoundJob):
            uses.write(owner)
            uses.drop_old_overrides(owner)
            if owner.found.loads is not None:
                writer.option("load", load_option(owner.found.loads))
        writer.write_variables()
        (report.jobs if owner.is_job else report.groups)[owner.name] = list(owner.columns)
        report.overrides += sum(len(column.overrides) for column in owner.columns.values())
    if not is_partial:
        keep_out_of_new_environments(files, standing, estate, report)
    for place in estate.selections:
        if files.may_add(place.stem, "exists", before.layout.path(place.stem) is not None, "The file"):
            files.touch(place.stem)
    files.save(draft, progress)
    for name in standing.everywhere - set(Snapshot(draft.after).environment_names.values()):
        draft.write(f"environments/{name}.yaml", b"")
    report.suspicious += suspicious(estate, report.secrets)
    report.secrets = list({secret.reference: secret for secret in report.secrets}.values())
    return report
