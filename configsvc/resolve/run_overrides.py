"""The layers that a run brings: loaded files, its parent's values and `--set`. All are literal, and typed like any."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from configsvc.documents.name_lookup import only_reading
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import Assignment, Definition, Layer, Literal, Origin, inputs
from configsvc.model.problems import BadValue, Problem, closest, unknown
from configsvc.model.variables import VARIABLE_NAME
from configsvc.resolve.order import in_order
from configsvc.resolve.parent_values import Passed, gives_way
from configsvc.resolve.plan import Entry, Plan, narrowed
from configsvc.resolve.secrecy import secret_keys

_NAMES_SHOWN = 10


class Names:
    """What the names that a runner uses mean in a plan."""

    def __init__(self, plan: Plan) -> None:
        self._entries = plan.entries
        self._exported: dict[str, set[str]] = defaultdict(set)
        self._unexported: dict[str, set[str]] = defaultdict(set)
        self._bare: dict[str, set[str]] = defaultdict(set)
        for name, key in plan.selected:
            (self._exported if plan.entries[key].variable.export else self._unexported)[name].add(key)
        for key, entry in plan.entries.items():
            self._bare[entry.variable.name].add(key)

    def find(self, name: str, *, selected_only: bool = False) -> str | None:
        """The key that a name means, if any. Raises if it could mean two."""
        readings = self._exported.get(name) or self._unexported.get(name)
        if not readings and not selected_only:
            readings = self._bare.get(name)
        return only_reading(name, {*(readings or ()), *([name] if name in self._entries else ())})

    def bind(self, name: str) -> str:
        if key := self.find(name):
            return key
        raise BadValue.of(unknown("variable", name, self.spellings(name), "in this context"))

    def in_own_case(self, name: str) -> str:
        """The known name that differs from this one only in letter case, else the name itself. Raises if two do."""
        if self.find(name):
            return name
        found = self._by_folded_name.get(name.casefold(), [name])
        if len(found) > 1:
            raise BadValue("ambiguous-name", f'"{name}" could mean {" or ".join(found)}.', "Spell it exactly.")
        return found[0]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted({*self._exported, *self._unexported, *self._bare, *self._entries}):
            found[name.casefold()].append(name)
        return found

    def spellings(self, name: str) -> set[str]:
        """The known names that someone who wrote this one may have meant."""
        return {*self._exported, *self._unexported, *(self._entries if "." in name else ())}


def overridden(
    plan: Plan, assignments: Sequence[Assignment | Passed], holds_secret: Callable[[Data], bool] | None = None
) -> Plan:
    """The plan with these values on top, in their order, and without what only the losers needed."""
    if not assignments:
        return plan
    names, entries, problems = Names(plan), dict(plan.entries), list(plan.problems)
    order = in_order(plan.entries)[0]
    locks, secrets = _locks(plan, order), secret_keys(plan.entries, order)
    strangers: dict[str | None, list[Assignment]] = defaultdict(list)
    key: str | None
    for assignment in assignments:
        if isinstance(assignment, Passed):
            key = assignment.key
            if key in locks:
                problems += [_kept_locked(key, locks[key])] if assignment.stamp else []
            elif not gives_way(assignment, entries):
                definition = Definition(assignment.value, Origin(Layer.PARENT))
                entries[key] = _with(entries[key], definition, assignment.secret or key in secrets)
            continue
        name, value, origin = assignment
        try:
            # A loaded file is shared among jobs: its `host` is not meant for the job that gets that as `dwh_host`.
            key = names.find(name, selected_only=True) if origin.layer is Layer.LOAD else names.bind(name)
        except BadValue as failure:
            problems.append(failure.problem._replace(file=origin.file, line=origin.line))
            continue
        if key is None:
            strangers[origin.file].append(assignment)
        elif key in locks:
            source = entries[key].source
            if (
                origin.layer is Layer.LOAD
                and isinstance(source, Literal)
                and as_text(source.data) == as_text(value.reveal())
            ):
                continue  # An export that is loaded back repeats it.
            why = "It is locked" if locks[key] == key else f"The locked {locks[key]} is computed from it"
            message = f"{why}, so {'a loaded file' if origin.file else origin} cannot change it."
            hint = "Change it in the environment's files instead."
            problems.append(Problem("locked", message, hint, origin.file, origin.line, variable=key))
        else:
            is_secret = key in secrets or (holds_secret is not None and holds_secret(value.reveal()))
            entries[key] = _with(entries[key], Definition(value, origin), is_secret)
    problems += [_unknown_names(unused, names) for unused in strangers.values()]
    return narrowed(plan._replace(entries=entries, problems=tuple(problems)), plan.selected)


def _with(entry: Entry, definition: Definition, secret: bool) -> Entry:
    """What stands in for a secret is one too."""
    variable = entry.variable._replace(secret=secret or entry.variable.secret)
    return Entry(variable, (*entry.definitions, definition), entry.problem)


def _kept_locked(key: str, lock: str) -> Problem:
    why = "It is locked" if lock == key else f"The locked {lock} is computed from it"
    return Problem("locked", f"{why}, so it does not take the parent run's value.", variable=key, warning=True)


def _locks(plan: Plan, order: list[str]) -> dict[str, str]:
    """What cannot be changed, each with the locked variable that is the reason. Parameters are meant to be given."""
    locks = {key: key for key, entry in plan.entries.items() if entry.variable.locked}
    for key in reversed(order):
        for needed in inputs(plan.entries[key].source) if key in locks else ():
            if needed in plan.entries and not plan.entries[needed].variable.parameter:
                locks.setdefault(needed, locks[key])
    return locks


def _unknown_names(assignments: list[Assignment], names: Names) -> Problem:
    shown = [_label(assignment) for assignment in assignments[:_NAMES_SHOWN]]
    more = len(assignments) - len(shown)
    message = f"Not in this context, and so ignored: {', '.join(shown)}{f' and {more} more' if more else ''}."
    near = [f'"{match}" for "{name}"' for name in shown if (match := closest(name, names.spellings(name)))]
    hint = f"Did you mean {', '.join(near)}?" if near else "This is fine if the file is shared with other jobs."
    origin = assignments[0].origin
    return Problem("unknown-variable", message, hint, origin.file, origin.line, warning=True)


def _label(assignment: Assignment) -> str:
    """A line such as `c2VjcmV0==` is no name and value, but the tail of a secret that was wrapped."""
    name, value, origin = assignment
    is_name = re.fullmatch(VARIABLE_NAME, name) and as_text(value.reveal()).strip("= ")
    return name if is_name else f"line {origin.line}"
