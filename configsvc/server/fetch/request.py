"""What is asked for, and how a context is written for whoever asked."""

import hmac
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from configsvc.formats import registry as formats
from configsvc.model import limits
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.references import ENV, FILE
from configsvc.model.templates import path_variables
from configsvc.model.values import Context
from configsvc.providers.deadline import Deadline
from configsvc.providers.file import expand_path, file_reading
from configsvc.providers.registry import Providers
from configsvc.resolve.plan import Selection
from configsvc.server.http.replies import JSON, bad_request

TEXT = b"text/plain; charset=utf-8"
_MEDIA_TYPES = {"json": JSON, "talend-args": JSON, "yaml": b"application/yaml"}


class Document(NamedTuple):
    media_type: bytes
    parts: tuple[bytes, ...]
    """The revision's number goes between them, so that one document serves each revision that gives it."""

    def at(self, revision: int) -> bytes:
        return (b"%d" % revision).join(self.parts)

    def etag(self, key: bytes, also: str = "") -> bytes:
        """Keyed, so that it confirms no guess at a secret. It does not cover the revision."""
        covered = b"\0".join([*self.parts, also.encode(errors="backslashreplace")])
        return b'"%s"' % hmac.digest(key, covered, "sha256").hex()[:32].encode()


class ResponseFormat(Protocol):
    """Hashable, since answers are kept by what was asked."""

    def write(self, project: str, context: Context) -> Document: ...


class FetchRequest(NamedTuple):
    project: str
    selection: Selection
    form: ResponseFormat | None
    """None asks for the plan."""
    at: str | None = None
    qualify: bool = False
    sets: tuple[tuple[str, str], ...] = ()
    """Those in the URL."""
    name: str | None = None
    overridden: tuple[str, ...] = ()


@dataclass(frozen=True)
class Envelope:
    def write(self, project: str, context: Context) -> Document:
        rest: dict[str, Data] = {
            "values": {name: value.reveal() for name, value in context.values.items()},
            "secrets": [*context.secrets],
        }
        if context.warnings:
            rest["warnings"] = [warning.record() for warning in context.warnings]
        return json_document(opening(project, context.environment), f",{members(rest)}}}\n")


@dataclass(frozen=True)
class Export:
    format: str
    options: formats.WriteOptions

    def write(self, project: str, context: Context) -> Document:
        return Document(
            _MEDIA_TYPES.get(self.format, TEXT), (formats.write(self.format, context.values, self.options),)
        )


def opening(project: str, environment: str) -> str:
    return "{" + members({"project": project, "environment": environment}) + ',"revision":'


def members(record: Mapping[str, Any], write: Callable[[Any], str] = as_json) -> str:
    """What stands between a JSON object's braces."""
    return ",".join(f"{write(key)}:{write(item)}" for key, item in record.items())


def json_document(*parts: str) -> Document:
    # A lone surrogate can stand only in a string, where Python's escape for it is JSON's too.
    return Document(JSON, tuple(part.encode(errors="backslashreplace") for part in parts))


# What a plain HTTP client brings in place of a machine: its values, OS variables and files.
# Every reference that the server may not read is looked for here, and nowhere else.

_ALLOW = "or have an admin `ctx allow` the server to read it."


class Inputs(Providers):
    def __init__(self, sets: Mapping[str, str], env: Mapping[str, str], files: Mapping[str, str]) -> None:
        super().__init__(env, Path())
        self.sets = sets
        self._env = env
        self._files = {_normal(path): text for path, text in files.items()}
        if len(self._files) < len(files):
            raise bad_request("Two entries of `files` name the same path.", "Keep one of them.")

    def refuse_unread(self, paths: Collection[str], served: Collection[Reference]) -> None:
        """`paths` are those of the context's files that are the runner's, and `served` is what the server reads."""
        unread = self._files.keys() - set(map(self._key, paths))
        files = [reference for reference in served if reference.kind == FILE.name]
        parts = [variable for reference in served for variable in path_variables(reference)]
        overruled = [r for r in (*served, *parts) if r.kind == ENV.name and r.target in self._env]
        overruled += [file for file in files if self._key(file.target) in unread]
        if overruled:
            message = "The request brings {}, but that is allowed, so the server reads its own."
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
            message = f"The OS variable {reference.target} is the runner's, and the request does not bring it."
            return Problem(UNSET, message, f"POST it in `env`, {_ALLOW}") if is_unset else found
        if reference.kind == FILE.name:
            try:
                return file_reading(self._file(reference.target, _ALLOW)[1], f"The file {reference.target}")
            except BadValue as failure:
                return failure.problem
        message = f"{reference} is the runner's to read."
        return Problem("not-allowed", message, f"POST the variable's value in `set`, {_ALLOW}")

    def _file(self, written: str, otherwise: str) -> tuple[str, bytes]:
        """By its path as the document writes it, or as `env` expands that."""
        hint = f"POST its text in `files`, {otherwise}"
        try:
            path = written if _normal(written) in self._files else expand_path(written, self._env)[0]
        except BadValue as failure:
            raise BadValue.of(failure.problem._replace(hint=f"POST the OS variable in `env`. Or {hint}")) from None
        if _normal(path) not in self._files:
            message = f"The file {written} is the runner's, and the request does not bring it."
            raise BadValue("file-missing", message, hint)
        return path, self._files[_normal(path)].encode()

    def _key(self, written: str) -> str:
        if _normal(written) not in self._files:
            with suppress(BadValue):
                return _normal(expand_path(written, self._env)[0])
        return _normal(written)


def _normal(path: str) -> str:
    """One spelling for a path of any system."""
    return posixpath.normpath(re.sub(r"[/\\]+", "/", path))
