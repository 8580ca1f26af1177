"""Protected environments, and the changes that wait for approval to reach them. Nothing here holds a secret."""

from datetime import datetime
from typing import NamedTuple

from configsvc.model.diff import Diff
from configsvc.model.problems import Problem

OPEN, APPROVED, REJECTED, REPLACED = STATES = ("open", "approved", "rejected", "replaced")

MOST_APPROVALS = 10
LONGEST_COMMENT = 10_000
MOST_LISTED = 10_000
SHORTEST_EFFECT = 12
MOST_AUTHORS = 1_000
LAST_REQUEST = 999_999_999


class Protection(NamedTuple):
    environment: str
    approvals: int
    since: int
    """The head when it began. What the environment had then, and at each later revision, counts as approved."""


class Approval(NamedTuple):
    author: str
    time: datetime
    lapsed: bool = False
    cause: str | None = None
    """Why it has lapsed and does not count, in words for the reader."""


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
    """The protected ones that it reaches."""
    required: int
    """It rises if the approvals that are given leave one of those environments short of its own number."""
    revision: int | None = None
    """The one that its approval published."""
    closed_by: str | None = None
    reason: str | None = None
    """Why it was rejected, or what replaced it."""
    git_authors: tuple[str, ...] = ()
    """Of all its commits, and of the requests that it follows."""
    approvals: tuple[Approval, ...] = ()
    comments: tuple[Comment, ...] = ()
    effect: str | None = None
    """The digest that an approval names. None if it cannot be approved."""
    diff: Diff = Diff()
    """With intermediates. While it is open, against the current head. Lists omit `effect` and the fields after it."""
    problems: tuple[Problem, ...] = ()
    """An error among them stands in the way of approval."""
    would_publish: bool = False
    """Whether the caller's approval would be the last one needed. Only the server's pages are told."""

    @property
    def subject(self) -> str:
        return self.description.strip().partition("\n")[0]

    @property
    def authors(self) -> list[str]:
        """All who may not approve it."""
        return list(dict.fromkeys(filter(None, (self.author, self.git_author, *self.git_authors))))

    @property
    def approved_by(self) -> list[str]:
        return [approval.author for approval in self.approvals if not approval.lapsed]
