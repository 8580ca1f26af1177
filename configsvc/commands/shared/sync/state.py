"""Compare a workspace's files with the store's head at one moment, and explain why a push would be refused."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from configsvc.commands.shared.sync.base import Base, BaseFinder
from configsvc.commands.shared.sync.revisions import Revisions
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Revision, content_hash
from configsvc.review.merge.documents import Contents, changed, merge, missing_changes
from configsvc.workspace import ctx_lock
from configsvc.workspace.git import Repository

_REVISIONS_SEARCHED = 50
_FILES_LISTED = 20
_NAMES_LISTED = 10
_FETCH_HINT = (
    "This clone is shallow: fetch its history (`git fetch --unshallow`, or `fetch-depth: 0` in CI) and try again."
)
_PULL_HINT = "`ctx pull` merges the store's changes into the files. To undo them on purpose, push with --overwrite."


class SyncState:
    def __init__(self, root: Path, repository: Repository, files: Contents, revisions: Revisions) -> None:
        self.store = revisions.store
        self.head = self.store.head()
        self.number = self.head.number if self.head else 0
        self.files = files
        self._git = repository
        self._revisions = revisions
        self._finder = BaseFinder(root, repository, files, revisions)

    @cached_property
    def base(self) -> Base:
        return self._finder.find(self.number)

    @cached_property
    def based_on(self) -> Contents:
        return self._revisions.documents(self.base.revision)

    @cached_property
    def published(self) -> Contents:
        return self._revisions.documents(self.number)

    @cached_property
    def lacks(self) -> list[tuple[str, str | None]]:
        """Return the store's changes since the base that the files do not have."""
        return missing_changes(self.based_on, self.files, self.published)

    @property
    def is_unrelated(self) -> bool:
        """Return whether the files differ from the head and have no base that shows which side changed."""
        return bool(self.head) and not self.base.revision and self.files != self.published

    @property
    def has_caught_up(self) -> bool:
        """Return whether the files came to equal the head by their own edits, with no published commit in between."""
        start = self.base.evidence.revision
        later = takewhile(lambda source: source[0] > start, self._revisions.sources(self.number))
        return (
            bool(start) and self.files != self._revisions.documents(start) and all(n == self.number for n, _ in later)
        )

    def was_published(self, path: str, content: bytes) -> bool:
        """Return whether a recent revision had this content at this path."""
        digest, numbers = content_hash(content), range(self.number, 0, -1)[:_REVISIONS_SEARCHED]
        return any(self._revisions.tree(number).get(path) == digest for number in numbers)

    def refuse_undoing(self) -> None:
        """Raise Refusal if a push would undo changes in the store."""
        self.refuse_taken_back()
        if self.head and self.is_unrelated:
            message = f"{self._no_base()}, so a push could undo anything up to {_describe(self.head)}."
            raise Refusal(Problem("no-base", message, self._hint()), *self._undone())
        if self.lacks:
            if unreadable := merge(self.based_on, self.files, self.published).unreadable:
                raise Refusal(*unreadable)
            message = (
                f"The files are based on revision {self.base.revision}, and lack changes up to revision {self.number}. "
                "Nothing is published."
            )
            raise Refusal(Problem("stale", message, self._hint()), *self._undone())
        self.refuse_hidden_base()

    def refuse_taken_back(self) -> None:
        """Refuse edits that revert an uncommitted pull. They look like `git restore`, so a pull would not keep them."""
        if self.base.taken_back and self.lacks:
            message = f"The files revert changes from the uncommitted pull of revision {self.base.taken_back}."
            hint = (
                "`ctx pull` brings the pulled values back. To revert them on purpose, "
                "pull, commit, and make the edit again; or push with --overwrite."
            )
            raise Refusal(Problem("taken-back", message, hint), *self._undone())

    def overwritten(self) -> list[Problem]:
        """Return a warning for each change that a push of the files undoes."""
        try:
            return [problem._replace(code="undone", warning=True) for problem in self._undone("This undoes")]
        except Refusal as refusal:
            message = f"The files' base is unknown, so ctx cannot tell what this undoes: {refusal.problems[0].message}"
            return [refusal.problems[0]._replace(code="undone", message=message, hint="", warning=True)]

    def refuse_hidden_base(self) -> None:
        """Refuse a shallow clone that may descend from a published commit that it cannot see and that was undone."""
        start = self.base.evidence.revision
        if start == self.number or self.files in (self.published, self.based_on) or not self._git.is_shallow:
            return
        later = takewhile(lambda source: source[0] > start, self._revisions.sources(self.number))
        hidden = next((number for number, commit in later if not self._git.commit(commit)), None)
        if start and hidden and missing_changes(self._revisions.documents(hidden), self.files, self.published):
            message = f"The files may be based on revision {hidden}, and then they lack the changes since."
            raise Refusal(Problem("no-base", message, _FETCH_HINT))

    def refuse_foreign(self) -> None:
        if self.base.is_foreign and self.is_unrelated and self.files:
            hint = "Check the store and CTX_PROJECT. To merge anyway, give --keep; to replace them, --overwrite."
            raise Refusal(Problem("no-base", f"{self._no_base()}.", hint))

    def _no_base(self) -> str:
        if self.base.is_foreign:
            return f"The files' {ctx_lock.FILE} is from another store or project"
        return f"Neither {ctx_lock.FILE} nor git's history says which revision the files are based on"

    def _hint(self) -> str:
        return f"{_FETCH_HINT} Otherwise {_PULL_HINT}" if self._git.is_shallow else _PULL_HINT

    def _undone(self, verb: str = "A push would undo") -> Iterator[Problem]:
        files = list(dict.fromkeys(file for file, _ in self.lacks))
        for file in files[:_FILES_LISTED]:
            for number, names in self._names_by_revision(
                file, [name for path, name in self.lacks if path == file]
            ).items():
                who = _describe(self.store.revision(str(number))) if number else "an earlier revision"
                for name in names[:_NAMES_LISTED]:
                    yield Problem(
                        "would-undo", f"{verb} {who}{self._file_change(file, name)}.", "", file, variable=name
                    )
                if names[_NAMES_LISTED:]:
                    yield Problem(
                        "would-undo", f"And {len(names) - _NAMES_LISTED:,} more changes from {who}.", "", file
                    )
        if rest := files[_FILES_LISTED:]:
            hint = f"`ctx diff @{self.number} @draft` shows them."
            yield Problem("would-undo", f"And so on in {len(rest):,} more files.", hint, rest[0])

    def _file_change(self, file: str, name: str | None) -> str:
        if name:
            return ""
        if file not in self.published:
            return ", which deleted this file"
        if file not in self.files:
            return f", which {'changed' if file in self.based_on else 'added'} this file"
        return ", which changed comments or layout here"

    def _names_by_revision(self, file: str, names: list[str | None]) -> dict[int, list[str | None]]:
        """Group the names by the revision that last changed each, or under 0 if that is too far back."""
        found: dict[int, list[str | None]] = {}
        for number in range(self.number, max(self.base.revision, self.number - _REVISIONS_SEARCHED), -1):
            if names and self._revisions.tree(number - 1).get(file) != self._revisions.tree(number).get(file):
                old, new = (self._revisions.documents(n).get(file, b"") for n in (number - 1, number))
                touched = {None, *changed(file, old, new)}
                found[number] = [name for name in names if name in touched]
                names = [name for name in names if name not in touched]
        return {number: names for number, names in (found | {0: names}).items() if names}


def _describe(revision: Revision) -> str:
    return f'revision {revision.number} by {revision.author} ("{revision.subject}")'


def as_warnings(problems: list[Problem]) -> list[Problem]:
    return [problem._replace(warning=True) for problem in problems]
