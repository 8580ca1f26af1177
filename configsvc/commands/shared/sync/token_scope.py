"""Sync with a token that sees only a part of the project.

Only that part is compared, merged and written. A pull marks the files and binds their lock to the scope, as the rest
may now be missing or stale: nothing then takes them for the whole project.
"""

from typing import NamedTuple

from configsvc.documents.contents import PARTIAL
from configsvc.model.access import Grant
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Revision, content_hash
from configsvc.model.text import counted
from configsvc.review.merge.documents import Contents
from configsvc.store.interface import Store
from configsvc.store.local.visibility import scope_in, sees


class TokenScope(NamedTuple):
    mark: bytes | None = None
    """The document that marks this part. None for the whole project."""
    grant: Grant | None = None

    @classmethod
    def of(cls, store: Store) -> "TokenScope":
        digest = store.tree(0).get(PARTIAL)
        mark = store.contents(0, [digest])[digest] if digest else None
        return cls(mark, scope_in(mark) if mark else None)

    def within(self, documents: Contents) -> dict[str, bytes]:
        return {path: content for path, content in documents.items() if self._holds(path)}

    def outside(self, documents: Contents) -> dict[str, bytes]:
        return {path: content for path, content in documents.items() if path != PARTIAL and not self._holds(path)}

    def marked(self, documents: Contents) -> dict[str, bytes]:
        return {**documents, PARTIAL: self.mark} if self.mark else dict(documents)

    def vouched_for(self, files: Contents) -> dict[str, bytes | None]:
        """What a push adds when the files claim to be whole, for the store to check that the rest is as published."""
        return {**self.outside(files), PARTIAL: None} if self.mark and PARTIAL not in files else {}

    def digest(self, revision: Revision) -> str:
        """For the lock of marked files. To any other scope it is another store's."""
        return content_hash(revision.digest.encode() + self.mark) if self.mark else revision.digest

    def refuse_other(self, files: Contents) -> None:
        if files.get(PARTIAL, self.mark) != self.mark:
            message = "These files were pulled with a token of another scope, so the rest may be missing or stale."
            hint = "Push your edits with that token. Then `ctx pull --overwrite` gives what this one sees."
            raise Refusal(Problem("partial", message, hint, PARTIAL))

    def warnings(self, files: Contents) -> list[Problem]:
        if not (PARTIAL in files and (left := self.outside(files))):
            return []
        message = f"Neither pulled nor pushed, being outside the token's scope: {counted(len(left), 'file')}."
        hint = f"Once git has brought them up to date, delete {PARTIAL}. Do not commit it."
        return [Problem("outside-scope", message, hint, warning=True)]

    def _holds(self, path: str) -> bool:
        return path != PARTIAL and (self.grant is None or sees(self.grant, path))
