"""What the routes answer, for the API's description. The records of `model/` write it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field


class Revision(BaseModel):
    revision: int
    digest: str = Field(description="Of the whole revision's tree.")
    time: datetime
    author: str
    message: str
    git_commit: str | None
    git_author: str | None


class Head(BaseModel):
    head: Revision | None = Field(description="Null while nothing is published.")


class GroupVersion(BaseModel):
    environment: str
    group: str
    version: int


class LogEntry(Revision):
    tags: list[str]
    groups: list[GroupVersion]


class Log(BaseModel):
    revisions: list[LogEntry]


class Tree(BaseModel):
    documents: dict[str, str] = Field(description="Each document's SHA-256, by its path.")


class Encoded(BaseModel):
    """A document that is not UTF-8."""

    base64: str


class Contents(BaseModel):
    contents: dict[str, str | Encoded] = Field(description="By hash. What is unknown or out of scope is left out.")


class Secrets(BaseModel):
    secrets: list[str]


class Sources(BaseModel):
    sources: dict[str, int] = Field(description="The revision whose documents each git commit holds.")


class Blamed(Revision):
    variable: str
    value: Any
    job: str | None = Field(description="With `instance` and `customer`: whose override it is.")
    instance: str | None
    customer: str | None


class Blame(BaseModel):
    variables: list[Blamed]
    removed: list[Blamed] = Field(description="The overrides that are gone, each with the revision that removed it.")


class Tag(BaseModel):
    name: str
    revision: int
    time: datetime
    author: str


class Tags(BaseModel):
    tags: list[Tag]


class Change(BaseModel):
    environment: str
    customer: str | None
    job: str | None
    instance: str | None
    variable: str
    kind: Literal["added", "removed", "changed"]
    old: Any
    new: Any
    expected: bool
    reference: bool
    replaces: str | None = Field(None, description="What an added value with a changed reference was renamed from.")
    via: list[str]
    file: str | None
    line: int | None


class Declaration(BaseModel):
    kind: Literal["added", "removed", "changed"]
    what: str
    name: str
    option: str | None
    old: str | None
    new: str | None
    environments: list[str]
    schema_name: str = Field(alias="schema")


class Diff(BaseModel):
    changes: list[Change]
    declarations: list[Declaration]
    jobs: list[str]


class PublishedChange(Change):
    layer: str | None = Field(description="Of the definition in `file`, such as `default` or `job`.")
    defined_in: str | None = Field(description="The environment of `file`, which may be an ancestor.")
    exported: bool
    override_removed: bool = Field(description="The old value was an override, and the new one is from a wider layer.")
    same_value: bool = Field(description="An override comes or goes, and equals the wider value.")


class Caution(BaseModel):
    code: str
    message: str
    hint: str
    file: str | None
    line: int | None
    environment: str | None
    variable: str | None
    context: str | None


class Protection(BaseModel):
    environment: str
    approvals: int
    since: int = Field(description="The head when the protection began.")


class Protections(BaseModel):
    protections: list[Protection]


class Approval(BaseModel):
    author: str
    time: datetime
    lapsed: bool
    cause: str | None = Field(description="Why it has lapsed.")


class Comment(BaseModel):
    author: str
    time: datetime
    text: str


class ChangeRequest(BaseModel):
    id: int
    state: Literal["open", "approved", "rejected", "replaced"]
    description: str
    author: str
    created: datetime
    git_commit: str | None
    git_author: str | None
    git_authors: list[str] = Field(description="Of all its commits. None of them can approve it.")
    environments: list[str] = Field(description="The protected ones that it reaches.")
    required: int
    revision: int | None = Field(description="The one that its approval published.")
    closed_by: str | None
    reason: str | None
    approvals: list[Approval]
    comments: list[Comment]


class ChangeRequests(BaseModel):
    requests: list[ChangeRequest]


class Review(ChangeRequest):
    effect: str | None = Field(description="The digest to approve. Null if it cannot be approved.")
    changes: list[PublishedChange]
    declarations: list[Declaration]
    jobs: list[str]
    compared: list[str]
    problems: list[Caution]
    warnings: list[Caution]


class Published(BaseModel):
    head: Revision
    new: bool = Field(description="False if no revision was made: nothing changed, or it waits.")
    changes: list[PublishedChange]
    declarations: list[Declaration]
    jobs: list[str]
    environments: list[str] = Field(description="Those that were compared.")
    warnings: list[Caution]
    request: ChangeRequest | None = Field(description="What waits for approval instead of being published.")
    replaced: list[int] = Field(description="The change requests that it closed.")
    protected: list[str] = Field(description="The environments for whose sake it waits, or in a preview would wait.")


class Preview(BaseModel):
    preview: Published | None = Field(description="Null if it would change nothing.")


class Token(BaseModel):
    name: str
    roles: list[str]
    environments: list[str]
    jobs: list[str]
    customers: list[str]
    created: datetime
    creator: str
    expires: datetime | None
    revoked: datetime | None


class CreatedToken(Token):
    token: str = Field(description="Its text, which cannot be shown again.")


class Tokens(BaseModel):
    tokens: list[Token]


class Allowance(BaseModel):
    environment: str
    pattern: str


class Allowances(BaseModel):
    allowances: list[Allowance]


class AuditEntry(BaseModel):
    time: datetime
    actor: str
    action: str
    environment: str | None
    job: str | None
    instance: str | None
    customer: str | None
    revision: int | None
    detail: dict[str, Any]
    count: int


class Audit(BaseModel):
    entries: list[AuditEntry]
