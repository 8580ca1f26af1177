"""Rename the environments that an earlier import brought under other names than `--map` gives them this time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from configsvc.importers.found import Found
from configsvc.importers.writer import names
from configsvc.importers.writer.record import Record
from configsvc.model.problems import Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.sdk.edits import Saved
from configsvc.sdk.environments import rename_in
from configsvc.workspace.draft import Draft


class Renamed(NamedTuple):
    names: dict[str, str]
    """The new name for each old one."""
    remapped: dict[str, str]
    """Those whose old name came from an earlier `--map`, which may have been meant for another source."""
    notes: list[Problem]
    saved: Saved


def follow_map(draft: Draft, found: Found, given: Sequence[tuple[str, str]], record: Record, remap: bool) -> Renamed:
    """Rename in the draft and in the record. Without `remap`, an environment that `--map` named earlier stays."""
    result, before = Renamed({}, {}, [], Saved([], [])), Snapshot(draft.before)
    spellings, existing = found.environments if given else set(), before.environment_names
    earlier = record.mapping(existing)
    record.remember(given)
    old_names = names.environments(spellings, earlier, existing, [])
    # Without the workspace's spellings, so that a change of letter case is a change too.
    was, wanted = (names.environments(spellings, renames, {}, []) for renames in (earlier, record.mapping(existing)))
    groups = names.adjusted("group", found.groups, before.group_names, [])
    keys = {ours: {f"{ours}.{name}" for name in found.groups[group].variables} for group, ours in groups.items()}
    jobs = set(names.adjusted("job", found.jobs, before.job_names, []).values())
    stems = [*(f"schemas/{name}" for name in keys), *(f"schemas/jobs/{name}" for name in jobs)]

    def holds_only_this_source(environment: str) -> bool:
        for place in before.places(environment):
            if place.job and place.job not in jobs:
                return False
            if group := before.group(place.group or ""):
                exported = {variable.key for variable in group.variables.values() if variable.export}
                if group.name not in keys or (record.keys_in(place.stem) & exported) - keys[group.name]:
                    return False
        return True

    targets = defaultdict(set)
    for spelling in sorted(spellings):
        targets[old_names[spelling]].add(wanted[spelling])
    waiting = {}
    for spelling in sorted(spellings):
        old, new = old_names[spelling], wanted[spelling]
        if new in (was[spelling], old) or not any(record.has_in(old, stem) for stem in stems):
            continue
        is_remapped = old.casefold() != spelling.casefold() and spelling.casefold() in map(str.casefold, earlier)
        if old not in existing.values():
            if new.casefold() in existing and not is_remapped:  # Someone has renamed it by hand.
                record.rename_environment(old, existing[new.casefold()])
        elif len(targets[old]) > 1 or (is_remapped and not (remap and holds_only_this_source(old))):
            result.notes.append(_stays(old, new))
        else:
            waiting[old] = new
            result.remapped.update({old: new} if is_remapped else {})
    _rename_all(draft, waiting, record, result)
    record.remember(given)
    return result


def _rename_all(draft: Draft, waiting: dict[str, str], record: Record, result: Renamed) -> None:
    """One rename may free the name that another needs, so the order is found by trying."""
    while waiting:
        taken = Snapshot(draft.after).environment_names
        old = next((old for old, new in waiting.items() if taken.get(new.casefold(), old) == old), min(waiting))
        new = waiting.pop(old)
        if taken.get(new.casefold(), old) == old:
            moved = rename_in(draft, old, new)
            record.rename_environment(old, new)
            result.names[old] = new
            result.saved.files.extend(moved.files)
            result.saved.warnings.extend(moved.warnings)
            result.notes.append(Problem("renamed", f"The environment {old} is renamed to {new}."))
        elif result.remapped.pop(old, None) and new not in waiting:
            result.notes.append(_stays(old, new))
        else:
            message = f"An earlier import brought {old}, which cannot be renamed, since {new} exists already."
            hint = f"Copy any edits that you want to keep to {new}, run `ctx env remove {old}`, and import again."
            raise Refusal(Problem("exists", message, hint))


def _stays(old: str, new: str) -> Problem:
    message = f"The environment {old} stays beside {new}, since it may also hold another source's values."
    return Problem("not-renamed", message, f"If it does not, run `ctx env remove {old}`.")
