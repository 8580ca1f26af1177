"""Conflicts as problems that show both values, but never what a draft holds in place of a secret's reference."""

from collections.abc import Iterable

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import marked_reference
from configsvc.documents.yaml.parser import Mapping
from configsvc.model.definitions import MASK
from configsvc.model.passwords import masked_text
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import KINDS
from configsvc.review.merge.data import DECLARING, Part, spelled
from configsvc.review.merge.documents import Conflict, Contents, subject

_LONGEST = 200


def describe(conflicts: list[Conflict], marked: Iterable[str], *versions: Contents) -> list[Problem]:
    """A variable counts as secret if any of the versions says so, or the store has its `lasting_name` as `marked`."""
    snapshots = [Snapshot(InMemory(version)) for version in versions] if conflicts else []
    schemas = [schema for snapshot in snapshots for schema in snapshot.groups() + snapshot.jobs()]
    secrets = {name for schema in schemas for name, variable in schema.variables.items() if variable.secret}
    secrets |= {name.partition(":")[2] for name in marked}
    return [_problem(conflict, tuple(secrets)) for conflict in conflicts]


def _problem(conflict: Conflict, secrets: tuple[str, ...]) -> Problem:
    file, keys, mine, theirs = conflict
    folders = file.split("/")[:-1]
    environment = folders[1] if folders[0] == "environments" and folders[1:] else None
    if not keys:
        here, there = ("deleted", "changed") if mine is None else ("changed", "deleted")
        return Problem("conflict", f"This file is {here} here, and {there} in the store.", "", file, None, environment)
    name = subject(file, keys)
    # An override may spell the name with a group or a prefix before it.
    is_secret = name.endswith(secrets) and keys[2:] in ((), ("default",))
    here = MASK if is_secret and mine is not None and not _refers(mine) else _shown(mine)
    # The store holds a literal if only the files mark it secret so far.
    there = MASK if is_secret and theirs is not None and not _is_reference(theirs) else _shown(theirs)
    what = f"Its option {keys[2]}" if keys[0] in DECLARING and keys[2:] else "It"
    message = f"{what} is {here} here, and {there} in the store."
    line = None if mine is None or isinstance(mine, dict) else mine.line
    return Problem("conflict", message, "", file, line, environment, name)


def _is_reference(part: Part) -> bool:
    return isinstance(part, Mapping) and bool(part.entries) and part.entries.keys() <= {*KINDS, "version"}


def _refers(part: Part) -> bool:
    """Return whether a draft's value is certainly a reference, and not a password that was typed in its place."""
    if not isinstance(part, Mapping) or not (found := marked_reference(part)):
        return False
    kind, target = found
    try:
        if kind.check:
            kind.check(target)
    except BadValue:
        return False
    return part.entries.keys() <= {kind.name, "version"}


def _shown(part: "Part | None") -> str:
    if part is None:
        return "deleted"
    text = masked_text(spelled(part))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
