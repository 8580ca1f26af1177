"""The example that `ctx init` starts a workspace from."""

import os
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace

_IGNORED = b"""\
# What `ctx export -o` writes holds real secrets.
context.properties
context.ps1
context.sh
context.txt
/context.json
/context.yaml
kettle.properties
*.env
"""


def start_from_example(root: Path) -> list[str]:
    """Gives the paths written. It never writes into folders that hold something already."""
    workspace = Workspace(root)
    if taken := [name for name in TOP_FOLDERS if workspace.entries(name)]:
        message = f"{root / taken[0]} is there already, and not empty."
        raise Refusal(Problem("exists", message, "Name another folder: ctx init DIR."))
    package = Path(__file__).parents[1]
    # A wheel carries the example inside the package; a checkout has it at its top.
    example = package / "example" if (package / "example").is_dir() else package.parent
    draft = Draft(workspace)
    for file in (file for name in TOP_FOLDERS for file in (example / name).rglob("*") if file.is_file()):
        draft.write(file.relative_to(example).as_posix(), file.read_bytes())
    others = {} if os.path.lexists(root / ".gitignore") else {".gitignore": _IGNORED}
    draft.save(last=others)
    return [*draft.changed, *others]
