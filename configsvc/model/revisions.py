"""What a store says of its history. A revision is an immutable tree of documents, known by their content's hash."""

from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from configsvc.model.change_requests import ChangeRequest
from configsvc.model.data import Data
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem

CHANGES_UNKNOWN = "changes-unknown"
"""The code of the warning that a published revision's diff is empty only because it could not be fetched."""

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
    """Of all the commits that the change is made of. Only a change request keeps them."""
    stands_on: tuple[int, ...] = ()
    """The open change requests that the pushed files descend from."""


class Revision(NamedTuple):
    number: int
    """1, 2, 3 and so on, within a project."""
    digest: str
    """Of its tree. With the number, it tells this revision from another store's."""
    time: datetime
    author: str
    message: str
    git_commit: str | None = None
    git_author: str | None = None

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


class Touched(NamedTuple):
    """A group that a revision changed in one environment, in effect."""

    environment: str
    group: str
    """A group's name, `jobs/NAME` for what is a job's own, or empty for the environment itself."""
    variables: tuple[str, ...] = ()
    """The names whose value changed for no particular job or customer."""


class GroupVersion(NamedTuple):
    environment: str
    group: str
    version: int
    """How many revisions have touched this group in this environment, this one included."""


class Tag(NamedTuple):
    name: str
    revision: int
    time: datetime
    author: str


class LogEntry(NamedTuple):
    revision: Revision
    tags: tuple[str, ...]
    versions: tuple[GroupVersion, ...]


class RevisionSummary(NamedTuple):
    """What a revision touched, in short."""

    environments: tuple[str, ...]
    first_groups: tuple[str, ...]
    groups: int
    """How many there are in all."""


class Published(NamedTuple):
    revision: Revision
    """The head afterwards."""
    is_new: bool
    """False if no revision was made: nothing changed, or the change waits for approval."""
    diff: Diff
    warnings: tuple[Problem, ...] = ()
    request: ChangeRequest | None = None
    """What waits for approval instead of being published."""
    replaced: tuple[int, ...] = ()
    """The change requests that it closed."""
    protected: tuple[str, ...] = ()
    """The environments for whose sake it waits or, in a preview, would wait."""
    restored: tuple[str, ...] = ()
    """In a preview that would not wait: the protected environments that go back to an approved state."""

    @property
    def is_diff_known(self) -> bool:
        return all(warning.code != CHANGES_UNKNOWN for warning in self.warnings)


class Blamed(NamedTuple):
    """A variable's published value, and the revision that last changed it."""

    variable: str
    """`GROUP.NAME`, or `job.NAME` for a job's own variable."""
    value: Data
    job: str | None
    """With `instance` and `customer`, this says whose override it is."""
    instance: str | None
    customer: str | None
    revision: Revision
    removed: bool = False
    """It is an override that this revision removed, and has no value."""

    @property
    def name(self) -> str:
        return self.variable.partition(".")[2]


def nothing_published() -> Problem:
    hint = "Publish the files with `ctx push`, or read them with --draft. If something was, check CTX_PROJECT."
    return Problem("nothing-published", "Nothing is published in this project of the store.", hint)


def content_hash(content: bytes) -> str:
    return sha256(content).hexdigest()


def tree_digest(tree: Tree) -> str:
    """A sum over the documents, so that a change costs only what it changed. It shows accidents, not forgeries."""
    return changed_digest("0", {}, tree)


def changed_digest(digest: str, removed: Tree, added: Tree) -> str:
    """The digest of a tree after it has lost some entries and gained others."""
    return f"{(int(digest, 16) - _weight(removed) + _weight(added)) % 2**256:064x}"


def _weight(tree: Tree) -> int:
    entries = (f"{path}\0{found}".encode(errors="surrogatepass") for path, found in tree.items())
    return sum(int.from_bytes(sha256(entry).digest()) for entry in entries)
