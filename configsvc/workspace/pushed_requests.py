"""The change requests that were pushed from this workspace. Losing this note costs at worst a needless conflict."""

import json
from contextlib import suppress
from pathlib import Path

from configsvc.model.change_requests import ChangeRequest
from configsvc.model.problems import Refusal
from configsvc.workspace.folder import Workspace

_FILE = ".ctx/requests.json"
KEPT = 50


def mark(request: ChangeRequest) -> str:
    """With its time, since another store has the same numbers."""
    return f"{request.id} {request.created.timestamp()}"


def read(root: Path) -> dict[str, str | None]:
    """By each one's mark, git's HEAD when it was pushed."""
    try:
        return {key: commit and str(commit) for key, commit in json.loads((root / _FILE).read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def add(workspace: Workspace, request: ChangeRequest, commit: str | None) -> None:
    notes = [*read(workspace.root).items(), (mark(request), commit)]
    with suppress(OSError, Refusal):
        workspace.make_state_folder()
        (workspace.root / _FILE).write_text(json.dumps(dict(notes[-KEPT:])))
