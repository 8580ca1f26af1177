"""Remember whether nested values were flattened, and refuse a switch that would leave them in both shapes."""

from collections.abc import Mapping
from itertools import accumulate

from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.incoming import Incoming
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import listed


def remember_flattening(
    choices: Mapping[str, bool], incoming: Incoming, files: FileEditor, record: ImportRecord
) -> None:
    """Add the choices to the record, or raise Refusal while a group has the variables of the other choice."""
    switched = {key.partition(".")[2]: new for key, new in choices.items() if record.flattened.get(key, new) != new}
    for owner in incoming.groups.values() if switched else ():
        if schema := files.schema(owner.stem):
            wholes = {*switched, *(whole for name in owner.columns for whole in _wholes(name))}
            left = [
                name
                for name in sorted(schema.variables.keys() - owner.columns.keys())
                if name in wholes or any(whole in owner.columns for whole in _wholes(name))
            ]
            if left:
                old, new = ("--no-flatten", "--flatten") if any(switched.values()) else ("--flatten", "--no-flatten")
                message = f"An import with {new} would repeat {listed(left, 6)} under other names."
                hint = f"Use {old}, as before. To switch, first delete the old variables and their values."
                raise Refusal(Problem("flatten-changed", message, hint, schema.file))
    record.flattened |= choices


def _wholes(name: str) -> list[str]:
    """List the names of the mappings that a dotted name is inside."""
    return list(accumulate(name.split(".")[:-1], "{}.{}".format))
