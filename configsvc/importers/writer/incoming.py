"""Arrange what a reader found for writing: under its workspace names, with each value at its destination.

Each group or job is a table, with a column for each variable and a cell for each of that variable's values.
"""

from dataclasses import dataclass, field
from shlex import quote
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundOverride, FoundValue, FoundVariable
from configsvc.importers.writer import names
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.workspace_names import WorkspaceNames
from configsvc.model.data import as_text
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import BadValue, Problem
from configsvc.model.types import typed
from configsvc.model.variables import JOB, Variable, group_of


class Cell(NamedTuple):
    """One value of a variable. Its repr hides the value, which may be a secret."""

    value: FoundValue
    text: str | None
    """None for null, and for an encrypted value that the user must supply."""
    environment: str | None
    """The environment that has the value in the source. Another environment may borrow it."""
    spelling: str | None = None
    """The source's name for that environment."""

    def __repr__(self) -> str:
        return "Cell()"

    @property
    def identity(self) -> tuple[str | None, bool, bool]:
        """Return a key for comparing values. Salted ciphertexts count as equal if they are from one environment."""
        hidden = self.value.digest if self.value.is_comparable else self.environment
        return hidden if self.value.is_needed else self.text, self.value.is_template, self.value.is_needed


@dataclass
class Column:
    """A variable with all its values."""

    found: FoundVariable
    key: str
    secret: bool
    default: Cell | None = None
    values: dict[str, Cell] = field(default_factory=dict)
    overrides: dict[Place, Cell] = field(default_factory=dict)
    source_name: str = ""
    """Its name in the source, which `found` no longer has after a rename."""
    excluded: dict[str, Cell] = field(default_factory=dict)
    """Its values in the environments that `--only-env` leaves out."""

    @property
    def cells(self) -> list[Cell]:
        return [*filter(None, [self.default]), *self.values.values(), *self.overrides.values()]


@dataclass
class Owner:
    """A group or a job."""

    name: str
    found: FoundGroup | FoundJob
    columns: dict[str, Column] = field(default_factory=dict)
    uses: dict[str, dict[str, None]] = field(default_factory=dict)
    stated: set[str] = field(default_factory=set)
    """The environments in which the source gives it values."""
    borrowed: list[str] = field(default_factory=list)
    """The environments that have no values of their own, and use those of `default_environment`."""
    default_environment: str | None = None
    only: set[str] | None = None
    """The environments that a job is restricted to, regardless of its values."""
    dropped: set[str] = field(default_factory=set)
    """The job's own variables in the workspace that a group's variables replace."""

    @property
    def is_job(self) -> bool:
        return isinstance(self.found, FoundJob)

    @property
    def stem(self) -> str:
        return f"schemas/jobs/{self.name}" if self.is_job else f"schemas/{self.name}"

    @property
    def environments(self) -> set[str] | None:
        """Return the environments that it exists in, or None for all."""
        if self.only is not None:
            return self.only
        given = any(c.default is None and (c.values or c.overrides) for c in self.columns.values())
        return {*self.stated, *self.borrowed} if given else None

    def place(self, environment: str) -> Place:
        return Place(environment, job=self.name) if self.is_job else Place(environment, group=self.name)


