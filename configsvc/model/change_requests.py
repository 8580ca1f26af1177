"""Records of protected environments and of the change requests that wait for approval. None of them holds a secret."""

from datetime import datetime
from typing import NamedTuple

from configsvc.model.diff import Diff
from configsvc.model.problems import Problem

OPEN, APPROVED, REJECTED, REPLACED = STATES = ("open", "approved", "rejected", "replaced")

MAX_APPROVALS = 10
MAX_COMMENT_LENGTH = 10_000
MAX_LISTED_REQUESTS = 10_000
MIN_EFFECT_LENGTH = 12
MAX_AUTHORS = 1_000
MAX_REQUEST_ID = 999_999_999


class Protection(NamedTuple):
    environment: str
    approvals: int
    since: int
    """The head revision when protection began. The environment's state from then on counts as approved."""


class Approval(NamedTuple):
    author: str
    time: datetime
    lapsed: bool = False
    cause: str | None = None
    """A message that explains why the approval has lapsed and is not counted."""


class Comment(NamedTuple):
    author: str
    time: datetime
    text: str


class ChangeRequest(NamedTuple):
    id: int
    state: str
    description: str
    author: str
    created: datetime
    git_commit: str | None
    git_author: str | None
    environments: tuple[str, ...]
    """The protected environments that it affects."""
    required: int
    """The number of approvals needed. It rises if those given leave one environment short of its own."""
    revision: int | None = None
    """The revision that was published when it was approved."""
    closed_by: str | None = None
    reason: str | None = None
    """Why it was rejected, or what replaced it."""
    git_authors: tuple[str, ...] = ()
    """The authors of all its commits, and of the requests that it builds on."""
    approvals: tuple[Approval, ...] = ()
    comments: tuple[Comment, ...] = ()
    effect: str | None = None
    """The digest of its effect, which an approval must quote. None if it cannot be approved."""
    diff: Diff = Diff()
    """The diff, including variables that are not exported.

    An open request is compared with the current head. Lists of requests omit `effect` and the fields after it.
    """
    problems: tuple[Problem, ...] = ()
    """Any error among these blocks approval."""
    would_publish: bool = False
    """Whether the caller's approval would be the last one needed. It is set only for the web pages."""

    @property
    def subject(self) -> str:
        return self.description.strip().partition("\n")[0]

    @property
    def authors(self) -> list[str]:
        """Return everyone who contributed to it, and so may not approve it."""
        return list(dict.fromkeys(filter(None, (self.author, self.git_author, *self.git_authors))))

    @property
    def approved_by(self) -> list[str]:
        return [approval.author for approval in self.approvals if not approval.lapsed]
