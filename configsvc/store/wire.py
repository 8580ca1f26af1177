"""A store's answers as JSON, and back. A reader skips the fields that a later version may add."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeAlias

from configsvc.model.access import AuditEntry, Grant, Token
from configsvc.model.change_requests import Approval, ChangeRequest, Comment
from configsvc.model.data import Data
from configsvc.model.definitions import Layer, Origin
from configsvc.model.diff import Change, Declaration, Diff
from configsvc.model.problems import Problem
from configsvc.model.revisions import Blamed, GroupVersion, LogEntry, Published, Revision, Tag
from configsvc.model.webhooks import Webhook
from configsvc.store.remote.connection import read_problem

Record: TypeAlias = Mapping[str, Any]

_TIMES = ("time", "last_time", "created", "expires", "revoked")
_DATA = ("old", "new")


def document_record(content: bytes) -> Data:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(content).decode()}


def read_document(record: str | Record) -> bytes:
    return record.encode() if isinstance(record, str) else b64decode(record["base64"])


def published_record(published: Published) -> dict[str, Data]:
    return {
        "head": published.revision.record(),
        "new": published.is_new,
        **_diff_record(published.diff),
        "environments": [name for _, name in published.diff.environments],
        "warnings": [problem.record() for problem in published.warnings],
        "request": published.request.record() if published.request else None,
        "replaced": list(published.replaced),
        "protected": list(published.protected),
    }


def request_record(request: ChangeRequest) -> dict[str, Data]:
    """With its review."""
    return request.record() | {
        "effect": request.effect,
        **_diff_record(request.diff),
        "compared": [name for _, name in request.diff.environments],
        "problems": [problem.record() for problem in request.problems if not problem.warning],
        "warnings": [problem.record() for problem in request.problems if problem.warning],
    }


def read_published(record: Record) -> Published:
    published = Published(read_revision(record["head"]), record["new"], read_diff(record), _warnings(record))
    published = published._replace(
        replaced=tuple(record.get("replaced", ())), protected=tuple(record.get("protected", ()))
    )
    request = read_request(record["request"]) if record.get("request") else None
    return published._replace(request=request)


def read_request(record: Record) -> ChangeRequest:
    request = ChangeRequest(**_fields(ChangeRequest, record))._replace(
        approvals=tuple(Approval(**_fields(Approval, item)) for item in record["approvals"]),
        comments=tuple(Comment(**_fields(Comment, item)) for item in record["comments"]),
    )
    if "changes" not in record:
        return request
    problems = (*map(read_problem, record["problems"]), *_warnings(record))
    return request._replace(diff=read_diff({**record, "environments": record["compared"]}), problems=problems)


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
    job, instance, customer = map(record.get, ("job", "instance", "customer"))
    return Blamed(record["variable"].partition(".")[2], record["value"], read_revision(record), job, instance, customer)


def read_tag(record: Record) -> Tag:
    return Tag(**_fields(Tag, record))


def read_token(record: Record) -> Token:
    return Token(grant=Grant(**_fields(Grant, record)), **_fields(Token, record))


def read_webhook(record: Record) -> Webhook:
    return Webhook(**_fields(Webhook, record))


def read_audit_entry(record: Record) -> AuditEntry:
    return AuditEntry(**_fields(AuditEntry, record), times=record["count"])


def _diff_record(diff: Diff) -> dict[str, Data]:
    from configsvc.review.diff.json import record

    effect: dict[str, Any] = record(diff)
    for written, change in zip(effect["changes"], diff.changes, strict=True):
        written["layer"] = change.origin.layer.name.lower() if change.origin else None
        written["defined_in"] = change.origin.environment if change.origin else None
        written["exported"] = change.exported
        written["override_removed"] = change.override_removed
        written["same_value"] = change.same_value
    return effect


def _warnings(record: Record) -> tuple[Problem, ...]:
    return tuple(read_problem(problem)._replace(warning=True) for problem in record["warnings"])


def _origin(change: Record) -> Origin | None:
    layer = Layer.__members__.get((change.get("layer") or "").upper())
    return Origin(layer, change["file"], change["line"], change["defined_in"]) if layer else None


def _fields(kind: Any, record: Record) -> dict[str, Any]:
    return {name: _typed(name, value) for name, value in record.items() if name in kind._fields}


def _typed(name: str, value: Any) -> Any:
    if name in _TIMES and value is not None:
        return datetime.fromisoformat(value)
    return tuple(value) if isinstance(value, list) and name not in _DATA else value
