"""The base class for a provider of named secrets. The cloud stores, sealed secrets and plug-ins all build on it.

A subclass fetches one secret. This module reads each secret once for a run, reads them concurrently within the timeout,
picks a `#KEY` out of JSON, applies the limits, and keeps a library's error text out of messages.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path

from configsvc.model import limits
from configsvc.model.data import as_text, from_json
from configsvc.model.definitions import Reading, Reference
from configsvc.model.kinds import is_built_in, kind_named
from configsvc.model.plugins import failure_hint
from configsvc.model.problems import BadValue, Problem, Status, closest
from configsvc.model.references import split_key
from configsvc.providers.deadline import Deadline

__all__ = ["Deleted", "Denied", "Missing", "NotText", "Reading", "SecretError", "SecretStore", "Unreachable"]


class SecretError(Exception):
    """A secret cannot be read, as for a bad setting. `cause` is a clause for the user, and never quotes a secret."""

    code = "secret-unreadable"
    status = Status.INVALID

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.hint = hint

    def problem(self, secret: Reference) -> Problem:
        return Problem(self.code, f"Cannot read {secret}: {self}.", self.hint, status=self.status)


class Missing(SecretError):
    """The store has no such secret or version."""

    code = "secret-missing"


class Deleted(SecretError):
    """The secret or its version is deleted, destroyed, disabled or expired."""

    code = "secret-deleted"


class NotText(SecretError):
    """The secret is not UTF-8 text."""

    code = "secret-not-text"

    def __init__(
        self, cause: str = "it is not UTF-8 text", hint: str = "Store it as UTF-8, or as Base64 if it is binary."
    ) -> None:
        super().__init__(cause, hint)


class Denied(SecretError):
    """There are no credentials, or the store does not let them read the secret."""

    code = "secret-denied"
    status = Status.DENIED


class Unreachable(SecretError):
    """The store does not answer, fails or throttles, so a later attempt may succeed."""

    code = "secret-unreachable"
    status = Status.UNREACHABLE


def timed_out(deadline: Deadline) -> Unreachable:
    return Unreachable(f"there was no answer within {deadline.seconds:g} s", "Try again, or raise --timeout.")


class SecretStore(ABC):
    """Reads one kind of secret. An instance may live as long as a server, and several threads use it at once.

    A plug-in may override the class attributes. A built-in kind states the same in its definition, in `model/`.
    """

    syntax = "NAME#KEY"
    """The form of a reference, for hints."""
    example = "prod/hr#password"
    name_pattern = r"[^\s-]\S*"
    """A regular expression for the whole of a secret's name. `fetch` gets no other name."""
    has_versions = True
    """Whether a reference may have a `version`."""
    credentials: tuple[str, ...] = ()
    """The OS variables that open its secrets, which a job does not inherit, and any `~/` paths with its credentials."""

    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self.environ = environ
        self.folder = folder

    @abstractmethod
    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        """Return the whole secret with its version, or raise SecretError, within `timeout` seconds."""

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        secrets = dict.fromkeys(map(whole_secret, references))
        found = deadline.run_each(lambda secret: self._attempt(secret, deadline), secrets)
        late = timed_out(deadline)
        return {r: pick_key(r, found.get(whole_secret(r)) or late.problem(whole_secret(r))) for r in references}

    def _attempt(self, secret: Reference, deadline: Deadline) -> Reading | Problem:
        version = None if secret.version is None else str(secret.version)
        if not _is_well_formed(secret):
            return SecretError("its name or version is not valid").problem(secret)
        try:
            found = self.fetch(secret.target, version, deadline.remaining())
            size = _size(found)
        except SecretError as failure:
            return failure.problem(secret)
        except Exception as failure:  # Its text may hold the secret or the credentials.
            culprit = "provider" if is_built_in(secret.kind) else "plug-in"
            hint = failure_hint(failure, type(self).__module__)
            if not hint and isinstance(failure, TypeError):
                hint = "Its method must be fetch(self, name, version, timeout), and return a Reading of text."
            return SecretError(f"its {culprit} failed with {type(failure).__name__}", hint).problem(secret)
        return found if size <= limits.VALUE_BYTES else limits.too_large(str(secret), limits.VALUE_BYTES).problem


def _is_well_formed(secret: Reference) -> bool:
    """Check the syntax again, since a name may become part of a URL, and a server's plan is not parsed as a file is."""
    try:
        kind = kind_named(secret.kind)
        if kind.check:
            kind.check(secret.target)
    except BadValue:
        return False
    syntax = kind.version_syntax if "version" in kind.options else None
    return secret.version is None or bool(syntax and re.fullmatch(syntax[0], str(secret.version)))


def _size(secret: object) -> int:
    """Return the size in bytes of what `fetch` returned. Raises SecretError if that is not a Reading of text."""
    if not isinstance(secret, Reading):
        raise SecretError("its plug-in did not return a Reading", "Its `fetch` must return Reading(text).")
    if isinstance(secret.reveal(), bytes):
        raise NotText(hint="Its plug-in must decode the bytes.")
    try:
        return len(as_text(secret.reveal()).encode())
    except UnicodeEncodeError:
        raise NotText from None


def whole_secret(reference: Reference) -> Reference:
    """Return the reference without its `#KEY`. All the keys of one secret come from one read."""
    return reference._replace(target=reference.rules.fold_case(split_key(reference.target)[0]))


def pick_key(reference: Reference, secret: Reading | Problem) -> Reading | Problem:
    """Return the part of a whole secret that a reference names. `#a.b` is the key "a.b", or else "b" inside "a"."""
    if (key := split_key(reference.target)[1]) is None or isinstance(secret, Problem):
        return secret
    data = secret.reveal()
    try:
        data = from_json(data) if isinstance(data, str) else data
    except BadValue:
        data = None
    if not isinstance(data, dict):
        message = f"Cannot read {reference}: the secret is not a JSON object."
        return Problem("secret-not-json", message, "Leave out the #KEY to get its whole text.")
    while key not in data and isinstance(nested := data.get(key.partition(".")[0]), dict):
        data, key = nested, key.partition(".")[2]
    if key not in data:
        # Only a close match is named, since a key may itself be secret, as in a table of tokens.
        hint = f'Did you mean "{match}"?' if (match := closest(key, data)) else "Check the key's name."
        return Problem("secret-key-missing", f"Cannot read {reference}: the secret has no such key.", hint)
    return Reading(data[key], secret.version)
