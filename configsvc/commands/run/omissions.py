"""Decide which of a context's values and references the record of its run leaves out, and why.

What is computed from such a value is left out too, and so are inputs from which one could be computed again.
"""

from collections.abc import Iterable, Mapping

from configsvc.model.data import Data, texts_in
from configsvc.model.definitions import Layer, Literal, Reading, Reference, inputs, references
from configsvc.model.passwords import passwords_in
from configsvc.model.runs import CELL, FOLDER_VARIABLES, OMISSIONS, PASSWORD, SECRET
from configsvc.model.values import Value
from configsvc.model.variables import Variable
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Entry, Plan
from configsvc.runner.tree.unrecorded import Unrecorded, is_named_as_password, omission_of_variable


class Omissions:
    """The reasons, by a variable's key or by reference. It is made before the job starts, so it does little work."""

    def __init__(self, plan: Plan, values: Mapping[str, Value], inherited: Unrecorded) -> None:
        """`values` may be unknown, as in a refused run. `inherited` is what the run's ancestors leave out."""
        self.plan = plan
        self.reasons: dict[str | Reference, str] = {}
        self._values = values
        self.inherited = inherited
        for key, entry in plan.entries.items():
            if entry.variable.record and not values[key].secret and isinstance(entry.source, Literal | None):
                continue
            reason = self._own_reason(entry)
            self._add(key, reason)
            for reference in references(entry.source):
                self._add(reference, reason or self._reference_reason(reference))
        if self.reasons:
            self._follow_computations()

    def forms(self, name: str | Reference) -> list[Data]:
        """Return the data of a variable or a reference, both as it was given and as the job gets it."""
        if isinstance(name, Reference):
            reading = self.plan.readings.get(name)
            return [reading.reveal()] if isinstance(reading, Reading) else []
        source = self.plan.entries[name].source
        return [*([source.reveal()] if isinstance(source, Reading) else []), self._values[name].reveal()]

    def texts(self) -> dict[str, str]:
        """Return the texts that are left out here, each with its reason."""
        by_strictness = sorted(self.reasons.items(), key=lambda item: -OMISSIONS.index(item[1]))
        found: dict[str, str] = {}
        for name, reason in by_strictness:
            forms = self.forms(name)
            found |= dict.fromkeys(passwords_in(forms) if reason == PASSWORD else (), reason)
            found |= {text: reason for data in forms for text in texts_in(data)}
        return found

    def _own_reason(self, entry: Entry) -> str | None:
        variable = entry.variable
        needed = (self._values[key] for key in inputs(entry.source) if key in self._values)
        if variable.secret or (self._values[variable.key].secret and not any(value.secret for value in needed)):
            return SECRET
        # With `--like`, a value from `--set` takes the place of a cell.
        if any(found.origin.layer is Layer.SET and found.origin.line for found in entry.definitions):
            return CELL
        forms = self.forms(variable.key)
        if reason := omission_of_variable([variable], forms[0]):
            return reason
        return self._reason_in(forms) if isinstance(entry.source, Reading) else None

    def _reference_reason(self, reference: Reference) -> str | None:
        if reference.rules.secret:
            return SECRET
        forms = self.forms(reference)
        name = reference.target.replace("\\", "/").rpartition("/")[2]
        if forms and name not in FOLDER_VARIABLES and is_named_as_password(Variable(f".{name}"), forms[0]):
            return PASSWORD
        return self._reason_in(forms)

    def _reason_in(self, forms: list[Data]) -> str | None:
        return self.inherited.reason(*forms) or (PASSWORD if passwords_in(forms) else None)

    def _follow_computations(self) -> None:
        entries = self.plan.entries
        computed = {key: entry for key, entry in entries.items() if inputs(entry.source) or references(entry.source)}
        needs: dict[str, list[str | Reference]] = {}
        for key in evaluation_order(computed)[0]:
            variables = [needed for needed in inputs(entries[key].source) if needed in entries]
            needs[key] = [*variables, *references(entries[key].source)]
        self._spread_forwards(needs)
        for key in reversed(needs):
            if key in self.reasons and not any(needed in self.reasons for needed in needs[key]):
                for needed in needs[key]:
                    if isinstance(needed, Reference) or not isinstance(entries[needed].source, Literal):
                        self._add(needed, self.reasons[key])
        self._spread_forwards(needs)

    def _spread_forwards(self, needs: Mapping[str, Iterable[str | Reference]]) -> None:
        for key, needed in needs.items():
            for name in needed:
                self._add(key, self.reasons.get(name))

    def _add(self, name: str | Reference, reason: str | None) -> None:
        if reason:
            self.reasons[name] = min(reason, self.reasons.get(name, reason), key=OMISSIONS.index)
