"""Read and write `imported.json`, the record of what earlier imports added.

It lets an import tell what a person removed from what is new in the source. It has names and options, never values.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from configsvc.model.encoding import decode
from configsvc.model.problems import BadValue, Problem, Refusal

FILE = "imported.json"


class ImportRecord:
    """The content of `imported.json`.

    A stem is a file's path without its extension. A fact is something that an import added to that file, such as
    "exists" or "variable host".
    """

    def __init__(self, content: bytes | None = None) -> None:
        """Parse the file's content. Raises Refusal if it is not a valid record."""
        try:
            data = {} if content is None else json.loads(decode(content))
            self.renames = _texts(data.get("map", {}))
            self.vault_prefix: str | None = data.get("vault_prefix") and data["vault_prefix"].strip("/")
            self.engines = _texts(data.get("jobs", {}))
            """For each job, the product that it came from."""
            self.former_names = {name: list(map(str, old)) for name, old in data.get("renamed", {}).items()}
            """The earlier names of each renamed environment, which its secrets' references may still contain."""
            self._earlier = {stem: set(map(str, facts)) for stem, facts in data.get("brought", {}).items()}
        except (BadValue, ValueError, AttributeError, TypeError, RecursionError) as failure:
            line = failure.lineno if isinstance(failure, json.JSONDecodeError) else None
            hint = "Restore it, or keep both sides of a merge conflict. Without it, an import undoes removals."
            raise Refusal(Problem("bad-record", "This is not the JSON that ctx wrote.", hint, FILE, line)) from None
        self._now = {stem: set(facts) for stem, facts in self._earlier.items()}
        self._as_read = self._content()

    def had(self, stem: str, fact: str) -> bool:
        """Return whether an earlier import added this fact."""
        return fact in self._earlier.get(stem, ())

    def add(self, stem: str, fact: str) -> None:
        self._now.setdefault(stem, set()).add(fact)

    def remember(self, renames: Iterable[tuple[str, str]]) -> None:
        """Store the `--map` options for later imports."""
        given = dict(renames)
        replaced = {old.casefold() for old in given}
        self.renames = {old: new for old, new in self.renames.items() if old.casefold() not in replaced} | given

    def mapping(self, in_use: Iterable[str]) -> dict[str, str]:
        """Map the source's environment names to the workspace's. A former name counts unless it is in use again."""
        taken = {name.casefold() for name in (*in_use, *self.renames)}
        former = {old: new for new, names in self.former_names.items() for old in names if old.casefold() not in taken}
        return former | self.renames

    def keys_in(self, stem: str) -> set[str]:
        """Return the variables that earlier imports gave values in a file."""
        return self._earlier.get(stem, set())

    def has_in(self, environment: str, stem: str) -> bool:
        """Return whether an earlier import added this group or job, such as `schemas/db`, to the environment."""
        values = stem.replace("schemas/", f"environments/{environment}/", 1)
        return values in self._earlier or self.had(stem, f"in {environment}")

    def rename_environment(self, old: str, new: str) -> None:
        """Move an environment's facts to its new name, and direct later imports there too."""
        if not self.had(f"environments/{old}", "exists"):
            return

        def renamed(facts: dict[str, set[str]]) -> dict[str, set[str]]:
            result: dict[str, set[str]] = {}
            for stem, own in facts.items():
                if f"{stem}/".startswith(f"environments/{old}/"):
                    stem = f"environments/{new}{stem.removeprefix(f'environments/{old}')}"
                moved = (fact.removesuffix(old) + new if f" {fact}".endswith(f" in {old}") else fact for fact in own)
                result.setdefault(stem, set()).update(moved)
            return result

        self._earlier, self._now = renamed(self._earlier), renamed(self._now)
        self.former_names[new] = sorted({*self.former_names.get(new, ()), *self.former_names.pop(old, ()), old} - {new})
        self.add(f"environments/{old}", "exists")
        self.renames = {name: new if to.casefold() == old.casefold() else to for name, to in self.renames.items()}

    def changed(self) -> dict[str, bytes]:
        """Return the file to write, if the record has changed."""
        content = self._content()
        return {FILE: content} if self._now and content != self._as_read else {}

    def _content(self) -> bytes:
        brought = {stem: sorted(facts) for stem, facts in self._now.items()}
        data: dict[str, object] = {"map": self.renames, "vault_prefix": self.vault_prefix, "jobs": self.engines}
        data["brought"] = brought
        data |= {"renamed": self.former_names} if self.former_names else {}
        return f"{json.dumps(data, indent=1, sort_keys=True)}\n".encode()


def read_record(root: Path) -> ImportRecord:
    """Read a workspace's record, which is empty if there is none."""
    try:
        return ImportRecord((root / FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return ImportRecord()
    except OSError as failure:
        message = f"The file cannot be read: {failure.strerror}."
        raise Refusal(Problem("unreadable", message, "Check its permissions.", FILE)) from None


def _texts(data: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in data.items()}
