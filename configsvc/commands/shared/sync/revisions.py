"""Read the documents of a store's revisions, fetching only those that the files or another revision do not have."""

from collections.abc import Iterator

from configsvc.commands.shared.sync.files import normalised
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.documents.contents import PARTIAL
from configsvc.model.revisions import Tree, content_hash
from configsvc.review.merge.documents import Contents
from configsvc.store.interface import Store

_FIRST_WINDOW = 16


class Revisions:
    def __init__(self, store: Store, files: Contents, scope: TokenScope) -> None:
        self.store = store
        self.scope = scope
        self.own_tree = {path: content_hash(content) for path, content in files.items()}
        self._contents = {self.own_tree[path]: content for path, content in files.items()}
        self._trees: dict[int, Tree] = {0: {}}

    def tree(self, number: int) -> Tree:
        """Return a revision's tree. Revision 0 is the empty one before the first."""
        if number not in self._trees:
            self._trees[number] = {path: digest for path, digest in self.store.tree(number).items() if path != PARTIAL}
        return self._trees[number]

    def documents(self, number: int) -> dict[str, bytes]:
        tree = self.tree(number)
        if missing := set(tree.values()) - self._contents.keys():
            self._contents |= {
                digest: normalised(found) for digest, found in self.store.contents(number, missing).items()
            }
        return {path: self._contents[digest] for path, digest in tree.items()}

    def changed(self, old: int, new: int) -> set[str]:
        return {path for path, _ in self.tree(old).items() ^ self.tree(new).items()}

    def sources(self, head: int) -> Iterator[tuple[int, str]]:
        """Yield revisions with their git commits, newest first. The history is read lazily."""
        window, top = _FIRST_WINDOW, head
        while top:
            after = max(top - window, 0)
            found = self.store.sources(after).items()
            yield from sorted(((number, commit) for commit, number in found if number <= top), reverse=True)
            window, top = window * _FIRST_WINDOW, after
