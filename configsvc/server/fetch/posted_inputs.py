"""The values, OS variables and files that a plain HTTP client posts with its request for a context.

Any reference that the server is not allowed to read is looked up here, and nowhere else.
"""

import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from configsvc.model import limits
from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.references import ENV, FILE
from configsvc.model.templates import path_variables
from configsvc.providers.deadline import Deadline
from configsvc.providers.file import expand_path, file_reading
from configsvc.providers.registry import Providers
from configsvc.server.http.replies import bad_request

_ALLOW_HINT = "or have an admin `ctx allow` the server to read it."


class PostedInputs(Providers):
    def __init__(self, sets: Mapping[str, str], env: Mapping[str, str], files: Mapping[str, str]) -> None:
        super().__init__(env, Path())
        self.sets = sets
        self._env = env
        self._files = {_normalize(path): text for path, text in files.items()}
        if len(self._files) < len(files):
            raise bad_request("Two entries of `files` name the same path.", "Keep one of them.")

    def refuse_unread(self, paths: Collection[str], served: Collection[Reference]) -> None:
        """Refuse posted inputs that would be ignored.

        `paths` are the files that the context reads from the runner, and `served` are the references that the server
        reads.
        """
        unread = self._files.keys() - set(map(self._key, paths))
        files = [reference for reference in served if reference.kind == FILE.name]
        parts = [variable for reference in served for variable in path_variables(reference)]
        overruled = [r for r in (*served, *parts) if r.kind == ENV.name and r.target in self._env]
        overruled += [file for file in files if self._key(file.target) in unread]
        if overruled:
            message = "The request includes {}, but an allowance covers it, so the server reads its own."
            hint = "Leave it out, or give the variable's value in `set`."
            raise Refusal(*(Problem("input-overruled", message.format(reference), hint) for reference in overruled))
        if unread:
            expected = ", ".join(dict.fromkeys(paths)) or "none"
            message = f"Nothing reads {len(unread)} of the entries in `files`. This context's files are: {expected}."
            hint = "Name each by that path, as it is written or as the request's `env` expands it."
            raise Refusal(Problem("input-unread", message, hint))

    def read(
        self, references: Collection[Reference], *, leases: bool = True, deadline: Deadline | None = None
    ) -> dict[Reference, Reading | Problem]:
        return {reference: self._reading(reference) for reference in references}

    def read_file(self, path: str, *, expand: bool = True) -> tuple[str, bytes] | Problem:
        try:
            name, content = self._file(path, "or use ctx or the SDK, which read it on the runner.")
        except BadValue as failure:
            return failure.problem
        if len(content) > limits.DOCUMENT_BYTES:
            return limits.too_large(f"The file {path}", limits.DOCUMENT_BYTES).problem
        return name, content

    def _reading(self, reference: Reference) -> Reading | Problem:
        if reference.kind == ENV.name:
            found = super().read([reference])[reference]
            is_unset = isinstance(found, Problem) and found.code == UNSET
            message = f"The OS variable {reference.target} must come from the runner, but is not in the request."
            return Problem(UNSET, message, f"POST it in `env`, {_ALLOW_HINT}") if is_unset else found
        if reference.kind == FILE.name:
            try:
                return file_reading(self._file(reference.target, _ALLOW_HINT)[1], f"The file {reference.target}")
            except BadValue as failure:
                return failure.problem
        message = f"{reference} must be read by the runner."
        return Problem("not-allowed", message, f"POST the variable's value in `set`, {_ALLOW_HINT}")

    def _file(self, written: str, otherwise: str) -> tuple[str, bytes]:
        """Return a posted file's path and content. It is found by its path as written, or as expanded with `env`."""
        hint = f"POST its text in `files`, {otherwise}"
        try:
            path = written if _normalize(written) in self._files else expand_path(written, self._env)[0]
        except BadValue as failure:
            raise BadValue.of(failure.problem._replace(hint=f"POST the OS variable in `env`. Or {hint}")) from None
        if _normalize(path) not in self._files:
            message = f"The file {written} must come from the runner, but is not in the request."
            raise BadValue("file-missing", message, hint)
        return path, self._files[_normalize(path)].encode()

    def _key(self, written: str) -> str:
        if _normalize(written) not in self._files:
            with suppress(BadValue):
                return _normalize(expand_path(written, self._env)[0])
        return _normalize(written)


def _normalize(path: str) -> str:
    """Normalize a POSIX or Windows path."""
    return posixpath.normpath(re.sub(r"[/\\]+", "/", path))
