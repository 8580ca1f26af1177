"""Carry a source's groups, jobs, customers and variables to where `ctx rename`, `move` and `merge` have put them.

Every job keeps the values that the source gives it. Where several variables became one, the group gets the value that
the jobs without an override share, and the other jobs get overrides.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.source_model import FoundGroup
from configsvc.importers.writer.incoming import Cell, Column, Incoming, Owner
from configsvc.model.data import as_text
from configsvc.model.definitions import Literal
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Declared, Renames
from configsvc.model.variables import JOB

_NAME_IN_TEMPLATE = re.compile(r"\$\$|\$\{\s*([^{}]*?)\s*\}")


class _Part(NamedTuple):
    """One of the source's variables that a variable in the workspace stands for."""

    owner: Owner
    column: Column
    jobs: list[str]
    """The workspace's names of the jobs that get it."""

    def value(self, environment: str, job: str | None = None) -> Cell | None:
        own = self.column.overrides.get(Place(environment, job=job))
        return own or self.column.values.get(environment, self.column.default)


def follow_renames(incoming: Incoming, before: Snapshot, renames: Renames) -> None:
    """Give everything in the import the name and the place that it has in the workspace."""
    if not any(renames):
        return
    _refuse_clashes("job", incoming.jobs, renames.jobs)
    _refuse_clashes("customer", {place.customer for place in incoming.selections if place.customer}, renames.customers)
    users = defaultdict(list)
    for job in incoming.jobs.values():
        for used in _used(job):
            users[used].append(renames.jobs.get(job.name, job.name))
    parts: dict[Declared, list[_Part]] = defaultdict(list)
    for owner in incoming.owners:
        for name, column in owner.columns.items():
            old = Declared(_label(owner), name)
            jobs = [renames.jobs.get(owner.name, owner.name)] if owner.is_job else users[old]
            new = renames.variable(old)
            parts[new].append(_Part(owner, _rewritten(column, owner, new, incoming, renames), jobs))
    owners = _renamed_owners(incoming, renames)
    for new, own in parts.items():
        target = owners.setdefault(new.schema, Owner(new.schema, FoundGroup(new.schema)))
        _refuse_shared_jobs(new, own)
        for part in own:
            _add_environments(target, part.owner)
        is_as_it_was = len(own) == 1 and own[0].owner.is_job == target.is_job
        target.columns[new.name] = own[0].column if is_as_it_was else _Merger(new, own, before).column()
    emptied = {renames.schema(group.name) for group in incoming.groups.values() if group.columns}
    incoming.jobs = {owner.name: owner for owner in owners.values() if owner.is_job}
    incoming.groups = {
        name: owner
        for name, owner in sorted(owners.items())
        if not owner.is_job and (owner.columns or name not in emptied)
    }
    incoming.selections = {_renamed_place(place, renames): None for place in incoming.selections}
    incoming.problems = [(_renamed_place(place, renames), problem) for place, problem in incoming.problems]


def _label(owner: Owner) -> str:
    return owner.stem.removeprefix("schemas/")


def _used(job: Owner) -> list[Declared]:
    return [Declared(group, name) for group, names in job.uses.items() for name in names]


def _refuse_clashes(kind: str, names: Iterable[str], new_names: Mapping[str, str]) -> None:
    taken: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in new_names):
        new = new_names.get(name, name)
        if (first := taken.setdefault(new, name)) != name:
            message = f"The source has a {kind} {name}, but here {new} is the new name of its {kind} {first}."
            raise Refusal(Problem("name-clash", message, f"Run `ctx rename {kind} {new} OTHER`, and import again."))


def _refuse_shared_jobs(new: Declared, parts: list[_Part]) -> None:
    """Refuse two variables that would become one although one group or job has both."""
    holders = Counter(holder for part in parts for holder in {_label(part.owner), *(f"jobs/{j}" for j in part.jobs)})
    if max(holders.values()) > 1:
        names = " and ".join(f"{part.owner.name}.{part.column.source_name}" for part in parts)
        message = f"The source has {names}, which would both be {new.schema}.{new.name} after an earlier rename."
        raise Refusal(Problem("name-clash", message, "Rename the variable here or in the source, and import again."))


