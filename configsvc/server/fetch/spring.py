"""The Spring Cloud Config routes, and the response formats that their clients read.

A Spring application is a job, a profile is an environment, and a label is a revision. Names that would collide once
they are flattened or nested are refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBasic

from configsvc.formats import registry as formats
from configsvc.formats.writing import problem_for
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.problems import Problem, Refusal
from configsvc.model.values import Context, Value
from configsvc.resolve.plan import Selection
from configsvc.server.fetch.request import TEXT, FetchRequest, ResponseBody, ResponseFormat, json_body
from configsvc.server.http.dependencies import CallerFor, RequestContextFor, WorkerFor
from configsvc.server.http.replies import JSON, PRIVATE, Reply, bad_request
from configsvc.store.local.permissions import FETCH, require

_MERGED = re.compile(r"(.+)-([^-]+)\.(properties|yml|yaml|json)")
_LATEST_LABELS = ("", "main", "master")
_JAVA_ACCEPTS = "application/vnd.spring-cloud.config-server."
_CONTENT: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": {}, "text/plain": {}}}}


@dataclass(frozen=True)
class PropertySources:
    """The main response format, with one property source."""

    name: str
    profiles: tuple[str, ...]
    environment: str
    label: str | None
    for_java: bool

    def write(self, project: str, context: Context) -> ResponseBody:
        convert = _for_java if self.for_java else Value.reveal
        source: Data = {name: convert(value) for name, value in _flat(context).items()}
        head = as_json({"name": self.name, "profiles": [*self.profiles], "label": self.label, "state": None})
        sources = as_json([{"name": f"{self.name}-{self.environment}", "source": source}])
        return json_body(head[:-1] + ',"version":"', f'","propertySources":{sources}}}\n')


@dataclass(frozen=True)
class MergedFile:
    """The format for a request that names a file: properties, YAML or JSON."""

    extension: str

    def write(self, project: str, context: Context) -> ResponseBody:
        if self.extension == "properties":
            return ResponseBody(TEXT, (formats.write("properties", _flat(context)),))
        format, media_type = ("json", JSON) if self.extension == "json" else ("yaml", TEXT)
        return ResponseBody(media_type, (formats.write(format, _nested(context)),))


def _for_java(value: Value) -> Data:
    data = value.reveal()
    # No escape works in every version of Spring, which also logs a value whose placeholder it cannot expand.
    if value.secret and isinstance(data, str) and "}" in data.partition("${")[2]:
        message = "It is a secret that contains ${...}, which a Spring application would expand."
        raise Refusal(problem_for(value, Problem("unwritable-value", message, "Change the secret to one without ${.")))
    # @Value evaluates #{...}, and quotes the whole text in its error if the brace is never closed.
    if value.secret and isinstance(data, str) and "#{" in data:
        message = "It is a secret that contains #{, which a Spring application would read as an expression."
        raise Refusal(problem_for(value, Problem("unwritable-value", message, "Change the secret to one without #{.")))
    # The client would read a number with a fraction as a double. Spring converts text to any type.
    return as_text(data) if isinstance(data, Decimal) else data


def _flat(context: Context) -> dict[str, Value]:
    flat: dict[str, Value] = {}
    for name, value in context.values.items():
        for key, data in _leaves(name, value.reveal()) if value.reveal() is not None else ():
            if key in flat:
                raise _collision(value)
            flat[key] = Value(value.variable, data, secret=value.secret, definition=value.definition)
    return flat


def _leaves(key: str, data: Data) -> Iterator[tuple[str, Data]]:
    """Flatten data as Spring flattens YAML. An empty list or mapping, or a null inside one, becomes an empty string."""
    if isinstance(data, list) and data:
        for index, item in enumerate(data):
            yield from _leaves(f"{key}[{index}]", item)
    elif isinstance(data, dict) and data:
        for name, item in data.items():
            yield from _leaves(f"{key}{name}" if name.startswith("[") else f"{key}.{name}", item)
    else:
        yield key, "" if data is None or isinstance(data, list | dict) else data


def _nested(context: Context) -> dict[str, Value]:
    given = {name: value for name, value in context.values.items() if value.reveal() is not None}
    tree: dict[str, Data] = {}
    owners = {}
    for name, value in given.items():
        *parents, last = parts = name.split(".")
        if any(".".join(parts[:depth]) in given for depth in range(1, len(parts))):
            raise _collision(value)
        branch = tree
        for parent in parents:
            child = branch.setdefault(parent, {})
            assert isinstance(child, dict)
            branch = child
        branch[last] = value.reveal()
        owners[parts[0]] = value.variable
    return {name: Value(owners[name], data) for name, data in tree.items()}


def _collision(value: Value) -> Refusal:
    message = "In Spring's dotted names, this value would collide with another."
    return Refusal(problem_for(value, Problem("name-collision", message, "Rename one of them.")))


_NO_PROFILE, _NO_JOB = "default", "application"


class _BasicScheme(HTTPBasic):
    async def __call__(self, request: HTTPConnection) -> None:
        """Do nothing. This class only describes the scheme for OpenAPI, and RequestContext reads the token."""


async def _answer(
    project: str, request: Request, caller: CallerFor, worker: WorkerFor, request_context: RequestContextFor
) -> Reply:
    require(caller, FETCH)
    # The path is split before it is decoded, since a label may contain a slash.
    segments = [unquote(part).replace("(_)", "/") for part in request.scope["raw_path"].rstrip(b"/").split(b"/")[3:]]
    merged = _MERGED.fullmatch(segments[-1]) if 0 < len(segments) < 3 else None
    if merged:
        name, listed, label = merged[1], merged[2], "".join(segments[:-1])
    elif len(segments) in (2, 3):
        name, listed, label = segments[0], segments[1], "".join(segments[2:])
    else:
        raise bad_request("There is no such route.", "Ask for /spring/PROJECT/JOB/ENVIRONMENT.", "unknown-route")
    profiles = tuple(listed.split(","))
    environment, *others = dict.fromkeys(profile for profile in profiles if profile != _NO_PROFILE) or [_NO_PROFILE]
    if others or "," in name:
        hint = "Set spring.cloud.config.profile to the environment, and spring.cloud.config.name to the job."
        raise bad_request("A context is for one job in one environment, so they cannot be lists.", hint)
    for_java = _JAVA_ACCEPTS in request.headers.get("accept", "")
    form: ResponseFormat = (
        MergedFile(merged[3]) if merged else PropertySources(name, profiles, environment, label or None, for_java)
    )
    if environment == _NO_PROFILE:  # The Java client asks for this profile before it knows its own.
        empty = form.write(project, Context(environment, {}))
        return Reply(200, [(b"content-type", empty.media_type), *PRIVATE], empty.at(0))
    selection = Selection(environment, None if name == _NO_JOB else name)
    return await worker.fetches.fetch(
        request_context, FetchRequest(project, selection, form, None if label in _LATEST_LABELS else label)
    )


_Answer = Annotated[Reply, Depends(_answer)]

router = APIRouter(
    prefix="/spring/{project}",
    tags=["spring"],
    dependencies=[Depends(_BasicScheme(scheme_name="basic", description="Any user, with the token as the password."))],
    default_response_class=Response,
    responses=_CONTENT,
)


@router.get("/{job}/{env}")
async def spring(job: str, env: str, answer: _Answer) -> Response:
    """Return the context as one property source. Also serves `/{label}/{job}-{env}.properties`, `.yml` and `.json`."""
    return answer.response()


@router.get("/{job}/{env}/{label:path}")
async def spring_at(job: str, env: str, label: str, answer: _Answer) -> Response:
    """Return the context at a revision or a tag. `main` and `master` mean the latest revision."""
    return answer.response()


@router.get("/{file}")
async def spring_file(file: str, answer: _Answer) -> Response:
    """Return the context as `{job}-{env}.properties`, `.yml` or `.json`."""
    return answer.response()
