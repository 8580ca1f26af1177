"""Find the names in loaded files that a refactoring would leave without a variable."""

from collections.abc import Iterator

from configsvc.documents.schemas import Load
from configsvc.documents.snapshot import Snapshot
from configsvc.formats import registry as formats
from configsvc.model.definitions import Assignment
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Declared, Renames
from configsvc.workspace.folder import Workspace


def names_left_in_loaded_files(workspace: Workspace, old: Snapshot, renames: Renames) -> Iterator[Problem]:
    """Yield an error for each line that a job would stop getting, and a warning for a file that cannot be checked.

    A loaded file is not a document. It may belong to another program or be on the runners, so it is not rewritten.
    """
    loads = [load for name in old.environment_names.values() for load in old.environment(name).loads]
    loads += [load for job in old.jobs() for load in job.loads or ()]
    if not (loads and (lost := _lost_names(old, renames))):
        return
    for load in {load.path: load for load in loads}.values():
        assignments = _read(workspace, load)
        if assignments is None and renames.exports:
            message = f"{load.path} cannot be read here, and may still have the old exported name."
            yield Problem("old-name", message, "Correct it on the runners.", load.file, load.line, warning=True)
        for name, _, origin in assignments or ():
            if name in lost:
                message = f'Jobs load this file, and would ignore "{name}" in it after the change.'
                yield Problem("still-mentioned", message, lost[name], load.path, origin.line)


def _lost_names(old: Snapshot, renames: Renames) -> dict[str, str]:
    """Return the names that would stop meaning a variable, each with a hint."""
    lost: dict[str, str] = {}
    prefixes = {(use.group, use.prefix) for job in old.jobs() for use in job.uses}
    schemas = old.groups() + old.jobs()
    exported = {variable.exported_name for schema in schemas for variable in schema.variables.values()}
    for schema in schemas:
        for name, variable in schema.variables.items():
            new = renames.variable(Declared(schema.label, name))
            kept = {new.key, new._replace(name=variable.exported_name).key}
            hint = "Write the name that the job gets instead, which does not change."
            lost |= dict.fromkeys({variable.key, variable.qualified_name} - kept - exported, hint)
            if Declared(schema.label, name) in renames.exports and new.name != variable.exported_name:
                for prefix in {"", *(prefix for group, prefix in prefixes if group == schema.label)}:
                    hint = f"Take the line out, and put it back as {prefix}{new.name} after the rename."
                    lost[prefix + variable.exported_name] = hint
    return lost


def _read(workspace: Workspace, load: Load) -> list[Assignment] | None:
    """Return a loaded file's values, or None if it cannot be read on this machine."""
    try:
        content = None if "${" in load.path else workspace.read(load.path)
        options = load.format, load.separator, None, load.encoding
        return None if content is None else formats.read(content, load.path, *options)[0]
    except Refusal:
        return None
