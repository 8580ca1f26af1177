"""Turn merge conflicts into problems that show both values. A value written for a secret variable is masked."""

from collections.abc import Iterable

from configsvc.documents.contents import InMemory
from configsvc.documents.layout import is_rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import marked_reference, stored_secret_kind
from configsvc.documents.yaml.parser import Mapping, Scalar
from configsvc.model.definitions import MASK, Reference
from configsvc.model.kinds import KINDS
from configsvc.model.passwords import masked_text
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import SEALED
from configsvc.model.sealed import ids_of
from configsvc.review.merge.data import VARIABLE_SECTIONS, Part, as_yaml
from configsvc.review.merge.documents import Conflict, Contents, subject

_MAX_LENGTH_SHOWN = 200


def describe(conflicts: list[Conflict], marked: Iterable[str], *versions: Contents) -> list[Problem]:
    """Return a problem for each conflict. A variable is secret if any version says so, or if it is in `marked`.

    `marked` holds the names, as `GROUP:NAME`, of the variables that the store knows to be secret.
    """
    snapshots = [Snapshot(InMemory(version)) for version in versions] if conflicts else []
    schemas = [schema for snapshot in snapshots for schema in snapshot.groups() + snapshot.jobs()]
    secrets = {
        n for schema in schemas for v in schema.variables.values() if v.secret for n in (v.name, v.exported_name)
    }
    secrets |= {name.partition(":")[2] for name in marked}
    return [_problem(conflict, tuple(secrets)) for conflict in conflicts]


def _problem(conflict: Conflict, secrets: tuple[str, ...]) -> Problem:
    file, keys, mine, theirs, _ = conflict
    folders = file.split("/")[:-1]
    environment = folders[1] if folders[0] == "environments" and folders[1:] else None
    if not keys:
        here, there = ("deleted", "changed") if mine is None else ("changed", "deleted")
        return Problem("conflict", f"This file is {here} here, and {there} in the store.", "", file, None, environment)
    name = subject(file, keys)
    # An override may put a group or a prefix before the name.
    is_secret = name.endswith(secrets) and keys[2:] in ((), ("default",))
    is_fallback = folders[0] == "schemas" and keys[:2] in (("fallback",), ("fallback", "values"))
    if is_fallback:
        is_secret = name.endswith(secrets) or not keys[2:]
    if is_rollout(file) and keys == ("set",):
        is_secret = True  # One side is not a mapping, so the other would show all its values.
    here = _sealed(mine) or (MASK if is_secret and mine is not None and not _is_valid_reference(mine) else _shown(mine))
    # The store may hold a literal, if the variable is marked secret only in the local files so far.
    is_hidden = is_secret and theirs is not None and not _is_reference(theirs)
    there = _sealed(theirs) or (MASK if is_hidden else _shown(theirs))
    what = f"Its option {keys[2]}" if keys[0] in VARIABLE_SECTIONS and keys[2:] else "It"
    what = "Its fallback" if is_fallback and keys[2:] else what
    message = f"{what} is {here} here, and {there} in the store."
    line = None if mine is None or isinstance(mine, dict) else mine.line
    return Problem("conflict", message, _reseal_hint(conflict, environment), file, line, environment, name)


def _reseal_hint(conflict: Conflict, environment: str | None) -> str:
    if not (sides := resealed_sides(conflict)):
        return ""
    if sides[1:]:
        return "Both are sealed to other keys than before, so either may be the old secret. Use `ctx secret set` again."
    resealed, keep = ("Yours", "theirs") if sides == ["mine"] else ("The store's", "mine")
    return (
        f"{resealed} is sealed to other keys than before, so it may be the old secret, only resealed. Pull with "
        f"--keep {keep} and run `ctx secret reseal --env {environment}`, or set the right one with `ctx secret set`."
    )


def resealed_sides(conflict: Conflict) -> list[str]:
    """Return the sides whose value is sealed to other keys than the base's.

    Such a value may be the old secret or a new one. Only a private key could tell, so the user has to choose.
    """
    base, sides = _key_ids(conflict.base), {"mine": conflict.mine, "theirs": conflict.theirs}
    return [side for side, part in sides.items() if base and _key_ids(part) not in ((), base)]


def _key_ids(part: "Part | None") -> tuple[str, ...]:
    target = part.entries.get(SEALED.name) if isinstance(part, Mapping) else None
    return ids_of(target.text) if isinstance(target, Scalar) else ()


def _sealed(part: "Part | None") -> str | None:
    """Return a sealed value's short id, a mask for other text in its place, or None if the part is something else."""
    if not (isinstance(part, Mapping) and isinstance(target := part.entries.get(SEALED.name), Scalar)):
        return None
    return str(Reference(SEALED.name, target.text)) if stored_secret_kind(part, needs_key=False) else MASK


def _is_reference(part: Part) -> bool:
    if not (isinstance(part, Mapping) and part.entries):
        return False
    reserved = {name for name, kind in KINDS.items() if kind.reserved_in_json}
    return part.entries.keys() <= {*reserved, "version"} or _is_valid_reference(part)


def _is_valid_reference(part: Part) -> bool:
    """Return whether a draft's value is certainly a reference, and not a password that was typed in its place."""
    if not isinstance(part, Mapping):
        return False
    if not (found := marked_reference(part)):
        name = stored_secret_kind(part, needs_key=True)
        return bool(name) and part.entries.keys() <= {name, "version"}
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
    text = masked_text(as_yaml(part))
    return text if len(text) <= _MAX_LENGTH_SHOWN else f"{text[: _MAX_LENGTH_SHOWN - 3]}..."
