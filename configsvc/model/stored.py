"""A stored revision as Documents. Contents are fetched when they are asked for."""

from collections.abc import Callable, Collection, Iterator, Mapping

from configsvc.model.documents import InMemory
from configsvc.model.revisions import Tree

Fetch = Callable[[Collection[str]], Mapping[str, bytes]]

_ONE_AT_A_TIME = 64


def stored_documents(tree: Tree, fetch: Fetch) -> InMemory:
    return InMemory(_Contents(tree, fetch))


class _Contents(Mapping[str, bytes]):
    def __init__(self, tree: Tree, fetch: Fetch) -> None:
        self._tree = tree
        self._fetch = fetch
        self._fetched: dict[str, bytes] = {}

    def __getitem__(self, path: str) -> bytes:
        wanted = self._tree[path]
        if wanted not in self._fetched:
            # One job needs a few documents. A reader who is past those will want them all.
            rest = set(self._tree.values()) - self._fetched.keys() if len(self._fetched) >= _ONE_AT_A_TIME else ()
            self._fetched.update(self._fetch(rest or [wanted]))
        return self._fetched[wanted]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tree)

    def __len__(self) -> int:
        return len(self._tree)
