"""Read `{file: PATH}` and loaded files within the size and time limits. `${env:NAME}` is expanded in the path.

`file-missing` means only that the file does not exist, because `optional: true` ignores that problem and no other.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from configsvc.model import limits
from configsvc.model.definitions import Reading, Reference
from configsvc.model.encoding import decode_file
from configsvc.model.encrypted_files import refuse_encrypted
from configsvc.model.passwords import has_age_key
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import AGE_KEY_VARIABLES
from configsvc.model.templates import parse_path
from configsvc.model.text import unquoted_value_warning
from configsvc.providers.deadline import Deadline


class Files:
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self._environ = environ
        self._folder = folder

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        found: dict[Reference, Reading | Problem] = {}
        for reference in references:
            try:
                found[reference] = self._reading(reference.target, deadline)
            except BadValue as failure:
                found[reference] = failure.problem
        return found

    def _reading(self, target: str, deadline: Deadline) -> Reading:
        path, label = expand_path(target, self._environ)
        limit = 4 * limits.VALUE_BYTES  # The limit is on the text, which takes up to four times its size as UTF-32.
        return file_reading(_read_in_time(self._folder / path, label, limit, self._environ, deadline), label)


def file_reading(data: bytes, label: str) -> Reading:
    """Return a referenced file's value, which is its text without the last line break."""
    try:
        text, warning = decode_file(data)
        refuse_encrypted(text)
    except BadValue as failure:
        raise BadValue(failure.problem.code, f"{label} cannot be read. {failure}", failure.problem.hint) from None
    text = text.removesuffix("\n").removesuffix("\r")
    if len(data) > 4 * limits.VALUE_BYTES or len(text.encode(errors="replace")) > limits.VALUE_BYTES:
        raise limits.too_large(label, limits.VALUE_BYTES)
    if "\0" in text:
        hint = "Save it as UTF-8. For a binary file, give the job its path, or encode it as Base64."
        raise BadValue("file-not-text", f"{label} is not text.", hint)
    reading = Reading(text)
    # `echo word > file` leaves a space on Windows, and an editor an empty line. In multi-line text they may be meant.
    reading.warning = warning or (None if "\n" in text.strip() else unquoted_value_warning(text))
    return reading


def read_document(
    target: str, environ: Mapping[str, str] | None, folder: Path, deadline: Deadline
) -> tuple[str, bytes]:
    """Return a loaded file's expanded path and its bytes.

    Without `environ`, the path comes from the command line: it is not expanded, and a pipe is read without a timeout.
    """
    if environ is None:
        path, label = target, f"The file {target}"
        data = _read(folder / path, label, limits.DOCUMENT_BYTES)
    else:
        path, label = expand_path(target, environ)
        data = _read_in_time(folder / path, label, limits.DOCUMENT_BYTES, environ, deadline)
    if len(data) > limits.DOCUMENT_BYTES:
        raise limits.too_large(label, limits.DOCUMENT_BYTES)
    return path, data


def expand_path(target: str, environ: Mapping[str, str]) -> tuple[str, str]:
    """Return the expanded path, and a label for it in messages."""
    parts = parse_path(target)
    path = "".join(part if isinstance(part, str) else _path_part(part.target, target, environ) for part in parts)
    match parts:
        case [Reference(target=name)]:
            # A common mistake is to put the password itself in PASSWORD_FILE.
            return path, f"The file that {name} names"
    return path, f"The file {path}"


def _path_part(name: str, target: str, environ: Mapping[str, str]) -> str:
    hint = "Set and export it where the runner starts."
    if name not in environ:
        raise BadValue("path-variable-unset", f"The path {target} needs the OS variable {name}, which is unset.", hint)
    if not environ[name]:
        # With an empty variable, `${env:DIR}/x` and `in/${env:CUSTOMER}/x` would name the wrong file.
        raise BadValue("path-variable-empty", f"The path {target} needs the OS variable {name}, which is empty.", hint)
    return environ[name]


def _read_in_time(path: Path, label: str, limit: int, environ: Mapping[str, str], deadline: Deadline) -> bytes:
    """Read a file that a document names."""

    def read(_: Path) -> bytes:
        data = _read(path, label, limit)
        _refuse_own_keys(data, label, environ)
        return data

    finished = deadline.run_each(read, [path])
    if not finished:
        hint = "If it is a pipe, start its writer first; if it is on a network drive, check the drive."
        raise BadValue("file-timeout", f"{label} was not read within {deadline.seconds:g} s.", hint)
    return finished[path]


def _refuse_own_keys(data: bytes, label: str, environ: Mapping[str, str]) -> None:
    """Refuse a file that holds a key of the sealed values: the key file, a copy of it, or the record of a run."""
    if any(map(environ.get, AGE_KEY_VARIABLES)) and has_age_key(data):
        from configsvc.providers.sealed import holds_own_key

        if holds_own_key(data.replace(b"\0", b"").upper().decode(errors="replace"), environ):
            message = f"{label} holds a key that opens the sealed secrets, so no document may read it."
            raise BadValue("reads-key", message, "If the job needs an age key, give it another one.")


def _read(path: Path, label: str, limit: int) -> bytes:
    """Read at most one byte more than the limit."""
    try:
        if path.is_dir():
            raise BadValue("file-is-folder", f"{label} is a folder.", "Give the path of a file.")
        with path.open("rb") as stream:
            return stream.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise BadValue("file-missing", f"{label} does not exist.", "Create it, or correct the path.") from None
    except OSError as failure:
        hint = "Check the path, and that the user who runs ctx may read the file and enter its folders."
        raise BadValue("file-unreadable", f"{label} cannot be read: {failure.strerror}.", hint) from None
    except ValueError:
        raise BadValue("file-unreadable", "A file's path contains an invalid character.", "Correct it.") from None
