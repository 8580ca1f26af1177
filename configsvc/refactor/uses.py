"""Rewrite each job's `uses`, so that it gets the variables that it got before and no others."""

from collections import defaultdict

from configsvc.documents.schemas import Schema, Use
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.model.renames import Declared
from configsvc.refactor.edits import Documents
from configsvc.refactor.targets import Targets


def rewrite_uses(targets: Targets, documents: Documents) -> None:
    """Plan the edits, and give the jobs in `targets.new` their new uses."""
    touched = {variable.schema for target in targets.changed.values() for variable in (target.new, *target.sources)}
    touched.update(targets.renames.groups)
    for job in targets.snapshot.jobs():
        if job.label in touched or any(use.group in touched for use in job.uses):
            uses = _new_uses(job, targets, touched)
            targets.new[job.label] = targets.new[job.label]._replace(uses=tuple(filter(None, uses)))
            if uses != list(job.uses):
                written = documents[job.file].data.get("uses")
                items, edits = (
                    written if isinstance(written, list) else [written],
                    documents.edits[job.file].lists["uses"],
                )
                _follow_comments(uses, job, targets, documents)
                for at, use in enumerate(uses):
                    if at >= len(job.uses):
                        edits.added += [f"- {flow(_as_data(use, None))}\n"] if use else []
                    elif use != job.uses[at]:
                        edits.replaced[at] = _as_data(use, items[at]) if use else None


def _follow_comments(uses: list[Use | None], job: Schema, targets: Targets, documents: Documents) -> None:
    """Where two uses are merged and only one has a comment, put the result in the place of that one."""
    if None not in uses:
        return
    has_comment = [bool(Movable.of(text, job.file).comments()) for text in documents[job.file].item_excerpts("uses")]
    plain = {(use.group, use.prefix): at for at, use in enumerate(uses[: len(job.uses)]) if use and not has_comment[at]}
    for at, old in enumerate(job.uses):
        successor = targets.renames.schema(old.group), old.prefix
        if uses[at] is None and has_comment[at] and successor in plain:
            other = plain.pop(successor)
            uses[at], uses[other] = uses[other], None


def _new_uses(job: Schema, targets: Targets, touched: set[str]) -> list[Use | None]:
    """Return what each use becomes, or None if it is not needed, followed by the uses to add."""
    renames = targets.renames
    wanted: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for use in (Use(job.label, None, "", 0), *job.uses):
        for name in use.names or targets.old[use.group].variables:
            if (new := renames.variable(Declared(use.group, name))).schema != job.label:
                wanted[new.schema, use.prefix][new.name] = None

    def is_whole(group: str, prefix: str) -> bool:
        return len(wanted[group, prefix]) == len(targets.new[group].variables)

    uses: list[Use | None] = []
    missing = {key: dict(names) for key, names in wanted.items()}
    for use in job.uses:
        group = renames.schema(use.group)
        left = missing.get((group, use.prefix), {})
        moved = (renames.variable(Declared(use.group, name)) for name in use.names or ())
        names = [new.name for new in moved if new.schema == group and new.name in left] if use.names else list(left)
        for name in names:
            left.pop(name, None)
        if use.group not in touched and group not in touched:
            uses.append(use)
        elif not use.names and is_whole(group, use.prefix) and (names or not wanted[group, use.prefix]):
            uses.append(use._replace(group=group))
        else:
            uses.append(use._replace(group=group, names=tuple(dict.fromkeys(names))) if names else None)
    positions = {(use.group, use.prefix): at for at, use in enumerate(uses) if use}
    for (group, prefix), left in missing.items():
        if left and (group, prefix) in positions and (last := uses[positions[group, prefix]]):
            uses[positions[group, prefix]] = last._replace(names=(*(last.names or ()), *left))
        elif left:
            uses.append(Use(group, None if is_whole(group, prefix) else tuple(left), prefix, 0))
    return uses


def _as_data(use: Use, written: Plain) -> Plain:
    """Write a use in the form of the one that it replaces, if that form can express it."""
    if not isinstance(written, dict) and not use.prefix and len(use.names or ()) < 2:
        return ".".join((use.group, *(use.names or ())))
    data: dict[str, Plain] = {**(written if isinstance(written, dict) else {}), "group": use.group}
    data |= {"prefix": use.prefix} if use.prefix else {}
    return data | {"variables": list(use.names)} if use.names else data
