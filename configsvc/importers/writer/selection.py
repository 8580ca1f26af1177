"""Narrow an import to the jobs and environments that `--only-job` and `--only-env` name.

What remains keeps its values, even those that it borrows from an environment that is left out.
"""

from collections.abc import Iterable

from configsvc.documents.layout import Place
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.writer.incoming import Incoming, Owner


def select(incoming: Incoming, options: WriteOptions, report: Report) -> None:
    """Drop what the patterns do not match, with the findings about it."""
    if not (options.only_jobs or options.only_environments):
        return
    groups, files, environments = set(incoming.groups), _files(incoming.owners), incoming.names.selected_environments
    if options.only_jobs:
        incoming.jobs = {name: job for name, job in incoming.jobs.items() if name in incoming.names.selected_jobs}
        used = {group for job in incoming.jobs.values() for group in job.uses}
        incoming.groups = {name: group for name, group in incoming.groups.items() if name in used}
    excluded = set(incoming.environments) - environments
    incoming.environments = sorted(environments)
    incoming.groups = {name: group for name, group in incoming.groups.items() if _exists_in(group, environments)}
    incoming.jobs = {name: job for name, job in incoming.jobs.items() if _exists_in(job, environments)}
    groups -= incoming.groups.keys()
    files -= _files(incoming.owners)

    def is_selected(place: Place) -> bool:
        has_job = place.job is None or place.job in incoming.jobs
        return has_job and place.environment not in excluded and place.group not in groups

    for owner in incoming.owners:
        _narrow(owner, excluded)
        for column in owner.columns.values():
            column.overrides = {place: cell for place, cell in column.overrides.items() if is_selected(place)}
    for job in incoming.jobs.values():
        uses = ((incoming.groups[group], names) for group, names in job.uses.items() if group in incoming.groups)
        kept = {group.name: {name: None for name in names if name in group.columns} for group, names in uses}
        job.uses = {group: names for group, names in kept.items() if names}
    incoming.selections = dict.fromkeys(filter(is_selected, incoming.selections))
    incoming.problems = [(place, problem) for place, problem in incoming.problems if is_selected(place)]
    spellings = {spelling for spelling, name in incoming.names.environments.items() if name in excluded}
    for findings in (report.to_do, report.suspicious):
        findings[:] = [p for p in findings if p.file not in files and p.environment not in spellings]


def _files(owners: Iterable[Owner]) -> set[str]:
    """Return the source's files that hold the values of these groups and jobs."""
    cells = (cell for owner in owners for column in owner.columns.values() for cell in column.cells)
    return {cell.value.file for cell in cells if cell.value.file}


def _exists_in(owner: Owner, environments: set[str]) -> bool:
    return owner.environments is None or not owner.environments.isdisjoint(environments)


def _narrow(owner: Owner, excluded: set[str]) -> None:
    owner.stated -= excluded
    owner.borrowed = [name for name in owner.borrowed if name not in excluded]
    owner.only = owner.only and owner.only - excluded
    for name, column in list(owner.columns.items()):
        had_values = bool(column.cells)
        column.excluded = {
            environment: column.values.pop(environment) for environment in sorted(excluded & column.values.keys())
        }
        column.overrides = {p: cell for p, cell in column.overrides.items() if p.environment not in excluded}
        if had_values and not column.cells:
            del owner.columns[name]
