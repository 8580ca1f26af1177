"""Seal a source's clear passwords, and decide what becomes of the sealed values that the workspace has.

Sealing gives another text each time, so only a key can tell whether a password has changed. The record lists the
sealed texts that imports wrote, by a hash of the ciphertext. Any other was set by a person, and is never replaced.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from hashlib import sha256
from shlex import join
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.sealed_values import no_seal_to, public_keys
from configsvc.documents.yaml.writer import Plain
from configsvc.importers.report import Report, Secret
from configsvc.importers.sealed_values import SealedValues
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.imported_json import SEALED_DEFAULTS, SEALED_VALUES, ImportRecord
from configsvc.importers.writer.overrides import place_label
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.sealed import short_id


class _Outcome(Enum):
    NEW = auto()
    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()
    SUPPLIED = auto()
    """A person gave what the source has encrypted."""


class SealedChoice(NamedTuple):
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


def set_command(place: Place, key: str, environments: Sequence[str] = ()) -> list[str]:
    """Return the words of the command that seals a value in this place, or in the same place of `environments`."""
    selectors = [("--env", name) for name in environments or [place.environment]]
    selectors += (
        (flag, name) for flag, name in zip(("--job", "--instance", "--customer"), place[2:], strict=True) if name
    )
    return ["ctx", "secret", "set", key, *(word for pair in selectors for word in pair)]


class Sealer:
    def __init__(
        self,
        seals_new_passwords: bool,
        files: FileEditor,
        record: ImportRecord,
        report: Report,
        environ: Mapping[str, str],
    ) -> None:
        """Prepare to seal. A value that is sealed already is sealed again even without `seals_new_passwords`."""
        self.seals_new_passwords = seals_new_passwords
        self._files = files
        self._record = record
        self._report = report
        self._values = SealedValues(environ)
        self._new: dict[tuple[object, ...], Reference] = {}
        self._key_problems: dict[str, Sequence[Problem]] = {}
        self._without_keys: set[str] = set()
        self.set_by_user: dict[tuple[Place, str], bool] = {}
        """For each place and variable with a sealed value, whether a person gave it another than the source's."""

    def is_set_by_user(self, value: Plain) -> bool:
        """Return whether a value is sealed, and no import wrote it."""
        return bool(sealed_in(value)) and not (self._is_listed(SEALED_VALUES, value) or self.is_default(value))

    def is_default(self, value: Plain) -> bool:
        """Return whether an import sealed this value in the place of a default."""
        return self._is_listed(SEALED_DEFAULTS, value)

    def _is_listed(self, stem: str, value: Plain) -> bool:
        return (reference := sealed_in(value)) is not None and self._record.had(stem, short_id(reference.target))

    def choose(self, place: Place, text: str | None, written: Plain, is_default: bool = False) -> SealedChoice | None:
        """Return a password's sealed value, or None if it gets a reference. An encrypted password has no `text`."""
        old, is_set_by_user = sealed_in(written), self.is_set_by_user(written)
        if old is None or (self.is_default(written) and not is_default):
            return (
                self._seal(place, text, is_default) if text is not None and (self.seals_new_passwords or old) else None
            )
        if text is None:
            return SealedChoice(old, _Outcome.SUPPLIED if is_set_by_user else _Outcome.UNKNOWN)
        opened = self._values.open(old)
        if isinstance(opened, Reading):
            if opened.reveal() == text:
                return SealedChoice(old, _Outcome.SAME)
            return SealedChoice(old, _Outcome.DIFFERENT) if is_set_by_user else self._seal(place, text, is_default)
        if self._files.overwrite and not is_set_by_user:
            return self._seal(place, text, is_default)
        return SealedChoice(old, _Outcome.UNKNOWN, failure=opened)

    def choose_for_default(
        self, stem: str, places: Iterable[Place], secret: Secret
    ) -> dict[Place, SealedChoice | None]:
        """Return the sealed value of a default's password for each place, or None where it has a value of its own.

        A place that goes on using the default's reference is left out.
        """
        text = str(secret.value.reveal()) if secret.value else None
        choices: dict[Place, SealedChoice | None] = {}
        for place in places:
            written = self._files.value(stem, place, secret.holder)
            if written is not None and not self.is_default(written):
                choices[place] = None
            elif sealed := self.choose(place, text, written, is_default=True):
                choices[place] = sealed
        return choices

    def remove_defaults(self, stem: str, places: Iterable[Place], key: str) -> None:
        """Remove the values that an import sealed in the place of a default, once the default has no password."""
        files = self._files
        for place in places:
            if self.is_default(files.value(stem, place, key)) and files.may_replace(place.stem, "The value", key):
                files.remove_values(place, [key])

    def _seal(self, place: Place, text: str, is_default: bool) -> SealedChoice:
        """Seal a password once for an environment, so that its copies stay equal. Two customers never share one."""
        from configsvc.providers.sealed import seal

        digest = sha256(text.encode()).digest()
        if (key := (place.environment, place.customer, is_default, digest)) not in self._new:
            keys = self._keys(place.environment)
            self._new[key] = Reference(SEALED.name, seal(text, keys) if keys else "")
        return SealedChoice(self._new[key], _Outcome.NEW, is_default=is_default)

    def _keys(self, environment: str) -> tuple[str, ...]:
        """Return an environment's keys. If it has none that can be used, keep the reason for `require_keys`."""
        before = self._files.before
        try:
            if environment.casefold() not in before.environment_names:
                raise Refusal(no_seal_to(environment, is_new=True))
            return public_keys(before.environment(environment))
        except Refusal as refusal:
            self._key_problems[environment] = refusal.problems
            return ()

    def accept(self, secret: Secret, place: Place, sealed: SealedChoice) -> None:
        """Record a sealed value that the files will have, and report it if it may not be the source's password."""
        key, is_set_by_user = secret.holder, self.is_set_by_user({SEALED.name: sealed.reference.target})
        self.set_by_user[place, key] = is_set_by_user and sealed.outcome not in (_Outcome.NEW, _Outcome.SAME)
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
                hint += "" if is_set_by_user else " Without a key, --overwrite seals the source's again."
            message = f"The sealed password is kept, but may be out of date. {reason}"
            self._add("sealed-not-compared", message, hint, place, key)

    def report_kept(self, place: Place, key: str) -> None:
        """Report a sealed value that a person set, and that is not what the source has there."""
        message = "The sealed password is not the source's, and is kept since no import wrote it."
        self._add("sealed-differs", message, f"To change it, run `{join(set_command(place, key))}`.", place, key)

    def _add(self, code: str, message: str, hint: str, place: Place, key: str) -> None:
        where = self._files.path(place.stem), None, place.environment, key, place_label(place)
        self._report.to_do.append(Problem(code, message, hint, *where))

    def require_keys(self) -> None:
        """Raise Refusal if a password is to be sealed for an environment whose `seal_to` is empty or invalid."""
        refuse_errors(problem for name in sorted(self._without_keys) for problem in self._key_problems[name])
