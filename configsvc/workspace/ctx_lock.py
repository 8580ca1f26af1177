"""Read and write `ctx.lock`, which records the revision that a workspace's files are based on.

The caller decides whether to trust it.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.writer import plain
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import COMMIT

FILE = "ctx.lock"

_HEADER = "# The revision that these files are based on. ctx push and ctx pull write this; commit it with them.\n"
_FIELDS = {
    "revision": "[1-9][0-9]{0,8}",
    "digest": "[0-9a-f]{64}",
    "commit": f"({COMMIT.pattern})?",
    "pulled": "[0-9a-f ]*",
    "store": "[a-z]*",
}
_HINT = f"Restore it from git, or delete it: `ctx pull` then compares the files with the store and writes a new {FILE}."


class Lock(NamedTuple):
    revision: int
    digest: str
    commit: str | None = None
    """git's HEAD when the lock was written."""
    pulled: frozenset[str] = frozenset()
    """Fingerprints of the changes that were pulled but are not in this commit."""
    store: str | None = None
    """`local` for the workspace's own store, and `named` for any other. None if the lock does not say."""
    once_secret: frozenset[str] = frozenset()
    """The `global_name` of each variable that was secret in some revision, but is not marked secret in the files."""

    @property
    def content(self) -> bytes:
        commit = f'commit: "{self.commit}"\n' if self.commit else ""
        pulled = f'pulled: "{" ".join(sorted(self.pulled))}"\n' if self.pulled else ""
        store = f"store: {self.store}\n" if self.store else ""
        names = f"once_secret: {json.dumps(sorted(self.once_secret), ensure_ascii=False)}\n" if self.once_secret else ""
        return f'{_HEADER}revision: {self.revision}\ndigest: "{self.digest}"\n{commit}{pulled}{store}{names}'.encode()


def read(root: Path) -> Lock | None:
    return parse(Workspace(root).read(FILE)) if (root / FILE).exists() else None


def parse(content: bytes) -> Lock:
    """Parse a lock file. Unknown keys are ignored, so that later releases can add some."""
    if marker := re.search(rb"(?m)^(<{7}|={7}|>{7})", content):
        hint = "Finish the merge of the other files, and keep the side with the higher revision here."
        line = content.count(b"\n", 0, marker.start()) + 1
        raise Refusal(Problem("bad-lock", "This file contains git's conflict markers.", hint, FILE, line))
    try:
        root, problems = nodes.parse(content, FILE)
        refuse_errors(problems)
    except Refusal as refusal:
        raise Refusal(refusal.problems[0]._replace(code="bad-lock", hint=_HINT)) from None
    data, found = plain(root), []
    for name, pattern in _FIELDS.items():
        value = (data.get(name) if isinstance(data, dict) else None) or ""
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise Refusal(Problem("bad-lock", f'Its "{name}" is missing, or not as ctx wrote it.', _HINT, FILE))
        found.append(value)
    names = data.get("once_secret") if isinstance(data, dict) else None
    once_secret = frozenset(map(str, names if isinstance(names, list) else ()))
    return Lock(int(found[0]), found[1], found[2] or None, frozenset(found[3].split()), found[4] or None, once_secret)
