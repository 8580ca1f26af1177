"""Find likely mistakes in an imported source, such as a password that environments share. No value is quoted."""

from collections.abc import Iterator, Mapping

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import Plain
from configsvc.importers.environment_names import is_production
from configsvc.importers.report import Report, Secret
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Column, Incoming, Owner
from configsvc.importers.writer.secret_references import holders_at
from configsvc.importers.writer.secrets import pieces
from configsvc.model.definitions import Layer
from configsvc.model.problems import Problem
from configsvc.model.text import listed
from configsvc.model.variables import group_of


def find_suspicious_values(
    incoming: Incoming, files: FileEditor, report: Report, sealed: Mapping[tuple[Place, str], bool]
) -> Iterator[Problem]:
    """Yield a warning for each likely mistake in the source, unless someone has corrected it in the workspace.

    `sealed` says for each sealed value, by place and variable, whether a person set it.
    """
    edits = _Edits(files, report, sealed)
    for owner in incoming.owners:
        yield from _borrowed(owner, edits)
        for column in owner.columns.values():
            yield from _drift(owner, column, incoming, files, edits)
    yield from _shared_passwords(report.secrets, report.notes)


class _Edits:
    """Tells a correction in the workspace from a change in the source. Both make the two differ."""

    def __init__(self, files: FileEditor, report: Report, sealed: Mapping[tuple[Place, str], bool]) -> None:
        self._files = files
        self._sealed = sealed
        self._kept = {(problem.file, problem.variable) for problem in report.kept}
        self._has_edits = bool(self._kept) or any(sealed.values())

    def _differs(self, stem: str, key: str) -> bool:
        return (self._files.path(stem), key) in self._kept

    def _value(self, owner: Owner, place: Place, key: str) -> Plain:
        entry = self._files.entries(place).get(key)
        return entry.value if entry else self._files.value(owner.stem, None, key)

    def _is_changed(self, owner: Owner, place: Place, source: Place, key: str) -> bool:
        if (place, key) in self._sealed:  # Two environments' sealed texts always differ.
            return self._sealed[place, key]
        return self._differs(place.stem, key) and self._value(owner, place, key) != self._value(owner, source, key)

    def has_no_override(self, owner: Owner, place: Place, key: str) -> bool:
        """Return whether a job keeps its group's value, although the source has an override."""
        if not (self._kept and self._differs(self._files.stem_of(place, key), key)):
            return False
        entry = self._files.entries(place).get(key)
        return entry is None or entry.value == self._value(owner, owner.place(place.environment), key)

    def still_shared(self, owner: Owner, environment: str, other: str) -> list[str] | None:
        """List the variables in which an environment still has the other's value, or return None if it changed none.

        A value that is not secret also counts as its own if its file repeats a default or a fallback.
        """
        files, place, source = self._files, owner.place(environment), owner.place(other)
        shared, is_edited = [], False
        for column in owner.columns.values() if self._has_edits else ():
            if not (cell := column.values.get(environment)):
                continue
            holders = [f"{group_of(column.key)}.{name}" for name in holders_at(place, owner, column, files)]
            changed = [self._is_changed(owner, place, source, key) for key in (column.key, *holders)]
            is_edited |= any(changed)
            is_secret = cell.value.is_needed or any(piece.is_secret for piece in pieces(cell, column.secret))
            is_stated = column.key in files.file_entries(place) and column.key not in files.file_entries(source)
            if not all(changed) and (is_secret or (cell.text and not is_stated)):
                shared.append(column.found.name)
        return shared if is_edited else None


def _borrowed(owner: Owner, edits: _Edits) -> Iterator[Problem]:
    """Warn where production shares its values with an environment that is not production."""
    context = f"{'job' if owner.is_job else 'group'} {owner.name}"
    subject = f"The {context}"
    default = owner.default_environment or ""
    for environment in owner.borrowed:
        is_mixed = is_production(environment) != is_production(default)
        if is_mixed and (shared := edits.still_shared(owner, environment, default)) != []:
            message = f"{subject} has no values for {environment}, so it runs there on {default}'s."
            if shared:
                message = f"{subject} has {default}'s {listed(shared, 6)} in {environment}."
            hint = "Give each such job or group its own values."
            yield Problem("borrowed-values", message, hint, environment=environment, context=context)
    for environment in filter(is_production, sorted(owner.stated)):
        for other in sorted(owner.stated) if not owner.is_job else ():
            pairs = [(c.values.get(environment), c.values.get(other)) for c in owner.columns.values()]
            texts = [(one and one.text, two and two.text) for one, two in pairs]
            is_same = other.lower().startswith("dev") and any(a for a, _ in texts) and all(a == b for a, b in texts)
            if not is_same:
                continue
            sides = edits.still_shared(owner, environment, other), edits.still_shared(owner, other, environment)
            edited = [set(names) for names in sides if names is not None]
            if shared := sorted(set.intersection(*edited)) if edited else ["values"]:
                message = f"{subject} has the same {listed(shared, 6)} in {environment} as in {other}."
                yield Problem("same-values", message, "Check that this is intended.", environment=environment)


def _drift(owner: Owner, column: Column, incoming: Incoming, files: FileEditor, edits: _Edits) -> Iterator[Problem]:
    """Warn where a Talend job's copy of a value differs from its group's."""
    for place, cell in column.overrides.items():
        is_copy = place.layer is Layer.JOB and incoming.jobs[place.job or ""].found.default_environment
        if is_copy and cell.environment == place.environment and not edits.has_no_override(owner, place, column.key):
            file = files.path(files.written_in(place, column.key))
            code, message = "drift", "The job's copy differs from the group's value, and is now an override."
            hint = "To use the group's value, remove it from this file."
            if (below := column.values.get(place.environment)) and below.environment != place.environment:
                code, message = "job-value", f"The job has its own value, where the group has {below.environment}'s."
                hint = "Keep the override, unless you give the group values for this environment."
            elif file.startswith("schemas/"):
                hint = "To use the group's value, delete it from `fallback:`, for every environment that gets it."
            yield Problem(code, message, hint, file, None, place.environment, column.key, f"job {place.job}")


def _shared_passwords(secrets: list[Secret], notes: list[Problem]) -> Iterator[Problem]:
    reasons = {(note.variable, note.context): note.message for note in notes if note.code == "made-secret"}
    users: dict[tuple[str, str | None, str], set[str]] = {}
    sealed = {(secret.variable, secret.context) for secret in secrets if secret.state == "sealed"}
    for secret in secrets:
        if secret.value and secret.environment and secret.is_stated:
            mark = secret.variable, secret.context, str(secret.value.reveal())
            users.setdefault(mark, set()).add(secret.environment)
    for (variable, context, _), environments in users.items():
        if len(environments) > 1:
            message = f"{listed(sorted(environments))} share this password."
            if reason := reasons.get((variable, context)):  # Its name does not say so.
                message = f"{listed(sorted(environments))} share this value. {reason}"
            hint = "Change it in one, and give that one its own reference with `ctx set 'NAME={env: OTHER}' --env ENV`."
            if (variable, context) in sealed:
                hint = "Change it in one, and seal the new one there with `ctx secret set`."
            yield Problem("shared-password", message, hint, variable=variable, context=context)
