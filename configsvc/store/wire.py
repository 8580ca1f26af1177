"""Convert a store's records to JSON and back, for the server, its client and `--format json`.

A record is a NamedTuple, and that is its only declaration: each field becomes a key of the same name, and its
annotation says how the value is converted. `_EXCEPTIONS` lists the fields that differ from this rule. The OpenAPI
schemas are made from the same `members`, in `server/api/responses.py`.

A reader skips the keys that a later version adds. pydantic is not used here, because `ctx run` imports this module and
because pydantic can change how a decimal or a time is written.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

from configsvc.model.access import Allowance, AuditEntry, Revocation, RotatedToken, Token
from configsvc.model.browser_login import Identity
from configsvc.model.change_requests import STATES, ChangeRequest, Protection
from configsvc.model.data import Data
from configsvc.model.definitions import Layer, Origin
from configsvc.model.diff import (
    ADDED,
    AFFECTED,
    CHANGED,
    FINISHED,
    MERGED,
    MOVED,
    REMOVED,
    RENAMED,
    Change,
    Declaration,
    Diff,
    Move,
    Refactoring,
    RolloutChange,
)
from configsvc.model.problems import Problem, errors
from configsvc.model.revisions import Blamed, LogEntry, Published, Revision, Tag
from configsvc.model.rollouts import StagesBegun
from configsvc.model.runs import OUTCOMES, Input, RecordedRun, Result, RunDetails
from configsvc.model.state import STATUSES, StateChange, StateEntry, StateValue
from configsvc.model.trusts import Trust
from configsvc.model.webhooks import EVENTS, Webhook
from configsvc.resolve.plan_json import data_from_json, data_to_json

_Record = TypeVar("_Record", bound=tuple[Any, ...])
_Convert: TypeAlias = Callable[[Any], Any]

BACKUP_STREAM = "application/vnd.configsvc.backup-stream"
"""The media type of a backup that follows lines of JSON, which report its progress and then its size."""

TYPED_DATA = 'A value that JSON cannot hold exactly is tagged with its type, as in `{"date": "2026-12-30"}`.'

# The bodies of the responses that are more than one record of `model/`. Their names are public, in OpenAPI.


class Head(NamedTuple):
    head: Revision | None
    """None while nothing is published."""


class Log(NamedTuple):
    revisions: list[LogEntry]


class Tree(NamedTuple):
    documents: Mapping[str, str]
    """Each document's SHA-256, by its path."""


class Contents(NamedTuple):
    contents: dict[str, bytes]
    """Each document by its hash. A hash that is unknown or outside the token's scope is left out."""


class Secrets(NamedTuple):
    secrets: list[str]


class Sources(NamedTuple):
    sources: dict[str, int]
    """For each git commit, the revision whose documents it holds."""


class Blame(NamedTuple):
    variables: list[Blamed]
    removed: list[Blamed]
    """The overrides that were removed, each with the revision that removed it."""

    @classmethod
    def from_rows(cls, rows: list[Blamed]) -> "Blame":
        return cls([row for row in rows if not row.removed], [row for row in rows if row.removed])

    def rows(self) -> list[Blamed]:
        return [*self.variables, *(row._replace(removed=True) for row in self.removed)]


class Tags(NamedTuple):
    tags: list[Tag]


class Preview(NamedTuple):
    preview: Published | None
    """None if the rollback would change nothing."""


class Protections(NamedTuple):
    protections: list[Protection]


class ChangeRequests(NamedTuple):
    requests: list[ChangeRequest]


class Tokens(NamedTuple):
    tokens: list[Token]


class CreatedToken(NamedTuple):
    token: Token
    text: str
    """The token's text, which cannot be shown again."""


class Trusts(NamedTuple):
    trusts: list[Trust]


class Allowances(NamedTuple):
    allowances: list[Allowance]


class Audit(NamedTuple):
    entries: list[AuditEntry]


class RecordedRuns(NamedTuple):
    runs: list[RecordedRun]


class LastSuccess(NamedTuple):
    run: RecordedRun | None


class RunRetention(NamedTuple):
    days: int


class Webhooks(NamedTuple):
    webhooks: list[Webhook]


class AddedWebhook(NamedTuple):
    webhook: Webhook
    secret: str
    """The signing secret, which cannot be shown again."""


class MovedState(NamedTuple):
    values: int


class StateValues(NamedTuple):
    values: list[StateValue]


# A subclass gives a record a second JSON form. It inherits its base's exceptions, and may replace them.


class Review(ChangeRequest):
    """A change request with its effect and its problems."""


class PublishedChange(Change):
    """A change with all that is needed to show it as `ctx diff` does."""


class _PublishedDiff(Diff):
    pass


class _ReviewedDiff(_PublishedDiff):
    pass


# The fields that are spread over several keys.


class _Position(NamedTuple):
    file: str | None
    line: int | None

    @classmethod
    def from_origin(cls, origin: Origin | None) -> "_Position":
        return cls(origin.file, origin.line) if origin else cls(None, None)


