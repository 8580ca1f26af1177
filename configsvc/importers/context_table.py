"""Convert the rows of one project's context table to a group, jobs and overrides. The more specific row wins."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundOverride, FoundValue, FoundVariable
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, refuse_errors


class RowOwner(NamedTuple):
    """The job, instance and customer that a row applies to. An empty string means all of them."""

    job: str
    instance: str
    customer: str

    @property
    def label(self) -> str | None:
        return ", ".join(f"{kind} {name}" for kind, name in self._asdict().items() if name) or None


Values = dict[tuple[RowOwner, str], Reading]


def read_table_rows(rows: Iterable[tuple[bool, RowOwner, str, Reading]], environment: str, group: str) -> Found:
    """Convert the rows, each of which starts with a flag that says whether it names the project.

    Raises Refusal if the table is ambiguous.
    """
    found = Found()
    values = _assign_to_layers(_without_duplicates(rows, found), found)
    shared = FoundGroup(group)
    # Dates stay strings. A date would be synced back in Talend's format, but the job's pattern may need this one.
    date_keys = {key for (_, key), value in values.items() if re.match(r"\d{4}-\d\d-\d\d", str(value.reveal()))}

    def declare(variables: dict[str, FoundVariable], key: str, owner: RowOwner) -> None:
        value = FoundValue(values.get((owner, key), Reading(None)))
        variables.setdefault(
            key, FoundVariable(key, "string" if key in date_keys else None, values={environment: value})
        )

    for owner, key in values:
        if not owner.job:
            declare(shared.variables, key, RowOwner("", "", ""))
    uses = {group: list(shared.variables)} if shared.variables else {}
    for (owner, key), value in values.items():
        is_shared = key in shared.variables
        if owner.job and owner.job not in found.jobs:
            found.jobs[owner.job] = FoundJob(owner.job, uses=dict(uses))
        if not is_shared:
            declare(found.jobs[owner.job].variables, key, RowOwner(owner.job, "", ""))
        if owner.instance or owner.customer or (owner.job and is_shared):
            names = (name or None for name in owner)
            found.overrides.append(
                FoundOverride(environment, group if is_shared else None, key, FoundValue(value), *names)
            )
    found.groups = {group: shared} if shared.variables else {}
    return found


def _problem(owner: RowOwner, key: str, code: str, message: str, hint: str = "") -> Problem:
    return Problem(code, message, hint, variable=key or None, context=owner.label)


def _without_duplicates(rows: Iterable[tuple[bool, RowOwner, str, Reading]], found: Found) -> Values:
    """Index the rows by owner and key. A row that names the project overrides one that does not."""
    general: Values = {}
    specific: Values = {}
    problems = []
    for is_specific, owner, key, value in rows:
        if not key or key.startswith(("#", "!")):
            found.left_out.append(_problem(owner, "", "no-key", "A row has no key, or is commented out."))
        elif owner.instance and not owner.job:
            message = "The row is skipped, because it names an instance but no job."
            found.to_do.append(_problem(owner, key, "no-job", message, "Set it for each job with `ctx set`."))
        elif (specific if is_specific else general).setdefault((owner, key), value).reveal() != value.reveal():
            message = f"It has two rows with different values for {owner.label or 'all jobs'}. A job could get either."
            problems.append(_problem(owner, key, "duplicate-key", message, "Delete one of the rows."))
    refuse_errors(problems)
    return general | specific


def _assign_to_layers(values: Values, found: Found) -> Values:
    """Move each value for an instance and a customer together to one of the two, since no layer has both."""
    customers: dict[RowOwner, set[str]] = {}
    instances: dict[RowOwner, set[str]] = {}
    for owner, _ in values:
        if owner.instance and owner.customer:
            customers.setdefault(owner._replace(customer=""), set()).add(owner.customer)
            instances.setdefault(owner._replace(instance=""), set()).add(owner.instance)
    layered = {(owner, key): value for (owner, key), value in values.items() if not (owner.instance and owner.customer)}
    problems, moved = [], {}
    for (owner, key), value in values.items():
        if (owner, key) in layered:
            continue
        if len(customers[owner._replace(customer="")]) == 1:
            moved[owner] = owner._replace(customer="")
        elif len(instances[owner._replace(instance="")]) == 1:
            moved[owner] = owner._replace(instance="")
        else:
            message = "It is set for a combination of instance and customer, and ctx has no layer for that."
            problems.append(_problem(owner, key, "no-layer", message, "Give each customer instances of its own."))
            continue
        layered[moved[owner], key] = value
    refuse_errors(problems)
    for owner, target in moved.items():
        message = f"The rows for {owner.label} are imported for {target.label}."
        found.to_do.append(_problem(owner, "", "moved-rows", message, "Run the job with those flags."))
    return layered
