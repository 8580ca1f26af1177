"""Find likely mistakes in an imported source, such as a password that environments share. No value is quoted."""

from collections.abc import Callable, Iterator

from configsvc.documents.layout import Place
from configsvc.importers.environment_names import is_production
from configsvc.importers.report import Report, Secret
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Cell, Column, Incoming, Owner
from configsvc.importers.writer.secrets import pieces
from configsvc.model.definitions import Layer
from configsvc.model.problems import Problem
from configsvc.model.text import listed

_Differs = Callable[[Place, Column], bool]


def find_suspicious_values(incoming: Incoming, files: FileEditor, report: Report) -> Iterator[Problem]:
    """Yield a warning for each likely mistake in the source, unless the workspace keeps other values there."""
    kept = {(problem.file, problem.variable) for problem in report.kept}

    def differs(place: Place, column: Column) -> bool:
        return bool(kept) and (files.path(files.stem_of(place, column.key)), column.key) in kept

    for owner in incoming.owners:
        yield from _borrowed(owner, differs)
        for column in owner.columns.values():
            yield from _drift(column, incoming, files, differs)
    yield from _shared_passwords(report.secrets)


def _has_own_values(owner: Owner, environment: str, other: str, differs: _Differs) -> bool:
    """Return whether someone has given an environment values of its own, including all its passwords."""
    columns = [column for column in owner.columns.values() if environment in column.values]
    is_own = {c.key: differs(owner.place(environment), c) and not differs(owner.place(other), c) for c in columns}
    secrets = (c for c in columns if (cell := c.values[environment]).value.is_needed or _has_password(cell, c))
    return any(is_own.values()) and all(is_own[column.key] for column in secrets)


def _has_password(cell: Cell, column: Column) -> bool:
    return any(piece.is_secret for piece in pieces(cell, column.secret))


def _borrowed(owner: Owner, differs: _Differs) -> Iterator[Problem]:
    """Warn where production shares its values with an environment that is not production."""
    context = f"{'job' if owner.is_job else 'group'} {owner.name}"
    subject = f"The {context}"
    default = owner.default_environment or ""
    for environment in owner.borrowed:
        is_mixed = is_production(environment) != is_production(default)
        if is_mixed and not _has_own_values(owner, environment, default, differs):
            message = f"{subject} has no values for {environment}, so it runs there on {default}'s."
            hint = "Give each such job or group its own values."
            yield Problem("borrowed-values", message, hint, environment=environment, context=context)
    for environment in filter(is_production, sorted(owner.stated)):
        for other in sorted(owner.stated) if not owner.is_job else ():
            pairs = [(c.values.get(environment), c.values.get(other)) for c in owner.columns.values()]
            texts = [(one and one.text, two and two.text) for one, two in pairs]
            is_same = other.lower().startswith("dev") and any(a for a, _ in texts) and all(a == b for a, b in texts)
            if is_same and not any(differs(owner.place(environment), column) for column in owner.columns.values()):
                message = f"{subject} has the same values in {environment} as in {other}."
                yield Problem("same-values", message, "Check that this is intended.", environment=environment)


def _drift(column: Column, incoming: Incoming, files: FileEditor, differs: _Differs) -> Iterator[Problem]:
    """Warn where a Talend job's copy of a value differs from its group's."""
    for place, cell in column.overrides.items():
        is_copy = place.layer is Layer.JOB and incoming.jobs[place.job or ""].found.default_environment
        if is_copy and cell.environment == place.environment and not differs(place, column):
            file = files.path(files.written_in(place, column.key))
            code, message = "drift", "The job's copy differs from the group's value, and is now an override."
            hint = "To use the group's value, remove it from this file."
            if (below := column.values.get(place.environment)) and below.environment != place.environment:
                code, message = "job-value", f"The job has its own value, where the group has {below.environment}'s."
                hint = "Keep the override, unless you give the group values for this environment."
            elif file.startswith("schemas/"):
                hint = "To use the group's value, delete it from `fallback:`, for every environment that gets it."
            yield Problem(code, message, hint, file, None, place.environment, column.key, f"job {place.job}")


def _shared_passwords(secrets: list[Secret]) -> Iterator[Problem]:
    users: dict[tuple[str, str | None, str], set[str]] = {}
    for secret in secrets:
        if secret.value and secret.environment:
            mark = secret.variable, secret.context, str(secret.value.reveal())
            users.setdefault(mark, set()).add(secret.environment)
    for (variable, context, _), environments in users.items():
        if len(environments) > 1:
            message = f"{listed(sorted(environments))} share this password."
            hint = "Change it in one, and give that one its own reference with `ctx set 'NAME={env: OTHER}' --env ENV`."
            yield Problem("shared-password", message, hint, variable=variable, context=context)
