"""Remember which change requests were pushed from this workspace, in `.ctx/requests.json`.

Losing this file causes at worst an unnecessary merge conflict.
"""

import json
from contextlib import suppress
from pathlib import Path

from configsvc.model.change_requests import ChangeRequest
from configsvc.model.problems import Refusal
from configsvc.workspace.folder import Workspace

_FILE = ".ctx/requests.json"
MAX_REQUESTS = 50


def key_of(request: ChangeRequest) -> str:
    """Return a key for the request. It includes the creation time, since another store uses the same numbers."""
    return f"{request.id} {request.created.timestamp()}"


def read(root: Path) -> dict[str, str | None]:
    """Return git's HEAD at the time of each push, by the request's key."""
    try:
        return {key: commit and str(commit) for key, commit in json.loads((root / _FILE).read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def add(workspace: Workspace, request: ChangeRequest, commit: str | None) -> None:
    entries = [*read(workspace.root).items(), (key_of(request), commit)]
    with suppress(OSError, Refusal):
        workspace.make_state_folder()
        (workspace.root / _FILE).write_text(json.dumps(dict(entries[-MAX_REQUESTS:])))
