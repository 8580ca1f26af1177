"""Put the repository's `configsvc/` into the client's wheel and sdist, without the packages that it leaves out."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SourceHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("configsvc-client cannot be editable. Install it without -e, or edit the full package.")
        here = Path(self.root).resolve()
        top = here if (here / "PKG-INFO").exists() else here.parent.parent  # An sdist has its own copy.
        source = top / "configsvc"
        if not (source / "__init__.py").exists():
            raise FileNotFoundError(f"{source} is missing. Build configsvc-client in a clone of the whole repository.")
        left_out = [source / package for package in self.config["without"]]
        for file in sorted([*source.rglob("*.py"), source / "py.typed"]):
            if not any(map(file.is_relative_to, left_out)):
                build_data["force_include"][str(file)] = file.relative_to(top).as_posix()
