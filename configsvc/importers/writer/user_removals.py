"""Take out of an estate the environments, groups, jobs and variables that someone removed after an earlier import.

A job that has begun to use a removed variable since then still gets it, or the import is refused.
"""

from collections import defaultdict
from dataclasses import replace

from configsvc.documents.layout import Place
from configsvc.importers.kettle_hop_flows import is_engine_setting
from configsvc.importers.report import Report
from configsvc.importers.writer.file_editor import Files
from configsvc.importers.writer.incoming import Cell, Column, Estate, Owner
from configsvc.importers.writer.job_variables import variables_of_job
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.variables import JOB, Variable, group_of

REMOVED = "removed"
"""The code for a whole environment, group or job."""


def leave_removed_out(estate: Estate, files: Files, report: Report) -> None:
    before = files.before
    present = set(before.environment_names.values())
    gone = {
        name
        for name in estate.environments
        if not files.may_add(f"environments/{name}", "exists", name in present, f"The environment {name}", code=REMOVED)
    }
    estate.environments = [name for name in estate.environments if name not in gone]
    _NewUses(estate, files, report, gone).settle()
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
    if owner.only is not None:
        owner.only -= gone
        if not owner.only:
            return False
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


class _NewUses:
    """The uses that no earlier import brought, of which the workspace may have lost the other end."""

    def __init__(self, estate: Estate, files: Files, report: Report, gone: set[str]) -> None:
        self._estate = estate
        self._files = files
        self._report = report
        self._gone = gone
        self._overrides: dict[tuple[str | None, str], dict[Place, Cell]] = defaultdict(dict)
        """By job and key, the overrides that differ from the group's value."""
        self._removed: set[str] = set()
        for group in estate.groups.values():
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
        """By name, the groups that have such a variable although no import put it there."""
        for schema in files.before.groups() if self._removed else ():
            for name in schema.variables:
                if not files.had(f"schemas/{schema.name}", f"variable {name}"):
                    self._moved_to[name].append(schema.name)

    def settle(self) -> None:
        problems = []
        for job in self._estate.jobs.values():
            known = self._files.before.job(job.name)
            if known is None and self._files.had(job.stem, "exists") and not self._files.overwrite:
                continue
            columns = [self._estate.groups[group].columns[name] for group in job.uses for name in job.uses[group]]
            given = variables_of_job(self._files.before, known) if self._removed else {}
            moved = [c for c in columns if c.key in self._removed and c.found.name in given]
            self._keep_within(job, [(column, given[column.found.name]) for column in moved])
            columns = [column for column in columns if not self._files.had(job.stem, f"uses {column.key}")]
            places = {place for column in columns for place in self._overrides.get((job.name, column.key), ())}
            if known is None and any(place.environment in self._gone for place in places):
                # Where that environment was renamed by hand, the job would run there without its overrides.
                job.only = job.environments or set(self._estate.environments)
            if removed := [c for c in columns if c.key in self._removed and not is_engine_setting(c.found.name)]:
                problems += self._supply(job, removed, {name: variable.key for name, variable in given.items()})
        refuse_errors(problems)

    def _keep_within(self, job: Owner, moved: list[tuple[Column, Variable]]) -> None:
        """Keep a job out of the source's environments that the renamed groups which it uses do not have."""
        before, lacking = self._files.before, set[str]()
        old = set(before.environment_names.values())
        for column, variable in moved:
            if (group := before.group(variable.group)) and (
                variable.environments or variable.name not in group.defaults
            ):
                lacking |= column.values.keys() - set(variable.environments or old) - self._gone
        if lacking:
            job.only = (job.environments or set(self._estate.environments)) - lacking
            for column in job.columns.values():
                column.values = {name: cell for name, cell in column.values.items() if name not in lacking}
            message = f"The job {job.name} is not added to {', '.join(sorted(lacking))}, where it would lack variables."
            hint = "Give the groups that it uses values there, and import again."
            self._report.to_do.append(Problem("use-removed", message, hint, self._files.path(job.stem)))

    def _supply(self, job: Owner, removed: list[Column], given: dict[str, str]) -> list[Problem]:
        files, problems, lacking, adopted = self._files, [], [], []
        for column in removed:
            name = column.found.name
            if files.had(job.stem, f"variable {name}"):
                self._adopt(job, column)
            elif name in given:
                files.may_add(job.stem, f"uses {column.key}", True, "Its use")
                for place in self._overrides.get((job.name, column.key), ()):
                    if place.environment not in self._gone and given[name] not in files.entries(place):
                        message = f"The job {job.name} has its own value for {column.key}, which is {given[name]} here."
                        hint = f"Give {given[name]} the job's value in this file, and import again."
                        problems.append(Problem("use-removed", message, hint, files.path(place.stem)))
            elif name in self._moved_to or any(cell.value.is_template for cell in column.cells):
                lacking.append(column)
            else:
                self._adopt(job, column)
                adopted.append(column.key)
        if adopted:
            message = f"The job {job.name} uses {', '.join(adopted)}, which you removed, so it gets its own copy."
            hint = "If the job does not need it, take it out of the job's files."
            self._report.to_do.append(Problem("use-removed", message, hint, files.path(job.stem)))
        if lacking:
            keys = ", ".join(column.key for column in lacking)
            message = f"The job {job.name} uses {keys}, which was renamed or removed after an earlier import."
            names = (column.found.name for column in lacking)
            uses = ", ".join(f"{self._moved_to.get(name, ['GROUP'])[0]}.{name}" for name in names)
            hint = (
                f"Write `uses: [{uses}]` in this file, or declare the job's own variables there, and import again."
                " --overwrite brings back what was removed instead."
            )
            problems.append(Problem("use-removed", message, hint, files.path(job.stem)))
        return problems

    def _adopt(self, job: Owner, column: Column) -> None:
        """Make a group's variable the job's own, with the values that the job has in the source."""
        name, group = column.found.name, self._estate.groups[group_of(column.key)]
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
