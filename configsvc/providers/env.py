"""Read `{env: NAME}`: an OS variable, unchanged. An empty variable is a value, and an unset one is a problem."""

from collections.abc import Collection, Mapping
from pathlib import Path

from configsvc.model import limits
from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import refuse_key_variable
from configsvc.providers.deadline import Deadline


class OsVariables:
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self._environ = environ

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        return {reference: self._read(reference.target) for reference in references}

    def _read(self, name: str) -> Reading | Problem:
        try:
            refuse_key_variable(name)  # A plan from a server has not been read from documents here.
        except BadValue as failure:
            return failure.problem
        text = self._environ.get(name)
        if text is None:
            return Problem(UNSET, f"The OS variable {name} is not set.", "Set and export it where the runner starts.")
        try:
            size = len(text.encode())
        except UnicodeEncodeError:  # Python keeps undecodable bytes as lone surrogates, which no format can write.
            return Problem("env-not-text", f"The OS variable {name} is not valid UTF-8.", "Set it in UTF-8.")
        if size > limits.VALUE_BYTES:
            return limits.too_large(f"The OS variable {name}", limits.VALUE_BYTES).problem
        return Reading(text)
