"""What looks wrong in a source. No finding quotes a value."""

import re
from collections.abc import Iterator

from configsvc.importers.report import Secret
from configsvc.importers.writer.estate import Column, Estate, Owner
from configsvc.model.definitions import Layer
from configsvc.model.problems import Problem

_PRODUCTION = re.compile(r"(^|[^a-z])(prod|prd|live)", re.IGNORECASE)


def suspicious(estate: Estate, secrets: list[Secret]) -> Iterator[Problem]:
    for owner in estate.owners:
        yield from _borrowed(owner)
        for column in owner.columns.values():
            yield from _drift(column, estate)
    yield from _shared_passwords(secrets)


def _borrowed(owner: Owner) -> Iterator[Problem]:
    subject = f"The {'job' if owner.is_job else 'group'} {owner.name}"
    for environment in owner.borrowed:
        if bool(_PRODUCTION.search(environment)) != bool(_PRODUCTION.search(owner.lender or "")):
            message = f"{subject} has no {environment}, so it runs there on {owner.lender}'s values."
            yield Problem("borrowed-values", message, "Give it values of its own.", environment=environment)
    for environment in filter(_PRODUCTION.search, sorted(owner.stated)):
        for other in sorted(owner.stated) if not owner.is_job else ():
            pairs = [(c.values.get(environment), c.values.get(other)) for c in owner.columns.values()]
            texts = [(one and one.text, two and two.text) for one, two in pairs]
            if other.lower().startswith("dev") and any(a for a, _ in texts) and all(a == b for a, b in texts):
                message = f"{subject} has the same values in {environment} as in {other}."
                yield Problem("same-values", message, "Check that this is meant.", environment=environment)


def _drift(column: Column, estate: Estate) -> Iterator[Problem]:
    for place, cell in column.overrides.items():
        is_copy = place.layer is Layer.JOB and estate.jobs[place.job or ""].found.default_environment
        if is_copy and cell.environment == place.environment:
            message = "The job's copy differs from the group's value, and is now an override."
            hint = f"If the group's is meant, take it out of {place.stem}.yaml."
            yield Problem("drift", message, hint, None, None, place.environment, column.key, f"job {place.job}")


def _shared_passwords(secrets: list[Secret]) -> Iterator[Problem]:
    users: dict[tuple[str, str | None, str], set[str]] = {}
    for secret in secrets:
        if secret.value and secret.environment:
            mark = secret.variable, secret.context, str(secret.value.reveal())
            users.setdefault(mark, set()).add(secret.environment)
    for (variable, context, _), environments in users.items():
        if len(environments) > 1:
            message = f"{' and '.join(sorted(environments))} share this password."
            yield Problem("shared-password", message, "Give each its own.", variable=variable, context=context)
