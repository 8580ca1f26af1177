"""Give Hop a private audit folder, where the secrets that it records go with the run.

The default project records each execution there with its parameters and, up to Hop 2.11, with every variable.
"""

import json
import re
import time
from collections.abc import Mapping
from pathlib import Path

from configsvc.runner.launchers import link_entries, write

_VARIABLE = "HOP_AUDIT_FOLDER"


def may_record_variables(install: Path) -> bool:
    """Return whether this Hop may be a release from 2.1 to 2.11, judging by the name of its engine's jar, if any."""
    jars = (*install.glob("lib/hop-engine-*.jar"), *install.glob("lib/core/hop-engine-*.jar"))
    return not jars or any(re.match(r"hop-engine-2\.([1-9]|1[01])\.", jar.name) for jar in jars)


def private_audit(
    install: Path, environ: Mapping[str, str], private: Path, opened: Mapping[str, str]
) -> dict[str, str]:
    """Make the folder, with links to all of the user's but the executions, and return the OS variable that names it.

    `opened` has the `project` and the `environment` that the GUI must open. It has no option for that, and opens those
    that this folder lists last.
    """
    folder, now = private / "audit", int(time.time() * 1000)
    for kind, name in opened.items():
        event = {"group": "projects", "type": kind, "name": name, "operation": "open", "date": now}
        write(folder / "projects" / kind / "ctx-open.event", json.dumps(event).encode())
    link_entries(install / (environ.get(_VARIABLE) or "audit"), folder, skip=("executions",))
    return {_VARIABLE: str(folder)}
