"""Keep an import from restoring the environments, groups, jobs and variables that the user removed.

If a job has since started to use a removed variable, it still gets that variable, or the import is refused.
"""

from collections import defaultdict
from dataclasses import replace

from configsvc.documents.layout import Place
from configsvc.formats.kettle_hop_settings import is_engine_setting
from configsvc.importers.report import Report
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Cell, Column, Incoming, Owner
from configsvc.importers.writer.job_variables import variables_of_job
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.variables import JOB, Variable, group_of

REMOVED = "removed"
"""The problem code for a removed environment, group or job."""


def drop_user_removals(incoming: Incoming, files: FileEditor, report: Report) -> None:
    """Drop from the import whatever an earlier import added and the user has since removed."""
    before = files.before
    present = set(before.environment_names.values())
    removed_environments = {
        name
        for name in incoming.environments
        if not files.may_add(f"environments/{name}", "exists", name in present, f"The environment {name}", code=REMOVED)
    }
    incoming.environments = [name for name in incoming.environments if name not in removed_environments]
    _NewUses(incoming, files, report, removed_environments).resolve()
    incoming.jobs = {
        name: job for name, job in incoming.jobs.items() if _drop_removed_parts(job, files, removed_environments)
    }
    incoming.groups = {
        name: group
        for name, group in incoming.groups.items()
        if _drop_removed_parts(group, files, removed_environments)
    }
    jobs = {None, *incoming.jobs}
    for owner in incoming.owners:
        for column in owner.columns.values():
            column.overrides = {place: cell for place, cell in column.overrides.items() if place.job in jobs}
        uses = {
            group: {name: None for name in names if name in incoming.groups[group].columns}
            for group, names in owner.uses.items()
            if group in incoming.groups
        }
        owner.uses = {group: names for group, names in uses.items() if names}
    incoming.selections = {
        place: None
        for place in incoming.selections
        if place.environment not in removed_environments and place.job in jobs
    }


def _drop_removed_parts(owner: Owner, files: FileEditor, removed_environments: set[str]) -> bool:
    """Drop the removed environments and variables of a group or job, and return whether to import it at all."""
    known = files.before.job(owner.name) if owner.is_job else files.before.group(owner.name)
    what = f"The {'job' if owner.is_job else 'group'} {owner.name}"
    if not files.may_add(owner.stem, "exists", known is not None, what, code=REMOVED):
        return False
    owner.stated -= removed_environments
    if owner.only is not None:
        owner.only -= removed_environments
        if not owner.only:
            return False
    owner.borrowed = [name for name in owner.borrowed if name not in removed_environments]
    for name, column in list(owner.columns.items()):
        had_values = bool(column.cells)
        column.values = {
            environment: cell for environment, cell in column.values.items() if environment not in removed_environments
        }
        column.overrides = {
            place: cell for place, cell in column.overrides.items() if place.environment not in removed_environments
        }
        is_there = known is None or name in known.variables
        if (had_values and not column.cells) or not files.may_add(
            owner.stem, f"variable {name}", is_there, "The variable", column.key
        ):
            del owner.columns[name]
    return True


