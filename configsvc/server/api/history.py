"""Read a project's revisions, and name them."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from configsvc.model.limits import REVISION_DOCUMENTS
from configsvc.model.revisions import blame_record
from configsvc.server.api import shapes
from configsvc.server.api.fields import LAST_REVISION, Input, Name, Version, answer
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store.wire import document_record

router = APIRouter(tags=["history"])

Number = Annotated[int, Path(ge=0, le=LAST_REVISION, description="0 is the empty revision before the first.")]


class Wanted(Input):
    hashes: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(max_length=REVISION_DOCUMENTS)


class NewTag(Input):
    name: Name
    at: Version = "head"


@router.get("/head", response_model=shapes.Head)
def head(store: ProjectFor) -> Response:
    """The latest revision."""
    found = store.head()
    return answer({"head": found.record() if found else None})


@router.get("/revision", response_model=shapes.Revision)
def revision(store: ProjectFor, at: Version = "head") -> Response:
    """One revision, by any of its names."""
    return answer(store.revision(at).record())


@router.get("/revisions", response_model=shapes.Log)
def log(
    store: ProjectFor,
    environment: Name | None = None,
    group: Name | None = None,
    job: Name | None = None,
    customer: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=10**6 + 1)] = 50,
) -> Response:
    """The revisions that changed this environment and group, and what this job or customer gets, the newest first."""
    entries = store.log(environment, group, limit, job=job, customer=customer)
    return answer({"revisions": [entry.record() for entry in entries]})


@router.get("/revisions/{revision}/tree", response_model=shapes.Tree)
def tree(store: ProjectFor, revision: Number) -> Response:
    """The documents of a revision that the token may see."""
    return answer({"documents": dict(sorted(store.tree(revision).items()))})


@router.post("/revisions/{revision}/contents", response_model=shapes.Contents)
def contents(store: ProjectFor, revision: Number, wanted: Wanted) -> Response:
    """The text of documents in that tree. It changes nothing."""
    found = store.contents(revision, set(wanted.hashes))
    return answer({"contents": {digest: document_record(content) for digest, content in found.items()}})


@router.get("/secrets", response_model=shapes.Secrets)
def secrets(store: ProjectFor) -> Response:
    """The names of the variables that any revision marks secret, as `GROUP:NAME` or `jobs/JOB:NAME`."""
    return answer({"secrets": [*sorted(store.secrets())]})


@router.get("/sources", response_model=shapes.Sources)
def sources(store: ProjectFor, after: Annotated[int, Query(ge=0, le=LAST_REVISION)] = 0) -> Response:
    """The git commits from which the revisions after this one were pushed."""
    return answer({"sources": dict(store.sources(after))})


@router.get("/blame", response_model=shapes.Blame)
def blame(store: ProjectFor, environment: Name, group: Name) -> Response:
    """The values and overrides of a group or of `jobs/NAME`, each with the revision that last changed it."""
    return answer(blame_record(store.blame(environment, group), group))


@router.get("/tags", response_model=shapes.Tags)
def tags(store: ProjectFor) -> Response:
    """The tags, the newest revision's first."""
    return answer({"tags": [item._asdict() for item in store.tags()]})


@router.post("/tags", response_model=shapes.Tag)
def tag(store: ProjectFor, new: NewTag) -> Response:
    """Name a revision for good."""
    return answer(store.tag(new.name, new.at, "")._asdict())
