"""Find stored state that the documents no longer have a name for, and say how to mend it."""

from collections import defaultdict
from collections.abc import Iterable
from shlex import join

from configsvc.model.problems import Problem
from configsvc.model.state_renames import ENVIRONMENT, JOB, VARIABLE, StateKey, StateRename, after_renames
from configsvc.model.text import counted
from configsvc.review.state_renames import Names

_MAX_PROBLEMS = 10


def stranding_problems(
    old: Names, new: Names, keys: Iterable[StateKey], moves: list[StateRename], declined: list[StateRename] | None
) -> list[Problem]:
    """Return a problem for each name that a change removes although it has state.

    It is an error if the change also adds a name that may be its successor, unless someone has `declined` that rename.
    If `declined` is None, there are only warnings.
    """
    stranded: dict[tuple[str, str, str], list[tuple[StateKey, StateKey]]] = defaultdict(list)
    for before in keys:
        after = after_renames(before, moves)
        if not after.is_displaced and (kind := new.lacking(after)) and not old.lacking(before):
            stranded[kind, getattr(after, kind), after.within(kind)].append((before, after))
    problems = []
    for (kind, name, within), found in stranded.items():
        before, after = found[0]
        added = new.of(kind, within) - old.of(kind, before.within(kind))
        added -= {move.new for move in moves if (move.kind, move.within) == (kind, within)}
        successors = sorted(each for each in added if kind != JOB or new.of(VARIABLE, each))
        is_settled = declined is None or any(
            each.kind == kind and (each.within, each.old) == (within, name) and each.new in added for each in declined
        )
        spelling = old.snapshot.environment_names | new.snapshot.environment_names
        after = after._replace(environment=spelling[after.environment])
        values = counted(len(found), "state value")
        if successors and not is_settled:
            names = [spelling[each] for each in successors] if kind == ENVIRONMENT else successors
            problems.append(_possible_rename(after, kind, names, values))
        else:
            message = f"This change leaves {values} behind with the {kind} {getattr(after, kind)}."
            problems.append(Problem("stranded-state", message, _mending(after, kind, "NEW"), warning=True))
    problems.sort(key=lambda problem: problem.warning)
    if rest := problems[_MAX_PROBLEMS:]:
        message = f"It also leaves state behind with {counted(len(rest), 'other name')}."
        problems[_MAX_PROBLEMS:] = [Problem("stranded-state", message, "`ctx state list` shows it.", warning=True)]
    return problems


def _possible_rename(key: StateKey, kind: str, successors: list[str], values: str) -> Problem:
    rename = StateRename(kind, getattr(key, kind), successors[0], key.within(kind))
    others = f" and {counted(len(successors) - 1, 'other')}" if successors[1:] else ""
    message = (
        f"This change removes the {kind} {rename.old}, which has {values}, and adds {rename.new}{others}. "
        "It is not clear whether the state should follow."
    )
    move = rename._replace(new="NEW") if others else rename
    hint = (
        f"If it is a rename, run `ctx state move {move.arguments}`. "
        f"If it is not, run `ctx rename cancel {rename.arguments}`, or push the removal by itself. Then push again."
    )
    return Problem(
        "unclear-rename", message, hint, environment=key.environment if ENVIRONMENT in rename.place else None
    )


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
                "stranded-state", message, f"Pull, if your files are out of date. {_mending(other, kind, new)}"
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


def _mending(key: StateKey, kind: str, new: str) -> str:
    move = StateRename(kind, getattr(key, kind), new, key.within(kind))
    reset = join(["ctx", "state", "reset", *key.options, key.variable])
    return (
        f"If it was renamed, run `ctx state move {move.arguments}`. "
        f"If it was removed, reset its state, as in `{reset}`."
    )
