"""The routes that push and roll back. The author is always the token, whatever the request says."""

from base64 import b64decode
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from configsvc.model.change_requests import MAX_AUTHORS, MAX_LISTED_REQUESTS
from configsvc.model.limits import KIB, REVISION_DOCUMENTS
from configsvc.model.revisions import Authorship, Published
from configsvc.server.api.inputs import LAST_REVISION, Input, Name, Version
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["publishing"])

_AWAITS_APPROVAL: dict[int | str, dict[str, Any]] = {
    202: {
        "model": schema(Published),
        "description": "It affects a protected environment, so `request` awaits approval.",
    }
}

Commit = Annotated[str, Field(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]


class Bytes(Input):
    """A document that is not UTF-8."""

    base64: str = Field(pattern="^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")


class _CommitDetails(Input):
    message: str = Field(min_length=1, max_length=64 * KIB)
    git_commit: Commit | None = None
    git_author: str | None = Field(None, max_length=KIB)

    @property
    def authorship(self) -> Authorship:
        return Authorship("", self.message, self.git_commit, self.git_author)


class Push(_CommitDetails):
    parent: int = Field(ge=0, le=LAST_REVISION, description="The current head, or 0 for the first push.")
    changes: dict[Annotated[str, Field(max_length=KIB)], str | Bytes | None] = Field(
        max_length=2 * REVISION_DOCUMENTS, description="Each document's whole text by its path. Null deletes it."
    )
    source: Commit | None = Field(None, description="A git commit that holds exactly the resulting documents.")
    git_authors: list[Annotated[str, Field(max_length=KIB)]] = Field(
        [],
        max_length=MAX_AUTHORS,
        fail_fast=True,
        description="The authors of all the change's commits. None of them can approve it.",
    )
    stands_on: list[int] = Field(
        [], max_length=MAX_LISTED_REQUESTS, description="Your open change requests that these documents descend from."
    )

    @property
    def authorship(self) -> Authorship:
        return super().authorship._replace(git_authors=tuple(self.git_authors), stands_on=tuple(self.stands_on))


class Rollback(_CommitDetails):
    at: Version
    environment: Name | None = None
    group: Name | None = None
    job: Name | None = None
    customer: Name | None = None


@router.post("/revisions", response_model=schema(Published), responses=_AWAITS_APPROVAL)
def push(store: ProjectFor, given: Push) -> Response:
    """Publish one valid revision on top of `parent`. The status is 409 if that is no longer the head."""
    changes = {path: None if text is None else _decode_document(text) for path, text in given.changes.items()}
    return _respond(store.push(given.parent, changes, given.authorship, given.source))


@router.post("/rollback", response_model=schema(Published), responses=_AWAITS_APPROVAL)
def rollback(store: ProjectFor, given: Rollback) -> Response:
    """Publish a new revision with the content of an earlier one, or of an environment, group, job or customer."""
    return _respond(
        store.rollback(given.at, given.authorship, given.environment, given.group, given.job, given.customer)
    )


@router.get("/rollback", response_model=schema(wire.Preview))
def preview_rollback(
    store: ProjectFor,
    parent: Annotated[int, Query(ge=1, le=LAST_REVISION, description="The head. If it has moved, the status is 409.")],
    at: Version,
    environment: Name | None = None,
    group: Name | None = None,
    job: Name | None = None,
    customer: Name | None = None,
) -> Response:
    """Show what a rollback would do. This changes nothing."""
    return respond(wire.Preview(store.preview_rollback(parent, at, environment, group, job, customer)))


def _respond(published: Published) -> Response:
    return respond(published, 202 if published.request else 200)


def _decode_document(text: str | Bytes) -> bytes:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else b64decode(text.base64)
