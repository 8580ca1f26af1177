"""Take out of an estate the environments, groups, jobs and variables that someone removed after an earlier import."""

from configsvc.importers.writer.estate import Estate, Owner
from configsvc.importers.writer.files import Files

REMOVED = "removed"
"""The code for a whole environment, group or job."""


def leave_removed_out(estate: Estate, files: Files) -> None:
    before = files.before
    present = set(before.environment_names.values())
    gone = {
        name
        for name in estate.environments
        if not files.may_add(f"environments/{name}", "exists", name in present, f"The environment {name}", code=REMOVED)
    }
    estate.environments = [name for name in estate.environments if name not in gone]
    estate.jobs = {name: job for name, job in estate.jobs.items() if _stays(job, files, gone)}
    estate.groups = {name: group for name, group in estate.groups.items() if _stays(group, files, gone)}
    jobs = {None, *estate.jobs}
    for owner in estate.owners:
        for column in owner.columns.values():
            column.overrides = {place: cell for place, cell in column.overrides.items() if place.job in jobs}
        uses = {
            group: {name: None for name in names if name in estate.groups[group].columns}
            for group, names in owner.uses.items()
            if group in estate.groups
        }
        owner.uses = {group: names for group, names in uses.items() if names}
    estate.selections = {
        place: None for place in estate.selections if place.environment not in gone and place.job in jobs
    }


def _stays(owner: Owner, files: Files, gone: set[str]) -> bool:
    known = files.before.job(owner.name) if owner.is_job else files.before.group(owner.name)
    what = f"The {'job' if owner.is_job else 'group'} {owner.name}"
    if not files.may_add(owner.stem, "exists", known is not None, what, code=REMOVED):
        return False
    owner.stated -= gone
    owner.borrowed = [name for name in owner.borrowed if name not in gone]
    for name, column in list(owner.columns.items()):
        had_values = bool(column.cells)
        column.values = {environment: cell for environment, cell in column.values.items() if environment not in gone}
        column.overrides = {place: cell for place, cell in column.overrides.items() if place.environment not in gone}
        is_there = known is None or name in known.variables
        if (had_values and not column.cells) or not files.may_add(
            owner.stem, f"variable {name}", is_there, "The variable", column.key
        ):
            del owner.columns[name]
    return True
