"""Tell the full package from `configsvc-client`, which is the same source without the parts that a runner never needs.

Code that the client ships calls `require_full_package` before it imports one of those parts.
"""

import os
from functools import cache
from importlib.util import find_spec

from configsvc.model.problems import Problem, Refusal

FULL, CLIENT = "configsvc", "configsvc-client"


@cache
def installed_package() -> str:
    """Return FULL or CLIENT."""
    found = find_spec("configsvc.db")
    return FULL if found and found.origin else CLIENT  # An uninstalled package can leave an empty folder.


def require_full_package(subject: str, alternative: str = "") -> None:
    """Raise Refusal unless the full package is installed and intact. `subject` starts the message."""
    if installed_package() == CLIENT:
        message = f"{subject} needs the full package, {FULL}, and only {CLIENT} is installed."
        # `pip install configsvc` would look for this project in a public index.
        hint = f"To install {FULL} in an environment of its own, run `pipx install .` in a clone of it. {alternative}"
        raise Refusal(Problem("not-installed", message, hint.rstrip()))
    versions = _versions_in(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    if len(set(versions.values())) > 1:
        message = f"{FULL} {versions[FULL]} and {CLIENT} {versions[CLIENT]} have overwritten each other's files."
        raise Refusal(Problem("mixed-installation", message, "Uninstall both, and install one of them again."))


@cache
def _versions_in(folder: str) -> dict[str, str]:
    """Return the version of each of the two packages in a folder. importlib.metadata is too slow to import for it."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    found = (name.removesuffix(".dist-info").partition("-") for name in names if name.endswith(".dist-info"))
    return {package: version for name, _, version in found if (package := name.replace("_", "-")) in (FULL, CLIENT)}