class _Origin(NamedTuple):
    file: str | None
    line: int | None
    layer: str | None
    """The layer of the definition in `file`, such as `default` or `job`."""
    defined_in: str | None
    """The environment of `file`, which may be an ancestor."""

    @classmethod
    def from_origin(cls, origin: Origin | None) -> "_Origin":
        if origin is None:
            return cls(None, None, None, None)
        return cls(origin.file, origin.line, origin.layer.name.lower(), origin.environment)

    def origin(self) -> Origin | None:
        layer = Layer.__members__.get((self.layer or "").upper())
        return Origin(layer, self.file, self.line, self.defined_in) if layer else None


class _Problems(NamedTuple):
    problems: Sequence[Problem]
    """The errors that prevent approval."""
    warnings: Sequence[Problem]

    @classmethod
    def split(cls, problems: Sequence[Problem]) -> "_Problems":
        return cls(errors(problems), [problem for problem in problems if problem.warning])

    def joined(self) -> tuple[Problem, ...]:
        return *self.problems, *_as_warnings(self.warnings)


def _as_warnings(problems: Sequence[Problem]) -> tuple[Problem, ...]:
    return tuple(problem._replace(warning=True) for problem in problems)


def _unchanged(value: Any) -> Any:
    return value


class Member(NamedTuple):
    """How one field of a record appears in JSON."""

    key: str = ""
    """By default, the field's name."""
    type: Any = None
    """By default, the field's annotation."""
    inline: bool = False
    """The field is a record itself, and its keys go into the outer object."""
    optional: bool = False
    """The key is left out if the value is None."""
    write: _Convert = _unchanged
    """Turns the field's value into a value of `type`."""
    read: _Convert = _unchanged
    """Turns a value of `type` into the field's value."""
    description: str = ""
    """For OpenAPI. By default, the field's docstring."""


_OMITTED = None
"""For a field that is not in the JSON. A reader gives it its default."""

_INLINE = Member(inline=True)
_EXACT = Member(write=data_to_json, read=data_from_json, description=TYPED_DATA)
_KIND = Member(type=Literal[ADDED, REMOVED, CHANGED])
_ENVIRONMENT_NAMES = Member(
    type=list[str],
    write=lambda pairs: [new for _, new in pairs],
    read=lambda names: tuple((name, name) for name in names),
    description="The environments that were compared.",
)

_EXCEPTIONS: dict[type, dict[str, Member | None]] = {
    Problem: dict.fromkeys(Problem._fields - Problem("", "").record().keys(), _OMITTED),
    Revision: {"number": Member("revision")},
    LogEntry: {"revision": _INLINE, "versions": Member("groups"), "rollouts": Member(optional=True)},
    Blamed: {"revision": _INLINE, "removed": _OMITTED},
    Identity: {"grant": _INLINE},
    Token: {"grant": _INLINE},
    Trust: {"accepted": _INLINE, "grant": _INLINE},
    CreatedToken: {"token": _INLINE, "text": Member("token")},
    RotatedToken: {"token": _INLINE, "text": Member("token")},
    Revocation: {"was": Member(type=Literal["active", "expired", "revoked"])},
    AuditEntry: {"times": Member("count")},
    Webhook: {"events": Member(type=tuple[Literal[EVENTS], ...])},  # type: ignore[valid-type]
    RecordedRun: {"outcome": Member(type=Literal[OUTCOMES])},
    RunDetails: {"stages": Member(optional=True)},
    StagesBegun: {"counts": Member(type=Mapping[str, int], write=dict, read=lambda counts: tuple(counts.items()))},
    Input: {
        "value": _EXACT,
        "version": Member(type=Data, optional=True),
        **dict.fromkeys(("omitted", "file", "line"), Member(optional=True)),
    },
    Result: {
        "values": Member(
            write=lambda values: _convert_values(data_to_json, values),
            read=lambda values: _convert_values(data_from_json, values),
            description=f"Each value by its name. {TYPED_DATA}",
        )
    },
    AddedWebhook: {"webhook": _INLINE},
    StateValue: {"owner": _INLINE, "value": _EXACT},
    StateChange: {"value": _EXACT},
    StateEntry: {"owner": _INLINE, "status": Member(type=Literal[STATUSES])},
    Declaration: {"kind": _KIND},
    Change: {
        "kind": _KIND,
        "origin": Member(type=_Position, inline=True, write=_Position.from_origin, read=lambda _: None),
        **dict.fromkeys(("replaces", "more_customers"), Member(optional=True)),
        **dict.fromkeys(("exported", "override_removed", "same_value", "reads"), _OMITTED),
    },
    PublishedChange: {
        "origin": Member(type=_Origin, inline=True, write=_Origin.from_origin, read=_Origin.origin),
        **dict.fromkeys(("exported", "override_removed", "same_value"), Member()),
    },
    Move: {"kind": Member(type=Literal[RENAMED, MOVED, MERGED])},
    Refactoring: {"changes": Member(type=tuple[PublishedChange, ...])},
    RolloutChange: {
        "kind": Member(type=Literal[ADDED, REMOVED, CHANGED, FINISHED, AFFECTED]),
        **dict.fromkeys(("values", "changes", "covered"), Member(type=tuple[PublishedChange, ...])),
    },
    Diff: {
        **dict.fromkeys(("environments", "unchanged", "knows_jobs", "reduced_from"), _OMITTED),
        "refactoring": Member(optional=True),
        "rollouts": Member(type=tuple[RolloutChange, ...] | None, optional=True, write=lambda found: found or None),
    },
    _PublishedDiff: {"changes": Member(type=tuple[PublishedChange, ...]), "environments": _ENVIRONMENT_NAMES},
    _ReviewedDiff: {"environments": _ENVIRONMENT_NAMES._replace(key="compared")},
    Published: {
        "revision": Member("head"),
        "is_new": Member("new"),
        "diff": Member(type=_PublishedDiff, inline=True),
        "warnings": Member(read=_as_warnings),
        "restored": _OMITTED,
    },
    ChangeRequest: {
        "state": Member(type=Literal[STATES]),
        **dict.fromkeys(("effect", "diff", "problems", "would_publish"), _OMITTED),
    },
    Review: {
        "effect": Member(),
        "diff": Member(type=_ReviewedDiff, inline=True),
        "problems": Member(type=_Problems, inline=True, write=_Problems.split, read=_Problems.joined),
    },
}


