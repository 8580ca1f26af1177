"""Find the files of a group, job or customer, and rename those of a job or customer."""

import re
from collections.abc import Iterable

from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Renames
from configsvc.model.variables import RUN_CUSTOMER, RUN_JOB
from configsvc.refactor.comparisons import rename_in_comparisons
from configsvc.refactor.rollouts import rename_in_rollouts
from configsvc.workspace.draft import Draft


def group_files(snapshot: Snapshot, name: str) -> list[str]:
    folders = ["schemas", *(f"environments/{environment}" for environment in snapshot.environment_names.values())]
    return [path for folder in folders if (path := snapshot.layout.path(f"{folder}/{name}"))]


def move_job(draft: Draft, old: str, new: str) -> Renames:
    snapshot = Snapshot(draft.after)
    folders = ["schemas/jobs"]
    for environment in snapshot.environment_names.values():
        customers = snapshot.layout.listing(f"environments/{environment}/customers")
        folders += [f"environments/{environment}/jobs", *(f"{customers.folder}/{name}" for name in customers.folders)]
    rename_in_comparisons(draft, snapshot, RUN_JOB, old, new)
    rename_in_rollouts(draft, snapshot, "job", old, new)
    _rename_in(draft, snapshot, folders, old, new)
    return Renames(jobs={old: new})


def move_customer(draft: Draft, old: str, new: str) -> Renames:
    snapshot = Snapshot(draft.after)
    folders = [f"environments/{environment}/customers" for environment in snapshot.environment_names.values()]
    rename_in_comparisons(draft, snapshot, RUN_CUSTOMER, old, new)
    rename_in_rollouts(draft, snapshot, "customer", old, new)
    _rename_in(draft, snapshot, folders, old, new)
    return Renames(customers={old: new})


def _rename_in(draft: Draft, snapshot: Snapshot, folders: Iterable[str], old: str, new: str) -> None:
    """Rename the document and the subfolder of this name in each folder."""
    moves, parents = {}, []
    for folder in folders:
        if path := snapshot.layout.path(f"{folder}/{old}"):
            moves[path] = f"{folder}/{new}.{path.rpartition('.')[2]}"
        if f"{old}/" in draft.workspace.entries(folder):
            parents.append(folder)
    _check_unmentioned(snapshot, {f"{folder}/{old}/" for folder in parents})
    for folder in parents:
        draft.move(f"{folder}/{old}", f"{folder}/{new}")
    draft.move_documents(moves)


def _check_unmentioned(snapshot: Snapshot, folders: set[str]) -> None:
    """Refuse to move a file that a reference or a `load` names, since runners have it at its present path."""
    shapes = {(folder.partition("/")[0].encode(), folder.count("/") - 1) for folder in folders}
    patterns = [re.compile(rb"(?=(%s/(?:[^/]+/){%d}))" % shape) for shape in sorted(shapes)]
    for path, content in snapshot.contents.items() if folders else ():
        lines = content.replace(b"\0", b"").replace(b"\\", b"/").splitlines() if content else []
        for number, line in enumerate(lines, 1):
            text = b"" if line.lstrip().startswith(b"#") else line.partition(b" #")[0]
            named = (found.decode(errors="replace") for pattern in patterns for found in pattern.findall(text))
            if folder := next((each for each in named if each in folders), None):
                message = f"This names a file in {folder}, and the rename would move that folder."
                hint = "Put the file in another folder first, and correct this path."
                raise Refusal(Problem("still-mentioned", message, hint, path, number))
