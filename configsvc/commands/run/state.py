"""Save the state that a job returned, once it has exited with 0.

The store saves it in one transaction with the run's success, and only if no other change came in between.
"""

import shlex
import time
from collections.abc import Sequence

from configsvc.commands.shared.stores import Stores
from configsvc.model.data import as_text
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.runs import RunReport
from configsvc.model.state import StateChange, StateValue
from configsvc.model.state_values import text_to_set
from configsvc.model.variables import JOB
from configsvc.resolve.plan import Plan
from configsvc.runner.tree import returns
from configsvc.runner.tree.record import RunRecord

_RETRY_PAUSES = (0.2, 1.0)
"""In seconds. Each attempt may also take the whole timeout."""


def returned_state(plan: Plan, node: RunRecord) -> tuple[list[StateChange], list[Problem]]:
    """Return the changes to save, and a warning for each returned value that must not move its variable."""
    try:
        values = returns.state_values(node)
    except OSError:
        message = "The job succeeded, but its state is not saved, because the run's private folder is gone."
        hint = "Keep the job from deleting it, and set the state with `ctx state set`."
        raise Refusal(Problem("state-not-saved", message, hint)) from None
    changes, warnings = [], []
    for key, entry in plan.entries.items():
        if not entry.variable.state or (name := entry.variable.name) not in values:
            continue
        if entry.is_given:
            reason = f"{entry.definitions[-1].origin} gave this run its value"
        elif node.tree.like:
            reason = "this run repeats another one"
        else:
            changes.append(StateChange(name, values[name], plan.state_versions[key]))
            continue
        warnings.append(_about(plan, "state-given", f"It does not move, because {reason}.", key=key, warning=True))
    return changes, warnings


def interruption_problem(plan: Plan, changes: Sequence[StateChange]) -> Problem:
    """Say that a job which exited with 0 after a signal moves no state, since it may have stopped early."""
    message = "The run was interrupted, so its state does not move."
    hint = f"If the job did finish its work, run: {_set_command(plan, changes)}"
    return _about(plan, "state-not-saved", message, hint)


def save_state(
    stores: Stores, plan: Plan, changes: Sequence[StateChange], end: RunReport, author: str
) -> list[Problem]:
    """Save all the changes or none. Return a warning for each change that came in between, or raise Refusal."""
    try:
        in_between = _save(stores, changes, end, author)
    except Refusal as refusal:
        causes = refusal.problems
    except OSError as failure:
        causes = [Problem("unwritable", f"{stores.location} cannot be written: {failure.strerror}.")]
    else:
        return [_overlap_warning(plan, changes, other) for other in in_between]
    is_certain = all(cause.status is not Status.UNREACHABLE for cause in causes)
    message = f"The job succeeded, but its state {'is not' if is_certain else 'may not be'} saved."
    hint = "Unless `ctx state list` shows the new value, the next run repeats this one's work. To save it, run: "
    raise Refusal(*causes, _about(plan, "state-not-saved", message, hint + _set_command(plan, changes)))


def _save(stores: Stores, changes: Sequence[StateChange], end: RunReport, author: str) -> list[StateValue]:
    """Try again after an outage or a lost reply. The store recognises a run that it has saved already."""
    stores.refuse_missing_store()
    pauses = list(_RETRY_PAUSES)
    while True:
        try:
            return stores.open(create=not stores.is_named).state.save(end, changes, author)
        except Refusal as refusal:
            if refusal.status is not Status.UNREACHABLE or not pauses:
                raise
        time.sleep(pauses.pop(0))


def _overlap_warning(plan: Plan, changes: Sequence[StateChange], other: StateValue) -> Problem:
    who = f"the run {other.run}" if other.run else other.actor
    what = f"reset {other.name}" if other.is_reset else f"set {other.name} to {as_text(other.value)[:100]}"
    message = f"This run's state is not saved, because {who} {what} while it was running."
    hint = f"To use this run's instead, run: {_set_command(plan, changes)}"
    return _about(plan, "state-overlap", message, hint, warning=True)


def _set_command(plan: Plan, changes: Sequence[StateChange]) -> str:
    options = zip(("--env", "--job", "--instance", "--customer"), plan.selection, strict=False)
    pairs = [f"{name}={text_to_set(value, plan.entries[f'{JOB}.{name}'].variable)}" for name, value, _ in changes]
    words = [word for flag, name in options if isinstance(name, str) for word in (flag, name)]
    return shlex.join(["ctx", "state", "set", *pairs, *words])


def _about(
    plan: Plan, code: str, message: str, hint: str = "", key: str | None = None, warning: bool = False
) -> Problem:
    environment, label = plan.selection.environment, plan.selection.label
    return Problem(code, message, hint, environment=environment, variable=key, context=label, warning=warning)
