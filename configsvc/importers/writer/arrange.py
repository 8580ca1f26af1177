"""Arrange a source for writing: in the workspace's names, and narrowed to what the user asked for."""

from collections import defaultdict
from shlex import join

from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found
from configsvc.importers.writer.followed_renames import follow_renames
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.incoming import Incoming
from configsvc.importers.writer.selection import select
from configsvc.importers.writer.similar_environments import suggest_merges
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.text import counted


def arrange(found: Found, before: Snapshot, options: WriteOptions, report: Report, record: ImportRecord) -> Incoming:
    """Apply the options and the recorded renames to what a reader found.

    Raises Refusal for a value that no file can contain, or that would be lost by merging two environments.
    """
    incoming = arrange_whole(found, before, options, report, record)
    select(incoming, options, report)
    problems = [problem for _, problem in incoming.problems]
    refuse_errors(_one_for_each_merge([problem for problem in problems if not problem.warning]))
    report.to_do += dict.fromkeys(problem._replace(warning=False) for problem in problems)
    mapped, is_first = {*record.renames.values()}, not any(record.had(one.stem, "exists") for one in incoming.owners)
    merges = list(suggest_merges(incoming, {*before.environment_names.values(), *mapped}, found.to_do))
    # A later `--map` can take back only a source's first import, and only while its files are unedited.
    hint = "To merge them, restore the files as they were before this import, and repeat it with {}."
    if is_first or (merges and options.dry_run):
        report.merges, merges = [*report.merges, *merges], []
    elif not merges:
        merges = list(suggest_merges(incoming, mapped, found.to_do))
        hint = "To merge them, undo any edit of the imported files, including `seal_to`, and import again with {}."
    report.suspicious += (merge.problem._replace(hint=hint.format(join(merge.options))) for merge in merges)
    return incoming


def arrange_whole(
    found: Found, before: Snapshot, options: WriteOptions, report: Report, record: ImportRecord
) -> Incoming:
    """Return all that a reader found in the workspace's names, whatever `--only-job` and `--only-env` select."""
    incoming = Incoming(found, before, options, report, record)
    follow_renames(incoming, before, record.refactored)
    return incoming


def _one_for_each_merge(problems: list[Problem]) -> list[Problem]:
    """Reduce the conflicts between the same environments to their first, with a count of the others."""
    merges = defaultdict(list)
    for problem in problems:
        if problem.code == "merge-conflict":
            merges[problem.message].append(problem)
    return [problem for problem in problems if problem.code != "merge-conflict"] + [
        first._replace(message=f"{message} They also differ in {counted(len(rest), 'other value')}.") if rest else first
        for message, (first, *rest) in merges.items()
    ]
