"""What was found, under our names, with each value at the place where it will stand."""

from dataclasses import dataclass, field
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundOverride, FoundValue, FoundVariable
from configsvc.importers.writer import names
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.model.data import as_text
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import BadValue, Problem, refuse_errors
from configsvc.model.types import typed
from configsvc.model.variables import JOB, Variable, group_of


class Cell(NamedTuple):
    value: FoundValue
    text: str | None
    """None for null, and for a value that is needed."""
    environment: str | None
    """The one that it stands in at the source, which need not be the one that gets it."""

    def __repr__(self) -> str:
        return "Cell()"

    @property
    def identity(self) -> tuple[str | None, bool, bool]:
        """Where the ciphertexts of one password differ, those of one environment are taken to be the same."""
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
    """Those that get the values of `lender`, its default environment."""
    lender: str | None = None
    only: set[str] | None = None
    """The environments that a job is restricted to, whatever values it has."""
    dropped: set[str] = field(default_factory=set)
    """The job's own variables in the workspace that give way to a group's."""

    @property
    def is_job(self) -> bool:
        return isinstance(self.found, FoundJob)

    @property
    def stem(self) -> str:
        return f"schemas/jobs/{self.name}" if self.is_job else f"schemas/{self.name}"

    @property
    def environments(self) -> set[str] | None:
        """None is everywhere."""
        if self.only is not None:
            return self.only
        given = any(c.default is None and (c.values or c.overrides) for c in self.columns.values())
        return {*self.stated, *self.borrowed} if given else None

    def place(self, environment: str) -> Place:
        return Place(environment, job=self.name) if self.is_job else Place(environment, group=self.name)


