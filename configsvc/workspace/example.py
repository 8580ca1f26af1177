"""Create a new workspace from the bundled example, for `ctx init`."""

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
    """Copy the example and return the paths written. Refuse if schemas/ or environments/ is not empty."""
    workspace = Workspace(root)
    if taken := [name for name in TOP_FOLDERS if workspace.entries(name)]:
        message = f"{root / taken[0]} already exists and is not empty."
        raise Refusal(Problem("exists", message, "Name another folder: ctx init DIR."))
    package = Path(__file__).parents[1]
    # A wheel has the example inside the package. A checkout has it at the top of the repository.
    example = package / "example" if (package / "example").is_dir() else package.parent
    draft = Draft(workspace)
    for file in (file for name in TOP_FOLDERS for file in (example / name).rglob("*") if file.is_file()):
        draft.write(file.relative_to(example).as_posix(), file.read_bytes())
    others = {} if os.path.lexists(root / ".gitignore") else {".gitignore": _IGNORED}
    draft.save(last=others)
    return [*draft.changed, *others]
