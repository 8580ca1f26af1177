"""Describe a fetch request, and write a context in the response format that it asks for."""

import hmac
import json
from dataclasses import dataclass
from datetime import datetime
from json.encoder import encode_basestring
from typing import NamedTuple, Protocol

from configsvc.formats import registry as formats
from configsvc.formats.writing import WriteOptions
from configsvc.model.data import Data, as_json
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.values import Context
from configsvc.resolve.plan import Selection
from configsvc.server.http.replies import JSON

TEXT = b"text/plain; charset=utf-8"
_MEDIA_TYPES = {"json": JSON, "talend-args": JSON, **dict.fromkeys(("yaml", "kubernetes", "dbt"), b"application/yaml")}

StageCounts = tuple[tuple[str, int], ...]
"""The name of each rollout that is in force, with the number of its stages that have begun."""

compact_json = json.JSONEncoder(separators=(",", ":")).encode


class ResponseBody(NamedTuple):
    media_type: bytes
    parts: tuple[bytes, ...]
    """The revision number is inserted between the parts, so one body serves every revision with the same content."""

    def at(self, revision: int) -> bytes:
        return (b"%d" % revision).join(self.parts)

    def etag(self, key: bytes, also: str = "") -> bytes:
        """Return the ETag. It is keyed, so that it cannot confirm a guessed secret, and it leaves out the revision."""
        covered = b"\0".join([*self.parts, also.encode(errors="backslashreplace")])
        mac = hmac.new(key, digestmod="sha256")
        # With a larger piece, hashlib would release Python's global lock, and have to wait for it again.
        for start in range(0, len(covered), 2000):
            mac.update(covered[start : start + 2000])
        return b'"%s"' % mac.hexdigest()[:32].encode()


class ResponseFormat(Protocol):
    """Writes a context as a response body. It must be hashable, since it is part of the cache key."""

    def write(self, project: str, context: Context) -> ResponseBody: ...


class FetchRequest(NamedTuple):
    project: str
    selection: Selection
    response_format: ResponseFormat | None
    """None requests the plan instead of a context."""
    at: str | None = None
    qualify: bool = False
    sets: tuple[tuple[str, str], ...] = ()
    """The `set` parameters in the URL."""
    name: str | None = None
    overridden: tuple[str, ...] = ()
    with_readings: bool = False
    """Whether a plan comes with its served references read, which saves the runner a second request."""
    view_only: bool = False
    """Whether the caller may view but not fetch, so that nothing is read for the plan."""
    now: datetime | None = None
    """The time to preview."""
    stages: StageCounts | None = None
    root_job: str | None = None
    """With `stages`, what the root of a job tree started with. They replace the time and the job for rollouts."""
    skip_secrets: bool = False


class _Envelope:
    """The default format: a JSON object with the values and the names of the secrets."""

    def write(self, project: str, context: Context) -> ResponseBody:
        values = ",".join([f"{encode_basestring(name)}:{item.reveal_json()}" for name, item in context.values.items()])
        rest: dict[str, Data] = {"secrets": [*context.secrets]}
        if context.warnings:
            rest["warnings"] = [warning.record() for warning in context.warnings]
        return json_body(json_prefix(project, context.environment), f',"values":{{{values}}},{as_json(rest)[1:]}\n')


ENVELOPE = _Envelope()
"""There is only one, so that a cache key with it is quick to hash and compare."""


@dataclass(frozen=True)
class Export:
    """One of the formats of `ctx export`."""

    format: str
    options: WriteOptions

    def write(self, project: str, context: Context) -> ResponseBody:
        if self.format == "github-env" and any(context.values[name].reveal() is not None for name in context.secrets):
            message = "GitHub Actions would show this context's secrets, since a response cannot tell it to mask them."
            hint = "Add skip_secrets=true, or use `ctx export --format github-env`."
            raise Refusal(Problem("not-masked", message, hint, environment=context.environment, status=Status.USAGE))
        return ResponseBody(
            _MEDIA_TYPES.get(self.format, TEXT), (formats.write(self.format, context.values, self.options),)
        )


def json_prefix(project: str, environment: str) -> str:
    return f'{{"project":{as_json(project)},"environment":{as_json(environment)},"revision":'


def json_body(*parts: str) -> ResponseBody:
    # A lone surrogate can occur only in a string, where Python's escape for it is also valid JSON.
    return ResponseBody(JSON, tuple(part.encode(errors="backslashreplace") for part in parts))
