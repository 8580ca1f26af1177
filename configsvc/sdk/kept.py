"""A store's answers in the user's cache folder: encrypted, private, and found only by the same login and question.

The key comes from the login and is not stored. A file that is damaged, or another's, reads as absent.
"""

import hmac
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, Refusal
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.plan_json import (
    plan_from_json,
    plan_to_json,
    readings_from_json,
    readings_to_json,
    reference_from_json,
    reference_to_json,
)

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Question(NamedTuple):
    selection: Selection
    name: str | None
    at: str | None


class Answer(NamedTuple):
    time: datetime
    plan: Plan
    served: list[Reference]
    readings: dict[Reference, tuple[datetime, Reading | Problem]]
    """Each with the time at which it was read, which may be before the plan's."""


def cache_folder(environ: Mapping[str, str]) -> Path | None:
    """None for a user without a home."""
    if chosen := environ.get("CTX_CACHE_DIR"):
        return Path(chosen)
    home = environ.get("HOME") or os.path.expanduser("~")
    usual = {"win32": environ.get("LOCALAPPDATA", ""), "darwin": f"{home}/Library/Caches"}
    candidates = (environ.get("XDG_CACHE_HOME", ""), usual.get(sys.platform, f"{home}/.cache"))
    return next((Path(folder, "configsvc") for folder in candidates if os.path.isabs(folder)), None)


class Shelf:
    """What is kept for one login to one project of one store. Each selection has a folder."""

    def __init__(self, cache: Path | None, login: Sequence[str]) -> None:
        self._secret = json.dumps(login).encode()
        self._folder = cache and cache / self._derived("folder").hex()[:32]

    def answers(self, selection: Selection) -> dict[Question, Answer]:
        """With nothing kept, this costs one look for a folder."""
        try:
            files = list(self._place(selection).iterdir())
        except OSError:
            return {}
        return dict(filter(None, (self._read(selection, file) for file in files)))

    def write(self, question: Question, answer: Answer) -> Problem | None:
        """A warning if it cannot, since the run has its values all the same."""
        from configsvc.workspace.atomic import staged

        try:
            file, nonce = self._file(question), os.urandom(_NONCE_BYTES)
            content = nonce + self._cipher(file).encrypt(nonce, _content(question, answer), None)
            for folder in reversed(file.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary = staged(file, content)
            try:
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
        except OSError as failure:
            self.drop(question)  # What is there is no longer the last answer.
            message = f"This answer cannot be kept for --max-stale: {failure.strerror}."
            return Problem("not-kept", message, "Set CTX_CACHE_DIR to a folder that you may write.", warning=True)
        return None

    def drop(self, question: Question) -> None:
        with suppress(OSError):
            self._file(question).unlink()

    def clear(self) -> None:
        import shutil

        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self, selection: Selection, file: Path) -> tuple[Question, Answer] | None:
        from cryptography.exceptions import InvalidTag

        try:
            content = file.read_bytes()
            return _answer(selection, self._cipher(file).decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None))
        except (OSError, InvalidTag, ValueError, TypeError, Refusal):
            return None

    def _cipher(self, file: Path) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._derived("key", file.parent.name, file.name))

    def _place(self, selection: Selection) -> Path:
        if self._folder is None:
            raise FileNotFoundError(0, "this user has no home folder")
        return self._folder / self._derived("selection", selection.environment.casefold(), *selection[1:]).hex()[:32]

    def _file(self, question: Question) -> Path:
        return self._place(question.selection) / self._derived("file", question.name, question.at).hex()[:32]

    def _derived(self, *purpose: object) -> bytes:
        return hmac.digest(self._secret, json.dumps(purpose).encode(), "sha256")


def _content(question: Question, answer: Answer) -> bytes:
    times = [time.isoformat() for time, _ in answer.readings.values()]
    readings = readings_to_json({reference: found for reference, (_, found) in answer.readings.items()})
    served = [reference_to_json(reference) for reference in answer.served]
    plan = plan_to_json(answer.plan)
    return json.dumps([question.name, question.at, answer.time.isoformat(), plan, served, readings, times]).encode()


def _answer(selection: Selection, content: bytes) -> tuple[Question, Answer]:
    name, at, time, plan, served, readings, times = json.loads(content)
    timed = zip(readings_from_json(readings).items(), map(datetime.fromisoformat, times), strict=True)
    return Question(selection, name, at), Answer(
        datetime.fromisoformat(time),
        plan_from_json(plan),
        [reference_from_json(reference) for reference in served],
        {reference: (read, found) for (reference, found), read in timed},
    )