class _NewUses:
    """Handles the jobs that have started to use a group variable which the workspace no longer has."""

    def __init__(self, incoming: Incoming, files: FileEditor, report: Report, removed_environments: set[str]) -> None:
        self._incoming = incoming
        self._files = files
        self._report = report
        self._removed_environments = removed_environments
        self._overrides: dict[tuple[str | None, str], dict[Place, Cell]] = defaultdict(dict)
        """The overrides that differ from the group's value, keyed by job and variable key."""
        self._removed: set[str] = set()
        for group in incoming.groups.values():
            known = files.before.group(group.name)
            for name, column in group.columns.items():
                was_there = files.had(group.stem, f"variable {name}" if known else "exists")
                if was_there and not (files.overwrite or (known and name in known.variables)):
                    self._removed.add(column.key)
                for place, cell in column.overrides.items():
                    below = column.values.get(place.environment, column.default)
                    if place.instance or place.customer or below is None or below.identity != cell.identity:
                        self._overrides[place.job, column.key][place] = cell
        self._moved_to = defaultdict(list)
        """For each variable name, the groups that have it although no import put it there."""
        for schema in files.before.groups() if self._removed else ():
            for name in schema.variables:
                if not files.had(f"schemas/{schema.name}", f"variable {name}"):
                    self._moved_to[name].append(schema.name)

    def resolve(self) -> None:
        problems = []
        for job in self._incoming.jobs.values():
            known = self._files.before.job(job.name)
            if known is None and self._files.had(job.stem, "exists") and not self._files.overwrite:
                continue
            columns = [self._incoming.groups[group].columns[name] for group in job.uses for name in job.uses[group]]
            given = variables_of_job(self._files.before, known) if self._removed else {}
            moved = [c for c in columns if c.key in self._removed and c.found.name in given]
            self._restrict_environments(job, [(column, given[column.found.name]) for column in moved])
            columns = [column for column in columns if not self._files.had(job.stem, f"uses {column.key}")]
            places = {place for column in columns for place in self._overrides.get((job.name, column.key), ())}
            if known is None and any(place.environment in self._removed_environments for place in places):
                # If that environment was renamed by hand, the job would run there without its overrides.
                job.only = job.environments or set(self._incoming.environments)
            if removed := [c for c in columns if c.key in self._removed and not is_engine_setting(c.found.name)]:
                problems += self._supply(job, removed, {name: variable.key for name, variable in given.items()})
        refuse_errors(problems)

    def _restrict_environments(self, job: Owner, moved: list[tuple[Column, Variable]]) -> None:
        """Keep a job out of the environments in which the renamed groups that it uses have no values."""
        before, missing = self._files.before, set[str]()
        old = set(before.environment_names.values())
        for column, variable in moved:
            if (group := before.group(variable.group)) and (
                variable.environments or variable.name not in group.defaults
            ):
                missing |= column.values.keys() - set(variable.environments or old) - self._removed_environments
        if missing:
            job.only = (job.environments or set(self._incoming.environments)) - missing
            for column in job.columns.values():
                column.values = {name: cell for name, cell in column.values.items() if name not in missing}
            message = f"The job {job.name} is not added to {', '.join(sorted(missing))}, where it would lack variables."
            hint = "Give the groups that it uses values there, and import again."
            self._report.to_do.append(Problem("use-removed", message, hint, self._files.path(job.stem)))

    def _supply(self, job: Owner, removed: list[Column], given: dict[str, str]) -> list[Problem]:
        """Give the job its own copy of each removed variable, and return a problem where that is not possible."""
        files, problems, missing, copied = self._files, [], [], []
        for column in removed:
            name = column.found.name
            if files.had(job.stem, f"variable {name}"):
                self._copy_into_job(job, column)
            elif name in given:
                files.may_add(job.stem, f"uses {column.key}", True, "Its use")
                for place in self._overrides.get((job.name, column.key), ()):
                    if place.environment not in self._removed_environments and given[name] not in files.entries(place):
                        message = f"The job {job.name} has its own value for {column.key}, which is {given[name]} here."
                        hint = f"Give {given[name]} the job's value in this file, and import again."
                        problems.append(Problem("use-removed", message, hint, files.path(place.stem)))
            elif name in self._moved_to or any(cell.value.is_template for cell in column.cells):
                missing.append(column)
            else:
                self._copy_into_job(job, column)
                copied.append(column.key)
        if copied:
            message = f"The job {job.name} uses {', '.join(copied)}, which you removed, so it gets its own copy."
            hint = "If the job does not need it, remove it from the job's files."
            self._report.to_do.append(Problem("use-removed", message, hint, files.path(job.stem)))
        if missing:
            keys = ", ".join(column.key for column in missing)
            message = f"The job {job.name} uses {keys}, which was renamed or removed after an earlier import."
            names = (column.found.name for column in missing)
            uses = ", ".join(f"{self._moved_to.get(name, ['GROUP'])[0]}.{name}" for name in names)
            hint = (
                f"Write `uses: [{uses}]` in this file, or declare the job's own variables there, and import again."
                " --overwrite brings back what was removed instead."
            )
            problems.append(Problem("use-removed", message, hint, files.path(job.stem)))
        return problems

    def _copy_into_job(self, job: Owner, column: Column) -> None:
        """Make a group's variable the job's own, with the values that the job has in the source."""
        name, group = column.found.name, self._incoming.groups[group_of(column.key)]
        own = job.columns[name] = replace(column, key=f"{JOB}.{name}", values=dict(column.values), overrides={})
        for selector in (None, job.name):
            for place, cell in self._overrides.get((selector, column.key), {}).items():
                if place.instance or place.customer:
                    own.overrides[place._replace(job=job.name)] = cell
                else:
                    own.values[place.environment] = cell
        if job.only is not None:
            own.values = {environment: cell for environment, cell in own.values.items() if environment in job.only}
        job.stated |= {*group.stated, *group.borrowed} - set(job.borrowed)
