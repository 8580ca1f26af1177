"""Let `--map` merge environments that an earlier import created, by undoing that import and doing it again.

That is only done if repeating the earlier import gives exactly the files that it removes, so no edit is lost.
"""

from configsvc.documents.contents import walk
from configsvc.documents.layout import place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found
from configsvc.importers.writer import write as writer
from configsvc.importers.writer.arrange import arrange
from configsvc.importers.writer.imported_json import ImportRecord, read_record
from configsvc.importers.writer.incoming import Incoming
from configsvc.importers.writer.workspace_names import WorkspaceNames
from configsvc.model.problems import Refusal
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace

_GENERATED = (b"", b"fallbacks: true\n")
"""What an import writes in an environment's own file."""


def without_earlier_import(
    workspace: Workspace, found: Found, options: WriteOptions
) -> tuple[Draft, ImportRecord] | None:
    """Return a draft and a record without what this source brought, or None if anything else would go with it."""
    before, earlier = Snapshot(workspace), options._replace(renames=(), prefer=(), vault_prefix=None, seal=False)
    try:
        incoming = arrange(found, before, earlier, Report(), read_record(workspace.root))
        draft, record = _taken_back(workspace, incoming)
        writer.write(draft, found, earlier, record)
    except Refusal:
        return None
    if any(not path.endswith("/") for path in draft.changed):
        return None
    passwords = record.passwords
    draft, record = _taken_back(workspace, incoming)
    record.passwords = passwords  # Someone may have stored them already, so no reference may come to mean another.
    after = Snapshot(draft.after)
    wanted = WorkspaceNames(found, after, options, Report(), read_record(workspace.root)).environments
    moved = {old for spelling, old in incoming.names.environments.items() if wanted[spelling] != old}
    return None if moved & {*wanted.values(), *after.environment_names.values()} else (draft, record)


def _taken_back(workspace: Workspace, incoming: Incoming) -> tuple[Draft, ImportRecord]:
    draft, record = Draft(workspace), read_record(workspace.root)
    schemas = {owner.stem for owner in incoming.owners}
    environments = {f"environments/{name}" for name in incoming.environments}
    customers = {place.customer for place in incoming.selections if place.customer}

    def is_brought(stem: str) -> bool:
        if place := place_of(f"{stem}.yaml"):
            return place.group in incoming.groups or place.job in incoming.jobs or place.customer in customers
        return stem in schemas or stem in environments

    before = draft.before
    paths = [path for path in walk(before) if is_brought(path.rpartition(".")[0])]
    draft.delete(
        *(path for path in paths if path.rpartition(".")[0] not in environments or before.read(path) in _GENERATED)
    )
    for folder in environments:
        if not any(walk(draft.after, [folder])):
            draft.delete(folder)
    record.forget(is_brought)
    return draft, record
