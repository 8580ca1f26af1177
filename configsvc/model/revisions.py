"""Records of a store's history. A revision is an immutable tree of documents, identified by their content hashes."""

from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from configsvc.model.change_requests import ChangeRequest
from configsvc.model.data import Data
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem

CHANGES_UNKNOWN = "changes-unknown"
"""The code of the warning that a published revision's diff is empty because it could not be fetched."""

HEAD_MOVED = "head-moved"

Tree: TypeAlias = Mapping[str, str]
"""Each document's hash, by its path."""


class Authorship(NamedTuple):
    """Who made a revision, why, and from where."""

    author: str
    message: str
    git_commit: str | None = None
    git_author: str | None = None
    git_authors: tuple[str, ...] = ()
    """The authors of all the commits in the change. Only a change request stores them."""
    stands_on: tuple[int, ...] = ()
    """The open change requests that the pushed files are based on."""


class Revision(NamedTuple):
    number: int
    """1, 2, 3 and so on, within a project."""
    digest: str
    """The digest of its tree. It distinguishes this revision from one with the same number in another store."""
    time: datetime
    author: str
    message: str
    git_commit: str | None = None
    git_author: str | None = None

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


class Touched(NamedTuple):
    """A group whose effective values a revision changed in one environment."""

    environment: str
    group: str
    """A group's name, `jobs/NAME` for a job's own variables, or empty for the environment itself."""
    variables: tuple[str, ...] = ()
    """The variables whose value changed, not counting overrides for a job or a customer."""


class FormerName(NamedTuple):
    """A name that a group, job or customer had from the revision `start` until just before `end`."""

    name: str
    start: int
    end: int


class GroupVersion(NamedTuple):
    environment: str
    group: str
    version: int
    """The number of revisions that have changed this group in this environment, including this one."""


class Tag(NamedTuple):
    name: str
    revision: int
    time: datetime
    author: str


class RolloutEdit(NamedTuple):
    environment: str
    name: str
    kind: str
    """`added`, `changed` or `removed`."""


class LogEntry(NamedTuple):
    revision: Revision
    tags: tuple[str, ...]
    versions: tuple[GroupVersion, ...]
    rollouts: tuple[RolloutEdit, ...] | None = None
    """Present if it edits rollouts, unless the token is limited to certain jobs or customers."""


class RevisionSummary(NamedTuple):
    """A summary of what a revision changed."""

    environments: tuple[str, ...]
    first_groups: tuple[str, ...]
    groups: int
    """The total number of changed groups."""


class Published(NamedTuple):
    revision: Revision
    """The head revision after the operation."""
    is_new: bool
    """False if no revision was made: nothing changed, or the change waits for approval."""
    diff: Diff
    warnings: tuple[Problem, ...] = ()
    request: ChangeRequest | None = None
    """The change request that was opened instead of publishing."""
    replaced: tuple[int, ...] = ()
    """The change requests that it closed."""
    protected: tuple[str, ...] = ()
    """The protected environments that make it wait for approval or, in a preview, would."""
    restored: tuple[str, ...] = ()
    """In a preview that needs no approval: the protected environments that return to an approved state."""

    @property
    def is_diff_known(self) -> bool:
        return all(warning.code != CHANGES_UNKNOWN for warning in self.warnings)


class Blamed(NamedTuple):
    """A variable's published value, and the revision that last changed it."""

    variable: str
    """`GROUP.NAME`, or `job.NAME` for a job's own variable."""
    value: Data
    job: str | None
    """Together with `instance` and `customer`, this identifies the override."""
    instance: str | None
    customer: str | None
    revision: Revision
    removed: bool = False
    """Whether it is an override that this revision removed, and so has no value."""
    rollout: str | None = None
    """The rollout that gives this value, whether or not it is in force."""

    @property
    def name(self) -> str:
        return self.variable.partition(".")[2]


def nothing_published() -> Problem:
    hint = "Publish the files with `ctx push`, or read them with --draft. If something was, check CTX_PROJECT."
    return Problem("nothing-published", "Nothing is published in this project of the store.", hint)


def content_hash(content: bytes) -> str:
    return sha256(content).hexdigest()


def tree_digest(tree: Tree) -> str:
    """Return the digest of a tree.

    It is a sum over the documents, so updating it costs only as much as the change. It detects accidents, not
    forgeries.
    """
    return changed_digest("0", {}, tree)


def changed_digest(digest: str, removed: Tree, added: Tree) -> str:
    """Update a tree's digest for removed and added entries."""
    return f"{(int(digest, 16) - _sum_of_hashes(removed) + _sum_of_hashes(added)) % 2**256:064x}"


def _sum_of_hashes(tree: Tree) -> int:
    entries = (f"{path}\0{found}".encode(errors="surrogatepass") for path, found in tree.items())
    return sum(int.from_bytes(sha256(entry).digest()) for entry in entries)
