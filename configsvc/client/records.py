"""A store's answers as JSON, and back. A reader skips the fields that a later version may add."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeAlias

from configsvc.client.replies import read_problem
from configsvc.model.access import AuditEntry, Grant, Token
from configsvc.model.changes import Change, Declaration, Diff
from configsvc.model.data import Data
from configsvc.model.definitions import Layer, Origin
from configsvc.model.revisions import Blamed, GroupVersion, LogEntry, Published, Revision, Tag

Record: TypeAlias = Mapping[str, Any]

_TIMES = ("time", "created", "expires", "revoked")
_DATA = ("old", "new")


def document_record(content: bytes) -> Data:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(content).decode()}


def read_document(record: str | Record) -> bytes:
    return record.encode() if isinstance(record, str) else b64decode(record["base64"])


def published_record(published: Published) -> dict[str, Data]:
    from configsvc.review.diff_json import record

    effect: dict[str, Any] = record(published.diff)
    for written, origin in zip(effect["changes"], (c.origin for c in published.diff.changes), strict=True):
        written["layer"] = origin.layer.name.lower() if origin else None
        written["defined_in"] = origin.environment if origin else None
    return {
        "head": published.revision.record(),
        "new": published.is_new,
        **effect,
        "environments": [name for _, name in published.diff.environments],
        "warnings": [problem.record() for problem in published.warnings],
    }


def read_published(record: Record) -> Published:
    warnings = tuple(read_problem(problem)._replace(warning=True) for problem in record["warnings"])
    return Published(read_revision(record["head"]), record["new"], read_diff(record), warnings)


def read_diff(record: Record) -> Diff:
    return Diff(
        tuple(Change(**_fields(Change, change), origin=_origin(change)) for change in record["changes"]),
        tuple(Declaration(**_fields(Declaration, item)) for item in record["declarations"]),
        tuple(record["jobs"]),
        tuple((name, name) for name in record.get("environments", ())),
    )


def read_revision(record: Record) -> Revision:
    return Revision(record["revision"], **_fields(Revision, record))


def read_log_entry(record: Record) -> LogEntry:
    versions = tuple(GroupVersion(**_fields(GroupVersion, version)) for version in record["groups"])
    return LogEntry(read_revision(record), versions, tuple(record["tags"]))


def read_blamed(record: Record) -> Blamed:
    return Blamed(record["variable"].partition(".")[2], record["value"], read_revision(record))


def read_tag(record: Record) -> Tag:
    return Tag(**_fields(Tag, record))


def read_token(record: Record) -> Token:
    return Token(grant=Grant(**_fields(Grant, record)), **_fields(Token, record))


def read_audit_entry(record: Record) -> AuditEntry:
    return AuditEntry(**_fields(AuditEntry, record), times=record["count"])


def _origin(change: Record) -> Origin | None:
    layer = Layer.__members__.get((change.get("layer") or "").upper())
    return Origin(layer, change["file"], change["line"], change["defined_in"]) if layer else None


def _fields(kind: Any, record: Record) -> dict[str, Any]:
    return {name: _typed(name, value) for name, value in record.items() if name in kind._fields}


def _typed(name: str, value: Any) -> Any:
    if name in _TIMES and value is not None:
        return datetime.fromisoformat(value)
    return tuple(value) if isinstance(value, list) and name not in _DATA else value
