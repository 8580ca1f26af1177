"""Build the inputs and results that are recorded of a run, without the values that must be left out.

None of this is needed to start a job, so it is done afterwards. `store/run_details.py` limits the total size.
"""

from collections.abc import Iterator, Mapping, Sequence

from configsvc.commands.run.omissions import Omissions
from configsvc.model import runs
from configsvc.model.data import Data, as_json, texts_in
from configsvc.model.definitions import UNSET, Layer, Reading, Reference, references
from configsvc.model.passwords import holds_password, may_be_secret, may_hold_secret, may_name_secret
from configsvc.model.runs import Input, Result
from configsvc.model.variables import Variable, global_name
from configsvc.runner.tree.unrecorded import Unrecorded, omission_of_variable

_SOURCES = {Layer.STATE: runs.STATE, Layer.LOAD: runs.LOAD, Layer.PARENT: runs.PARENT, Layer.SET: runs.SET}
_MAX_RESULTS = 100
_DISTINCTIVE_LENGTH = 8
"""Two unrelated values do not share a text of this length by chance."""


class _Filter:
    """Decides by its text whether a value may be recorded."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._unrecorded = Unrecorded(texts)

    def omission(self, data: Data, *other_forms: Data) -> str | None:
        try:
            size = len(as_json(data).encode())
        except UnicodeEncodeError:
            return runs.NOT_TEXT
        if size > runs.MAX_VALUE_BYTES:  # It would not be stored, so it is not searched either.
            return runs.TOO_LARGE
        if reason := self._unrecorded.reason(data, *other_forms):
            return reason
        return runs.PASSWORD if any(map(_looks_like_password, (data, *other_forms))) else None

    def path(self, file: str | None) -> str | None:
        """Return a path that may be recorded. OS variables have been expanded in it."""
        return None if file is None or self._unrecorded.reason(file) else file.encode(errors="replace").decode()


def credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the texts of the OS variables that look like credentials, which a `--set` or a result may repeat."""
    return {
        text: runs.PASSWORD
        for name, text in environ.items()
        if len(text) >= _DISTINCTIVE_LENGTH and name not in runs.FOLDER_VARIABLES and may_name_secret(name, text)
    }


def inputs_of(own: Omissions, included: Sequence[Omissions], texts: Mapping[str, str]) -> list[Input]:
    """Return what a run got from outside the documents.

    `included` are the contexts of the jobs that its engine runs in the same process.
    `texts` are all those that the run leaves out.
    """
    # A run's other inputs do not come from its own cells, and to omit one that is equal by chance would reveal a cell.
    compared = {
        text: reason for text, reason in texts.items() if reason == runs.SECRET or len(text) >= _DISTINCTIVE_LENGTH
    }
    allowed = _Filter(compared)
    by_job = {context.plan.selection.job: context for context in included}
    theirs = [each._replace(name=f"{job}/{each.name}") for job in by_job for each in _variables(by_job[job], allowed)]
    return [*_variables(own, allowed), *theirs, *_references([own, *included], allowed)]


def results_of(
    rows: Sequence[Mapping[str, Data]], declared: Sequence[Variable], texts: Mapping[str, str]
) -> list[Result]:
    """Return the first of the rows that a job returned."""
    allowed, variables = _Filter(texts), {variable.name: variable for variable in declared}

    def is_omitted(name: str, data: Data) -> bool:
        return name not in variables or bool(omission_of_variable([variables[name]], data) or allowed.omission(data))

    found = []
    for row in rows[:_MAX_RESULTS]:
        omitted = [name for name, data in row.items() if is_omitted(name, data)]
        found.append(Result({name: data for name, data in row.items() if name not in omitted}, omitted))
    return found


def _variables(omissions: Omissions, allowed: _Filter) -> Iterator[Input]:
    plan = omissions.plan
    given = {key: entry.winner for key, entry in plan.entries.items() if entry.winner}
    given = {key: winner for key, winner in given.items() if winner.origin.layer in _SOURCES}
    for key in sorted(given):
        source, origin = given[key].source, given[key].origin
        if isinstance(source, Reading):
            kind = runs.ROW if origin.layer is Layer.SET and origin.line else _SOURCES[origin.layer]
            omitted = omissions.reasons.get(key) or allowed.omission(*omissions.forms(key))
            value = None if omitted else source.reveal()
            yield Input(kind, key, value, omitted, source.version, file=allowed.path(origin.file), line=origin.line)
    for key in plan.state_versions:
        if key in plan.entries and key not in given:
            yield Input(runs.STATE, key, unset=True)


def _references(contexts: Sequence[Omissions], allowed: _Filter) -> Iterator[Input]:
    read: dict[Reference, dict[str, Omissions]] = {}
    for context in contexts:
        for key, entry in context.plan.entries.items():
            for reference in references(entry.source):
                read.setdefault(reference, {}).setdefault(global_name(key, context.plan.selection.job), context)
    for reference, readers in sorted(read.items(), key=lambda item: str(item[0])):
        reading = next(iter(readers.values())).plan.readings.get(reference)
        omitted = next(filter(None, (context.reasons.get(reference) for context in contexts)), None)
        if isinstance(reading, Reading):
            omitted = omitted or allowed.omission(reading.reveal())
            found = Input(runs.REFERENCE, str(reference), None, omitted, reading.version)
            yield found if omitted else found._replace(value=reading.reveal(), read_by=tuple(sorted(readers)))
        elif reading and reading.code == UNSET:
            yield Input(runs.REFERENCE, str(reference), None, omitted if omitted == runs.SECRET else None, unset=True)


def _looks_like_password(data: Data) -> bool:
    return holds_password(data) or any(map(may_hold_secret, texts_in(data))) or _has_password_item(data)


def _has_password_item(data: Data) -> bool:
    if isinstance(data, dict):
        named = any(may_be_secret(name, str(item)) for name, item in data.items() if isinstance(item, str | int))
        return named or _has_password_item(list(data.values()))
    return isinstance(data, list) and any(map(_has_password_item, data))
