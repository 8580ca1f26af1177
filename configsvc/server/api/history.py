"""The routes that read a project's revisions and tag them."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from configsvc.model.limits import REVISION_DOCUMENTS
from configsvc.model.revisions import Revision, Tag
from configsvc.server.api.inputs import LAST_REVISION, Input, Name, Version
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["history"])

Number = Annotated[int, Path(ge=0, le=LAST_REVISION, description="0 is the empty revision before the first.")]


class Wanted(Input):
    hashes: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(max_length=REVISION_DOCUMENTS)


class NewTag(Input):
    name: Name
    at: Version = "head"


@router.get("/head", response_model=schema(wire.Head))
def head(store: ProjectFor) -> Response:
    """Get the latest revision."""
    return respond(wire.Head(store.head()))


@router.get("/revision", response_model=schema(Revision))
def revision(store: ProjectFor, at: Version = "head") -> Response:
    """Get one revision by its number, a tag or a time."""
    return respond(store.revision(at))


@router.get("/revisions", response_model=schema(wire.Log))
def log(
    store: ProjectFor,
    environment: Name | None = None,
    group: Name | None = None,
    job: Name | None = None,
    customer: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=10**6 + 1)] = 50,
) -> Response:
    """List revisions, newest first. A filter keeps those that changed that environment, group, job or customer."""
    return respond(wire.Log(store.log(environment, group, limit, job=job, customer=customer)))


@router.get("/revisions/{revision}/tree", response_model=schema(wire.Tree))
def tree(store: ProjectFor, revision: Number) -> Response:
    """List the documents of a revision that the token may see."""
    return respond(wire.Tree(dict(sorted(store.tree(revision).items()))))


@router.post("/revisions/{revision}/contents", response_model=schema(wire.Contents))
def contents(store: ProjectFor, revision: Number, wanted: Wanted) -> Response:
    """Get the text of documents in a revision's tree. This changes nothing."""
    return respond(wire.Contents(store.contents(revision, set(wanted.hashes))))


@router.get("/secrets", response_model=schema(wire.Secrets))
def secrets(store: ProjectFor) -> Response:
    """List the variables that any revision marks secret, as `GROUP:NAME` or `jobs/JOB:NAME`."""
    return respond(wire.Secrets(sorted(store.secrets())))


@router.get("/sources", response_model=schema(wire.Sources))
def sources(store: ProjectFor, after: Annotated[int, Query(ge=0, le=LAST_REVISION)] = 0) -> Response:
    """List the git commits from which the revisions after this one were pushed."""
    return respond(wire.Sources(store.sources(after)))


@router.get("/blame", response_model=schema(wire.Blame))
def blame(store: ProjectFor, environment: Name, group: Name) -> Response:
    """List the values and overrides of a group or of `jobs/NAME`, each with the revision that last changed it."""
    return respond(wire.Blame.from_rows(store.blame(environment, group)))


@router.get("/tags", response_model=schema(wire.Tags))
def tags(store: ProjectFor) -> Response:
    """List the tags, starting with the newest revision's."""
    return respond(wire.Tags(store.tags()))


@router.post("/tags", response_model=schema(Tag))
def tag(store: ProjectFor, new: NewTag) -> Response:
    """Tag a revision. A tag can never be moved."""
    return respond(store.tag(new.name, new.at, ""))