class Estate:
    """Raises Refusal for values that no document can hold, and for those that a merge would lose."""

    def __init__(
        self, found: Found, before: Snapshot, options: WriteOptions, report: Report, record: ImportRecord
    ) -> None:
        self._uncompared: dict[Problem, None] = {}
        self._report = report
        self._problems: list[Problem] = []
        spellings = found.environments
        names.refuse_unused(options.renames, spellings, found.to_do)
        record.remember(options.renames)
        mapping = record.mapping([*before.environment_names, options.environment or ""])
        self._ours = names.environments(spellings, mapping, before.environment_names, report.notes)
        self._folded = {spelling.casefold(): name for spelling, name in self._ours.items()}
        self.environments = sorted(set(self._ours.values()))
        groups = {o.group: FoundGroup(o.group) for o in found.overrides if o.group} | found.groups
        jobs = {o.job: FoundJob(o.job) for o in found.overrides if o.job} | found.jobs
        self._group_names = names.adjusted("group", groups, before.group_names, report.notes)
        self._job_names = names.jobs(jobs, options.engine, before.job_names, record, report)
        self.groups = {ours: self._owner(ours, groups[name]) for name, ours in sorted(self._group_names.items())}
        self.jobs = {ours: self._owner(ours, jobs[name]) for name, ours in sorted(self._job_names.items())}
        for name, job in jobs.items():
            self._take_uses(owner := self.jobs[self._job_names[name]], job)
            owner.only = None if job.environments is None else {self._ours[own] for own in job.environments}
        self.selections: dict[Place, None] = {}
        """The instances and customers, which exist even if all their overrides are no news."""
        self._take_overrides(found.overrides, before)
        refuse_errors(self._problems)
        report.to_do += self._uncompared
        for owner in self.owners:
            self._borrow(owner)

    @property
    def owners(self) -> list[Owner]:
        return [*self.groups.values(), *self.jobs.values()]

    def _owner(self, name: str, source: FoundGroup | FoundJob) -> Owner:
        owner = Owner(name, source)
        for variable in source.variables.values():
            if column := self._column(owner, variable):
                column.default = self._cell(variable.default, None, column) if variable.default else None
                for spelling, value in variable.values.items():
                    cell = self._cell(value, environment := self._ours[spelling], column)
                    self._agree(column.values.setdefault(environment, cell), cell, column)
                    owner.stated.add(environment)
        return owner

    def _column(self, owner: Owner, variable: FoundVariable) -> Column | None:
        name = variable.name
        if not is_usable_name(name):
            value = next(iter(variable.values.values()), variable.default)
            message = f"A variable of {owner.name} is left out, since its name cannot be one here."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            file, line = (value.file, value.line) if value else (None, None)
            self._report.to_do.append(Problem("bad-name", message, hint, file, line))
            return None
        column = Column(variable, f"{JOB if owner.is_job else owner.name}.{name}", variable.secret)
        return owner.columns.setdefault(name, column)

    def _cell(self, value: FoundValue, environment: str | None, column: Column) -> Cell:
        data = None if value.is_needed else value.text.reveal()
        try:
            typed(data, Variable(column.key))
        except BadValue as failure:
            self._problems.append(failure.problem._replace(file=value.file, line=value.line, variable=column.key))
        return Cell(value, None if data is None else as_text(data), environment)

    def _agree(self, first: Cell, cell: Cell, column: Column) -> None:
        if first.identity != self._like(first, cell, column).identity:
            spellings = [f'"{spelling}"' for spelling, name in self._ours.items() if name == cell.environment]
            message = f"The source gives it two values in {' and '.join(spellings)}."
            hint = "Keep one there, or keep environments apart by giving each exact spelling its own --map."
            place = cell.value.file, cell.value.line
            self._problems.append(Problem("merge-conflict", message, hint, *place, cell.environment, column.key))

    def _like(self, first: Cell | None, cell: Cell, column: Column) -> Cell:
        """The first in place of the other, if both are ciphertexts that cannot be told apart."""
        if first is None or not (first.value.is_needed and cell.value.is_needed):
            return cell
        if first.value.is_comparable and cell.value.is_comparable:
            return cell
        if first.value.digest != cell.value.digest:
            message = "Its encrypted copies could not be compared, and are taken to be one password."
            hint = "If a job or a merged environment has another, give it a reference of its own."
            self._uncompared[Problem("not-compared", message, hint, None, None, cell.environment, column.key)] = None
        return first

    def _take_uses(self, owner: Owner, job: FoundJob) -> None:
        for name, used in job.uses.items():
            group = self.groups.get(self._group_names.get(name, ""))
            if group and (known := [variable for variable in used if variable in group.columns]):
                owner.uses[group.name] = dict.fromkeys(known)

    def _take_overrides(self, overrides: list[FoundOverride], before: Snapshot) -> None:
        everywhere, notes = before.environment_names.values(), self._report.notes
        known = [name for environment in everywhere for name in before.customers(environment)]
        customers = names.adjusted("customer", (o.customer for o in overrides if o.customer), known, notes)
        by_job: dict[str, set[str]] = {}
        for override in overrides:
            if override.job and override.instance:
                by_job.setdefault(self._job_names[override.job], set()).add(override.instance)
        instances = {
            job: names.adjusted("instance", own, (i for e in everywhere for i in before.instances(e, job)), notes)
            for job, own in by_job.items()
        }
        self._of_job: dict[tuple[str, str], list[tuple[Column, Cell]]] = {}
        for override in overrides:
            environment = self._ours[override.environment]
            if override.group:
                group = self.groups[self._group_names[override.group]]
            else:
                group = self.jobs[self._job_names[override.job or ""]]
            column = group.columns.get(override.name) or self._column(group, FoundVariable(override.name))
            if column is None:
                continue
            cell, job = self._cell(override.value, environment, column), self._job_names.get(override.job or "")
            cell = self._like(column.values.get(environment), cell, column)
            if override.instance and (override.customer or not job):
                message = "A value for an instance is left out, since it names a customer too, or no job."
                hint = "Set it for the job's instance, or for the customer's job."
                where = override.value.file, override.value.line, environment, column.key
                self._report.to_do.append(Problem("no-such-layer", message, hint, *where))
                continue
            instance = instances[job][override.instance] if job and override.instance else None
            place = Place(environment, None, job, instance, customers.get(override.customer or ""))
            if not (job or place.customer):
                self._agree(column.values.setdefault(environment, cell), cell, column)
            else:
                self._agree(column.overrides.setdefault(place, cell), cell, column)
            if not (job and group.found.default_environment):
                group.stated.add(environment)
            if job:
                self.jobs[job].stated.add(environment)
            if job and override.group:
                self.jobs[job].uses.setdefault(group.name, {})[override.name] = None
            if instance or place.customer:
                self.selections[place._replace(job=job if instance else None)] = None
            elif job:
                self._of_job.setdefault((job, environment), []).append((column, cell))

    def _borrow(self, owner: Owner) -> None:
        default = owner.found.default_environment or ""
        lender = self._ours.get(default) or self._folded.get(default.casefold())
        if lender not in owner.stated or lender is None:
            for column in owner.columns.values():
                owner.stated.update(place.environment for place in column.overrides)
            return
        owner.lender, owner.borrowed = lender, [name for name in self.environments if name not in owner.stated]
        for environment in owner.borrowed:
            for column in owner.columns.values():
                if lender in column.values:
                    column.values[environment] = column.values[lender]
            for column, cell in self._of_job.get((owner.name, lender), ()) if owner.is_job else ():
                column.overrides[owner.place(environment)] = cell
                if environment not in (group := self.groups[group_of(column.key)]).borrowed:
                    group.stated.add(environment)
