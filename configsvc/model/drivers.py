"""Build the command that installs an extra, such as a database driver, into the running installation."""

import re
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

from configsvc.model.installation import installed_package


def install_hint(extra: str) -> str:
    """Return a hint with the command that installs an extra's drivers.

    It names the drivers, because `configsvc[extra]` would make pip look for this project in a public index.
    """
    declared = (line.partition(";") for line in requires(installed_package()) or ())
    drivers = [f'"{driver.strip()}"' for driver, _, marker in declared if re.search(rf"extra == .{extra}\b", marker)]
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if Path(sys.prefix, "pipx_metadata.json").exists():
        installer = f"pipx inject {Path(sys.prefix).name}"
    else:
        installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return " ".join(("Run:", installer, *drivers))
