"""What earlier imports brought, by which a person's removal is told from the source's addition.

It holds names and options, never a value.
"""

import json
from collections.abc import Iterable

from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import decode

FILE = "imported.json"


class Record:
    def __init__(self, content: bytes | None = None) -> None:
        """Raises Refusal for content that is no record."""
        try:
            data = {} if content is None else json.loads(decode(content))
            self.renames = _texts(data.get("map", {}))
            self.vault_prefix: str | None = data.get("vault_prefix") and data["vault_prefix"].strip("/")
            self.engines = _texts(data.get("jobs", {}))
            """For each job, the product that it came from."""
            self._earlier = {stem: set(map(str, facts)) for stem, facts in data.get("brought", {}).items()}
        except (ValueError, AttributeError, TypeError, RecursionError) as failure:
            line = failure.lineno if isinstance(failure, json.JSONDecodeError) else None
            hint = "Restore it, or keep both sides of a merge conflict. Without it, an import undoes removals."
            raise Refusal(Problem("bad-record", "This is not the JSON that ctx wrote.", hint, FILE, line)) from None
        self._now = {stem: set(facts) for stem, facts in self._earlier.items()}
        self._as_read = self._content()

    def had(self, stem: str, fact: str) -> bool:
        return fact in self._earlier.get(stem, ())

    def add(self, stem: str, fact: str) -> None:
        self._now.setdefault(stem, set()).add(fact)

    def remember(self, renames: Iterable[tuple[str, str]]) -> None:
        given = dict(renames)
        replaced = {old.casefold() for old in given}
        self.renames = {old: new for old, new in self.renames.items() if old.casefold() not in replaced} | given

    def changed(self) -> dict[str, bytes]:
        """The file to write, if there is anything new to say."""
        content = self._content()
        return {FILE: content} if self._now and content != self._as_read else {}

    def _content(self) -> bytes:
        brought = {stem: sorted(facts) for stem, facts in self._now.items()}
        data = {"map": self.renames, "vault_prefix": self.vault_prefix, "jobs": self.engines, "brought": brought}
        return f"{json.dumps(data, indent=1, sort_keys=True)}\n".encode()


def _texts(data: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in data.items()}