def _renamed_place(place: Place, renames: Renames) -> Place:
    return place._replace(
        group=renames.groups.get(place.group or "", place.group),
        job=renames.jobs.get(place.job or "", place.job),
        customer=renames.customers.get(place.customer or "", place.customer),
    )


def _renamed_owners(incoming: Incoming, renames: Renames) -> dict[str, Owner]:
    """Return the groups and jobs without their variables, keyed by their new labels."""
    owners: dict[str, Owner] = {}
    # Of several merged groups, the one that kept its name gives the description and the connection.
    for owner in sorted(incoming.owners, key=lambda owner: renames.schema(_label(owner)) != _label(owner)):
        label, found = renames.schema(_label(owner)), owner.found
        if isinstance(found, FoundGroup):
            connection = {key: _template(t, owner, label, incoming, renames) for key, t in found.connection.items()}
            found = replace(found, connection=connection)
        uses: dict[str, dict[str, None]] = {}
        own = [Declared(_label(owner), name) for name in owner.columns] if owner.is_job else []
        for new in map(renames.variable, [*_used(owner), *own]):
            if new.schema != label:
                uses.setdefault(new.schema, {})[new.name] = None
        name = label.removeprefix("jobs/")
        owners.setdefault(label, replace(owner, name=name, found=found, columns={}, uses=uses, stated={*owner.stated}))
    return owners


def _add_environments(target: Owner, source: Owner) -> None:
    """Make a group exist wherever a variable that it took over does."""
    target.stated |= source.stated
    target.borrowed = sorted({*target.borrowed, *source.borrowed} - target.stated)
    target.default_environment = target.default_environment or source.default_environment


def _rewritten(column: Column, owner: Owner, new: Declared, incoming: Incoming, renames: Renames) -> Column:
    """Return a variable under its new name, with the new names in its templates and in the places of its overrides."""

    def rewritten(cell: Cell) -> Cell:
        if cell.value.is_template and cell.text:
            return cell._replace(text=_template(cell.text, owner, new.schema, incoming, renames))
        return cell

    return replace(
        column,
        found=replace(column.found, name=new.name),
        key=f"{JOB if new.schema.startswith('jobs/') else new.schema}.{new.name}",
        default=column.default and rewritten(column.default),
        values={environment: rewritten(cell) for environment, cell in column.values.items()},
        overrides={_renamed_place(place, renames): rewritten(cell) for place, cell in column.overrides.items()},
    )


def _template(text: str, owner: Owner, schema: str, incoming: Incoming, renames: Renames) -> str:
    """Rewrite a template of `owner` so that it refers to the same variables from the schema that it is in here."""

    def rewritten(match: re.Match[str]) -> str:
        name = match[1] or ""
        group, _, rest = name.partition(".")
        candidates = [Declared(_label(owner), name)] if name in owner.columns else []
        candidates += [Declared(used, name) for used, names in owner.uses.items() if name in names]
        candidates += [Declared(group, rest)] if group in incoming.groups else []
        if not candidates:
            return match[0]
        new = renames.variable(old := candidates[0])
        is_still_used = old.name == name and new.name == name and old.schema != _label(owner)
        if new.schema == schema or (is_still_used and schema.startswith("jobs/")):
            return f"${{{new.name}}}"
        return f"${{{JOB if new.schema.startswith('jobs/') else new.schema}.{new.name}}}"

    return _NAME_IN_TEMPLATE.sub(rewritten, text)


