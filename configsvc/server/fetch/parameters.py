"""Parse and validate the query and body of a runner's request. Unknown, empty and repeated parameters are refused."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from configsvc.formats import registry as formats
from configsvc.formats.writing import WriteOptions
from configsvc.model.data import as_json, as_text, from_json
from configsvc.model.definitions import Reference
from configsvc.model.limits import KIB
from configsvc.model.problems import BadValue, Refusal
from configsvc.model.rollouts import stages_from_text
from configsvc.resolve.plan import Selection
from configsvc.server.fetch.posted_inputs import PostedInputs
from configsvc.server.fetch.request import ENVELOPE, Export, FetchRequest, StageCounts
from configsvc.server.http.replies import bad_request, malformed
from configsvc.server.settings import GROUPS, NAMES, WAIT_SECONDS
from configsvc.store.local.revisions import parse_time

Name = Annotated[str, Field(min_length=1, max_length=300, pattern=r"^[^\x00]*$")]
Format = StrEnum("Format", {name: name for name in formats.WRITABLE})  # type: ignore[misc]

_FETCH = re.compile(rb"/v1/projects/([^/]+)/environments/([^/]+)/(context|plan)")
_REFERENCES = re.compile(rb"/v1/projects/([^/]+)/environments/([^/]+)/references")
_MAX_SHORTCUT_BYTES = 64 * KIB
_REPEATABLE = ("group", "set", "overridden")
_MAX_CACHED_URL_BYTES = 512
_MAX_CACHED_URLS = 16_384
_PARSED: OrderedDict[tuple[bytes, bytes], tuple[str, FetchRequest, float]] = OrderedDict()


class _SelectionFields(BaseModel):
    model_config = ConfigDict(extra="forbid")

    job: Name | None = None
    instance: Name | None = None
    customer: Name | None = None

    def selection(self, environment: str, groups: list[str]) -> Selection:
        if self.instance and not self.job:
            raise bad_request("An instance needs a job.")
        if self.job and groups:
            raise bad_request("Give a job or groups, not both: a job's schema says which groups it gets.")
        return Selection(environment, self.job, self.instance, self.customer, tuple(dict.fromkeys(groups)))


class _Query(_SelectionFields):
    group: list[Name] = []
    at: Name | None = Field(None, description="A revision, a tag, or an ISO 8601 time with its zone.")
    wait: float = Field(
        0, ge=0, allow_inf_nan=False, description=f"With If-None-Match: seconds to wait, up to {WAIT_SECONDS}."
    )
    now: Name | None = Field(None, description="Preview this ISO 8601 time, with its zone: its rollouts and `run.now`.")

    def time(self) -> datetime | None:
        found = parse_time(self.now) if self.now else None
        if self.now and not (found and 1970 < found.year < 9999):
            raise bad_request("`now` is not a time with its zone.", "Write it like 2027-01-09T02:00Z, and + as %2B.")
        return found


class _TreeFields(BaseModel):
    stages: str | None = Field(
        None, min_length=1, max_length=_MAX_SHORTCUT_BYTES, description="The `Ctx-Stages` of an earlier plan."
    )
    root_job: Name | None = Field(None, description="The job that decides which rollouts its whole tree gets.")

    def in_tree(self, request: FetchRequest) -> FetchRequest:
        if not (self.stages or self.root_job):
            return request
        try:
            counts: StageCounts | None = stages_from_text(self.stages) if self.stages else None
        except ValueError:
            raise bad_request("`stages` is not valid.", "Send the `Ctx-Stages` header of a plan as it is.") from None
        return request._replace(stages=counts, root_job=self.root_job)


class ContextQuery(_Query):
    set: list[Annotated[str, Field(pattern=r"^[^=]+=")]] = Field([], description="NAME=VALUE. Not for secrets.")
    qualify: bool = Field(False, description="Name each value group.name.")
    format: Format | None = Field(None, description="Return the context in this export format.")
    prefix: str = Field("", max_length=100)
    upper: bool = False
    separator: Name | None = None
    name: Name | None = Field(None, description="The name of the objects in the kubernetes format.")
    skip_secrets: bool = Field(False, description="Leave out secrets and what is computed from them, and read none.")

    def to_request(self, project: str, environment: str) -> FetchRequest:
        options = WriteOptions(self.prefix, self.upper, self.separator)
        if not self.format and options != WriteOptions():
            raise bad_request("`prefix`, `upper` and `separator` need a `format`.")
        if self.name and not (self.format and self.format.value == "kubernetes"):
            raise bad_request("`name` is for the kubernetes format.")
        selection = self.selection(environment, self.group)
        options = options._replace(name=self.name, context_names=selection.names, skip_secrets=self.skip_secrets)
        form = Export(self.format.value, options) if self.format else ENVELOPE
        sets = tuple((text.partition("=")[0], text.partition("=")[2]) for text in self.set)
        return FetchRequest(
            project, selection, form, self.at, self.qualify, sets, now=self.time(), skip_secrets=self.skip_secrets
        )


class PlanQuery(_Query, _TreeFields):
    name: Name | None = Field(None, description="The only variable needed, so that the plan can be smaller.")
    overridden: list[str] = Field([], description="For the audit: the names that the runner overrides.")

    def to_request(self, project: str, environment: str) -> FetchRequest:
        selection, overridden = self.selection(environment, self.group), tuple(sorted(set(self.overridden)))
        return self.in_tree(
            FetchRequest(project, selection, None, self.at, name=self.name, overridden=overridden, now=self.time())
        )


class ReferenceIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: str
    target: str
    version: int | str | None = None


class ReferencesBody(_SelectionFields, _TreeFields):
    groups: list[Name] = Field([], max_length=GROUPS)
    name: Name | None = None
    revision: int = Field(ge=1, lt=2**31)
    references: list[ReferenceIn] = Field(max_length=NAMES)
    leases: bool = Field(False, description="Whether to have Vault create dynamic credentials.")
    overridden: list[str] = Field([], max_length=NAMES)

    def wanted(self) -> list[Reference]:
        return list(dict.fromkeys(Reference(item.kind, item.target, item.version) for item in self.references))

    def to_request(self, project: str, environment: str) -> FetchRequest:
        selection, overridden = self.selection(environment, self.groups), tuple(sorted(set(self.overridden)))
        return self.in_tree(
            FetchRequest(project, selection, None, str(self.revision), name=self.name, overridden=overridden)
        )


class RenewalBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ticket: str = Field(max_length=20_000, description="One of the `tickets` that came with the readings.")


class ContextBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    set: dict[str, Any] = Field(
        {}, max_length=NAMES, description="Values by name, including secrets. Null means an empty string."
    )
    env: dict[str, str] = Field({}, max_length=NAMES, description="The runner's OS variables.")
    files: dict[str, str] = Field({}, max_length=NAMES, description="The text of the runner's files, by path.")


def read_inputs(content: bytes) -> PostedInputs:
    """Parse the body of a POST for a context. FastAPI's parser would round numbers and accept duplicate keys."""
    try:
        data = from_json(content) if content.strip() else {}
        as_json(data).encode()
        body = ContextBody.model_validate(data)
    except BadValue as failure:
        raise bad_request(f"In the body: {failure}") from None
    except UnicodeError:
        raise bad_request("The body is not valid Unicode.") from None
    except ValidationError as failure:
        raise malformed(failure.errors(include_input=False), "body") from None
    return PostedInputs(
        {name: "" if item is None else as_text(item) for name, item in body.set.items()}, body.env, body.files
    )


