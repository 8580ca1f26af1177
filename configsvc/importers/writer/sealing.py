"""Seal a source's clear passwords, and decide what becomes of the sealed values that the workspace has.

Sealing gives another text each time, so only a key can tell whether a password has changed. The record lists the
sealed texts that imports wrote, by a hash of the ciphertext. Any other was set by a person, and is never replaced.
"""

from collections.abc import Mapping
from enum import Enum, auto
from hashlib import sha256
from shlex import join
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import Plain
from configsvc.importers.report import Report, Secret
from configsvc.importers.sealed_values import SealedValues
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.imported_json import SEALED_DEFAULTS, SEALED_VALUES, ImportRecord
from configsvc.importers.writer.overrides import context_of
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.sealed import short_id


class _Outcome(Enum):
    NEW = auto()
    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()
    SUPPLIED = auto()
    """A person gave what the source has encrypted."""


class Sealed(NamedTuple):
    """The sealed value that a place should have."""

    reference: Reference
    outcome: _Outcome
    """How it compares with the source's password."""
    is_default: bool = False
    failure: Problem | None = None
    """Why the value could not be opened."""


def sealed_in(value: Plain) -> Reference | None:
    """Return the reference of a value that is sealed."""
    if isinstance(value, dict) and list(value) == [SEALED.name]:
        return Reference(SEALED.name, str(value[SEALED.name]))
    return None


def set_command(place: Place, key: str) -> list[str]:
    """Return the words of the command that seals a value for a variable in this place."""
    selectors = zip(("--env", "--job", "--instance", "--customer"), (place.environment, *place[2:]), strict=True)
    return ["ctx", "secret", "set", key, *(word for pair in selectors if pair[1] for word in map(str, pair))]


class Sealer:
    def __init__(
        self, is_on: bool, files: FileEditor, record: ImportRecord, report: Report, environ: Mapping[str, str]
    ) -> None:
        """Prepare to seal. Without `is_on`, only a value that is sealed already is sealed again."""
        self.is_on = is_on
        self._files = files
        self._record = record
        self._report = report
        self._values = SealedValues(environ)
        self._new: dict[tuple[object, ...], Reference] = {}
        self._without_keys: set[str] = set()
        self.set_by_user: dict[tuple[Place, str], bool] = {}
        """For each place and variable with a sealed value, whether a person gave it another than the source's."""

    def is_users(self, value: Plain) -> bool:
        """Return whether a value is sealed, and no import wrote it."""
        return bool(sealed_in(value)) and not (self._is_listed(SEALED_VALUES, value) or self.is_default(value))

    def is_default(self, value: Plain) -> bool:
        """Return whether an import sealed this value in the place of a default."""
        return self._is_listed(SEALED_DEFAULTS, value)

    def _is_listed(self, stem: str, value: Plain) -> bool:
        return (reference := sealed_in(value)) is not None and self._record.had(stem, short_id(reference.target))

    def choose(self, place: Place, text: str | None, written: Plain, is_default: bool = False) -> Sealed | None:
        """Return a password's sealed value, or None if it gets a reference. An encrypted password has no `text`."""
        old, is_users = sealed_in(written), self.is_users(written)
        if old is None or (self.is_default(written) and not is_default):
            return self._seal(place, text, is_default) if text is not None and (self.is_on or old) else None
        if text is None:
            return Sealed(old, _Outcome.SUPPLIED if is_users else _Outcome.UNKNOWN)
        opened = self._values.open(old)
        if isinstance(opened, Reading):
            if opened.reveal() == text:
                return Sealed(old, _Outcome.SAME)
            return Sealed(old, _Outcome.DIFFERENT) if is_users else self._seal(place, text, is_default)
        if self._files.overwrite and not is_users:
            return self._seal(place, text, is_default)
        return Sealed(old, _Outcome.UNKNOWN, failure=opened)

    def _seal(self, place: Place, text: str, is_default: bool) -> Sealed:
        """Seal a password once for an environment, so that its copies stay equal. Two customers never share one."""
        from configsvc.providers.sealed import seal

        digest = sha256(text.encode()).digest()
        if (key := (place.environment, place.customer, is_default, digest)) not in self._new:
            keys = self._keys(place.environment)
            self._new[key] = Reference(SEALED.name, seal(text, keys) if keys else "")
        return Sealed(self._new[key], _Outcome.NEW, is_default=is_default)

    def _keys(self, environment: str) -> tuple[str, ...]:
        before = self._files.before
        return before.environment(environment).seal_to if environment.casefold() in before.environment_names else ()

    def accept(self, secret: Secret, place: Place, sealed: Sealed) -> None:
        """Record a sealed value that the files will have, and report it if it may not be the source's password."""
        key, is_users = secret.holder, self.is_users({SEALED.name: sealed.reference.target})
        self.set_by_user[place, key] = is_users and sealed.outcome not in (_Outcome.NEW, _Outcome.SAME)
        secret.is_stated &= not self.set_by_user[place, key]
        if sealed.outcome is _Outcome.NEW:
            self._record.add(SEALED_DEFAULTS if sealed.is_default else SEALED_VALUES, short_id(sealed.reference.target))
            if not sealed.reference.target:
                self._without_keys.add(place.environment)
        elif sealed.outcome is _Outcome.DIFFERENT:
            self.report_kept(place, key)
        elif sealed.outcome is _Outcome.UNKNOWN:
            reason, hint = "The source has it encrypted.", "If it has changed, seal the new one with `ctx secret set`."
            if failure := sealed.failure:
                reason, hint = failure.message, failure.hint
                hint += "" if is_users else " Without a key, --overwrite seals the source's again."
            message = f"The sealed password is kept, but may be out of date. {reason}"
            self._add("sealed-not-compared", message, hint, place, key)

    def report_kept(self, place: Place, key: str) -> None:
        """Report a sealed value that a person set, and that is not what the source has there."""
        message = "The sealed password is not the source's, and is kept since no import wrote it."
        self._add("sealed-differs", message, f"To change it, run `{join(set_command(place, key))}`.", place, key)

    def _add(self, code: str, message: str, hint: str, place: Place, key: str) -> None:
        where = self._files.path(place.stem), None, place.environment, key, context_of(place)
        self._report.to_do.append(Problem(code, message, hint, *where))

    def require_keys(self) -> None:
        """Raise Refusal if a password is to be sealed for an environment that has no `seal_to`."""
        refuse_errors(self._no_key(name) for name in sorted(self._without_keys))

    def _no_key(self, environment: str) -> Problem:
        before = self._files.before
        commands = [f"ctx secret keygen --env {environment} -o ~/{environment}.key"]
        if environment.casefold() not in before.environment_names:
            commands.insert(0, f"ctx env add {environment}")
        if not before.environment_names and environment == min(self._without_keys):  # There may be no workspace yet.
            commands.insert(0, "mkdir -p schemas environments")
        message = f"The passwords of {environment} cannot be sealed, since it has no key in `seal_to`."
        return Problem("no-seal-to", message, f"In the workspace, run `{' && '.join(commands)}`, and import again.")