class _Merger:
    """Makes one variable of a group out of the source's variables that were moved or merged into it."""

    def __init__(self, new: Declared, parts: list[_Part], before: Snapshot) -> None:
        self._new = new
        self._parts = parts
        self._before = before
        self._key = parts[0].column.key

    def column(self) -> Column:
        parts, first = self._parts, self._parts[0].column
        kinds = {part.column.found.type for part in parts}
        # The workspace has settled how the variable is described, since its parts may disagree.
        found = replace(first.found, description="", type=first.found.type if len(kinds) == 1 else None)
        secret = any(part.column.secret for part in parts)
        result = replace(first, found=found, secret=secret, values={}, overrides={})
        result.default = self._shared(None, [part for part in parts if part.column.default])
        environments = {name for part in parts for name in part.column.values}
        environments |= {place.environment for part in parts for place in part.column.overrides}
        if any(part.column.default for part in parts):
            environments |= set(self._before.environment_names.values())
        for environment in sorted(environments):
            self._add_values(result, environment)
        self._add_selections(result)
        return result

    def _add_values(self, result: Column, environment: str) -> None:
        given = [part for part in self._parts if part.value(environment)]
        following = [part for part in given if not self._is_overridden(part, environment)]
        shared = self._shared(environment, following)
        if shared and shared is not result.default:
            result.values[environment] = shared
        followers = {id(part) for part in following}
        for part in self._parts:
            for job in part.jobs:
                if cell := part.value(environment, job):
                    own = cell if id(part) in followers else _kept_apart(cell)
                    result.overrides[Place(environment, job=job)] = own

    def _add_selections(self, result: Column) -> None:
        """Add the overrides for instances and customers. One that only some of the parts have is for their jobs."""
        customers: dict[Place, Cell] = {}
        for part in self._parts:
            for place, cell in part.column.overrides.items():
                if place.job and (place.instance or place.customer):
                    result.overrides[place] = cell
                elif place.customer:
                    customers.setdefault(place, cell)
        for place, shared in customers.items():
            result.overrides[place] = shared
            for part in self._parts:
                for job in part.jobs:
                    own = part.column.overrides.get(place) or part.value(place.environment, job)
                    if own and own.identity != shared.identity:
                        result.overrides.setdefault(place._replace(job=job), own)

    def _is_overridden(self, part: _Part, environment: str) -> bool:
        """Return whether the workspace gives this part's value to its jobs as overrides, and not as the group's."""
        base = part.value(environment)
        if base is None or self._before.environment_names.get(environment.casefold()) != environment:
            return False
        if _label(part.owner) == self._new.schema:
            return False
        jobs = [job for job in part.jobs if (part.value(environment, job) or base).identity == base.identity]
        places = [Place(environment, job=job) for job in jobs if job in self._before.job_names]
        return bool(places) and all(self._key in self._before.settings(place).definitions for place in places)

    def _shared(self, environment: str | None, parts: list[_Part]) -> Cell | None:
        """Choose the group's value: its own in the source, or the one that it has here, or the most common."""
        own = [part for part in parts if _label(part.owner) == self._new.schema]
        cells = [cell for part in own or parts if (cell := part.value(environment or ""))]
        counts, text = Counter(cell.identity for cell in cells), self._existing_text(environment)
        return max(
            cells, key=lambda cell: (text is not None and cell.text == text, counts[cell.identity]), default=None
        )

    def _existing_text(self, environment: str | None) -> str | None:
        group = self._before.group(self._new.schema)
        layers = [self._before.defaults(group)] if group else []
        if group and environment and self._before.environment_names.get(environment.casefold()) == environment:
            layers.insert(0, self._before.settings(Place(environment, group.name)))
        source = next((layer.definitions[self._key].source for layer in layers if self._key in layer.definitions), None)
        return as_text(source.data) if isinstance(source, Literal) and source.data is not None else None


def _kept_apart(cell: Cell) -> Cell:
    """Keep a ciphertext that cannot be compared from counting as the same password as the group's."""
    return cell._replace(value=replace(cell.value, is_comparable=True)) if cell.value.is_needed else cell