def parameters(query: bytes) -> dict[str, Any]:
    try:
        pairs: Iterable[tuple[str, str]] = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise bad_request("The query is not UTF-8.") from None
    found: dict[str, Any] = {}
    for name, text in pairs:
        if name in _REPEATABLE:
            found.setdefault(name, []).append(text)
        elif name in found:
            raise bad_request(f"Only these parameters may be given twice: {', '.join(_REPEATABLE)}.")
        else:
            found[name] = text
    return found


def parse_fetch_url(path: bytes, query: bytes) -> tuple[str, FetchRequest, float] | None:
    """Parse an ordinary GET for a context or plan, and return its route name, request and wait time.

    Return None for any other URL, including an invalid one, which is left to FastAPI to report.
    """
    if not (parsed := _PARSED.get((path, query))):
        parsed = _parse(path, query)
        if parsed and len(path) + len(query) < _MAX_CACHED_URL_BYTES and b"set=" not in query:
            if len(_PARSED) >= _MAX_CACHED_URLS:
                _PARSED.popitem(last=False)
            _PARSED[path, query] = parsed
    else:
        _PARSED.move_to_end((path, query))
    return parsed


def parse_references_post(path: bytes, body: bytes) -> tuple[FetchRequest, list[Reference], bool] | None:
    """Parse an ordinary POST for references, and return its request, the references and whether it wants leases.

    Return None for any other request, including an invalid one, which is left to FastAPI to report.
    """
    if len(body) > _MAX_SHORTCUT_BYTES or not (found := _REFERENCES.fullmatch(path)):
        return None
    try:
        given = ReferencesBody.model_validate_json(body)
        return given.to_request(unquote(found[1]), unquote(found[2])), given.wanted(), given.leases
    except (ValidationError, Refusal):
        return None


def is_new_fetch_url(path: bytes, query: bytes) -> bool:
    """Return whether a URL is for a context or a plan that has not been asked for lately, and so is hardly cached."""
    return (path, query) not in _PARSED and bool(_FETCH.fullmatch(path))


def _parse(path: bytes, query: bytes) -> tuple[str, FetchRequest, float] | None:
    if not (found := _FETCH.fullmatch(path)):
        return None
    project, environment, route = (unquote(part) for part in found.groups())
    try:
        model: type[ContextQuery | PlanQuery] = ContextQuery if route == "context" else PlanQuery
        given = model.model_validate(parameters(query))
        return route, given.to_request(project, environment), given.wait
    except (ValidationError, Refusal):
        return None
