"""What is asked for, and how a context is written for whoever asked."""

import hmac
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from configsvc import formats
from configsvc.model.data import Data, as_json
from configsvc.model.values import Context
from configsvc.resolve.plan import Selection
from configsvc.server.replies import JSON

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


class Form(Protocol):
    """Hashable, since answers are kept by what was asked."""

    def write(self, project: str, context: Context) -> Document: ...


class Ask(NamedTuple):
    project: str
    selection: Selection
    form: Form | None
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
