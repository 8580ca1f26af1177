"""The rows of one project's context table as a group, jobs and overrides. The more specific row wins."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundOverride, FoundValue, FoundVariable
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, refuse_errors


class RowOwner(NamedTuple):
    """An empty text is for all."""

    job: str
    instance: str
    customer: str

    @property
    def label(self) -> str | None:
        return ", ".join(f"{kind} {name}" for kind, name in self._asdict().items() if name) or None


Values = dict[tuple[RowOwner, str], Reading]


def read_table_rows(rows: Iterable[tuple[bool, RowOwner, str, Reading]], environment: str, group: str) -> Found:
    """Each row says first whether it names the project. Raises Refusal where the table gives no one answer."""
    found = Found()
    values = _layered(_without_duplicates(rows, found), found)
    shared = FoundGroup(group)
    # A date would be synced back in Talend's spelling, whereas the job's own pattern may want this one.
    dated = {key for (_, key), value in values.items() if re.match(r"\d{4}-\d\d-\d\d", str(value.reveal()))}

    def declare(variables: dict[str, FoundVariable], key: str, owner: RowOwner) -> None:
        value = FoundValue(values.get((owner, key), Reading(None)))
        variables.setdefault(key, FoundVariable(key, "string" if key in dated else None, values={environment: value}))

    for whose, key in values:
        if not whose.job:
            declare(shared.variables, key, RowOwner("", "", ""))
    uses = {group: list(shared.variables)} if shared.variables else {}
    for (whose, key), value in values.items():
        is_shared = key in shared.variables
        if whose.job and whose.job not in found.jobs:
            found.jobs[whose.job] = FoundJob(whose.job, uses=dict(uses))
        if not is_shared:
            declare(found.jobs[whose.job].variables, key, RowOwner(whose.job, "", ""))
        if whose.instance or whose.customer or (whose.job and is_shared):
            names = (name or None for name in whose)
            found.overrides.append(
                FoundOverride(environment, group if is_shared else None, key, FoundValue(value), *names)
            )
    found.groups = {group: shared} if shared.variables else {}
    return found


def _about(whose: RowOwner, key: str, code: str, message: str, hint: str = "") -> Problem:
    return Problem(code, message, hint, variable=key or None, context=whose.label)


def _without_duplicates(rows: Iterable[tuple[bool, RowOwner, str, Reading]], found: Found) -> Values:
    general: Values = {}
    specific: Values = {}
    problems = []
    for is_specific, whose, key, value in rows:
        if not key or key.startswith(("#", "!")):
            found.left_out.append(_about(whose, "", "no-key", "A row has no key, or is commented out."))
        elif whose.instance and not whose.job:
            message = "Its row names an instance but no job, so it is left out."
            found.to_do.append(_about(whose, key, "no-job", message, "Set it for each job with `ctx set`."))
        elif (specific if is_specific else general).setdefault((whose, key), value).reveal() != value.reveal():
            message = f"It has two rows with different values for {whose.label or 'all'}, and a job may get either."
            problems.append(_about(whose, key, "duplicate-key", message, "Delete one of the rows."))
    refuse_errors(problems)
    return general | specific


def _layered(values: Values, found: Found) -> Values:
    """Each value at a layer that we have: there is none for an instance and a customer together."""
    customers: dict[RowOwner, set[str]] = {}
    instances: dict[RowOwner, set[str]] = {}
    for whose, _ in values:
        if whose.instance and whose.customer:
            customers.setdefault(whose._replace(customer=""), set()).add(whose.customer)
            instances.setdefault(whose._replace(instance=""), set()).add(whose.instance)
    layered = {(whose, key): value for (whose, key), value in values.items() if not (whose.instance and whose.customer)}
    problems, moved = [], {}
    for (whose, key), value in values.items():
        if (whose, key) in layered:
            continue
        if len(customers[whose._replace(customer="")]) == 1:
            moved[whose] = whose._replace(customer="")
        elif len(instances[whose._replace(instance="")]) == 1:
            moved[whose] = whose._replace(instance="")
        else:
            message = "It is set for one of several customers in one of several instances, for which ctx has no layer."
            problems.append(_about(whose, key, "no-layer", message, "Give each customer instances of its own."))
            continue
        layered[moved[whose], key] = value
    refuse_errors(problems)
    for whose, now in moved.items():
        message = f"The rows for {whose.label} are now those of {now.label}."
        found.to_do.append(_about(whose, "", "moved-rows", message, "Run the job with those flags."))
    return layered
