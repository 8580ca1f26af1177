"""What a plain HTTP client brings in place of a machine: its values, OS variables and files.

Every reference that the server may not read is looked for here, and nowhere else.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from configsvc.model import limits
from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import BadValue, Problem
from configsvc.providers import Providers
from configsvc.providers.file import expand_path, file_text

_ALLOW = "or have an admin `ctx allow` the server to read it."


class Inputs(Providers):
    def __init__(self, sets: Mapping[str, str], env: Mapping[str, str], files: Mapping[str, str]) -> None:
        super().__init__(env, Path())
        self.sets = sets
        self._env = env
        self._files = files

    def read(self, references: Collection[Reference], *, leases: bool = True) -> dict[Reference, Reading | Problem]:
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
        if reference.kind == "env":
            found = super().read([reference])[reference]
            is_unset = isinstance(found, Problem) and found.code == UNSET
            message = f"The OS variable {reference.target} is the runner's, and the request does not bring it."
            return Problem(UNSET, message, f"POST it in `env`, {_ALLOW}") if is_unset else found
        if reference.kind == "file":
            try:
                return Reading(file_text(self._file(reference.target, _ALLOW)[1], f"The file {reference.target}"))
            except BadValue as failure:
                return failure.problem
        message = f"{reference} is the runner's to read."
        return Problem("not-allowed", message, f"POST the variable's value in `set`, {_ALLOW}")

    def _file(self, written: str, otherwise: str) -> tuple[str, bytes]:
        """By its path as the document writes it, or as `env` expands that."""
        hint = f"POST its text in `files`, {otherwise}"
        try:
            path = written if written in self._files else expand_path(written, self._env)[0]
        except BadValue as failure:
            raise BadValue.of(failure.problem._replace(hint=f"POST the OS variable in `env`. Or {hint}")) from None
        if path not in self._files:
            message = f"The file {written} is the runner's, and the request does not bring it."
            raise BadValue("file-missing", message, hint)
        return path, self._files[path].encode()
