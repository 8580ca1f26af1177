"""Push and pull with a token that can see only a part of the project.

Only that part is compared, merged and written. A pull marks the files as partial and ties their lock to the scope,
because the rest may be missing or stale and must not be mistaken for the whole project.
"""

from typing import NamedTuple

from configsvc.documents.contents import PARTIAL
from configsvc.documents.layout import is_rollout
from configsvc.documents.rollouts import OUT_OF_SCOPE
from configsvc.model.access import Grant
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import Revision, content_hash
from configsvc.model.text import counted
from configsvc.review.merge.documents import Contents
from configsvc.store.interface import Store
from configsvc.store.local.visibility import is_within, scope_in_marker, visible_content


class TokenScope(NamedTuple):
    mark: bytes | None = None
    """The document that marks the files as partial, or None for the whole project."""
    grant: Grant | None = None

    @classmethod
    def of(cls, store: Store) -> "TokenScope":
        digest = store.tree(0).get(PARTIAL)
        mark = store.contents(0, [digest])[digest] if digest else None
        return cls(mark, scope_in_marker(mark) if mark else None)

    def within(self, documents: Contents) -> dict[str, bytes]:
        """Return the documents as the token sees them."""
        return {path: seen for path, content in documents.items() if (seen := self._seen(path, content)) is not None}

    def outside(self, documents: Contents) -> dict[str, bytes]:
        """Return the documents that the token sees only in part, or not at all."""
        grant, own = self.grant, ((path, content) for path, content in documents.items() if path != PARTIAL)
        return {path: content for path, content in own if grant and not is_within(grant, path, content)}

    def replaced(self, files: Contents, part: Contents) -> dict[str, bytes]:
        """Return the files with the token's part replaced. A rollout stays whole if the token sees no change in it.

        Where the files also serve other jobs or customers, refuse to write a rollout that the token sees only in part.
        """
        outside = self.outside(files)
        kept = {path: old for path, old in outside.items() if self._seen(path, old) == part.get(path)}
        if outside and files.get(PARTIAL, self.mark) == self.mark:
            copies = {path for path, new in part.items() if is_rollout(path) and OUT_OF_SCOPE.encode() in new}
            lost = (copies | (outside.keys() - part.keys())) - kept.keys()
            if paths := sorted(path for path in lost if files.get(path) != part.get(path)):
                message = "Nothing is pulled: this rollout has changed, and the token cannot see all of it."
                hint = "Update it with git first, use a token that sees all of it, or pull into a new folder."
                raise Refusal(*(Problem("partial", message, hint, path) for path in paths))
        return self.marked({**part, **kept})

    def marked(self, documents: Contents) -> dict[str, bytes]:
        return {**documents, PARTIAL: self.mark} if self.mark else dict(documents)

    def files_to_verify(self, files: Contents) -> dict[str, bytes | None]:
        """Return the files outside the scope if the files claim to be complete, so that the store can verify them."""
        return {**self.outside(files), PARTIAL: None} if self.mark and PARTIAL not in files else {}

    def digest(self, revision: Revision) -> str:
        """Return the digest for the lock of partial files. Any other scope sees that lock as another store's."""
        return content_hash(revision.digest.encode() + self.mark) if self.mark else revision.digest

    def refuse_other_scope(self, files: Contents) -> None:
        """Raise Refusal if the files were pulled with a different scope."""
        if files.get(PARTIAL, self.mark) != self.mark:
            message = "These files were pulled with a token of another scope, so the rest may be missing or stale."
            hint = "Push your edits with that token. Then `ctx pull --overwrite` gives what this one sees."
            raise Refusal(Problem("partial", message, hint, PARTIAL))

    def warnings(self, files: Contents) -> list[Problem]:
        if not (PARTIAL in files and (left := self.outside(files))):
            return []
        message = f"Outside the token's scope, so neither pulled nor pushed: {counted(len(left), 'file')}."
        hint = f"Once git has brought them up to date, delete {PARTIAL}. Do not commit it."
        return [Problem("outside-scope", message, hint, warning=True)]

    def _seen(self, path: str, content: bytes) -> bytes | None:
        if path == PARTIAL:
            return None
        return visible_content(self.grant, path, content) if self.grant else content