class Incoming:
    """The groups and jobs that an import brings. `arrange` makes one, and acts on its problems."""

    def __init__(
        self, found: Found, before: Snapshot, options: WriteOptions, report: Report, record: ImportRecord
    ) -> None:
        self._report = report
        self.problems: list[tuple[Place, Problem]] = []
        """The problems with single values, each with the group or job and the environment that it is in."""
        self._outranked: dict[tuple[int, str | None], Cell] = {}
        """The values that lost a merge, keyed by their column's id and their spelling."""
        self.names = WorkspaceNames(found, before, options, report, record)
        self._environment_names = self.names.environments
        self._group_names, self._job_names = self.names.groups, self.names.jobs
        self._folded = {source_name.casefold(): name for source_name, name in self._environment_names.items()}
        self.environments = sorted(set(self._environment_names.values()))
        groups = {o.group: FoundGroup(o.group) for o in found.overrides if o.group} | found.groups
        jobs = {o.job: FoundJob(o.job) for o in found.overrides if o.job} | found.jobs
        self.groups = {
            workspace_name: self._owner(workspace_name, groups[name])
            for name, workspace_name in sorted(self._group_names.items())
        }
        self.jobs = {
            workspace_name: self._owner(workspace_name, jobs[name])
            for name, workspace_name in sorted(self._job_names.items())
        }
        for name, job in jobs.items():
            self._add_uses(owner := self.jobs[self._job_names[name]], job)
            owner.only = (
                None if job.environments is None else {self._environment_names[own] for own in job.environments}
            )
        self.selections: dict[Place, None] = {}
        """The instances and customers. They are created even if all their overrides are redundant."""
        self._add_overrides(found.overrides, before)
        for owner in self.owners:
            self._borrow_default_values(owner)

    @property
    def owners(self) -> list[Owner]:
        return [*self.groups.values(), *self.jobs.values()]

    def _owner(self, name: str, source: FoundGroup | FoundJob) -> Owner:
        owner = Owner(name, source)
        for variable in source.variables.values():
            if column := self._column(owner, variable):
                if variable.default:
                    column.default = self._cell(variable.default, None, column, owner.place(""))
                for spelling in sorted(variable.values, key=self.names.rank):
                    place = owner.place(environment := self._environment_names[spelling])
                    cell = self._cell(variable.values[spelling], spelling, column, place)
                    if (first := column.values.setdefault(environment, cell)) is not cell:
                        self._check_conflict(first, cell, column, place)
                        self._outranked[id(column), spelling] = cell
                    owner.stated.add(environment)
        return owner

    def _column(self, owner: Owner, variable: FoundVariable) -> Column | None:
        name = variable.name
        if not is_usable_name(name):
            value = next(iter(variable.values.values()), variable.default)
            message = f"A variable of {owner.name} is skipped, because its name is not valid."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            file, line = (value.file, value.line) if value else (None, None)
            self._report.to_do.append(Problem("bad-name", message, hint, file, line))
            return None
        column = Column(variable, f"{JOB if owner.is_job else owner.name}.{name}", variable.secret, source_name=name)
        return owner.columns.setdefault(name, column)

    def _cell(self, value: FoundValue, spelling: str | None, column: Column, place: Place) -> Cell:
        data = None if value.is_needed else value.text.reveal()
        try:
            typed(data, Variable(column.key))
        except BadValue as failure:
            # Another environment may borrow the value, so the problem counts whichever are imported.
            problem = failure.problem._replace(file=value.file, line=value.line, variable=column.key)
            self.problems.append((place._replace(environment=""), problem))
        return Cell(value, None if data is None else as_text(data), place.environment or None, spelling)

    def _check_conflict(self, first: Cell, cell: Cell, column: Column, place: Place) -> None:
        """Report a conflict if the source has two different values for one destination, and neither is preferred."""
        is_same = first.identity == self._merge_ciphertexts(first, cell, column, place).identity
        if is_same or self.names.rank(first.spelling) < self.names.rank(cell.spelling):
            return
        spellings = sorted({first.spelling or "", cell.spelling or ""})
        message = f"The source gives it two values in {' and '.join(map(_quoted, spellings))}."
        hint = "Remove one from the source."
        if len(spellings) > 1:
            choices = " or ".join(f"--prefer {quote(spelling)}" for spelling in spellings)
            hint = f"Choose one with {choices}, or separate the environments with a --map for each exact name."
        where = cell.value.file, cell.value.line, cell.environment, column.key
        self.problems.append((place, Problem("merge-conflict", message, hint, *where)))

    def _merge_ciphertexts(self, first: Cell | None, cell: Cell, column: Column, place: Place) -> Cell:
        """Return `first` if both cells are ciphertexts that cannot be compared, and otherwise `cell`."""
        if first is None or not (first.value.is_needed and cell.value.is_needed):
            return cell
        if first.value.is_comparable and cell.value.is_comparable:
            return cell
        if first.value.digest != cell.value.digest:
            message = "Its encrypted copies could not be compared, so they are assumed to be the same password."
            hint = "If a job or a merged environment has another, give it a reference of its own."
            problem = Problem("not-compared", message, hint, None, None, cell.environment, column.key, warning=True)
            self.problems.append((place, problem))
        return first._replace(spelling=cell.spelling)

    def _add_uses(self, owner: Owner, job: FoundJob) -> None:
        for name, used in job.uses.items():
            group = self.groups.get(self._group_names.get(name, ""))
            if group and (known := [variable for variable in used if variable in group.columns]):
                owner.uses[group.name] = dict.fromkeys(known)

    def _add_overrides(self, overrides: list[FoundOverride], before: Snapshot) -> None:
        everywhere, notes = before.environment_names.values(), self._report.notes
        known = [name for environment in everywhere for name in before.customers(environment)]
        known += self.names.renames.customers
        customers = names.adjusted("customer", (o.customer for o in overrides if o.customer), known, notes)
        by_job: dict[str, set[str]] = {}
        for override in overrides:
            if override.job and override.instance:
                by_job.setdefault(self._job_names[override.job], set()).add(override.instance)
        instances = {
            job: names.adjusted("instance", own, (i for e in everywhere for i in before.instances(e, job)), notes)
            for job, own in by_job.items()
        }
        self._job_overrides: dict[tuple[str, str], list[tuple[Column, Cell]]] = {}
        for override in sorted(overrides, key=lambda override: self.names.rank(override.environment)):
            environment = self._environment_names[override.environment]
            if override.group:
                group = self.groups[self._group_names[override.group]]
            else:
                group = self.jobs[self._job_names[override.job or ""]]
            column = group.columns.get(override.name) or self._column(group, FoundVariable(override.name))
            if column is None:
                continue
            job = self._job_names.get(override.job or "")
            holder = Place(environment, job=job) if job else group.place(environment)
            cell = self._cell(override.value, override.environment, column, holder)
            cell = self._merge_ciphertexts(column.values.get(environment), cell, column, holder)
            if override.instance and (override.customer or not job):
                message = "A value for an instance is skipped, because it also names a customer, or names no job."
                hint = "Set it for the job's instance, or for the customer's job."
                where = override.value.file, override.value.line, environment, column.key
                self._report.to_do.append(Problem("no-such-layer", message, hint, *where))
                continue
            instance = instances[job][override.instance] if job and override.instance else None
            place = Place(environment, None, job, instance, customers.get(override.customer or ""))
            if not (job or place.customer):
                self._check_conflict(column.values.setdefault(environment, cell), cell, column, holder)
            else:
                self._check_conflict(column.overrides.setdefault(place, cell), cell, column, holder)
            if not (job and group.found.default_environment):
                group.stated.add(environment)
            if job:
                self.jobs[job].stated.add(environment)
            if job and override.group:
                self.jobs[job].uses.setdefault(group.name, {})[override.name] = None
            if instance or place.customer:
                self.selections[place._replace(job=job if instance else None)] = None
            elif job:
                self._job_overrides.setdefault((job, environment), []).append((column, cell))

    def _borrow_default_values(self, owner: Owner) -> None:
        """Give the environments in which a group or job has no values those of its default environment."""
        default = owner.found.default_environment or ""
        default_environment = self._environment_names.get(default) or self._folded.get(default.casefold())
        if default_environment not in owner.stated or default_environment is None:
            for column in owner.columns.values():
                owner.stated.update(place.environment for place in column.overrides)
            return
        owner.default_environment, owner.borrowed = (
            default_environment,
            [name for name in self.environments if name not in owner.stated],
        )
        # The values are the default environment's own, even if it lost a merge.
        overrides = self._job_overrides.get((owner.name, default_environment), []) if owner.is_job else []
        overrides = [*reversed(overrides), *(item for item in overrides if item[1].spelling == default)]
        for environment in owner.borrowed:
            for column in owner.columns.values():
                if default_environment in column.values:
                    column.values[environment] = self._outranked.get(
                        (id(column), default), column.values[default_environment]
                    )
            for column, cell in overrides:
                column.overrides[owner.place(environment)] = cell
                if environment not in (group := self.groups[group_of(column.key)]).borrowed:
                    group.stated.add(environment)


def _quoted(name: str) -> str:
    return f'"{name}"'
