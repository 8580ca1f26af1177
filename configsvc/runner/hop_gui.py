"""Make Hop's GUI open the environment that holds the context.

The GUI has no option for that. It opens the project and the environment that its audit folder lists last, so it gets a
private audit folder that lists only those. Hop's records of executions, which can hold values, stay in that folder too.
"""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from configsvc.model.problems import Problem, Refusal
from configsvc.runner.launchers import launcher_name, link_entries, write

_AUDIT_VARIABLE = "HOP_AUDIT_FOLDER"


def is_started_by(command: Sequence[str]) -> bool:
    name = launcher_name(command)
    if name == "hop-gui-nolog":
        message = "This launcher returns at once, which would end the run and Hop with it."
        raise Refusal(Problem("unknown-launcher", message, "Start hop-gui.bat instead."))
    return name == "hop-gui"


def with_project_option(command: Sequence[str]) -> tuple[str, ...]:
    """Return the command with the GUI's `-project=` spelt as hop-run's option."""
    return tuple(f"-{word}" if word.startswith("-project=") else word for word in command)


def audit_environ(
    project: str, environment: str, install: Path, environ: Mapping[str, str], private: Path
) -> dict[str, str]:
    """Write the private audit folder, and return the OS variable that names it."""
    folder, now = private / "audit", int(time.time() * 1000)
    for kind, name in (("project", project), ("environment", environment)):
        event = {"group": "projects", "type": kind, "name": name, "operation": "open", "date": now}
        write(folder / "projects" / kind / "ctx-open.event", json.dumps(event).encode())
    link_entries(install / (environ.get(_AUDIT_VARIABLE) or "audit"), folder, skip=("executions",))
    return {_AUDIT_VARIABLE: str(folder)}