def to_json(record: tuple[Any, ...]) -> dict[str, Data]:
    """Return a record as data for `as_json`."""
    return _write_record(type(record), record)


def to_text(record: tuple[Any, ...]) -> str:
    """Return a record that has no plain decimals as JSON in ASCII, which can hold any string."""
    return json.dumps(to_json(record), default=datetime.isoformat)


def from_json(kind: type[_Record], data: Mapping[str, Any]) -> _Record:
    """Read a record. Data of another shape raises LookupError, TypeError, ValueError or AttributeError."""
    fields = {
        name: member.read(convert(data if member.inline else data[member.key]))
        for name, member, (_, convert) in _member_converters(kind)
        if not member.optional or member.key in data
    }
    # Not a subclass, so that a record that was read behaves exactly like one from a database.
    record: _Record = declaring_class(kind)(**fields)
    return record


def document_to_json(content: bytes) -> Data:
    """Return a document as text, or in Base64 if it is not UTF-8."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(content).decode()}


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "_fields")


@cache
def declaring_class(kind: type) -> type:
    """Return the NamedTuple that declares a record's fields: the record's own class, or its base."""
    return next(base for base in kind.__mro__ if "_fields" in vars(base))


def members(kind: type) -> dict[str, Member]:
    """Return the fields that a record has in JSON, by name, each with its key and type filled in."""
    exceptions = {name: how for base in reversed(kind.__mro__) for name, how in _EXCEPTIONS.get(base, {}).items()}
    return {
        name: member._replace(key=member.key or name, type=member.type or annotation)
        for name, annotation in declaring_class(kind).__annotations__.items()
        if (member := exceptions.get(name, Member())) is not _OMITTED
    }


def _write_record(kind: type, record: tuple[Any, ...]) -> dict[str, Data]:
    data: dict[str, Data] = {}
    for name, member, (convert, _) in _member_converters(kind):
        value = getattr(record, name)
        # A diff can have many thousands of records, and most of their fields need no conversion.
        if convert is not _unchanged or member.write is not _unchanged:
            value = convert(member.write(value))
        if member.inline:
            data |= value
        elif value is not None or not member.optional:
            data[member.key] = value
    return data


@cache
def _member_converters(kind: type) -> list[tuple[str, Member, tuple[_Convert, _Convert]]]:
    return [(name, member, _converters(member.type)) for name, member in members(kind).items()]


def _converters(annotation: Any) -> tuple[_Convert, _Convert]:
    """Return the functions that write and read a value of this type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (str, int, bool, Data) or origin is Literal:
        return _unchanged, _unchanged
    if annotation is datetime:
        return _unchanged, datetime.fromisoformat
    if annotation is bytes:
        return document_to_json, lambda data: data.encode() if isinstance(data, str) else b64decode(data["base64"])
    if is_record(annotation):
        return partial(_write_record, annotation), partial(from_json, annotation)
    if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
        write, read = _converters(arguments[0])
        collect = list if origin is list else tuple
        return lambda items: [*map(write, items)], lambda items: collect(map(read, items))
    if origin in (dict, Mapping):
        write, read = _converters(arguments[1])
        return partial(_convert_values, write), partial(_convert_values, read)
    if arguments[1:] == (NoneType,):
        write, read = _converters(arguments[0])
        return _skipping_none(write), _skipping_none(read)
    raise NotImplementedError(f"A record's field cannot have the type {annotation}. Add a case to _converters.")


def _convert_values(convert: _Convert, mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: convert(value) for key, value in mapping.items()}


def _skipping_none(convert: _Convert) -> _Convert:
    return convert if convert is _unchanged else lambda value: None if value is None else convert(value)
