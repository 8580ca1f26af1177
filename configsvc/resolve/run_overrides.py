"""Apply loaded files, the parent run's values and `--set` to a plan.

These values are always literal, and are converted and checked like any other.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from configsvc.documents.name_lookup import only_match
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import Assignment, Definition, Layer, Literal, Origin, inputs
from configsvc.model.problems import BadValue, Problem, closest, unknown
from configsvc.model.variables import VARIABLE_NAME
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.parent_values import Passed, child_value_wins
from configsvc.resolve.plan import Entry, Plan, restrict_plan
from configsvc.resolve.secrecy import secret_keys

_MAX_NAMES_SHOWN = 10


class Names:
    """Maps the names that a runner uses to the keys of a plan."""

    def __init__(self, plan: Plan) -> None:
        self._entries = plan.entries
        self._exported: dict[str, set[str]] = defaultdict(set)
        self._unexported: dict[str, set[str]] = defaultdict(set)
        self._bare: dict[str, set[str]] = defaultdict(set)
        self._renamed: dict[str, set[str]] = defaultdict(set)
        """The variables that have `export_as`, by their own names."""
        self._qualified: dict[str, str] = {}
        """Those variables by the names that `--qualify` gives them."""
        for name, key in plan.selected:
            (self._exported if plan.entries[key].variable.export else self._unexported)[name].add(key)
        for key, entry in plan.entries.items():
            variable = entry.variable
            self._bare[variable.exported_name].add(key)
            if variable.export_as:
                self._renamed[variable.name].add(key)
                self._qualified[variable.qualified_name] = key

    def find(self, name: str, *, selected_only: bool = False) -> str | None:
        """Return the key for a name, or None. Raise BadValue if the name is ambiguous."""
        matches = self._exported.get(name) or self._unexported.get(name)
        if not matches and not selected_only:
            matches = self._bare.get(name) or self._renamed.get(name)
        with_group = [name] if name in self._entries else []
        # A file may be an export with `--qualify`, so there a key does not win over an exported name.
        if name in self._qualified and (selected_only or not with_group):
            with_group.append(self._qualified[name])
        return only_match(name, {*(matches or ()), *with_group})

    def bind(self, name: str) -> str:
        if key := self.find(name):
            return key
        raise BadValue.of(unknown("variable", name, self.spellings(name), "in this context"))

    def in_own_case(self, name: str) -> str:
        """Return the known name that differs only in case, or else `name`. Raise BadValue if there are several."""
        if self.find(name):
            return name
        found = self._by_folded_name.get(name.casefold(), [name])
        if len(found) > 1:
            raise BadValue(
                "ambiguous-name", f'"{name}" could mean {" or ".join(found)}.', "Write it in the exact letter case."
            )
        return found[0]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted(
            {*self._exported, *self._unexported, *self._bare, *self._renamed, *self._qualified, *self._entries}
        ):
            found[name.casefold()].append(name)
        return found

    def spellings(self, name: str) -> set[str]:
        """Return the known names from which to suggest a correction for this one."""
        return {*self._exported, *self._unexported, *(self._entries if "." in name else ())}


def apply_overrides(
    plan: Plan, assignments: Sequence[Assignment | Passed], holds_secret: Callable[[Data], bool] | None = None
) -> Plan:
    """Apply these values to the plan in order, and drop the entries that only the replaced definitions needed."""
    if not assignments:
        return plan
    names, entries, problems = Names(plan), dict(plan.entries), list(plan.problems)
    order = evaluation_order(plan.entries)[0]
    locks, secrets = _locks(plan, order), secret_keys(plan.entries, order)
    unknown_by_file: dict[str | None, list[Assignment]] = defaultdict(list)
    key: str | None
    for assignment in assignments:
        if isinstance(assignment, Passed):
            key = assignment.key
            if key in locks:
                problems += [_locked_warning(key, locks[key])] if assignment.stamp else []
            elif not child_value_wins(assignment, entries):
                definition = Definition(assignment.value, Origin(Layer.PARENT))
                entries[key] = _with_definition(entries[key], definition, assignment.secret or key in secrets)
            continue
        name, value, origin = assignment
        try:
            # A loaded file is shared among jobs: its `host` is not meant for the job that gets that as `dwh_host`.
            key = names.find(name, selected_only=True) if origin.layer is Layer.LOAD else names.bind(name)
        except BadValue as failure:
            problems.append(failure.problem._replace(file=origin.file, line=origin.line))
            continue
        if key is None:
            unknown_by_file[origin.file].append(assignment)
        elif key in locks:
            source = entries[key].source
            if (
                origin.layer is Layer.LOAD
                and isinstance(source, Literal)
                and as_text(source.data) == as_text(value.reveal())
            ):
                continue  # An exported file that is loaded again contains the same value.
            why = "It is locked" if locks[key] == key else f"The locked {locks[key]} is computed from it"
            message = f"{why}, so {'a loaded file' if origin.file else origin} cannot change it."
            hint = "Change it in the environment's files instead."
            problems.append(Problem("locked", message, hint, origin.file, origin.line, variable=key))
        else:
            is_secret = key in secrets or (holds_secret is not None and holds_secret(value.reveal()))
            entries[key] = _with_definition(entries[key], Definition(value, origin), is_secret)
    problems += [_unknown_names(unused, names) for unused in unknown_by_file.values()]
    return restrict_plan(plan._replace(entries=entries, problems=tuple(problems)), plan.selected)


def _with_definition(entry: Entry, definition: Definition, secret: bool) -> Entry:
    """Add a definition to an entry. A value that replaces a secret is secret too."""
    variable = entry.variable._replace(secret=secret or entry.variable.secret)
    return Entry(variable, (*entry.definitions, definition), entry.problem)


def _locked_warning(key: str, lock: str) -> Problem:
    why = "It is locked" if lock == key else f"The locked {lock} is computed from it"
    return Problem("locked", f"{why}, so it does not take the parent run's value.", variable=key, warning=True)


def _locks(plan: Plan, order: list[str]) -> dict[str, str]:
    """Map each key that cannot be changed to the locked variable that causes that. Input parameters stay free."""
    locks = {key: key for key, entry in plan.entries.items() if entry.variable.locked}
    for key in reversed(order):
        for needed in inputs(plan.entries[key].source) if key in locks else ():
            if needed in plan.entries and not plan.entries[needed].variable.parameter:
                locks.setdefault(needed, locks[key])
    return locks


def _unknown_names(assignments: list[Assignment], names: Names) -> Problem:
    shown = [_label(assignment) for assignment in assignments[:_MAX_NAMES_SHOWN]]
    more = len(assignments) - len(shown)
    message = f"Not in this context, and so ignored: {', '.join(shown)}{f' and {more} more' if more else ''}."
    near = [f'"{match}" for "{name}"' for name in shown if (match := closest(name, names.spellings(name)))]
    hint = f"Did you mean {', '.join(near)}?" if near else "This is fine if the file is shared with other jobs."
    origin = assignments[0].origin
    return Problem("unknown-variable", message, hint, origin.file, origin.line, warning=True)


def _label(assignment: Assignment) -> str:
    """Return the name to show. A line such as `c2VjcmV0==` may be the end of a wrapped secret, so show its number."""
    name, value, origin = assignment
    is_name = re.fullmatch(VARIABLE_NAME, name) and as_text(value.reveal()).strip("= ")
    return name if is_name else f"line {origin.line}"
