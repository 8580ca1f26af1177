"""Find the changes of `seal_to` in a diff. They decide who can open an environment's sealed values."""

from collections.abc import Iterator
from typing import NamedTuple

from configsvc.model.diff import SEAL_TO, Declaration, Diff
from configsvc.model.problems import Problem


class KeyChange(NamedTuple):
    environment: str
    added: list[str]
    removed: list[str]


def is_key_change(item: Declaration) -> bool:
    return (item.what, item.option) == ("environment", SEAL_TO)


def key_changes(diff: Diff) -> list[KeyChange]:
    """Return the public keys that each environment gains and loses."""
    found = []
    for item in filter(is_key_change, diff.declarations):
        old, new = (set(text.split(", ") if text else ()) for text in (item.old, item.new))
        found.append(KeyChange(item.name, sorted(new - old), sorted(old - new)))
    return found


def rolled_back_key_warnings(diff: Diff) -> Iterator[Problem]:
    """Warn that a rollback changes `seal_to`, since the keys on the runners and servers do not go back with it."""
    for environment, added, removed in key_changes(diff):
        if added:
            message = f"This puts {', '.join(added)} back into `seal_to`, so whoever holds that opens the secrets."
            hint = f"If the key was lost or leaked, remove it again and run `ctx secret reseal --env {environment}`."
            yield Problem("key-restored", message, hint, environment=environment, warning=True)
        if removed:
            message = (
                f"This takes {', '.join(removed)} out of `seal_to`. "
                "A runner or server with no other key cannot open the sealed values of that revision."
            )
            hint = f"Put the key back in the files, run `ctx secret reseal --env {environment}`, and push."
            yield Problem("key-removed", message, hint, environment=environment, warning=True)
