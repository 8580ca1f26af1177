"""Find stored state that the documents no longer have a name for, and say how to mend it."""

from collections import defaultdict
from collections.abc import Iterable
from shlex import join

from configsvc.model.problems import Problem
from configsvc.model.state_renames import KINDS, VARIABLE, WITHIN, StateKey, StateRename
from configsvc.model.text import counted
from configsvc.review.state_renames import Names

_MAX_WARNINGS = 10


def stranding_warnings(old: Names, new: Names, keys: Iterable[tuple[StateKey, StateKey]]) -> list[Problem]:
    """Warn of the state that a change strands. Each variable is given by its key before and after the change."""
    stranded: dict[tuple[str, str, str], list[StateKey]] = defaultdict(list)
    for before, after in keys:
        if not after.is_displaced and (kind := new.lacking(after)) and not old.lacking(before):
            stranded[kind, getattr(after, kind), after.job if kind == VARIABLE else ""].append(after)
    problems = []
    for (kind, name, _), found in list(stranded.items())[:_MAX_WARNINGS]:
        within = getattr(found[0], WITHIN[kind]) if kind in WITHIN else ""
        come = new.of(kind, within) - old.of(kind, within) if kind in KINDS else set()
        message = (
            f"This change leaves {counted(len(found), 'state value')} behind with the {kind} {name}. "
            "Under a new name, a job would start from its starting value."
        )
        hint = _mending(found[0], kind, come.pop() if len(come) == 1 else "NEW", "once this is published")
        problems.append(Problem("stranded-state", message, hint, warning=True))
    if len(stranded) > _MAX_WARNINGS:
        message = f"It also leaves state behind with {counted(len(stranded) - _MAX_WARNINGS, 'other name')}."
        problems.append(Problem("stranded-state", message, "`ctx state list` marks it.", warning=True))
    return problems


def stranded_beside(key: StateKey, stranded: Iterable[tuple[str, StateKey]], names: Names) -> Problem | None:
    """Return an error if a variable without state differs from stranded state only in names that the files lack."""
    for kind, other in stranded:
        old, new = getattr(other, kind), getattr(key, kind)
        if _may_have_become(other, key, names):
            message = (
                f"{key.variable} has no state for the {kind} {new}, and there is state for the {kind} {old}, "
                "which the files do not have."
            )
            return Problem(
                "stranded-state", message, f"Pull, if your files are out of date. {_mending(other, kind, new, 'first')}"
            )
    return None


def _may_have_become(old: StateKey, key: StateKey, names: Names) -> bool:
    while (kind := names.lacking(old)) and (new := getattr(key, kind)) and new != getattr(old, kind):
        old = old.renamed(kind, new)
    return old == key


def unclear_rename(rename: StateRename) -> Problem:
    message = (
        f"{rename.actor} renamed {rename}, and now both names are in use. "
        f"It is not clear which of them should have the state of {rename.old}."
    )
    hint = (
        f"Publish the rename before you use the name {rename.old} again. "
        f"If the rename was abandoned, run `ctx rename cancel {rename.arguments}`."
    )
    return Problem("unclear-rename", message, hint)


def _mending(key: StateKey, kind: str, new: str, when: str) -> str:
    options = zip(("--env", "--job", "--instance", "--customer"), key, strict=False)
    reset = join(
        ["ctx", "state", "reset", *(word for flag, name in options if name for word in (flag, name)), key.variable]
    )
    if kind in KINDS:
        move = StateRename(kind, getattr(key, kind), new, key.job)
        mend = f"run `ctx state move {move.arguments}` {when}"
    else:
        mend = f"copy what `ctx state list` shows with `ctx state set --instance {new}`, and reset the old state"
    return f"If it was renamed, {mend}. If it was removed, reset its state, as in `{reset}`."
